//! Work that may block, and the limit on how much of it runs at once.

use alloc::boxed::Box;
use core::fmt;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rawloop_platform::process::{Pid, getpid};
use rawloop_platform::socket::Stream;
use rawloop_platform::{Errno, Keep, memory};

use super::counters::{Counter, Counters};
use super::session::FilePart;
use crate::log::Log;

pub(super) type Work = Box<dyn FnOnce(JobContext<'_>) -> AfterJob + Send>;

/// Work that may block, and so gets a client to itself: on the spot in a blocking model, and in a
/// child process under an event loop. In a child, every other descriptor from before is closed.
pub struct Job {
    pub(super) permit: JobPermit,
    pub(super) keep: Option<Keep>,
    pub(super) work: Work,
}

impl Job {
    /// The permit is given back when the work is over, or the process that ran it has died.
    pub fn new(
        permit: JobPermit,
        work: impl FnOnce(JobContext<'_>) -> AfterJob + Send + 'static,
    ) -> Self {
        Self { permit, keep: None, work: Box::new(work) }
    }

    /// Leaves one more descriptor open for it, as [`keep`](rawloop_platform::OwnedFd::keep) has
    /// named it.
    pub fn keep(self, keep: Option<Keep>) -> Self {
        Self { keep, ..self }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Job").finish_non_exhaustive()
    }
}

/// What a [`Job`] works with.
#[derive(Debug)]
pub struct JobContext<'a> {
    /// The client's socket, which may be blocking or not.
    pub socket: &'a Stream,
    /// What the protocol has not consumed.
    pub input: &'a [u8],
    /// The server's log.
    pub log: &'a mut Log,
    pub(super) counters: Counters,
}

impl JobContext<'_> {
    /// Adds to the bytes sent in the server's summary.
    pub fn count_sent(&self, bytes: u64) {
        self.counters.add(Counter::BytesSent, bytes);
    }
}

/// How the server ends a connection when its [`Job`] has returned.
#[derive(Debug)]
#[non_exhaustive]
pub enum AfterJob {
    /// As [`NextAction::Close`](super::NextAction::Close).
    Close,
    /// As [`NextAction::CloseNow`](super::NextAction::CloseNow).
    CloseNow,
    /// Send this, and then as `Close`.
    SendFile(FilePart),
}

/// How many jobs may run at once, over all threads and processes. Make it before the server runs.
///
/// It is a table in shared memory, where each permit that is out has the pid of its holder. A plain
/// count would be wrong for good once a holder had been killed.
#[derive(Clone, Copy, Debug)]
pub struct JobLimit(&'static [AtomicU64]);

const VACANT: u64 = 0;

impl JobLimit {
    /// # Errors
    ///
    /// If there is no memory, or `max_jobs` is zero.
    pub fn new(max_jobs: usize) -> Result<Self, Errno> {
        memory::shared_counters(max_jobs).map(Self)
    }

    /// `None` if every permit is out.
    pub fn try_acquire(self) -> Option<JobPermit> {
        let owner = getpid();
        // Take back the permits of the dead now, before their pids are given to others.
        for slot in self.0 {
            let holder = slot.load(Relaxed);
            if Pid::from_raw(holder as u32).is_some_and(|pid| pid != owner && !pid.exists()) {
                let _ = slot.compare_exchange(holder, VACANT, Relaxed, Relaxed);
            }
        }
        let owner = owner.raw().into();
        let take =
            |slot: &&AtomicU64| slot.compare_exchange(VACANT, owner, Relaxed, Relaxed).is_ok();
        self.0.iter().find(take).map(|slot| JobPermit { slot, owner })
    }
}

/// The right to run one [`Job`].
#[derive(Debug)]
pub struct JobPermit {
    slot: &'static AtomicU64,
    owner: u64,
}

impl JobPermit {
    /// After a fork, the parent calls this. The child may have released the permit already.
    pub(super) fn pass_to(self, child: Pid) {
        let _ = self.slot.compare_exchange(self.owner, child.raw().into(), Relaxed, Relaxed);
        core::mem::forget(self);
    }

    /// For a child, which exits without dropping anything.
    pub(super) fn release(&self) {
        self.slot.store(VACANT, Relaxed);
    }
}

impl Drop for JobPermit {
    fn drop(&mut self) {
        self.release();
    }
}
