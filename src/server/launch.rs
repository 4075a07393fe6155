//! A server from start to finish: take the port, say so, run the model, sum up.

use alloc::format;
use alloc::string::String;
use core::fmt::Write;
use rawloop_platform::socket::Address;
use rawloop_platform::{Mode, children, interrupt, limits, runtime};

use super::console::Console;
use super::control::Control;
use super::counters::{Counter, Counters};
use super::engine::Engine;
use super::listen::listen;
use super::model::Model;
use super::notice::{Notice, NoticeKind};
use super::protocol::Protocol;
use super::settings::{Settings, Transport};
use super::workers;
use crate::error::{Context, Result};
use crate::log::counted;
use crate::stop;

pub fn serve<P: Protocol>(settings: &Settings, protocol: P) -> Result<()> {
    // Prepare the process. If the limit on descriptors cannot be raised we serve fewer clients, and
    // the acceptor says so when that matters.
    runtime::prepare();
    stop::on_signals().cannot("handle signals")?;
    let _ = limits::raise_descriptor_limit();

    // Settle on a model that works here, and take the port.
    let mut engine = Engine::choose(settings)?;
    let model = engine.model;
    let mode = if model.is_event_driven() { Mode::NonBlocking } else { Mode::Blocking };
    let (mut listeners, socket_file) = listen(settings, mode)?;
    let address = listeners[0].getsockname().cannot("learn the port")?;

    // Children count into memory that they share with us.
    let counters = match settings.workers {
        Some(workers) => Counters::shared(workers.get()).cannot("map memory")?,
        None if model == Model::Procs || settings.counts_requests => {
            Counters::shared(1).cannot("map memory")?
        }
        None => Counters::private(),
    };
    let console = settings.stdin.then(|| Console::new(counters, settings.runtime));
    let console = console.transpose().cannot("watch standard input")?;
    let banner = banner(settings, &engine, address);
    let listening = match address {
        Address::Ip(address) => NoticeKind::Listening { address, model },
        Address::Unix(address) => NoticeKind::ListeningUnix { address, model },
    };
    (settings.reporter)(&Notice::new(listening, banner));

    // Serve, here or in workers.
    let result = if settings.workers.is_some() {
        workers::supervise(engine, protocol, listeners, console, counters)
    } else {
        let served =
            engine.run(protocol, listeners.remove(0), console.map(Control::Console), counters);
        served.map(|()| children_summary(model, counters))
    };
    interrupt::stop_alarm();
    drop(socket_file);

    let details = result?;
    let name = settings.name;
    let count = |counter, noun| counted(counters.get(counter), noun);
    let clients = count(Counter::Accepted, "client");
    let traffic = if settings.counts_requests {
        format!(
            "{}, {} sent",
            count(Counter::Requests, "request"),
            count(Counter::BytesSent, "byte")
        )
    } else {
        format!("{}", count(Counter::Bytes, "byte"))
    };
    let summary = format_args!("{name} ({model}): {clients}, {traffic}{details}");
    (settings.reporter)(&Notice::new(NoticeKind::Stopped, summary));
    Ok(())
}

/// The first line, which names the mechanism that is really in use and says why.
fn banner(settings: &Settings, engine: &Engine<'_>, address: Address) -> String {
    let model = format!("{}", engine.model);
    let mut line = format!("{} ({model}): listening on ", settings.name);
    let _ = match address {
        Address::Ip(address) => write!(line, "port {} ({})", address.port(), address.ip()),
        Address::Unix(address) => write!(line, "{address}"),
    };

    if settings.transport == Transport::Activated {
        line += "; from LISTEN_FDS";
    }
    if settings.model.is_none() {
        line += "; tuned";
    }
    if let Some(asked_for) = settings.model_name.filter(|&name| name != model) {
        let _ = write!(line, "; this system has no {asked_for}, so {model} stands in");
    }
    if let Some(reason) = &engine.fallback_reason {
        let _ = write!(line, "; {reason}");
    }
    if !engine.spin.is_zero() {
        let _ = write!(line, "; spins up to {}us when busy", engine.spin.as_micros());
    }
    if let Some((workers, sharing)) = settings.workers.zip(settings.sharing()) {
        let _ = write!(line, "; {}, {sharing}", counted(workers.get(), "worker"));
    }
    if let Some((what, scheme)) = &settings.serves {
        let _ = write!(line, "; serves {what}");
        if let Address::Ip(address) = address {
            // A browser cannot go to the address that stands for all of them.
            let is_any = address.ip().is_unspecified();
            let port = address.port();
            let host = if is_any { format!("localhost:{port}") } else { format!("{address}") };
            let _ = write!(line, " at {scheme}://{host}/");
        }
    }
    line
}

/// The end of the last line, for a server that has forked for its clients.
fn children_summary(model: Model, counters: Counters) -> String {
    if model != Model::Procs {
        return String::new();
    }
    let reaped = children::reaped();
    let children = if reaped == 1 { "child" } else { "children" };
    let accepts = counted(counters.get(Counter::InterruptedAccepts), "accept");
    format!(", {reaped} {children} reaped, {accepts} interrupted")
}
