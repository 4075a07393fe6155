//! What is measured, against whom, and what we hope for.

use rawloop::load::Workload;

/// One line of the table.
pub struct Load {
    pub name: &'static str,
    pub workload: Workload,
    /// Command lines. The first word is `rawloop` or the name of a peer.
    pub ours: &'static str,
    pub peers: &'static [&'static str],
    pub measure: Measure,
    pub goal: &'static str,
    /// Whether the server and its clients have one CPU between them.
    pub shares_cpu: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Rate,
    Cpu,
    Memory,
}

const TUNED: &str = "rawloop servers 0 --quiet";
const RAW: &str = "rawloop servers 0 --quiet --raw";
const NO_SPIN: &str = "rawloop servers 0 --quiet --spin 0";
const EPOLL: &str = "rawloop servers 0 --quiet --model epoll";
const PROCS: &str = "rawloop servers 0 --quiet --model procs";
const LOOPS: &[&str] = &["libuv", "tokio", "monoio", "go"];
const WITH_SPLICE: &[&str] = &["libuv", "tokio", "monoio", "go", "go splice"];

pub fn all() -> Vec<Load> {
    use Measure::{Cpu, Memory, Rate};
    let load = |name, workload, measure, goal| Load {
        name,
        workload,
        ours: TUNED,
        peers: LOOPS,
        measure,
        goal,
        shares_cpu: false,
    };
    let all_of = Workload::new;
    let ten_of = |clients| Workload { active: 10, ..all_of(clients) };
    let long = Workload { line_bytes: 64 * 1024, ..all_of(10) };
    let stream = Workload { pipeline: 8, ..long };
    let churn = Workload { churn: true, ..all_of(10) };
    let paced = Workload { rate: Some(1000.0), ..all_of(1) };
    vec![
        load("ping-pong, 1 connection", all_of(1), Rate, "2"),
        Load { ours: NO_SPIN, ..load("ping-pong, without the spin", all_of(1), Rate, "") },
        Load { shares_cpu: true, ..load("ping-pong, sharing a CPU", all_of(1), Rate, "0.95") },
        Load { peers: &[NO_SPIN], ..load("1000 evenly spaced lines a second", paced, Cpu, "0.91") },
        load("1000 connections, all talking", all_of(1000), Rate, "1.1"),
        Load { shares_cpu: true, ..load("1000 all talking, sharing a CPU", all_of(1000), Cpu, "") },
        load("1000 connected, 10 talking", ten_of(1000), Cpu, "1.1"),
        load("10,000 connected, 10 talking", ten_of(10_000), Cpu, "1.1"),
        load(
            "100 connections, 32 lines pipelined",
            Workload { pipeline: 32, ..all_of(100) },
            Rate,
            "1",
        ),
        load("64 KiB lines, 1 connection", Workload { clients: 1, active: 1, ..long }, Rate, "1.2"),
        load("64 KiB lines, 10 connections", long, Rate, "1.2"),
        load("64 KiB lines, 10 connections, 8 pipelined", stream, Rate, "1.2"),
        Load { ours: RAW, peers: WITH_SPLICE, ..load("the same with `--raw`", stream, Cpu, "2") },
        load("connect, one line, close", churn, Cpu, "1"),
        Load {
            ours: PROCS,
            peers: &["fork"],
            ..load("connect, one line, close: procs", churn, Rate, "2")
        },
        Load { ours: EPOLL, ..load("10,000 idle: epoll", ten_of(10_000), Memory, "5") },
        load("10,000 idle", ten_of(10_000), Memory, "2"),
        Load {
            ours: PROCS,
            peers: &["fork"],
            ..load("1000 idle: procs", ten_of(1000), Memory, "2")
        },
    ]
}
