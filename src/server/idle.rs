//! When to step a client that has been silent. Whether it is then closed is for its connection.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::time::Instant;
use rawloop_platform::{Fd, Result};

use crate::reactor::deadlines::{Deadlines, TimerEntry};
use crate::reactor::slab::Key;
use crate::selector::slot;

/// When a client will have been idle for too long. With no timeout it never reads the clock.
#[derive(Clone, Copy, Default)]
pub struct IdleDeadline(Option<Instant>);

impl IdleDeadline {
    #[inline]
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| Instant::now() + timeout))
    }

    /// Gives the client the whole timeout from now.
    #[inline]
    pub fn restart(&mut self, timeout: Option<Duration>) {
        *self = Self::after(timeout);
    }

    #[inline]
    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    #[inline]
    pub fn remaining(self) -> Option<Duration> {
        self.0.map(Instant::remaining)
    }
}

/// The deadlines of an event loop's clients. With no timeout it does nothing and allocates nothing.
///
/// Activity only overwrites a deadline. Its timer is put right when it fires and turns out to be
/// early, so a busy client costs one timer per timeout, not one per line.
pub struct IdleTimers {
    /// The timeout, and a timer for each descriptor, which is never later than its deadline.
    timers: Option<(Duration, Deadlines)>,
    /// No timer is due before this.
    next_check: Option<Instant>,
    /// By descriptor.
    slots: Vec<IdleSlot>,
    /// Stands in for every client's deadline when there is no timeout.
    no_deadline: IdleDeadline,
}

#[derive(Default)]
struct IdleSlot {
    deadline: IdleDeadline,
    /// The timer stays when a client leaves. The next client with that descriptor reuses it.
    has_timer: bool,
}

impl IdleTimers {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self {
            timers: timeout.map(|timeout| (timeout, Deadlines::new(Instant::now()))),
            next_check: None,
            slots: Vec::new(),
            no_deadline: IdleDeadline::default(),
        }
    }

    /// Starts the timeout of a new client.
    pub fn insert(&mut self, fd: Fd) -> Result<()> {
        let Some((timeout, timers)) = &mut self.timers else { return Ok(()) };
        let slot = slot(&mut self.slots, fd)?;
        let deadline = Instant::now() + *timeout;
        slot.deadline = IdleDeadline(Some(deadline));
        if !slot.has_timer {
            slot.has_timer = true;
            timers.push(TimerEntry { deadline, key: Key { serial: 0, index: fd.index() as u32 } });
            // The timeout is the same for all, so no new deadline comes before an older one.
            self.next_check.get_or_insert(deadline);
        }
        Ok(())
    }

    pub fn remove(&mut self, fd: Fd) {
        *self.deadline_mut(fd) = IdleDeadline::default();
    }

    #[inline]
    pub fn deadline_mut(&mut self, fd: Fd) -> &mut IdleDeadline {
        self.slots.get_mut(fd.index()).map_or(&mut self.no_deadline, |slot| &mut slot.deadline)
    }

    /// When [`take_expired`](Self::take_expired) may next have something.
    pub fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    /// The clients whose deadlines have passed. The caller must see that each is stepped, which
    /// either ends it or restarts its deadline.
    pub fn take_expired(&mut self) -> Vec<Fd> {
        let mut expired = Vec::new();
        let (Some((timeout, timers)), Some(next_check)) = (&mut self.timers, self.next_check)
        else {
            return expired;
        };
        let now = Instant::now();
        if now < next_check {
            return expired;
        }
        // No timer is ever cancelled, so every key is live.
        while let Some(TimerEntry { key, .. }) = timers.pop(now, |_| true) {
            let slot = &mut self.slots[key.index as usize];
            match slot.deadline.0 {
                None => slot.has_timer = false,
                Some(deadline) if deadline > now => timers.push(TimerEntry { deadline, key }),
                Some(_) => {
                    expired.push(Fd::from_raw(key.index as i32));
                    timers.push(TimerEntry { deadline: now + *timeout, key });
                }
            }
        }
        self.next_check = timers.next(|_| true);
        expired
    }
}
