//! `rawloop bench`: each model under the same load, or somebody else's server under it.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use core::time::Duration;

use rawloop_platform::file::{File, FileType};
use rawloop_platform::runtime::Startup;
use rawloop_platform::{SYSTEM, System, limits};

use super::arguments::Arguments;
use super::declaration::{Command, Completion, Group, Opt};
use super::remote::{self, NAME_SERVER, Remote};
use super::show;
use super::value::{Share, Value, model_names};
use crate::error::{Context, Error, Result};
use crate::load::Workload;
use crate::load::harness::series::{self, Series};
use crate::load::harness::server_process::Program;
use crate::load::harness::target::{Load, Target};
use crate::load::harness::trial::Harness;
use crate::load::report::page::{self, Section};
use crate::load::report::table::Table;
use crate::load::report::{json, tour};
use crate::log::{Escaped, eprintln};
use crate::reactor::EventLoop;

use crate::server::{MAX_WORKERS, Model};
use crate::stop;

pub const COMMAND: Command = Command {
    name: "bench",
    purpose: "put each model under the same load, and show what it cost",
    usage: "[OPTIONS]",
    about: "\
Starts an echo server in each model and opens the connections. Each active client then sends a
line, waits for its echo and sends the next. Every byte is checked.",
    groups: &[
        LOAD,
        Group {
            title: "The servers",
            options: &[MODELS, CONNECT, NAME_SERVER, WORKERS, GENERATORS],
        },
        Group { title: "The results", options: &[ROUNDS, JSON, REPORT] },
    ],
    notes: &[NOTES],
    positionals: Completion::Nothing,
    run,
};

const LOAD: Group = Group {
    title: "The load",
    options: &[CLIENTS, ACTIVE, LINES, DURATION, LINE_LEN, PIPELINE, SLOW, CHURN, RATE],
};
const CLIENTS: Opt =
    Opt::new("-c, --clients N,N,...", "connections; a set of rows for each number [100,1000]");
const ACTIVE: Opt = Opt::new("--active A", "how many of them talk, such as 10 or 10% [all]");
const LINES: Opt =
    Opt::new("--lines K", "lines from each that talks [100, or no limit with --duration]");
const DURATION: Opt =
    Opt::new("-d, --duration T", "stop sending after T, such as 500ms, 30s or 2m");
const LINE_LEN: Opt = Opt::new("--line-len B", "bytes in a line, with its newline [64]");
const PIPELINE: Opt = Opt::new("--pipeline D", "lines that a client may have in flight [1]");
const SLOW: Opt = Opt::new(
    "--slow N",
    "N of the active read only every 10 ms, 4 KiB at most. The latency is that of the others, and \
     the run ends when those are done",
);
const CHURN: Opt = Opt::new("--churn", "connect, send one line, close, and again");
const RATE: Opt = Opt::new(
    "--rate R",
    "send R lines a second in all, whether or not replies have come. Latency counts from when each \
     line was due",
);
const MODELS: Opt =
    Opt::new("-m, --models, --model M,M,...", "any that servers --model takes [all there are]")
        .completing(Completion::Words(model_names));
const CONNECT: Opt = Opt::new("--connect HOST:PORT", "load that echo server instead");
const WORKERS: Opt = Opt::new(
    "--workers N|auto",
    "processes for each event loop [1; past 10000 clients, as descriptors need]",
);
const GENERATORS: Opt = Opt::new(
    "--generators N|auto",
    "processes for the clients that talk [as few as descriptors allow]",
);
const ROUNDS: Opt =
    Opt::new("--rounds N", "take turns N times, and give medians with their spread [1]");
const JSON: Opt = Opt::new("--json", "print one JSON object in place of the table");
const REPORT: Opt = Opt::new(
    "--report FILE.html",
    "also write a page of charts. With no load given, this runs a tour of about a minute",
)
.completing(Completion::Files);

const NOTES: &str = "\
A model that cannot take a load says why in its row, and the exit status is still 0. It is 1 if
a server sends a wrong reply, drops a client or keeps one waiting for 3 s with no such reason, or
if this machine lacks the descriptors or the ports. A load is left out, with that reason, if it
would take more than three quarters of the processes or open files that other programs could use.

Examples:
  rawloop bench --clients 1000 --active 10
  rawloop bench --clients 100000 --active 10 --models epoll --duration 1s
  rawloop bench --report tour.html";

