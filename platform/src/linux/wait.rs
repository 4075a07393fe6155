//! `select` and `poll` on Linux. Which call does the job depends on the CPU.

use core::time::Duration;

use super::cpu;
pub(crate) use super::cpu::select;
use crate::Result;
use crate::poll::PollFd;
use crate::timeout::{Timespec, milliseconds};

pub(crate) type FdWord = u64;

/// The only limit is the one on descriptors.
pub(crate) const MAX_POLL_ENTRIES: usize = usize::MAX;

/// The timeout, if the classic calls' milliseconds cannot express it.
pub(super) fn finer_than_milliseconds(timeout: Option<Duration>) -> Option<Duration> {
    timeout.filter(|timeout| timeout.subsec_nanos() % 1_000_000 != 0)
}

pub(crate) fn poll(entries: &mut [PollFd], timeout: Option<Duration>) -> Result<usize> {
    match finer_than_milliseconds(timeout) {
        Some(_) => ppoll(entries, timeout),
        None => cpu::poll(entries, milliseconds(timeout)),
    }
}

pub(super) fn ppoll(entries: &mut [PollFd], timeout: Option<Duration>) -> Result<usize> {
    let count = entries.len();
    // SAFETY: the kernel rewrites `count` entries and the timeout, and the signal mask is null.
    unsafe { syscall!(ppoll, entries, count, timeout.map(Timespec::new).as_mut()) }
}
