//! Descriptors on macOS, where one is made first and given its flags after.

use core::time::Duration;

use super::{Sysno, abi};
use crate::file::FileType;
use crate::poll::{self, Interest, PollFd, PollFlags};
use crate::{Errno, Fd, Mode, OwnedFd, Result, kernel};

constants! { usize: PIPE_BUF = 512 }

/// Darwin calls it `TIOCGETA`.
pub(crate) const TCGETS: u32 = 0x4048_7413;

/// Marks a new descriptor close-on-exec, and non-blocking if that is asked for.
pub(super) fn prepare(fd: OwnedFd, mode: Mode) -> Result<OwnedFd> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(fcntl, fd.fd(), abi::F_SETFD, abi::FD_CLOEXEC) }?;
    if mode == Mode::NonBlocking {
        fd.set_mode(mode)?;
    }
    Ok(fd)
}

pub(super) fn pair_from_syscall(ends: [usize; 2], mode: Mode) -> Result<(OwnedFd, OwnedFd)> {
    let [one, other] = ends.map(OwnedFd::from_syscall);
    Ok((prepare(one, mode)?, prepare(other, mode)?))
}

/// The call takes no array: the two ends come back in the two result registers.
pub(crate) fn pipe(mode: Mode) -> Result<(OwnedFd, OwnedFd)> {
    // SAFETY: no memory is passed.
    pair_from_syscall(unsafe { kernel::call(Sysno::pipe, [0; 6]) }?, mode)
}

/// kqueue takes a pseudo-terminal but not `/dev/tty`, and `poll`, which is built on it, tells which
/// this is. It takes a regular file too, but says nothing at the file's end.
pub(crate) fn is_watchable(fd: Fd) -> bool {
    let mut entry = [PollFd::new(fd, Interest::READ)];
    match fd.metadata().map(|metadata| metadata.kind()) {
        Ok(FileType::PipeOrSocket) => !hides_end_of_input(fd),
        Ok(FileType::Other) => {
            poll::poll(&mut entry, Some(Duration::ZERO)).is_ok()
                && !entry[0].revents.contains(PollFlags::POLLNVAL)
        }
        _ => false,
    }
}

/// # Safety
///
/// Whatever `to` was is closed.
pub(crate) unsafe fn dup2(from: Fd, to: Fd) -> Result<()> {
    // SAFETY: the caller gives up `to`.
    unsafe { syscall!(dup2, from, to) }.map(drop)
}

/// A named FIFO is the one kind of pipe or socket that has a path.
pub(crate) fn hides_end_of_input(fd: Fd) -> bool {
    let mut path = [0u8; super::dir::PATH_MAX];
    fd.metadata().is_ok_and(|metadata| metadata.kind() == FileType::PipeOrSocket)
        // SAFETY: the kernel writes at most `PATH_MAX` bytes of `path`.
        && unsafe { syscall!(fcntl, fd, super::dir::F_GETPATH, &mut path) }.is_ok()
}

/// Darwin has no `close_range`, so the kernel is asked which descriptors are open. It lists the
/// lowest that fit, and the list is on the stack because a forked child must not allocate.
///
/// # Safety
///
/// Nothing may use or close the other descriptors afterwards.
pub(crate) unsafe fn close_all_except(keep: &[Fd]) {
    let mut listed = [super::inspect::FdInfo::default(); 512];
    while let Ok(count) = super::inspect::open_descriptors(&mut listed) {
        for fd in listed[..count].iter().map(|info| Fd::from_raw(info.proc_fd)) {
            if fd > Fd::STDERR && !keep.contains(&fd) && fd != crate::trace::output() {
                // SAFETY: the caller gives it up.
                unsafe { fd.close() };
            }
        }
        if count < listed.len() {
            return;
        }
    }
}

/// Darwin has no `splice`.
pub(crate) fn splice_pipe(_: usize) -> Result<(OwnedFd, OwnedFd)> {
    Err(Errno::ENOSYS)
}

pub(crate) fn splice(_: Fd, _: Fd, _: usize) -> Result<usize> {
    Err(Errno::ENOSYS)
}