const DEFAULT_CLIENTS: [usize; 2] = [100, 1000];
const DEFAULT_LINES: u64 = 100;
const MAX_CLIENTS: usize = 1_000_000;
const MAX_LINE_BYTES: usize = 16 << 20;
/// With the longest line, a client's bytes still fit in 64 bits.
const MAX_LINES: u64 = 100_000_000_000;

/// The options that were given.
struct Options<'a> {
    clients: Vec<usize>,
    active: Option<Share>,
    lines: Option<u64>,
    time: Option<Duration>,
    line_bytes: Option<usize>,
    pipeline: Option<u64>,
    slow: Share,
    churn: bool,
    rate: Option<f64>,
    /// Whether any of the above was given.
    has_load: bool,
    models: Vec<Target>,
    connect: Option<Remote<'a>>,
    workers: Option<usize>,
    generators: Option<usize>,
    rounds: Option<usize>,
    json: bool,
    report: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn read(arguments: &Arguments<'a>) -> Result<Self> {
        arguments.at_most(0)?;
        let processes = |value: &Value<'_>| Ok(value.workers(MAX_WORKERS)?.get());
        let target = |value: &Value<'_>| Ok(value.model()?.map_or(Target::Tuned, Target::Model));
        let slow = arguments.read(&SLOW, |value| value.share(0..=MAX_CLIENTS))?;
        Ok(Self {
            clients: arguments.list(&CLIENTS, |value| value.count(1..=MAX_CLIENTS))?,
            active: arguments.read(&ACTIVE, |value| value.share(1..=MAX_CLIENTS))?,
            lines: arguments.read(&LINES, |value| value.count(1..=MAX_LINES))?,
            time: arguments.read(&DURATION, Value::duration)?,
            line_bytes: arguments.read(&LINE_LEN, |value| value.size(1..=MAX_LINE_BYTES))?,
            pipeline: arguments.read(&PIPELINE, |value| value.count(1..=1_000_000))?,
            slow: slow.unwrap_or(Share::Count(0)),
            churn: arguments.has(&CHURN),
            rate: arguments.read(&RATE, |value| value.rate(0.01..=1e9))?,
            has_load: LOAD.options.iter().any(|option| arguments.has(option)),
            models: arguments.list(&MODELS, target)?,
            connect: arguments.read(&CONNECT, Remote::parse)?,
            workers: arguments.read(&WORKERS, processes)?,
            generators: arguments.read(&GENERATORS, processes)?,
            rounds: arguments.read(&ROUNDS, |value| value.count(1..=1000))?,
            json: arguments.has(&JSON),
            report: arguments.get(&REPORT)?.map(|value| value.bytes),
        })
    }

    fn loads(&self) -> Vec<Load> {
        let load = |&clients: &usize| {
            let usual = Workload::new(clients);
            let workload = Workload {
                active: self.active.map_or(clients, |active| active.of(clients).min(clients)),
                slow: self.slow.of(clients),
                line_bytes: self.line_bytes.unwrap_or(usual.line_bytes),
                pipeline: self.pipeline.unwrap_or(usual.pipeline),
                churn: self.churn,
                rate: self.rate,
                ..usual
            };
            let lines = self.lines.or(self.time.is_none().then_some(DEFAULT_LINES));
            Load { workload, lines, time: self.time }
        };
        let counts = if self.clients.is_empty() { &DEFAULT_CLIENTS } else { &self.clients[..] };
        counts.iter().map(load).collect()
    }

    /// Refuses options that cannot go together.
    fn check(&self, arguments: &Arguments<'_>) -> Result<()> {
        let workloads: Vec<_> = self.loads().iter().map(|load| load.workload).collect();
        let is_pipelined = self.pipeline > Some(1);
        let conflicts = [
            (
                workloads.iter().all(|workload| {
                    self.active.is_some_and(|active| active.of(workload.clients) > workload.clients)
                }),
                "--active cannot be more than --clients",
            ),
            (
                workloads.iter().any(|workload| workload.slow >= workload.active),
                "--slow must be less than the number of active clients",
            ),
            (self.time == Some(Duration::ZERO), "--duration must be more than 0"),
            (is_pipelined && self.churn, "--churn sends one line, so leave out --pipeline"),
            (is_pipelined && self.rate.is_some(), "--rate never waits, so leave out --pipeline"),
            (
                self.connect.is_some() && (!self.models.is_empty() || self.workers.is_some()),
                "--connect starts no server, so leave out --models and --workers",
            ),
        ];
        arguments.refuse_any(&conflicts)
    }

    fn targets(&self, arguments: &Arguments<'_>) -> Result<Vec<Target>> {
        if let Some(remote) = self.connect {
            let address = remote.address(&remote::resolver(arguments)?)?;
            return Ok(vec![Target::Remote(address.ip().cannot("load a Unix socket")?)]);
        }
        let is_here =
            |target: &Target| SYSTEM == System::Linux || *target != Target::Model(Model::Uring);
        let all = || distinct(names().into_iter().map(|(_, target)| target).filter(is_here));
        Ok(if self.models.is_empty() { all() } else { self.models.clone() })
    }
}

