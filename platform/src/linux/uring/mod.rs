//! io_uring: ask for the work itself, and be told when it is done.
//!
//! Requests go to the kernel through one shared ring and completions come back through another, so
//! a single `io_uring_enter` carries a whole turn of a loop. Linux 6.1 or later is needed.
//!
//! The hazard of completion is memory that the kernel uses after the call has returned. Here none
//! of the caller's is ever lent:
//!
//! - A receive takes a buffer from a pool that the ring owns, and only once data has come. The
//!   caller borrows it until the next [`Ring::turn`].
//! - A send is copied into [`Requests`] and forbidden to wait, so it is over when the turn is.
//!   Whatever did not fit comes back as [`Outcome::Unsent`].

mod buffers;
mod queues;
mod requests;
pub(crate) mod trace;

use alloc::vec::Vec;
use core::time::Duration;

use linux_raw_sys::io_uring as abi;

use self::buffers::Buffers;
use self::queues::{Cqe, Queues};
use self::requests::Operation;
pub use self::requests::{Requests, Tag};
use crate::socket::Stream;
use crate::{Errno, OwnedFd, Result};

/// The most that one receive brings.
pub const BUFFER_BYTES: usize = buffers::BUFFER_BYTES;

/// A request's end or, for a multishot one, its next result.
pub struct Completion<'a> {
    /// What the request was made with.
    pub tag: Tag,
    /// What happened.
    pub outcome: Outcome<'a>,
    /// Whether the request is still active. A multishot request can end at any time: when it fails,
    /// when the buffers run out, or when the completion ring is full.
    pub more: bool,
}

/// What a request came to.
pub enum Outcome<'a> {
    /// A new, non-blocking connection.
    Accepted(Result<Stream>),
    /// Bytes from the peer. None at all means end of input.
    Received(Result<&'a [u8]>),
    /// The descriptor is ready or has failed, or the poll was cancelled.
    Ready,
    /// The end of a send that the socket had no room for. A send that went whole says nothing.
    Unsent(Result<Vec<u8>>),
}

/// An io_uring instance. Only the thread that made it may use it.
pub struct Ring {
    // Dropped first, which cancels the receives that could write to the buffers.
    queues: Queues,
    buffers: Buffers,
    completed: Vec<Cqe>,
    unsent: Vec<(Tag, Result<Vec<u8>>)>,
}

impl Ring {
    /// Fails with `EPERM` where policy forbids io_uring, with `ENOSYS` where the kernel lacks it,
    /// and with `EINVAL` where it is too old.
    pub fn new() -> Result<Self> {
        let queues = Queues::new()?;
        Ok(Self {
            buffers: Buffers::new(&queues)?,
            queues,
            completed: Vec::new(),
            unsent: Vec::new(),
        })
    }

    /// Readable while there are completions, so that a selector can wait for the ring.
    pub fn fd(&self) -> crate::Fd {
        self.queues.fd()
    }

    /// Submits `requests`, then sleeps until something completes, the timeout passes or a signal
    /// comes. True if there are [`completions`](Self::completions), which the next turn discards.
    pub fn turn(&mut self, requests: &mut Requests, timeout: Option<Duration>) -> Result<bool> {
        if self.completed.iter().any(|cqe| cqe.result == -Errno::ENOBUFS.raw()) {
            self.buffers.offer_more();
        }
        let used = self.completed.drain(..).filter_map(|cqe| cqe.buffer());
        self.buffers.give_back(used);
        self.queues.submit_and_wait(requests.entries(), timeout)?;
        self.queues.collect(&mut self.completed)?;
        for cqe in &self.completed {
            if let (Operation::Send, index) = Operation::decode(cqe.user_data) {
                self.unsent.push(requests.unsent(index, cqe.outcome()));
            }
        }
        requests.clear();
        Ok(!self.completed.is_empty())
    }

    /// What the last turn brought; call it once. Unfinished sends come first, so that their owners
    /// know of them before they see anything new.
    pub fn completions(&mut self) -> impl Iterator<Item = Completion<'_>> {
        let unsent = self.unsent.drain(..).map(|(tag, rest)| Completion {
            tag,
            outcome: Outcome::Unsent(rest),
            more: false,
        });
        let buffers = &self.buffers;
        let others = self.completed.iter_mut().filter_map(move |cqe| {
            // Taking the name makes sure that an accepted descriptor gets one owner.
            let (operation, tag) = Operation::decode(core::mem::take(&mut cqe.user_data));
            let outcome =
                match operation {
                    Operation::Accept => {
                        Outcome::Accepted(cqe.outcome().map(|fd| Stream(OwnedFd::adopt(fd))))
                    }
                    Operation::Receive => Outcome::Received(cqe.outcome().map(|length| {
                        cqe.buffer().map_or(&[][..], |id| buffers.filled(id, length))
                    })),
                    Operation::Poll => Outcome::Ready,
                    Operation::Send | Operation::Unheeded => return None,
                };
            let more = cqe.flags & abi::IORING_CQE_F_MORE != 0;
            Some((Completion { tag, outcome, more }, Some(*cqe)))
        });
        unsent.map(|completion| (completion, None)).chain(others).map(|(completion, cqe)| {
            crate::trace::note(trace::completion(&completion, cqe));
            completion
        })
    }
}

impl Cqe {
    /// `result` is what the syscall of the same name would have left in its register.
    fn outcome(&self) -> Result<usize> {
        super::decode(self.result as usize).inspect_err(|error: &Errno| error.record())
    }

    fn buffer(&self) -> Option<u16> {
        let has_one = self.flags & abi::IORING_CQE_F_BUFFER != 0;
        has_one.then_some((self.flags >> abi::IORING_CQE_BUFFER_SHIFT) as u16)
    }
}
