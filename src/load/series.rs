//! Many trials: every server under every load, round after round.
//!
//! A machine's speed drifts from one second to the next. So a round visits every row before the
//! next begins, and every other round goes backwards, which keeps the drift from favouring any.

use alloc::format;
use alloc::vec::Vec;

use rawloop_platform::stop;

use super::progress::Progress;
use super::score::Row;
use super::trial::{Load, Rig, Target};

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
        let rows = loads.iter().flat_map(|&load| targets.iter().map(move |&it| row(load, it)));
        Self { rows: rows.collect(), rounds }
    }
}

/// Fills in the rows. After Ctrl-C only those that have a result are left.
pub fn run(all: &mut [Series], rig: &Rig) {
    let mut progress = Progress::new(all.iter().map(|it| it.rows.len() * it.rounds).sum());
    for Series { rows, rounds } in all {
        let count = rows.len();
        let order = |round| (0..count).map(move |nth| [nth, count - 1 - nth][round % 2]);
        for index in (0..*rounds).flat_map(order).take_while(|_| !stop::is_requested()) {
            let Row { target, name, load, rounds } = &mut rows[index];
            let Ok(scores) = rounds else {
                progress.skip();
                continue;
            };
            let (clients, active) = (load.shape.clients, load.shape.active);
            progress.begin(format!("{}, {clients} clients, {active} active", target.name()));
            match rig.run(*target, *load, name, &progress) {
                Ok(score) => scores.push(score),
                Err(_) if stop::is_requested() => {}
                Err(excuse) => *rounds = Err(excuse),
            }
        }
        rows.retain(|row| row.round_count() > 0 || row.excuse().is_some());
    }
}
