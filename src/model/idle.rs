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
        Self { timeout, entries: Vec::new(), checks: BinaryHeap::new() }
    }

    /// Gives this client the whole timeout from now.
    pub fn restart(&mut self, fd: Fd) {
        if let Some(timeout) = self.timeout {
            let Ok(entry) = slot(&mut self.entries, fd) else { return };
            let deadline = Instant::now() + timeout;
            entry.deadline = Some(deadline);
            if !core::mem::replace(&mut entry.has_check, true) {
                self.checks.push(Reverse((deadline, fd)));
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
        let now = self.next_check().map(|_| Instant::now())?;
        while self.next_check()? <= now {
            let Reverse((_, fd)) = self.checks.pop()?;
            let entry = &mut self.entries[fd.index()];
            match entry.deadline {
                Some(later) if later > now => self.checks.push(Reverse((later, fd))),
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
