//! The event loop beside tokio, libuv and calloop: `cargo bench --bench reactor [-- WORDS]`.
//!
//! Words pick rows by title or size: `fire 100000`. Each figure comes from a process of its own,
//! and a round takes the loops in random order. Machines drift, so the last column is the median
//! over the rounds of the best peer's figure divided by ours, with the lowest and the highest.

#[path = "peers/loops/cases.rs"]
mod cases;

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use cases::{Action, HOUR, Subject, done, tick};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rawloop::{EventLoop, Fd, Handle, Instant, Interest};

const ROUNDS: usize = 5;
const LOOPS: [&str; 4] = ["rawloop", "tokio", "libuv", "calloop"];
/// A loop that takes longer over one figure is left out of that row.
const PATIENCE: Duration = Duration::from_secs(4);
const DESCRIPTORS: u64 = 10_200;

/// The title, the case, and the sizes.
const ROWS: &[(&str, &str, &[usize])] = &[
    ("callback, no capture (ns)", "callback-0", &[1000]),
    ("callback, 3 words (ns)", "callback-3", &[1, 1000, 100_000]),
    ("callback, 8 words (ns)", "callback-8", &[1000]),
    ("callback, uv handles kept (ns)", "in-place", &[1000]),
    ("spawn and finish a task (ns)", "task", &[1, 1000, 100_000]),
    ("timer: set, cancel it (ns)", "cancel-newest", &[1000, 100_000, 1_000_000]),
    ("timer: set, cancel any (ns)", "cancel-any", &[1000, 100_000, 1_000_000]),
    ("timer: set, fire (ns)", "fire", &[1000, 100_000, 1_000_000]),
    ("idle task, asleep (bytes)", "sleeping", &[10_000]),
    ("idle task, reading (bytes)", "reading", &[10_000]),
];

struct Rawloop {
    event_loop: EventLoop,
    timers: Vec<Option<Handle>>,
    now: Instant,
    /// Without a descriptor to watch, a turn would skip the selector, which the peers never do.
    _watched: (UnixStream, UnixStream),
}

impl Subject for Rawloop {
    fn new(most: usize) -> Self {
        let (event_loop, watched) = (EventLoop::new().unwrap(), UnixStream::pair().unwrap());
        event_loop.on_readable(Fd::from_raw(watched.0.as_raw_fd()), |_| ()).unwrap();
        Self { event_loop, timers: vec![None; most], now: Instant::now(), _watched: watched }
    }

    fn callbacks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) {
        for action in (0..count).map(make) {
            self.event_loop.schedule(move |_| action()).unwrap();
        }
        self.run_until(done() + count);
    }

    fn tasks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) -> Option<()> {
        for action in (0..count).map(make) {
            self.event_loop.spawn(async move { action() });
        }
        self.run_until(done() + count);
        Some(())
    }

    fn reset_clock(&mut self) {
        self.now = Instant::now();
    }

    #[inline(always)]
    fn set_timer(&mut self, slot: usize, delay: Duration, action: impl Action) {
        let place = &mut self.timers[slot];
        *place = None;
        place.get_or_insert_with(|| self.event_loop.at(self.now + delay, move |_| action()));
    }

    fn cancel_timer(&mut self, slot: usize) {
        assert!(self.timers[slot].take().unwrap().cancel());
    }

    fn run_until(&mut self, target: usize) {
        while done() < target {
            self.event_loop.turn(Some(Duration::ZERO)).unwrap();
        }
    }

    fn park_task(&mut self, socket: Option<UnixStream>) -> Option<()> {
        let reactor = self.event_loop.reactor();
        match socket {
            Some(socket) => self.event_loop.spawn(async move {
                tick();
                let fd = Fd::from_raw(socket.as_raw_fd());
                let registration = reactor.register(fd).unwrap();
                let read = || nix::unistd::read(&socket, &mut [0]).or(Err(rawloop::Errno::EAGAIN));
                _ = registration.attempt(Interest::READ, read).await;
            }),
            None => self.event_loop.spawn(async move {
                tick();
                reactor.sleep(HOUR).await;
            }),
        };
        Some(())
    }
}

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
    let (mut child, start) = (command.spawn().unwrap(), Instant::now());
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > PATIENCE {
            child.kill().and_then(|()| child.wait()).unwrap();
            return Err("too slow");
        }
        thread::sleep(Duration::from_millis(10));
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
    let (own, mut random) = (env::current_exe().unwrap(), fastrand::Rng::with_seed(size as u64));
    let mut columns = LOOPS.map(|_| Ok(Vec::new()));
    for _ in 0..ROUNDS {
        let mut order: [usize; LOOPS.len()] = std::array::from_fn(|place| place);
        random.shuffle(&mut order);
        for place in order {
            let Ok(figures) = &mut columns[place] else { continue };
            match measure(if place == 0 { &own } else { peers }, LOOPS[place], case, size) {
                Ok(figure) => figures.push(figure),
                Err(why) => columns[place] = Err(why),
            }
        }
    }
    let cell = |column: &Result<Vec<f64>, &str>| match column {
        Ok(figures) => format!("{:>10.1}", sorted(figures.clone())[ROUNDS / 2]),
        Err(why) => format!("{why:>10}"),
    };
    let mut line: String = columns.iter().map(cell).collect();
    let ratio = |round: usize| {
        let best = columns[1..].iter().flatten().map(|figures| figures[round]).reduce(f64::min)?;
        Some(best / columns[0].as_ref().ok()?[round])
    };
    if let ratios @ [lowest, .., highest] = &sorted((0..ROUNDS).filter_map(ratio))[..] {
        line += &format!("{:>8.2}x ({lowest:.2} to {highest:.2})", ratios[ROUNDS / 2]);
    }
    line
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if let [subject, case, size] = &arguments[..]
        && subject == LOOPS[0]
    {
        return cases::report::<Rawloop>(case, size.parse().unwrap());
    }
    // `cargo test --all-targets` runs this too, without the flag and without optimisation.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(DESCRIPTORS).min(hard), hard).unwrap();
    let words: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let peers = build_peers();
    let names: String = LOOPS.iter().map(|name| format!("{name:>10}")).collect();
    println!("{:32}{:>8}{names}   best peer / rawloop", "", "how many");
    for (title, case, sizes) in ROWS {
        for size in *sizes {
            if words.iter().all(|&word| title.contains(word) || *word == size.to_string()) {
                println!("{title:32}{size:>8}{}", row(&peers, case, *size));
            }
        }
    }
}
