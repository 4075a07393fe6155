//! Rows as a table. The terminal and the report show the same cells.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Write;

use crate::load::harness::score::{Row, Score};

/// Follows a throughput that the generator limited.
pub const LIMITED: &str = "*";
pub const LIMITED_NOTE: &str = "* The generator was the limit: the server may be able to do more.";

/// The first few cells of every row name it. One without a score has no others.
pub struct Table<'a> {
    pub header: Vec<&'static str>,
    /// The cells, and why there is no score.
    pub rows: Vec<(Vec<String>, Option<&'a str>)>,
    pub notes: Vec<String>,
}

/// Three digits are as many as a measurement has.
pub fn figure(number: f64) -> String {
    let decimals = match number {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{number:.decimals$}")
}

pub fn megabytes(score: &Score) -> Option<f64> {
    score.footprint.map(|footprint| footprint.memory as f64 / 1e6)
}

impl<'a> Table<'a> {
    pub fn new(rows: &'a [Row]) -> Self {
        let rounds = rows.iter().map(Row::round_count).max().unwrap_or(0);
        let has_slow = rows.iter().any(|row| row.load.workload.slow > 0);
        let scores = || rows.iter().filter_map(Row::score);
        let has_cost = scores().any(|score| score.footprint.is_some());
        let is_limited = scores().any(|score| score.generator_was_limit());

        let mut header = vec!["model", "clients", "active"];
        if has_slow {
            header.push("slow");
        }
        header.extend(["lines", "seconds", "lines/s"]);
        if rounds > 1 {
            header.push("spread");
        }
        header.extend(["p50 µs", "p99 µs", "max µs"]);
        if has_cost {
            header.extend(["CPU µs/line", "MB", "threads", "procs"]);
        }

        let cells = |row: &Row| {
            let workload = row.load.workload;
            let mut cells = vec![row.name.clone(), workload.clients.to_string()];
            cells.push(workload.active.to_string());
            if has_slow {
                cells.push(workload.slow.to_string());
            }
            let Some(score) = row.score() else { return cells };
            let mark = if score.generator_was_limit() { LIMITED } else { " " };
            let mark = if is_limited { mark } else { "" };
            cells.extend([score.lines.to_string(), format!("{:.3}", score.seconds)]);
            cells.push(figure(score.throughput()) + mark);
            if rounds > 1
                && let Some((slowest, fastest)) = row.range(Score::throughput)
            {
                cells.push(format!("{:.0}%", 100.0 * (fastest - slowest) / score.throughput()));
            }
            cells.extend([score.p50_us, score.p99_us, score.max_us].map(figure));
            cells.extend(
                [score.cpu_us_per_line, megabytes(&score)].into_iter().flatten().map(figure),
            );
            if let Some(footprint) = score.footprint {
                cells.extend([footprint.threads.to_string(), footprint.processes.to_string()]);
            }
            cells
        };

        let is_open_loop = rows.iter().any(|row| row.load.workload.rate.is_some());
        let medians = format!(
            "Medians of {rounds} rounds. Spread is the fastest round less the slowest, as a share \
             of the median."
        );
        let notes = [
            (is_limited, LIMITED_NOTE),
            (rounds > 1, &medians),
            (has_slow, "Latency is that of the fast clients."),
            (is_open_loop, "Latency counts from when each line was due."),
        ];
        Self {
            header,
            rows: rows
                .iter()
                .map(|row| (cells(row), row.skip_reason().map(|reason| &*reason.why)))
                .collect(),
            notes: notes.iter().filter(|note| note.0).map(|note| note.1.into()).collect(),
        }
    }

    /// In columns, for a terminal.
    pub fn text(&self) -> String {
        let header = (self.header.iter().map(|&name| name.into()).collect(), None);
        let lines = || core::iter::once(&header).chain(&self.rows);
        let width = |column: usize| {
            let cells = lines().filter_map(|(cells, _)| cells.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        let line = |(cells, skip_reason): &(Vec<String>, Option<&str>)| {
            let mut line = format!("{:1$}", cells[0], widths[0]);
            for (cell, width) in cells.iter().zip(&widths).skip(1) {
                let _ = write!(line, "  {cell:>width$}");
            }
            if let Some(why) = skip_reason {
                let _ = write!(line, "  no score: {why}");
            }
            line
        };
        lines().map(line).chain(self.notes.iter().cloned()).collect::<Vec<_>>().join("\n")
    }
}
