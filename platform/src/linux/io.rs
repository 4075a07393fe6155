//! Descriptors on Linux, where a call that makes one takes its flags too.

use super::abi;
use crate::file::FileType;
use crate::{Fd, Mode, OwnedFd, Result};

pub(crate) const PIPE_BUF: usize = abi::PIPE_BUF as usize;
pub(crate) const TCGETS: u32 = abi::TCGETS;

/// Flags for a new descriptor. `SOCK_CLOEXEC` and `SOCK_NONBLOCK` have these same values.
pub(super) fn creation_flags(mode: Mode) -> u32 {
    match mode {
        Mode::Blocking => abi::O_CLOEXEC,
        Mode::NonBlocking => abi::O_CLOEXEC | abi::O_NONBLOCK,
    }
}

pub(super) fn pair_from_syscall([one, other]: [u32; 2]) -> (OwnedFd, OwnedFd) {
    (OwnedFd::from_syscall(one as usize), OwnedFd::from_syscall(other as usize))
}

pub(crate) fn pipe(mode: Mode) -> Result<(OwnedFd, OwnedFd)> {
    let mut ends = [0u32; 2];
    // SAFETY: the kernel writes two `int`s.
    unsafe { syscall!(pipe2, &mut ends, creation_flags(mode)) }?;
    Ok(pair_from_syscall(ends))
}

pub(crate) fn is_watchable(fd: Fd) -> bool {
    fd.metadata().is_ok_and(|metadata| metadata.kind() == FileType::PipeOrSocket)
        || fd.is_terminal()
}

/// # Safety
///
/// Whatever `to` was is closed.
pub(crate) unsafe fn dup2(from: Fd, to: Fd) -> Result<()> {
    // SAFETY: the caller gives up `to`.
    unsafe { syscall!(dup3, from, to) }.map(drop)
}

pub(crate) fn hides_end_of_input(_: Fd) -> bool {
    false
}

/// One `close_range` for each stretch between two kept descriptors. That call came with Linux 5.9;
/// without it, every number that may be open is closed singly.
///
/// # Safety
///
/// Nothing may use or close the other descriptors afterwards.
pub(crate) unsafe fn close_all_except(keep: &[Fd]) {
    let mut first = Fd::STDERR.raw() + 1;
    loop {
        let kept = keep.iter().copied().chain([crate::trace::output()]);
        let next_kept = kept.map(Fd::raw).filter(|&fd| fd >= first).min();
        let last = next_kept.map_or(i32::MAX, |kept| kept - 1);
        // SAFETY: no memory is passed, and the caller gives these descriptors up.
        unsafe {
            if first <= last && syscall!(close_range, first, last).is_err() {
                let highest = crate::fd::HIGHEST.load(core::sync::atomic::Ordering::Relaxed);
                for number in first..=last.min(highest) {
                    Fd::from_raw(number).close();
                }
            }
        }
        let Some(kept) = next_kept else { return };
        first = kept + 1;
    }
}

pub(crate) fn splice_pipe(capacity: usize) -> Result<(OwnedFd, OwnedFd)> {
    let ends = pipe(Mode::Blocking)?;
    // Refused when the user has too much in pipes already. The pipe then works in smaller steps.
    // SAFETY: no memory is passed.
    let _ = unsafe { syscall!(fcntl, ends.1.fd(), abi::F_SETPIPE_SZ, capacity) };
    Ok(ends)
}

pub(crate) fn splice(from: Fd, to: Fd, count: usize) -> Result<usize> {
    // SAFETY: both offsets are null, so no memory is passed.
    unsafe { syscall!(splice, from, 0, to, 0, count) }
}
