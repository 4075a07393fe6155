//! The idle timeout of an event loop's clients.
//!
//! Activity only overwrites a deadline. The heap is put right when an entry reaches the top and
//! turns out to be early, so a busy client costs one heap operation per timeout, not per line.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;

use rawloop_platform::Fd;
use rawloop_platform::time::Instant;

use crate::selector::slot;

/// With no timeout this does nothing, allocates nothing and never reads the clock.
pub struct IdleClock {
    timeout: Option<Duration>,
    /// Read once a turn.
    now: Option<Instant>,
    /// By descriptor.
    entries: Vec<Entry>,
    /// When to look at each descriptor, which is never after its deadline.
    checks: BinaryHeap<Reverse<(Instant, Fd)>>,
}

#[derive(Default)]
struct Entry {
    deadline: Option<Instant>,
    /// A check outlives its client and serves the next with that number, so there is at most one.
    has_check: bool,
}

impl IdleClock {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, now: None, entries: Vec::new(), checks: BinaryHeap::new() }
    }

    /// Reads the clock. Call it after each wait.
    pub fn tick(&mut self) {
        self.now = self.timeout.map(|_| Instant::now());
    }

    /// Gives this client the whole timeout from now.
    pub fn restart(&mut self, fd: Fd) {
        if let (Some(now), Some(timeout)) = (self.now, self.timeout) {
            let entry = slot(&mut self.entries, fd);
            entry.deadline = Some(now + timeout);
            if !core::mem::replace(&mut entry.has_check, true) {
                self.checks.push(Reverse((now + timeout, fd)));
            }
        }
    }

    pub fn forget(&mut self, fd: Fd) {
        if let Some(entry) = self.entries.get_mut(fd.index()) {
            entry.deadline = None;
        }
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.checks.peek().map(|&Reverse((at, _))| at)
    }

    /// A client whose time is up. The caller restarts or forgets it.
    pub fn next_expired(&mut self) -> Option<Fd> {
        while self.next_check()? <= self.now? {
            let Reverse((_, fd)) = self.checks.pop()?;
            let entry = &mut self.entries[fd.index()];
            match entry.deadline {
                Some(later) if Some(later) > self.now => self.checks.push(Reverse((later, fd))),
                deadline => {
                    entry.has_check = false;
                    if deadline.is_some() {
                        return Some(fd);
                    }
                }
            }
        }
        None
    }
}
