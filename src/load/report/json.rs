//! Rows as one JSON object. Every row has every key, with `null` for what was not measured.

use alloc::vec::Vec;

use rawloop_platform::inspect;
use serde_json::{Value, json};

use crate::load::harness::score::{Row, Score};

pub fn document<'a>(rows: impl Iterator<Item = &'a Row>, cpus: usize) -> Value {
    let results: Vec<_> = rows.map(result).collect();
    json!({ "os": inspect::OS, "arch": inspect::ARCH, "cpus": cpus, "results": results })
}

fn result(row: &Row) -> Value {
    let workload = row.load.workload;
    let score = row.score();
    let footprint = score.and_then(|score| score.footprint);
    json!({
        "model": row.name,
        "clients": workload.clients,
        "active": workload.active,
        "slow": workload.slow,
        "line_len": workload.line_bytes,
        "pipeline": workload.pipeline,
        "churn": workload.churn,
        "rate": workload.rate,
        "rounds": row.round_count(),
        "lines": score.map(|score| score.lines),
        "seconds": score.map(|score| score.seconds),
        "throughput": score.map(|score| score.throughput()),
        "throughput_range": row.range(Score::throughput),
        "p50_us": score.map(|score| score.p50_us),
        "p99_us": score.map(|score| score.p99_us),
        "p99_us_range": row.range(|score| score.p99_us),
        "max_us": score.map(|score| score.max_us),
        "cpu_us_per_line": score.and_then(|score| score.cpu_us_per_line),
        "memory_bytes": footprint.map(|footprint| footprint.memory),
        "threads": footprint.map(|footprint| footprint.threads),
        "processes": footprint.map(|footprint| footprint.processes),
        "generator_busy": score.map(|score| score.generator_busy),
        "generator_limited": score.map(|score| score.generator_was_limit()),
        "error": row.skip_reason().map(|reason| &reason.why),
    })
}
