//! Looking again for a moment before going to sleep.
//!
//! Waking a sleeping CPU takes longer than serving a line, so a server that is still awake answers
//! sooner. It pays with the CPU time of the looking, and so it looks only while that works: once
//! waits have been ending within the limit, and while its peer has a CPU of its own.

use core::time::Duration;

use rawloop_platform::Result;
use rawloop_platform::process::{self, Usage};
use rawloop_platform::time::Instant;

/// Short waits that start the spinning.
const WARM_UP: u8 = 8;
/// A peer on our own CPU acts only while we are off it, so its event is there after exactly one
/// yield. But so may that of a quick peer elsewhere. After this many such waits in a row, the
/// kernel is asked whether we lose the CPU during as many more.
const SHARED_CPU_STREAK: u8 = 4;
/// The most short waits to sleep through before trying again.
const BACK_OFF: u8 = 200;

/// Decides, wait by wait, whether to spin before sleeping.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spin {
    limit: Duration,
    /// How many more short waits it takes to start.
    countdown: u8,
    /// What the last spin that found nothing set the countdown to.
    penalty: u8,
    single_yield_streak: u8,
    /// The kernel's count when the streak reached [`SHARED_CPU_STREAK`].
    preemptions: u64,
}

impl Spin {
    /// Spins for at most `limit` in each wait. With zero it never does, and never reads the clock.
    pub const fn new(limit: Duration) -> Self {
        Self { limit, countdown: WARM_UP, penalty: 0, single_yield_streak: 0, preemptions: 0 }
    }

    /// Stops spinning until it has warmed up again. Call it after work that is slow beside a
    /// wake-up, such as ending a connection: the next event would come little sooner for the spin.
    pub fn cool_down(&mut self) {
        self.countdown = self.countdown.max(WARM_UP);
    }

    /// Whether the next wait will look before it sleeps.
    pub fn is_spinning(&self) -> bool {
        !self.limit.is_zero() && self.countdown == 0
    }

    /// Waits by calling `poll_events`, which takes a timeout and says whether it found anything.
    ///
    /// # Errors
    ///
    /// Those of `poll_events`.
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        mut poll_events: impl FnMut(Option<Duration>) -> Result<bool>,
    ) -> Result<()> {
        if self.limit.is_zero() || timeout == Some(Duration::ZERO) {
            return poll_events(timeout).map(drop);
        }
        let start = Instant::now();
        let mut spent = Duration::ZERO;
        let mut yields = 0;
        let limit = timeout.map_or(self.limit, |timeout| timeout.min(self.limit));
        while self.countdown == 0 && spent < limit {
            if poll_events(Some(Duration::ZERO))? {
                self.found_after(yields);
                return Ok(());
            }
            // The peer that we are waiting for may need this very CPU.
            process::sched_yield();
            spent = start.elapsed();
            yields += 1;
        }
        if self.countdown == 0 && spent >= self.limit {
            // One late event amid quick ones costs one sleep, and each miss after it twice as many.
            self.penalty = self.penalty.saturating_mul(2).clamp(1, BACK_OFF);
            self.countdown = self.penalty;
        }
        let found = poll_events(timeout.map(|timeout| timeout.saturating_sub(spent)))?;
        // A wait that slept includes the very wake-up that spinning saves, so it may be longer.
        if !found || start.elapsed() > self.limit.saturating_mul(2) {
            self.countdown = self.countdown.max(WARM_UP.min(self.countdown.saturating_add(1)));
        } else if spent.is_zero() {
            self.countdown = self.countdown.saturating_sub(1);
        }
        Ok(())
    }

    fn found_after(&mut self, yields: u64) {
        self.penalty = 0;
        match yields {
            0 => {}
            1 => self.extend_streak(),
            _ => self.single_yield_streak = 0,
        }
    }

    fn extend_streak(&mut self) {
        let preemptions = || Usage::own().map_or(0, |usage| usage.preemptions);
        self.single_yield_streak += 1;
        if self.single_yield_streak == SHARED_CPU_STREAK {
            self.preemptions = preemptions();
        } else if self.single_yield_streak == 2 * SHARED_CPU_STREAK {
            if preemptions() >= self.preemptions + u64::from(SHARED_CPU_STREAK) {
                self.countdown = BACK_OFF;
            }
            self.single_yield_streak = 0;
        }
    }
}
