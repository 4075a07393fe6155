//! Clocks, and timeouts in the three shapes that syscalls take.
//!
//! A timeout is always rounded up. Rounded down, the last fraction before a deadline would become
//! a timeout of zero, and the caller would spin through it.

use core::ops::{Add, Sub};
use core::time::Duration;

use crate::{Errno, Result, os, select};

/// A reading of the monotonic clock, which no one can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    nanoseconds: u64,
}

impl Instant {
    /// On Linux this is no syscall: the kernel maps its clock code, the vDSO, into every process.
    #[inline]
    pub fn now() -> Self {
        Self { nanoseconds: os::time::monotonic_nanoseconds() }
    }

    /// The time that has passed since.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// The time left until then.
    #[inline]
    pub fn remaining(self) -> Duration {
        self - Self::now()
    }
}

/// Stops at the clock's end, some five centuries after boot.
impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        let span = u64::try_from(span.as_nanos()).unwrap_or(u64::MAX);
        Self { nanoseconds: self.nanoseconds.saturating_add(span) }
    }
}

/// Zero if the other is the later one.
impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanoseconds.saturating_sub(earlier.nanoseconds))
    }
}

/// The wall clock: the time since 1970 began, in UTC.
pub fn since_epoch() -> Duration {
    os::time::since_epoch()
}

/// Sleeps by waiting on nothing, as Darwin has no call for it. A signal ends it with `EINTR`.
pub fn sleep(span: Duration) -> Result<()> {
    select::select(&mut Default::default(), &mut Default::default(), Some(span)).map(drop)
}

/// How late a sleep of `span` may end, on a machine that is not busy. Both kernels round timers
/// off so that several can share one wake-up.
pub fn max_oversleep(span: Duration) -> Duration {
    const WAKE_UP: Duration = Duration::from_micros(150);
    WAKE_UP + span / os::time::TIMER_SLACK_DIVISOR
}

/// What a waiting call reported, where one that was cut short found nothing ready. After a shortage
/// it pauses, so that a caller who tries again does not spin.
pub fn ready_or_retry(result: Result<usize>) -> Result<usize> {
    match result {
        Err(Errno::EINTR) => Ok(0),
        Err(error) if error.is_temporary_shortage() => {
            let _ = sleep(Duration::from_millis(1));
            Ok(0)
        }
        other => other,
    }
}

/// Every call on both systems takes this much, about 24 days. A longer wait wakes early.
const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// `struct timespec`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Timespec {
    pub(crate) seconds: i64,
    pub(crate) nanoseconds: i64,
}

impl Timespec {
    pub(crate) fn new(timeout: Duration) -> Self {
        let timeout = timeout.min(LONGEST_TIMEOUT);
        Self { seconds: timeout.as_secs() as i64, nanoseconds: timeout.subsec_nanos().into() }
    }

    pub(crate) fn duration(self) -> Duration {
        Duration::new(self.seconds as u64, self.nanoseconds as u32)
    }
}

/// `struct timeval`. The second field has 64 bits on Linux, and on macOS 32 and then padding.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Timeval {
    pub(crate) seconds: i64,
    pub(crate) microseconds: os::time::Microseconds,
}

impl Timeval {
    pub(crate) fn new(timeout: Duration) -> Self {
        let total = timeout.min(LONGEST_TIMEOUT).as_nanos().div_ceil(1000) as i64;
        Self { seconds: total / 1_000_000, microseconds: (total % 1_000_000) as _ }
    }

    pub(crate) fn duration(self) -> Duration {
        Duration::new(self.seconds as u64, self.microseconds as u32 * 1000)
    }
}

/// A timeout for `poll` or `epoll_wait`, where -1 means for ever.
pub(crate) fn milliseconds(timeout: Option<Duration>) -> i32 {
    timeout.map_or(-1, |timeout| timeout.min(LONGEST_TIMEOUT).as_nanos().div_ceil(1_000_000) as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_round_up_and_zero_stays_zero() {
        let cases = [(0, 0), (900, 1), (1000, 1), (1500, 2), (u64::MAX, i32::MAX)];
        for (microseconds, expected) in cases {
            let timeout = Some(Duration::from_micros(microseconds));
            assert_eq!(milliseconds(timeout), expected);
        }
        assert_eq!(milliseconds(None), -1);
        let almost_two_seconds = Timeval::new(Duration::new(1, 999_999_001));
        assert_eq!(almost_two_seconds.duration(), Duration::from_secs(2));
    }
}
