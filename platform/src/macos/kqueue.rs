//! kqueue, and its `kevent`.
//!
//! As with epoll, the kernel keeps the interest list between calls and a wait costs what is ready.
//! Unlike epoll, one call both changes registrations and waits, and a registration is a pair of
//! descriptor and filter, so reading and writing are two.
//!
//! A registration belongs to the number: `close` ends it, even if a duplicate stays open. A forked
//! child does not inherit the queue.

use core::time::Duration;

use crate::timeout::Timespec;
use crate::{Fd, OwnedFd, Result};

constants! { i16: EVFILT_READ = -1, EVFILT_WRITE = -2 }
constants! { u16: EV_ADD = 1, EV_DELETE = 2, EV_CLEAR = 0x20, EV_ERROR = 0x4000, EV_EOF = 0x8000 }

/// Which kind of event a registration is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Filter(pub(crate) i16);

impl Filter {
    /// `EVFILT_READ`: there is something to read, or a connection to accept.
    pub const READ: Self = Self(EVFILT_READ);
    /// `EVFILT_WRITE`: there is room to write.
    pub const WRITE: Self = Self(EVFILT_WRITE);
}

bitflags::bitflags! {
    /// What to do with a registration, and what is reported of it. An event comes back with the
    /// flags it was added with, so test bits and not equality.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct KeventFlags: u16 {
        /// Register, or replace `udata` and look at the state afresh.
        const EV_ADD = EV_ADD;
        /// End the registration.
        const EV_DELETE = EV_DELETE;
        /// Report each change once, instead of the state for as long as it lasts.
        const EV_CLEAR = EV_CLEAR;
        /// This is no event but a change that failed, with its errno in `data`.
        const EV_ERROR = EV_ERROR;
        /// Reading: the peer's FIN has come, perhaps behind unread data. Writing: it cannot be
        /// done.
        const EV_EOF = EV_EOF;
    }
}

/// `struct kevent`, 32 bytes: a change going in, and an event coming out.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Kevent {
    /// The descriptor.
    pub ident: u64,
    /// Which of the descriptor's registrations this is.
    pub filter: Filter,
    /// The action, or the state.
    pub flags: KeventFlags,
    /// With `EV_EOF`, the socket's error.
    pub fflags: u32,
    /// The bytes or connections waiting, or the room to write.
    pub data: i64,
    /// Ours. The kernel hands it back unread.
    pub udata: u64,
}

#[cfg(test)]
assert_layout!(Kevent = libc::kevent { ident, filter, flags, fflags, data, udata });

impl Kevent {
    /// A change to one registration: C's `EV_SET`.
    pub fn change(fd: Fd, filter: Filter, flags: KeventFlags, udata: u64) -> Self {
        Self { ident: fd.index() as u64, filter, flags, udata, ..Self::default() }
    }

    /// The descriptor that this is about.
    pub fn fd(&self) -> Fd {
        Fd::from_raw(self.ident as i32)
    }
}

/// A kernel event queue.
#[derive(Debug)]
pub struct Kqueue(pub(crate) OwnedFd);

impl Kqueue {
    /// Makes a queue that watches nothing.
    ///
    /// <https://man.freebsd.org/cgi/man.cgi?kqueue>
    pub fn new() -> Result<Self> {
        // SAFETY: no memory is passed.
        unsafe { syscall!(kqueue) }.map(|fd| Self(OwnedFd::from_syscall(fd)))
    }

    /// Applies `changes`, sleeps until something is ready, and fills the start of `events`. `None`
    /// waits for ever. The changes hold even if the sleep then ends with `EINTR`.
    ///
    /// A change that fails comes back as an event, and the call then returns without waiting. With
    /// no room for that event, the later changes would be skipped: give room for all of them.
    ///
    /// <https://man.freebsd.org/cgi/man.cgi?kevent>
    pub fn kevent(
        &self,
        changes: &[Kevent],
        events: &mut [Kevent],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        let queue = self.0.fd();
        let room = events.len();
        let timeout = timeout.map(Timespec::new);
        // SAFETY: the kernel reads the changes and the timeout, and writes at most `room` events.
        unsafe { syscall!(kevent, queue, changes, changes.len(), events, room, timeout.as_ref()) }
    }
}
