//! Many trials: every server under every load, round after round.
//!
//! A machine's speed drifts from one second to the next. So a round visits every row before the
//! next begins, and every other round goes backwards, which keeps the drift from favouring any.

use alloc::format;
use alloc::vec::Vec;

use super::progress::Progress;
use super::score::Row;
use super::target::{Load, Target};
use super::trial::Harness;
use crate::stop;

/// Rows that belong together.
pub struct Series {
    pub rows: Vec<Row>,
    rounds: usize,
}

impl Series {
    pub fn new(loads: &[Load], targets: &[Target], rounds: usize) -> Self {
        let row = |load, target: Target| Row {
            target,
            name: target.name(),
            load,
            rounds: Ok(Vec::new()),
        };
        let rows =
            loads.iter().flat_map(|&load| targets.iter().map(move |&target| row(load, target)));
        Self { rows: rows.collect(), rounds }
    }
}

/// Fills in the rows. After Ctrl-C only those that have a result are left.
pub async fn run(all: &mut [Series], harness: &Harness) {
    let mut progress =
        Progress::new(all.iter().map(|series| series.rows.len() * series.rounds).sum());
    for Series { rows, rounds } in all {
        let count = rows.len();
        let order =
            |round| (0..count).map(move |nth| if round % 2 == 0 { nth } else { count - 1 - nth });
        for index in (0..*rounds).flat_map(order).take_while(|_| !stop::is_requested()) {
            let Row { target, name, load, rounds } = &mut rows[index];
            let Ok(scores) = rounds else {
                progress.skip();
                continue;
            };
            let clients = load.workload.clients;
            let active = load.workload.active;
            progress.begin(format!("{}, {clients} clients, {active} active", target.name()));
            match harness.run(*target, *load, name, &progress).await {
                Ok(score) => scores.push(score),
                Err(_) if stop::is_requested() => {}
                Err(skip_reason) => *rounds = Err(skip_reason),
            }
        }
        rows.retain(|row| row.round_count() > 0 || row.skip_reason().is_some());
    }
}
