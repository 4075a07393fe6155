//! `poll`, and its `pollfd` array.
//!
//! It mends two faults of `select`: descriptor numbers have no ceiling, and the answer has a field
//! of its own, so the question survives the call. The kernel still visits every entry every time.

use core::time::Duration;

use crate::os::{self, abi};
use crate::{Fd, Result};

/// The most entries one call takes.
pub const MOST_ENTRIES: usize = os::wait::MOST_POLL_ENTRIES;

bitflags::bitflags! {
    /// The directions in which a descriptor is waited for, or is ready.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Interest: u8 {
        /// A read, or an accept, would not wait. End of input counts.
        const READ = 1;
        /// A write would not wait, or a connect has finished.
        const WRITE = 2;
    }

    /// The bits of `events` and `revents`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct PollFlags: u16 {
        /// There is something to read.
        const POLLIN = abi::POLLIN as u16;
        /// There is room to write.
        const POLLOUT = abi::POLLOUT as u16;
        /// An error is pending. Reported unasked, and on Linux only.
        const POLLERR = abi::POLLERR as u16;
        /// Reported unasked. On Linux both directions are shut; on macOS the peer's FIN is enough.
        const POLLHUP = abi::POLLHUP as u16;
        /// The descriptor is not open or, on macOS, is a device that cannot be polled.
        const POLLNVAL = abi::POLLNVAL as u16;
    }
}

/// `struct pollfd`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PollFd {
    /// Whom the question is about.
    pub fd: Fd,
    /// The question.
    pub events: PollFlags,
    /// The answer, which each call overwrites.
    pub revents: PollFlags,
}

impl PollFd {
    /// An entry that asks about `interest`.
    pub fn new(fd: Fd, interest: Interest) -> Self {
        let mut events = PollFlags::empty();
        events.set(PollFlags::POLLIN, interest.contains(Interest::READ));
        events.set(PollFlags::POLLOUT, interest.contains(Interest::WRITE));
        Self { fd, events, revents: PollFlags::empty() }
    }
}

/// Sleeps until an entry is ready, and gives the number of entries that are.
///
/// `None` waits for ever. Linux keeps a timeout to the nanosecond; macOS rounds up to milliseconds.
pub fn poll(entries: &mut [PollFd], timeout: Option<Duration>) -> Result<usize> {
    os::wait::poll(entries, timeout)
}

impl Fd {
    /// Sleeps until this one descriptor is ready or has failed. False if the time ran out first,
    /// or the wait was cut short.
    pub fn wait_for(self, interest: Interest, timeout: Option<Duration>) -> Result<bool> {
        Ok(crate::time::ready_or_retry(poll(&mut [PollFd::new(self, interest)], timeout))? > 0)
    }
}
