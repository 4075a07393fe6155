//! The ready queue: callbacks and tasks that wait for nothing but their turn.
//!
//! Entries are numbered as they come, so a handle finds its entry by subtraction and needs no
//! table. A turn runs only what was there when it began, which is why nothing here can starve the
//! rest.

use alloc::collections::VecDeque;
use core::fmt;

use super::handle::WorkKind;
use super::slab::Key;
use super::{Callback, Handle, Origin, Outcome, Reactor};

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
    /// A callback that is cancelled leaves a gap.
    entries: VecDeque<Option<Callback>>,
    gaps: usize,
    /// The number of the entry at the front.
    first: u64,
    cap: usize,
}

impl ReadyQueue {
    pub fn new(cap: usize) -> Self {
        Self { entries: VecDeque::new(), gaps: 0, first: 0, cap }
    }

    /// Gaps count, so that a turn comes to clear them away.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn push(&mut self, callback: impl FnOnce(&Reactor) + 'static) -> Key {
        let serial = self.first + self.entries.len() as u64;
        self.entries.push_back(Some(Callback::new(callback)));
        Key { serial, index: 0 }
    }

    #[inline]
    fn pop(&mut self) -> Option<Callback> {
        let entry = self.entries.pop_front()?;
        self.first += 1;
        if entry.is_none() {
            self.gaps -= 1;
        }
        entry
    }

    fn remove(&mut self, key: Key) -> Option<Callback> {
        let position = key.serial.checked_sub(self.first)?;
        self.entries.get_mut(position as usize)?.take().inspect(|_| self.gaps += 1)
    }
}

impl Reactor {
    /// Runs `callback` soon, after those that were scheduled before it.
    ///
    /// At the [cap](super::Options::cap) it is refused, and comes back in the error.
    #[inline]
    pub fn schedule<F, R>(&self, callback: F) -> Result<Handle, Refused<F>>
    where
        F: FnOnce(&Reactor) -> R + 'static,
        R: Outcome,
    {
        let mut queue = self.0.ready.borrow_mut();
        if queue.entries.len() - queue.gaps >= queue.cap {
            return Err(Refused(callback));
        }
        let key = queue.push(|reactor| reactor.record_result(Origin::Queue, callback(reactor)));
        Ok(Handle::new(self, WorkKind::Callback, key))
    }

    pub(super) fn cancel_callback(&self, key: Key) -> bool {
        let removed = self.0.ready.borrow_mut().remove(key);
        removed.is_some()
    }

    /// Takes what is in the queue now, one at a time, since each may cancel the next.
    #[inline]
    pub(super) fn take_ready(&self) -> impl Iterator<Item = Callback> {
        let count = self.0.ready.borrow().entries.len();
        (0..count).filter_map(|_| self.0.ready.borrow_mut().pop())
    }
}
