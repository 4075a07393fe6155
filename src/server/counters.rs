//! The server's counters.
//!
//! They can live in memory that a fork shares, so the same code counts for loops, threads and
//! processes. Nothing is ordered by them, which is why every access is Relaxed.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rawloop_platform::{Result, memory};

/// What is counted.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Connections accepted.
    Accepted,
    /// Connections that have ended.
    Closed,
    /// Bytes of input that the protocol has consumed.
    Bytes,
    /// Bytes that the kernel has taken for clients, other than by `splice`.
    BytesSent,
    /// What the protocol calls a request.
    Requests,
    /// Calls of `accept` that a signal cut short.
    InterruptedAccepts,
}

/// Two cache lines for each row, so that workers on different CPUs never share one.
const COUNTERS_PER_ROW: usize = 16;

/// Rows of counters, one for each worker process. A copy counts into the same memory.
#[derive(Clone, Copy, Debug)]
pub struct Counters(&'static [AtomicU64]);

impl Counters {
    /// One row that only this process counts into, which takes no syscall to make.
    pub fn private() -> Self {
        Self(Box::leak(Box::new([const { AtomicU64::new(0) }; COUNTERS_PER_ROW])))
    }

    /// Makes `rows` rows that children count into too.
    pub fn shared(rows: usize) -> Result<Self> {
        memory::shared_counters(rows * COUNTERS_PER_ROW).map(Self)
    }

    /// One row alone.
    pub fn row(self, index: usize) -> Self {
        Self(&self.0[index * COUNTERS_PER_ROW..][..COUNTERS_PER_ROW])
    }

    /// Adds to the first row, and gives that counter's earlier value.
    pub fn add(self, counter: Counter, amount: u64) -> u64 {
        self.0[counter as usize].fetch_add(amount, Relaxed)
    }

    /// Takes back part of an [`add`](Self::add).
    #[cfg(target_os = "linux")]
    pub fn subtract(self, counter: Counter, amount: u64) {
        self.0[counter as usize].fetch_sub(amount, Relaxed);
    }

    /// The sum over the rows.
    pub fn get(self, counter: Counter) -> u64 {
        let rows = self.0.chunks_exact(COUNTERS_PER_ROW);
        rows.map(|row| row[counter as usize].load(Relaxed)).sum()
    }

    /// The connections that are open now.
    pub fn connected(self) -> u64 {
        let closed = self.get(Counter::Closed);
        self.get(Counter::Accepted).saturating_sub(closed)
    }
}
