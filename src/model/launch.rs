//! A server from start to finish: take the port, say so, run the model, sum up.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Write;
use core::net::SocketAddr;
use core::num::{NonZeroU64, NonZeroUsize};
use core::time::Duration;

use rawloop_platform::runtime::Threads;
use rawloop_platform::socket::Listener;
use rawloop_platform::{Errno, Mode, children, limits, stop, time};

use super::console::Console;
use super::door::Door;
use super::engine::Engine;
use super::handler::Handler;
use super::server::Server;
use super::{Accept, Model, workers};
use crate::failure::{Context, Failure, Result};
use crate::log::say;
use crate::protocol::Protocol;
use crate::selector::{Spin, Trigger};
use crate::tally::{Count, Tally};

/// A killed server's io_uring is taken apart in the background, and holds the port for some
/// milliseconds after the process has gone. A restart waits that out.
const BIND_RETRIES: u32 = 50;
const BIND_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// What the user asked for. Those marked "event" are for event-driven models only.
pub struct Settings {
    /// The subcommand, which the server's messages begin with.
    pub command: &'static str,
    /// `None` is the tuned server.
    pub model: Option<Model>,
    /// The name it was asked for by.
    pub model_name: &'static str,
    pub address: SocketAddr,
    pub pool_size: NonZeroUsize,
    /// Not with `workers`.
    pub max_clients: Option<NonZeroU64>,
    pub idle_timeout: Option<Duration>,
    /// Event: take commands from standard input.
    pub stdin: bool,
    /// Event.
    pub spin: Option<Duration>,
    /// Event: run this many loops, each in a child process.
    pub workers: Option<NonZeroUsize>,
    pub accept: Accept,
}

/// Everything but the listener that it takes to start a loop, in this process or in a worker.
pub struct Plan<'a> {
    pub settings: &'a Settings,
    engine: Engine,
    protocol: Box<dyn Protocol>,
    threads: Threads,
}

pub fn serve(settings: &Settings, protocol: Box<dyn Protocol>, threads: Threads) -> Result<()> {
    stop::on_signals().cannot("handle signals")?;
    // If it cannot be raised we serve fewer, and the door says so when that matters.
    let _ = limits::raise_descriptor_limit();
    let engine = Engine::choose(settings.model, settings.spin)?;
    let model = engine.model;
    let mut listeners = listen(settings, model)?;
    let address = listeners[0].local_address().cannot("learn the port")?;
    let tally = match settings.workers {
        None if model != Model::Procs => Tally::private(),
        workers => Tally::shared(workers.map_or(1, NonZeroUsize::get)).cannot("map memory")?,
    };
    let keyboard = settings.stdin.then(|| Console::keyboard(tally, threads));
    let keyboard = keyboard.transpose().cannot("watch standard input")?;
    say(greeting(settings, &engine, address));

    let mut plan = Plan { settings, engine, protocol, threads };
    let mut summary = String::new();
    if settings.workers.is_some() {
        plan.engine.prepare_to_fork();
        summary = workers::supervise(&mut plan, listeners, keyboard, tally)?;
    } else {
        plan.run(listeners.remove(0), keyboard, tally)?;
    }
    if model == Model::Procs {
        let (reaped, interrupted) = (children::reaped(), tally.get(Count::InterruptedAccepts));
        summary = format!(", {reaped} children reaped, {interrupted} accepts interrupted");
    }
    let (clients, bytes) = (tally.get(Count::Clients), tally.get(Count::Bytes));
    say(format_args!("{} ({model}): {clients} clients, {bytes} bytes{summary}", settings.command));
    Ok(())
}

impl Plan<'_> {
    /// Runs one loop to its end, and leaves no child behind.
    pub fn run(
        &mut self,
        listener: Listener,
        console: Option<Console>,
        tally: Tally,
    ) -> Result<()> {
        let settings = self.settings;
        let is_exclusive = settings.workers.is_some() && settings.accept == Accept::Shared;
        let mut server = Server {
            door: Door::new(listener, settings.max_clients, tally),
            door_trigger: if is_exclusive { Trigger::Exclusive } else { Trigger::Level },
            shares_listener: settings.workers.is_some() && settings.accept != Accept::ReusePort,
            handler: Handler::new(self.protocol.duplicate(), tally).cannot("map memory")?,
            console,
            idle_timeout: settings.idle_timeout,
            spin: Spin::new(self.engine.spin),
            pool_size: settings.pool_size,
            threads: self.threads,
            is_reaping: false,
        };
        let ran = self.engine.run(&mut server).inspect_err(|_| stop::request());
        server.door.close();
        children::wait_for_all();
        ran
    }
}

fn listen(settings: &Settings, model: Model) -> Result<Vec<Listener>> {
    let Settings { address, workers, accept, .. } = *settings;
    let mode = if model.is_event_driven() { Mode::NonBlocking } else { Mode::Blocking };
    let bind = || match workers {
        Some(workers) if accept == Accept::ReusePort => {
            Listener::bind_group(address, workers.get())
        }
        _ => Listener::bind(address, mode).map(|listener| vec![listener]),
    };
    let mut listeners = bind();
    for _ in 0..BIND_RETRIES {
        if matches!(listeners, Err(Errno::EADDRINUSE)) && time::sleep(BIND_RETRY_INTERVAL).is_ok() {
            listeners = bind();
        }
    }
    listeners.map_err(|error| {
        let way_out = match error {
            Errno::EADDRINUSE => {
                "; stop the program that has it, or give another PORT (0 picks a free one)"
            }
            Errno::EACCES => "; a PORT below 1024 needs privileges, so give a higher one",
            Errno::EADDRNOTAVAIL | Errno::EAFNOSUPPORT => {
                "; --bind takes one of this machine's addresses"
            }
            _ => "",
        };
        let (port, ip) = (address.port(), address.ip());
        Failure::new(format_args!("cannot listen on port {port} ({ip}): {error}{way_out}"))
    })
}

/// The first line, which names the mechanism that is really in use and says why.
fn greeting(settings: &Settings, engine: &Engine, address: SocketAddr) -> String {
    let Settings { command, model_name, .. } = settings;
    let (model, port, ip) = (format!("{}", engine.model), address.port(), address.ip());
    let mut line = format!("{command} ({model}): listening on port {port} ({ip})");
    if settings.model.is_none() {
        line += "; tuned";
    } else if *model_name != model {
        let _ = write!(line, "; this system has no {model_name}, so {model} stands in");
    }
    if let Some(excuse) = &engine.excuse {
        let _ = write!(line, "; {excuse}");
    }
    if !engine.spin.is_zero() {
        let _ = write!(line, "; spins up to {}us when busy", engine.spin.as_micros());
    }
    if let Some(workers) = settings.workers {
        let _ = write!(line, "; {workers} workers, {}", settings.accept);
    }
    line
}
