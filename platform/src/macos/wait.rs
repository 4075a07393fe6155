//! `select` and `poll` on macOS.

use core::time::Duration;

use crate::Result;
use crate::poll::PollFd;
use crate::select::FdSet;
use crate::timeout::{Timeval, milliseconds};

pub(crate) type FdWord = u32;

/// `OPEN_MAX`. More is `EINVAL`, whatever the descriptor limit.
pub(crate) const MAX_POLL_ENTRIES: usize = 10240;

/// Syscall 93. Unlike Linux's, it leaves the timeout as it was.
///
/// # `select$1050`
///
/// A C program on an Intel Mac that calls `select` links to a symbol named `select$1050`. The
/// suffix is for Mac OS X 10.5, which changed the function to conform to UNIX 03: it fails with
/// `EINVAL` when `nfds` exceeds `FD_SETSIZE`. Older binaries keep the plain `select`, which has no
/// such check and raises short timeouts to 10 ms. `<sys/select.h>` picks the name, so whoever
/// declares the function by hand, as a Rust `extern` block does, gets the old one unless it spells
/// the suffix out. Apple silicon has no old binaries, and there plain `select` is the new one.
/// `select$DARWIN_EXTSN` is the syscall with no check, for those who define
/// `_DARWIN_UNLIMITED_SELECT` or `_DARWIN_C_SOURCE`.
///
/// All of these are wrappers in libSystem around this one syscall. A raw caller links to none of
/// them, so it never meets the suffix, nor the limit.
///
/// # Safety
///
/// Both sets must have `nfds` bits.
pub(crate) unsafe fn select(
    nfds: usize,
    read: &mut [FdSet],
    write: &mut [FdSet],
    timeout: Option<Duration>,
) -> Result<usize> {
    // SAFETY: the kernel reads the timeout, and rewrites `nfds` bits of each set.
    unsafe { syscall!(select, nfds, read, write, 0, timeout.map(Timeval::new).as_ref()) }
}

/// The kernel makes a kqueue, registers every entry, waits, and throws the kqueue away.
pub(crate) fn poll(entries: &mut [PollFd], timeout: Option<Duration>) -> Result<usize> {
    let count = entries.len();
    // SAFETY: the kernel reads and writes `count` entries.
    unsafe { syscall!(poll, entries, count, milliseconds(timeout)) }
}
