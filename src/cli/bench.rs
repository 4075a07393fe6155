//! `rawloop bench`: each model under the same load, or somebody else's server under it.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::file::{File, FileType};
use rawloop_platform::runtime::Startup;
use rawloop_platform::{SYSTEM, System, limits};

use super::arguments::{Arguments, Value, Word};
use super::{Command, lookup, show};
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
use crate::resolve::{self, Resolver};
use crate::server::{MAX_WORKERS, Model};
use crate::stop;

pub const COMMAND: Command = Command {
    name: "bench",
    purpose: "put each model under the same load, and show what it cost",
    help: &[HELP],
    run,
};

const HELP: &str = "\
Usage: rawloop bench [OPTIONS]

Starts an echo server in each model and opens the connections. Each active client then sends a
line, waits for its echo and sends the next. Every byte is checked.

The load:
  --clients N,N,...   connections; a set of rows for each number [100,1000]
  --active A          how many of them talk [all]
  --lines K           lines from each that talks [100, or no limit with --duration]
  --duration T        stop sending after T, such as 500ms, 30s or 2m
  --line-len B        bytes in a line, with its newline [64]
  --pipeline D        lines that a client may have in flight [1]
  --slow N            N of the active read only every 10 ms, 4 KiB at most. The latency is that
                      of the others, and the run ends when those are done
  --churn             connect, send one line, close, and again
  --rate R            send R lines a second in all, whether or not replies have come. Latency
                      counts from when each line was due
The servers:
  --models M,M,...    any that servers --model takes, and tuned for its default [all there are]
  --connect HOST:PORT load that echo server instead
  --server ADDR:PORT  the name server to ask for HOST; PORT is 53 unless given
  --workers N         processes for each event loop [1; past 10000 clients, as descriptors need]
  --generators N      processes for the clients that talk [as few as descriptors allow]
The results:
  --rounds N          take turns N times, and give medians with their spread [1]
  --json              print one JSON object in place of the table
  --report FILE.html  also write a page of charts. With no load given, this runs a tour of
                      about a minute

A model that cannot take a load says why in its row, and the exit status is still 0. It is 1 if
a server sends a wrong reply, drops a client or keeps one waiting for 3 s with no such reason, or
if this machine lacks the descriptors or the ports. A load is left out, with that reason, if it
would take more than three quarters of the processes or open files that other programs could use.

Examples:
  rawloop bench --clients 1000 --active 10
  rawloop bench --clients 100000 --active 10 --models epoll --duration 1s
  rawloop bench --report tour.html
";

const DEFAULT_CLIENTS: [usize; 2] = [100, 1000];
const DEFAULT_LINES: u64 = 100;
const MAX_CLIENTS: usize = 1_000_000;
const MAX_LINE_BYTES: usize = 16 << 20;
/// With the longest line, a client's bytes still fit in 64 bits.
const MAX_LINES: u64 = 100_000_000_000;

