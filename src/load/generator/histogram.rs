//! Latencies, counted in buckets so that memory does not grow with their number.
//!
//! A bucket is the leading eight bits of a time in nanoseconds, as in a floating-point number.
//! Its middle is therefore within 0.4% of everything in it.

use alloc::vec::Vec;
use core::time::Duration;

/// The bits after the leading one.
const FRACTION_BITS: u32 = 7;

/// How many times fell in each bucket.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    pub(crate) counts: Vec<u64>,
    pub(crate) max: Duration,
}

impl Histogram {
    /// Counts `time`, `count` times over.
    #[inline]
    pub fn record(&mut self, time: Duration, count: u64) {
        let nanoseconds = time.as_nanos() as u64;
        let dropped_bits = (nanoseconds | 1 << FRACTION_BITS).ilog2() - FRACTION_BITS;
        let bucket = u64::from(dropped_bits << FRACTION_BITS) + (nanoseconds >> dropped_bits);
        self.add(bucket as usize, count);
        self.max = self.max.max(time);
    }

    #[inline]
    fn add(&mut self, bucket: usize, count: u64) {
        if self.counts.len() <= bucket {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += count;
    }

    /// Counts everything that `other` has counted.
    pub fn merge(&mut self, other: &Self) {
        other.counts.iter().enumerate().for_each(|(bucket, &count)| self.add(bucket, count));
        self.max = self.max.max(other.max);
    }

    /// The time that `percent` in a hundred did not exceed. Zero if there were none.
    pub fn percentile(&self, percent: u64) -> Duration {
        let rank = (self.counts.iter().sum::<u64>() * percent).div_ceil(100);
        let mut seen = 0;
        let reaches_rank = |count: &u64| {
            seen += count;
            seen >= rank.max(1)
        };
        let bucket = self.counts.iter().position(reaches_rank).unwrap_or(0) as u64;
        let dropped_bits = (bucket >> FRACTION_BITS).saturating_sub(1);
        let least = (bucket - (dropped_bits << FRACTION_BITS)) << dropped_bits;
        Duration::from_nanos(least + (1 << dropped_bits) / 2).min(self.max)
    }

    /// The longest time, exactly.
    pub fn max(&self) -> Duration {
        self.max
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_of_merged_halves_match_those_of_the_sorted_times() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let mut halves = [Histogram::default(), Histogram::default()];
            let mut times = vec![];
            for _ in 0..random.usize(1..300) {
                let time = random.u64(..) >> random.u32(20..64);
                let count = random.usize(1..4);
                halves[random.usize(..2)].record(Duration::from_nanos(time), count as u64);
                times.extend([time].repeat(count));
            }
            let [mut whole, other] = halves;
            whole.merge(&other);
            times.sort();
            for percent in [1, 50, 99, 100] {
                let exact = times[(times.len() * percent).div_ceil(100) - 1];
                let found = whole.percentile(percent as u64).as_nanos() as u64;
                assert!(found.abs_diff(exact) <= exact / 256, "{found} for {exact}");
            }
            assert_eq!(whole.max().as_nanos() as u64, times[times.len() - 1]);
        }
    }
}
