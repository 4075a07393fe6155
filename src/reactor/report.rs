//! What the loop has done, and what has gone wrong in it.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::error::Error;
use core::fmt;
use core::time::Duration;

use super::Reactor;

const FAILURES_KEPT: usize = 64;

/// Counts since the loop was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Times round the loop. Each waits at most once.
    pub turns: u64,
    /// Callbacks that have run, of every [`Origin`].
    pub callbacks: u64,
    /// Timers that have fired: a task's sleep is one, and so is each tick of an interval.
    pub timers: u64,
    /// Reports that a watched descriptor was ready.
    pub io_events: u64,
    /// Failures, whether or not they are still on the list.
    pub errors: u64,
    /// Jobs that the pools' threads have finished.
    pub pool_jobs: u64,
    /// The time that those jobs waited for a thread, in all.
    pub pool_wait: Duration,
}

/// What a callback was called for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It was scheduled, or posted from another thread.
    Queue,
    /// Its time had come.
    Timer,
    /// Its descriptor was ready, or its signal had come.
    Watcher,
    /// A pool's job had ended.
    Pool,
}

/// An error that a callback returned.
#[derive(Debug)]
pub struct Failure {
    /// What the callback was called for.
    pub origin: Origin,
    /// What it returned.
    pub error: Box<dyn Error>,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} callback failed: {}", self.origin, self.error)
    }
}

/// What a callback may return: nothing, or a `Result` whose error becomes a [`Failure`].
pub trait Outcome {
    /// The error, if there is one.
    fn into_error(self) -> Option<Box<dyn Error>>;
}

impl Outcome for () {
    #[inline]
    fn into_error(self) -> Option<Box<dyn Error>> {
        None
    }
}

impl<E: Into<Box<dyn Error>>> Outcome for Result<(), E> {
    fn into_error(self) -> Option<Box<dyn Error>> {
        self.err().map(Into::into)
    }
}

#[derive(Default)]
pub(super) struct Report {
    statistics: Statistics,
    failures: VecDeque<Failure>,
}

impl Reactor {
    /// The counts so far.
    pub fn statistics(&self) -> Statistics {
        self.0.report.borrow().statistics
    }

    /// Empties the list of failures, oldest first. The list keeps the latest 64.
    pub fn take_failures(&self) -> Vec<Failure> {
        self.0.report.borrow_mut().failures.drain(..).collect()
    }

    #[inline]
    pub(super) fn count(&self, change: impl FnOnce(&mut Statistics)) {
        change(&mut self.0.report.borrow_mut().statistics);
    }

    /// Accounts for a callback that has returned.
    #[inline]
    pub(super) fn record_result(&self, origin: Origin, outcome: impl Outcome) {
        self.count(|statistics| statistics.callbacks += 1);
        if let Some(error) = outcome.into_error() {
            drop(self.record(Failure { origin, error }));
        }
    }

    /// Gives the failure that had to make room.
    fn record(&self, failure: Failure) -> Option<Failure> {
        let Report { statistics, failures } = &mut *self.0.report.borrow_mut();
        statistics.errors += 1;
        failures.push_back(failure);
        if failures.len() > FAILURES_KEPT { failures.pop_front() } else { None }
    }
}
