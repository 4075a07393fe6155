//! The figures of a trial, and of a row of them.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::inspect::Footprint;

use super::target::{Load, SkipReason, Target};
use crate::load::generator::Measurement;

/// A generator that is on a CPU for this share of the time could go no faster.
const SATURATED: f64 = 0.9;

/// What a server spent. It is known only for those that we start.
pub struct Cost {
    pub cpu: Duration,
    pub footprint: Footprint,
}

/// One trial's figures, or the medians of several.
#[derive(Clone, Copy)]
pub struct Score {
    pub lines: u64,
    pub seconds: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
    /// The share of the time that the busiest generator was on a CPU.
    pub generator_busy: f64,
    pub cpu_us_per_line: Option<f64>,
    pub footprint: Option<Footprint>,
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

impl Score {
    pub fn new(measurement: &Measurement, cost: Option<Cost>) -> Self {
        let Measurement { lines, elapsed, ref latencies, busy } = *measurement;
        Self {
            lines,
            seconds: elapsed.as_secs_f64(),
            p50_us: microseconds(latencies.percentile(50)),
            p99_us: microseconds(latencies.percentile(99)),
            max_us: microseconds(latencies.max()),
            generator_busy: busy.div_duration_f64(elapsed).min(1.0),
            cpu_us_per_line: cost.as_ref().map(|cost| microseconds(cost.cpu) / lines as f64),
            footprint: cost.map(|cost| cost.footprint),
        }
    }

    /// Lines a second.
    pub fn throughput(&self) -> f64 {
        self.lines as f64 / self.seconds
    }

    /// Whether the server could have done more. One whose only thread was busier could not.
    pub fn generator_was_limit(&self) -> bool {
        let has_one_thread = self.footprint.is_some_and(|footprint| footprint.threads == 1);
        let server_busy = self.cpu_us_per_line.unwrap_or(0.0) * self.throughput() / 1e6;
        self.generator_busy >= SATURATED && !(has_one_thread && server_busy > self.generator_busy)
    }
}

/// One server under one load, over every round.
pub struct Row {
    pub target: Target,
    /// By the mechanism that was really used.
    pub name: String,
    pub load: Load,
    /// One round without a score takes away those of the others.
    pub rounds: Result<Vec<Score>, SkipReason>,
}

impl Row {
    /// The median of each figure. Lines and seconds are those of the round of median throughput.
    /// Of two in the middle the greater is taken, so that every figure is one that was measured.
    pub fn score(&self) -> Option<Score> {
        let median = |figure: fn(&Score) -> f64| {
            let mut rounds = self.rounds.as_ref().ok()?.clone();
            rounds.sort_by(|one, other| figure(one).total_cmp(&figure(other)));
            rounds.get(rounds.len() / 2).copied()
        };
        Some(Score {
            p50_us: median(|score| score.p50_us)?.p50_us,
            p99_us: median(|score| score.p99_us)?.p99_us,
            max_us: median(|score| score.max_us)?.max_us,
            cpu_us_per_line: median(|score| score.cpu_us_per_line.unwrap_or(0.0))?.cpu_us_per_line,
            footprint: median(|score| score.footprint.unwrap_or_default().memory as f64)?.footprint,
            ..median(Score::throughput)?
        })
    }

    /// The least and the greatest of a figure, over the rounds.
    pub fn range(&self, figure: fn(&Score) -> f64) -> Option<(f64, f64)> {
        let figures = || self.rounds.iter().flatten().map(figure);
        figures().reduce(f64::min).zip(figures().reduce(f64::max))
    }

    /// How many rounds have a score.
    pub fn round_count(&self) -> usize {
        self.rounds.as_ref().map_or(0, Vec::len)
    }

    pub fn skip_reason(&self) -> Option<&SkipReason> {
        self.rounds.as_ref().err()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Workload;

    fn score(seconds: f64, p99_us: f64) -> Score {
        let measurement = Measurement { lines: 600, ..Measurement::default() };
        Score { seconds, p99_us, ..Score::new(&measurement, None) }
    }

    #[test]
    fn each_figure_has_its_own_median() {
        let rounds = Ok(vec![score(1.0, 50.0), score(3.0, 10.0), score(2.0, 90.0)]);
        let load = Load { workload: Workload::new(1), lines: None, time: None };
        let row = Row { target: Target::Tuned, name: String::new(), load, rounds };
        let median = row.score().unwrap();
        assert_eq!((median.throughput(), median.p99_us), (300.0, 50.0));
        assert_eq!(row.range(Score::throughput), Some((200.0, 600.0)));
    }

    #[test]
    fn a_busy_generator_is_the_limit_unless_a_single_threaded_server_is_busier() {
        let cases = [
            (0.5, 1, 0.2, false),
            (0.95, 1, 0.5, true),
            (0.95, 1, 0.99, false),
            (0.95, 8, 3.0, true),
        ];
        for (generator_busy, threads, server_busy, expected) in cases {
            let footprint = Some(Footprint { threads, ..Footprint::default() });
            let cpu_us_per_line = Some(server_busy * 1e6 / 600.0);
            let score = Score { generator_busy, footprint, cpu_us_per_line, ..score(1.0, 0.0) };
            assert_eq!(score.generator_was_limit(), expected);
        }
    }
}
