//! Rows as one JSON object. Every row has every key, with `null` for what was not measured.

use alloc::vec::Vec;

use rawloop_platform::inspect;
use serde_json::{Value, json};

use super::score::{Row, Score};

pub fn document<'a>(rows: impl Iterator<Item = &'a Row>, cpus: usize) -> Value {
    let results: Vec<_> = rows.map(result).collect();
    json!({ "os": inspect::OS, "arch": inspect::ARCH, "cpus": cpus, "results": results })
}

fn result(row: &Row) -> Value {
    let (shape, score) = (row.load.shape, row.score());
    let footprint = score.and_then(|it| it.footprint);
    json!({
        "model": row.name,
        "clients": shape.clients,
        "active": shape.active,
        "slow": shape.slow,
        "line_len": shape.line_bytes,
        "pipeline": shape.pipeline,
        "churn": shape.churn,
        "rate": shape.rate,
        "rounds": row.round_count(),
        "lines": score.map(|it| it.lines),
        "seconds": score.map(|it| it.seconds),
        "throughput": score.map(|it| it.throughput()),
        "throughput_range": row.range(Score::throughput),
        "p50_us": score.map(|it| it.p50_us),
        "p99_us": score.map(|it| it.p99_us),
        "p99_us_range": row.range(|it| it.p99_us),
        "max_us": score.map(|it| it.max_us),
        "cpu_us_per_line": score.and_then(|it| it.cpu_us_per_line),
        "memory_bytes": footprint.map(|it| it.memory),
        "threads": footprint.map(|it| it.threads),
        "processes": footprint.map(|it| it.processes),
        "generator_busy": score.map(|it| it.generator_busy),
        "generator_limited": score.map(|it| it.generator_was_limit()),
        "error": row.excuse().map(|it| &it.why),
    })
}