/// The options, as far as they have been read.
#[derive(Default)]
struct Options<'a> {
    clients: Option<Vec<usize>>,
    active: Option<usize>,
    lines: Option<u64>,
    time: Option<Duration>,
    line_bytes: Option<usize>,
    pipeline: Option<u64>,
    slow: usize,
    churn: bool,
    rate: Option<f64>,
    /// Whether any of the above was given.
    has_load: bool,
    models: Option<Vec<Target>>,
    connect: Option<(&'a str, u16)>,
    name_server: Option<SocketAddr>,
    workers: Option<usize>,
    generators: Option<usize>,
    rounds: Option<usize>,
    json: bool,
    report: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn take(&mut self, name: &str, arguments: &mut Arguments<'a>) -> Result<()> {
        match name {
            "models" | "model" => self.models = Some(models(&arguments.value()?)?),
            "connect" => self.connect = Some(arguments.value()?.parse("HOST:PORT", host_and_port)?),
            "server" => self.name_server = Some(lookup::server(&arguments.value()?)?),
            "workers" => self.workers = Some(arguments.value()?.number(1..=MAX_WORKERS)?),
            "generators" => self.generators = Some(arguments.value()?.number(1..=MAX_WORKERS)?),
            "rounds" => self.rounds = Some(arguments.value()?.number(1..=1000)?),
            "json" => self.json = true,
            "report" => self.report = Some(arguments.value()?.bytes),
            _ => return self.take_load(name, arguments),
        }
        Ok(())
    }

    fn take_load(&mut self, name: &str, arguments: &mut Arguments<'a>) -> Result<()> {
        self.has_load = true;
        match name {
            "clients" => {
                let count = |item: Value<'_>| item.number(1..=MAX_CLIENTS);
                self.clients = Some(list("--clients", &arguments.value()?, count)?)
            }
            "active" => self.active = Some(arguments.value()?.number(1..=MAX_CLIENTS)?),
            "lines" => self.lines = Some(arguments.value()?.number(1..=MAX_LINES)?),
            "duration" => self.time = Some(arguments.value()?.duration()?),
            "line-len" => self.line_bytes = Some(arguments.value()?.number(1..=MAX_LINE_BYTES)?),
            "pipeline" => self.pipeline = Some(arguments.value()?.number(1..=1_000_000)?),
            "slow" => self.slow = arguments.value()?.number(0..=MAX_CLIENTS)?,
            "churn" => self.churn = true,
            "rate" => {
                let rate =
                    |text: &str| text.parse().ok().filter(|rate| (0.01..=1e9).contains(rate));
                self.rate =
                    Some(arguments.value()?.parse("lines a second, from 0.01 to 1e9", rate)?)
            }
            _ => return Err(arguments.unexpected()),
        }
        Ok(())
    }

    fn loads(&self) -> Vec<Load> {
        let load = |&clients: &usize| {
            let usual = Workload::new(clients);
            let workload = Workload {
                active: self.active.map_or(clients, |active| active.min(clients)),
                slow: self.slow,
                line_bytes: self.line_bytes.unwrap_or(usual.line_bytes),
                pipeline: self.pipeline.unwrap_or(usual.pipeline),
                churn: self.churn,
                rate: self.rate,
                ..usual
            };
            let lines = self.lines.or(self.time.is_none().then_some(DEFAULT_LINES));
            Load { workload, lines, time: self.time }
        };
        self.clients.as_deref().unwrap_or(&DEFAULT_CLIENTS).iter().map(load).collect()
    }

    /// Refuses options that cannot go together.
    fn check(&self, arguments: &Arguments<'_>) -> Result<()> {
        let workloads: Vec<_> = self.loads().iter().map(|load| load.workload).collect();
        let is_pipelined = self.pipeline > Some(1);
        let conflicts = [
            (
                workloads.iter().all(|workload| Some(workload.clients) < self.active),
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
                self.connect.is_some() && (self.models.is_some() || self.workers.is_some()),
                "--connect starts no server, so leave out --models and --workers",
            ),
        ];
        arguments.refuse_any(&conflicts)
    }

    fn targets(&self, startup: &Startup) -> Result<Vec<Target>> {
        if let Some((host, port)) = self.connect {
            let resolver = Resolver { server: self.name_server, environment: &startup.environment };
            // With one address there is nothing to choose, and the server is spared a connection.
            let address =
                lookup::run(
                    async |reactor| match resolver.lookup(reactor, host, port).await?[..] {
                        [only] => Ok(only),
                        ref several => Ok(resolve::connect(reactor, several).await?.1),
                    },
                )?;
            return Ok(vec![Target::Remote(address)]);
        }
        let is_here =
            |target: &Target| SYSTEM == System::Linux || *target != Target::Model(Model::Uring);
        let all = || distinct(names().into_iter().map(|(_, target)| target).filter(is_here));
        Ok(self.models.clone().unwrap_or_else(all))
    }
}

fn names() -> Vec<(&'static str, Target)> {
    let models = Model::NAMES.iter().map(|&(name, model)| (name, Target::Model(model)));
    models.chain([("tuned", Target::Tuned)]).collect()
}

fn models(value: &Value<'_>) -> Result<Vec<Target>> {
    list("--models", value, |item| item.choice(&names()))
}

/// Items between commas, each once. A stray comma is forgiven, but there must be an item.
fn list<T: PartialEq>(
    name: &str,
    value: &Value<'_>,
    parse: impl Fn(Value<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let items =
        value.bytes.split(|&byte| byte == b',').filter(|item| !item.trim_ascii().is_empty());
    let mut items: Vec<_> = items.collect();
    if items.is_empty() {
        // `parse` then says what it expected.
        items.push(value.bytes);
    }
    let items = items.into_iter().map(|item| parse(Value::new(name, item)));
    Ok(distinct(items.collect::<Result<Vec<_>>>()?))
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

fn host_and_port(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
    Some((host, port.parse().ok().filter(|&port| port != 0)?))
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

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut options = Options::default();
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option(name) => options.take(name, &mut arguments)?,
            Word::Positional(_) => return Err(arguments.unexpected()),
        }
    }
    options.check(&arguments)?;
    let targets = options.targets(startup)?;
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