fn names() -> Vec<(&'static str, Target)> {
    let models = Model::NAMES.iter().map(|&(name, model)| (name, Target::Model(model)));
    models.chain([("tuned", Target::Tuned)]).collect()
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// The command line, as a shell would take it again.
fn command_line(startup: &Startup) -> String {
    let quote = |word: &&core::ffi::CStr| {
        let word = format!("{}", Escaped(word.to_bytes()));
        let is_plain =
            |character: char| character.is_alphanumeric() || "-_.,/:=".contains(character);
        if word.chars().all(is_plain) { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let words: Vec<_> = startup.arguments.iter().skip(1).map(quote).collect();
    format!("rawloop {}", words.join(" "))
}

/// Where the report goes.
struct ReportFile {
    path: CString,
    action: String,
}

impl ReportFile {
    /// Finds out now, and not after a minute, that the file cannot be made. One that exists is
    /// left as it is until there is something to put in its place.
    fn new(path: &[u8]) -> Result<Self> {
        let action = format!("write '{}'", Escaped(path));
        let this = Self { path: CString::new(path).cannot(&action)?, action };
        let existing = File::open(&this.path).and_then(|file| file.metadata());
        if !existing.is_ok_and(|metadata| metadata.kind() == FileType::Regular) {
            this.write("")?;
        }
        Ok(this)
    }

    fn write(&self, page: &str) -> Result<()> {
        let file = File::create(&self.path);
        file.and_then(|file| file.write_all(page.as_bytes())).cannot(&self.action)
    }
}

fn run(arguments: &Arguments<'_>, startup: &Startup) -> Result<()> {
    let options = Options::read(arguments)?;
    options.check(arguments)?;
    let targets = options.targets(arguments)?;
    let report_file = options.report.map(ReportFile::new).transpose()?;
    let cpus = limits::cpu_count().cannot("count the CPUs")?.get();
    let descriptors = limits::raise_descriptor_limit().cannot("raise the descriptor limit")?;
    let mut event_loop = EventLoop::new().cannot("make an event loop")?;
    let harness = Harness {
        reactor: event_loop.reactor(),
        forks: startup.forks,
        program: Program::new(startup),
        descriptor_limit: descriptors.min(u32::MAX.into()) as usize,
        workers: options.workers,
        generators: options.generators.unwrap_or(1),
    };
    stop::on_signals().cannot("handle signals")?;

    // Somebody else's server gets ten thousand connections only when they are asked for.
    let is_tour = report_file.is_some() && !options.has_load && options.connect.is_none();
    let mut all = if is_tour {
        tour::plan(&targets, options.rounds)
    } else {
        vec![Series::new(&options.loads(), &targets, options.rounds.unwrap_or(1))]
    };
    event_loop.run_until_ready(series::run(&mut all, &harness)).cannot("wait for the trials")?;

    let rows = || all.iter().flat_map(|series| &series.rows);
    if options.json {
        show(format_args!("{:#}", json::document(rows(), cpus)))?;
    } else if rows().next().is_some() {
        let filled = all.iter().filter(|series| !series.rows.is_empty());
        show(
            filled.map(|series| Table::new(&series.rows).text()).collect::<Vec<_>>().join("\n\n"),
        )?;
    }
    if stop::is_requested() {
        return Err(Error::new("interrupted"));
    }
    if let Some(report_file) = report_file {
        let general = || vec![Section::general(&all[0].rows)];
        let sections = if is_tour { tour::sections(&all) } else { general() };
        report_file.write(&page::render(&sections, &command_line(startup), cpus))?;
        eprintln(format_args!("wrote {}", Escaped(report_file.path.as_bytes())));
    }
    let fault =
        rows().find_map(|row| Some((row, row.skip_reason().filter(|reason| reason.is_fault)?)));
    match fault {
        Some((row, reason)) => Err(Error::new(format_args!("{}: {}", row.name, reason.why))),
        None => Ok(()),
    }
}
