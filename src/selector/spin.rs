//! Looking again for a moment before going to sleep.
//!
//! Waking a sleeping CPU takes longer than serving a line, so a server that is still awake answers
//! sooner. It pays with the CPU time of the looking, and so it looks only while that works: when
//! the last wait ended within the limit.

use core::time::Duration;

use rawloop_platform::time::Instant;
use rawloop_platform::{Result, process};

/// Decides, wait by wait, whether to spin before sleeping.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spin {
    limit: Duration,
    last_wait_was_short: bool,
}

impl Spin {
    /// Spins for at most `limit` in each wait. With zero it never does, and never reads the clock.
    pub const fn new(limit: Duration) -> Self {
        Self { limit, last_wait_was_short: false }
    }

    /// Waits by calling `look`, which takes a timeout and says whether it found anything.
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        mut look: impl FnMut(Option<Duration>) -> Result<bool>,
    ) -> Result<()> {
        if self.limit.is_zero() || timeout == Some(Duration::ZERO) {
            return look(timeout).map(drop);
        }
        let (start, mut spent) = (Instant::now(), Duration::ZERO);
        let limit = timeout.map_or(self.limit, |timeout| timeout.min(self.limit));
        while self.last_wait_was_short && spent < limit {
            if look(Some(Duration::ZERO))? {
                return Ok(());
            }
            // The peer that we are waiting for may need this very CPU.
            process::yield_cpu();
            spent = start.elapsed();
        }
        let found = look(timeout.map(|timeout| timeout.saturating_sub(spent)))?;
        self.last_wait_was_short = found && start.elapsed() <= self.limit;
        Ok(())
    }
}
