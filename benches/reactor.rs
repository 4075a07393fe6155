//! The event loop beside tokio, smol, libuv and calloop: `cargo bench --bench reactor [-- WORDS]`.
//!
//! Words pick rows by title or size: `fire 100000`. Each figure comes from a process of its own,
//! and a round takes the loops in random order. Machines drift, so the last column is the median
//! over the rounds of the best peer's figure divided by ours, with its quartiles.
//!
//! The cases are in `peers/loops`, which builds rawloop too, with the features `std` and `hyper`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// A row has as many rounds as fit in [`TIME_FOR_A_ROW`], within these bounds.
const ROUNDS: std::ops::RangeInclusive<usize> = 5..=25;
const TIME_FOR_A_ROW: Duration = Duration::from_secs(2);
const LOOPS: [&str; 5] = ["rawloop", "tokio", "smol", "libuv", "calloop"];
/// A loop that takes longer over one figure is left out of that row.
const TIMEOUT: Duration = Duration::from_secs(4);
const DESCRIPTORS: u64 = 10_200;

/// The title, the case, and the sizes.
const ROWS: &[(&str, &str, &[usize])] = &[
    ("callback, no capture (ns)", "callback-0", &[1000]),
    ("callback, 3 words (ns)", "callback-3", &[1, 1000, 100_000]),
    ("callback, 8 words (ns)", "callback-8", &[1000]),
    ("callback, 32 words (ns)", "callback-32", &[1000]),
    ("callback, uv handles kept (ns)", "in-place", &[1000]),
    ("spawn and finish a task (ns)", "task", &[1, 1000, 100_000]),
    ("timer: set, cancel it (ns)", "cancel-newest", &[1000, 100_000, 1_000_000]),
    ("timer: set, cancel any (ns)", "cancel-any", &[1000, 100_000, 1_000_000]),
    ("timer: set, fire (ns)", "fire", &[1000, 100_000, 1_000_000]),
    ("idle task, asleep (bytes)", "sleeping", &[10_000]),
    ("idle task, reading (bytes)", "reading", &[10_000]),
    ("ping-pong, async-channel (ns)", "async-channel", &[1]),
    ("ping-pong, tokio's mpsc (ns)", "tokio-mpsc", &[1]),
    ("ping-pong, own channel (ns)", "own-channel", &[1, 1000]),
    ("stream, own channel of (ns)", "stream", &[16, 1024]),
    ("spawn and await a task (ns)", "join", &[1]),
    ("sleep: reset it (ns)", "reset", &[1]),
    ("timeout around a wait (ns)", "timeout", &[1]),
    ("pool of 4, a job (ns)", "pool-4", &[1, 100, 10_000]),
    ("pool of 64, a job (ns)", "pool-64", &[100]),
    ("TCP round trip (ns)", "tcp", &[1, 100]),
    ("TCP, 1 MiB one way (ns)", "bulk", &[1]),
    ("TCP accept, spawn, close (ns)", "accept", &[1, 50]),
    ("Unix round trip (ns)", "unix", &[1, 100]),
    ("UDP round trip (ns)", "udp", &[1, 100]),
    ("child: start, read, wait (ns)", "child", &[1, 20]),
    ("signal: raise, await (ns)", "signal", &[1]),
    ("look up localhost (ns)", "lookup", &[1]),
    ("hyper, server CPU (ns)", "hyper", &[1, 64]),
];

/// Builds the peers, with libuv if it is installed, and gives their program.
fn build_peers() -> PathBuf {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers/loops/Cargo.toml");
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("loop-peers");
    let build = |features: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--release", "--examples", "--features", features]);
        cargo
            .arg("--manifest-path")
            .arg(&manifest)
            .arg("--target-dir")
            .arg(&target)
            .status()
            .unwrap()
            .success()
    };
    if !build("libuv") {
        eprintln!("going on without libuv");
        assert!(build(""), "cannot build the peers");
    }
    target.join("release/examples/loop-peers")
}

/// One figure, or what to show in its place.
fn measure(program: &Path, subject: &str, case: &str, size: usize) -> Result<f64, &'static str> {
    let mut command = Command::new(program);
    command.args([subject, case, &size.to_string()]).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > TIMEOUT {
            child.kill().and_then(|()| child.wait()).unwrap();
            return Err("too slow");
        }
        thread::sleep(Duration::from_millis(2));
    }
    let output = child.wait_with_output().unwrap();
    let figure = String::from_utf8_lossy(&output.stdout).trim().parse();
    figure.or(Err(if output.status.success() { "-" } else { "failed" }))
}

fn sorted(figures: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures
}

fn row(peers: &Path, case: &str, size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(size as u64);
    let mut columns = LOOPS.map(|_| Ok(Vec::new()));
    let start = Instant::now();
    let mut rounds = 0;
    while rounds < *ROUNDS.start() || (rounds < *ROUNDS.end() && start.elapsed() < TIME_FOR_A_ROW) {
        rounds += 1;
        let mut order: [usize; LOOPS.len()] = std::array::from_fn(|place| place);
        random.shuffle(&mut order);
        for place in order {
            let Ok(figures) = &mut columns[place] else { continue };
            match measure(peers, LOOPS[place], case, size) {
                Ok(figure) => figures.push(figure),
                Err(why) => columns[place] = Err(why),
            }
        }
    }
    let cell = |column: &Result<Vec<f64>, &str>| match column {
        Ok(figures) => format!("{:>11.1}", sorted(figures.clone())[rounds / 2]),
        Err(why) => format!("{why:>11}"),
    };
    let mut line: String = columns.iter().map(cell).collect();
    let ratio = |round: usize| {
        let best = columns[1..].iter().flatten().map(|figures| figures[round]).reduce(f64::min)?;
        Some(best / columns[0].as_ref().ok()?[round])
    };
    let ratios = sorted((0..rounds).filter_map(ratio));
    if !ratios.is_empty() {
        let [low, median, high] = [1, 2, 3].map(|quarter| ratios[quarter * (rounds - 1) / 4]);
        line += &format!("{median:>8.2}x ({low:.2} to {high:.2})");
    }
    line
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    // `cargo test --all-targets` runs this too, without the flag and without optimisation.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(DESCRIPTORS).min(hard), hard).unwrap();
    let words: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let peers = build_peers();
    let names: String = LOOPS.iter().map(|name| format!("{name:>11}")).collect();
    println!("{:32}{:>8}{names}   best peer / rawloop", "", "how many");
    for (title, case, sizes) in ROWS {
        for size in *sizes {
            if words.iter().all(|&word| title.contains(word) || *word == size.to_string()) {
                println!("{title:32}{size:>8}{}", row(&peers, case, *size));
            }
        }
    }
}
