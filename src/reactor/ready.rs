//! The ready queue: callbacks and tasks that wait for nothing but their turn.
//!
//! Entries are numbered as they come, so a handle finds its entry by subtraction and needs no
//! table. A turn runs what was there when it began, and then a few more tasks: two that talk to
//! each other would otherwise pay for a look at the selector with every message. It never runs a
//! callback that was scheduled meanwhile, nor a task that has yielded.

use core::cell::Cell;
use core::fmt;

use rawloop_platform::callback::CallbackQueue;

use super::handle::WorkKind;
use super::slab::Key;
use super::{Handle, Origin, Outcome, Reactor};

/// The most tasks that a turn runs beyond those that were ready when it came to the queue.
const EXTRA_POLLS: u64 = 64;

/// A callback, handed back because the queue is at its cap or the loop is gone.
pub struct Refused<F>(pub F);

impl<F> fmt::Display for Refused<F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the callback was refused: the queue is full, or the loop is gone")
    }
}

impl<F> fmt::Debug for Refused<F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Refused(..)")
    }
}

impl<F> core::error::Error for Refused<F> {}

pub(super) struct ReadyQueue {
    entries: CallbackQueue<Reactor>,
    /// The number of the first entry that this turn may not run.
    end_of_turn: Cell<u64>,
    cap: usize,
}

impl ReadyQueue {
    pub fn new(cap: usize) -> Self {
        Self { entries: CallbackQueue::default(), end_of_turn: Cell::new(0), cap }
    }

    /// Cancelled callbacks count, so that a turn comes to drop them.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds an entry that this turn may still run, and gives its number.
    #[inline]
    pub fn push(&self, entry: impl FnOnce(&Reactor) + 'static) -> u64 {
        self.entries.push(entry)
    }

    /// Has that entry, and so all behind it, wait until the selector has been looked at.
    #[inline]
    pub fn keep_for_next_turn(&self, number: u64) {
        self.end_of_turn.update(|end| end.min(number));
    }
}

impl Reactor {
    /// Runs `callback` soon, after those that were scheduled before it.
    ///
    /// # Errors
    ///
    /// At the [cap](super::Options::cap), or if the loop is gone, it comes back in the error.
    #[inline]
    #[doc(alias = "call_soon", alias = "insert_idle")]
    pub fn schedule<F, R>(&self, callback: F) -> Result<Handle, Refused<F>>
    where
        F: FnOnce(&Reactor) -> R + 'static,
        R: Outcome,
    {
        let queue = &self.0.ready;
        if queue.entries.to_be_called() >= queue.cap || self.is_closed() {
            return Err(Refused(callback));
        }
        let serial = queue.push(|reactor| reactor.record_result(Origin::Queue, callback(reactor)));
        queue.keep_for_next_turn(serial);
        Ok(Handle::new(self, WorkKind::Callback, Key { serial, index: 0 }))
    }

    pub(super) fn cancel_callback(&self, key: Key) -> bool {
        self.0.ready.entries.cancel(key.serial)
    }

    pub(super) fn run_ready(&self) {
        let ReadyQueue { entries, end_of_turn, .. } = &self.0.ready;
        self.queue_woken_tasks();
        end_of_turn.set(entries.numbers().end + EXTRA_POLLS);
        while entries.numbers().start < end_of_turn.get() {
            // Without `std`, even a waker that is used on this thread goes through the inbox.
            if entries.is_empty() {
                self.queue_woken_tasks();
                if entries.is_empty() {
                    return;
                }
            }
            self.contain(Origin::Queue, || entries.pop(Some(self)));
            self.drop_cancelled();
        }
    }

    pub(super) fn close_ready_queue(&self) {
        while !self.0.ready.is_empty() {
            self.contain(Origin::Queue, || self.0.ready.entries.pop(None));
        }
    }
}
