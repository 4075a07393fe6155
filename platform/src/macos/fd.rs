//! Descriptors on macOS, where one is made first and given its flags after.

use core::time::Duration;

use super::{Sysno, abi};
use crate::file::Kind;
use crate::poll::{self, Interest, PollFd, PollFlags};
use crate::{Errno, Fd, Mode, OwnedFd, Result, kernel};

constants! { usize: PIPE_BUF = 512 }

/// `TIOCGETA`.
pub(crate) const GET_TERMINAL_SETTINGS: u32 = 0x4048_7413;

/// Marks a new descriptor close-on-exec, and non-blocking if that is asked for.
pub(super) fn prepare(fd: OwnedFd, mode: Mode) -> Result<OwnedFd> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(fcntl, fd.fd(), abi::F_SETFD, abi::FD_CLOEXEC) }?;
    if mode == Mode::NonBlocking {
        fd.set_mode(mode)?;
    }
    Ok(fd)
}

pub(super) fn adopt_pair(ends: [usize; 2], mode: Mode) -> Result<(OwnedFd, OwnedFd)> {
    let [one, other] = ends.map(OwnedFd::adopt);
    Ok((prepare(one, mode)?, prepare(other, mode)?))
}

/// The call takes no array: the two ends come back in the two result registers.
pub(crate) fn pipe(mode: Mode) -> Result<(OwnedFd, OwnedFd)> {
    // SAFETY: no memory is passed.
    adopt_pair(unsafe { kernel::call(Sysno::pipe, [0; 6]) }?, mode)
}

/// kqueue takes a pseudo-terminal but not `/dev/tty`, and `poll`, which is built on it, tells which
/// this is. It takes a regular file too, but says nothing at the file's end.
pub(crate) fn is_watchable(fd: Fd) -> bool {
    let mut entry = [PollFd::new(fd, Interest::READ)];
    match fd.metadata().map(|it| it.kind()) {
        Ok(Kind::Channel) => true,
        Ok(Kind::Other) => {
            poll::poll(&mut entry, Some(Duration::ZERO)).is_ok()
                && !entry[0].revents.contains(PollFlags::POLLNVAL)
        }
        _ => false,
    }
}

/// # Safety
///
/// Whatever `to` was is closed.
pub(crate) unsafe fn duplicate_onto(from: Fd, to: Fd) -> Result<()> {
    // SAFETY: the caller gives up `to`.
    unsafe { syscall!(dup2, from, to) }.map(drop)
}

/// Darwin has no such call.
///
/// # Safety
///
/// None is needed; the signature is Linux's.
pub(crate) unsafe fn close_range(_: Fd, _: Fd) -> Result<()> {
    Err(Errno::ENOSYS)
}

/// Darwin has no `splice`.
pub(crate) fn splice_pipe(_: usize) -> Result<(OwnedFd, OwnedFd)> {
    Err(Errno::ENOSYS)
}

pub(crate) fn splice(_: Fd, _: Fd, _: usize) -> Result<usize> {
    Err(Errno::ENOSYS)
}
