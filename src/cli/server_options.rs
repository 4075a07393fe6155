//! The options that every kind of server takes.

use core::net::{IpAddr, Ipv4Addr};
use core::num::{NonZeroU64, NonZeroUsize};

use rawloop_platform::limits;
use rawloop_platform::runtime::Startup;

use super::arguments::{Arguments, Value};
use crate::error::{Context, Result};
use crate::load::ServerEvent;
use crate::resolve;
use crate::server::{Accept, MAX_WORKERS, Protocol, Runtime, Server};

pub const HELP: &str = "
  --model M           how to wait (see below). Without it you get the tuned server:
                      uring where the kernel allows it, else epoll or kqueue, with --spin 50us
  --bind ADDR         the IPv4 or IPv6 address to listen on; :: takes both [127.0.0.1]
  --threads N         the size of the pool [16]
  --max-clients N     accept N clients, serve them to their end, and exit
  --idle-timeout T    close a client that has been idle for T, such as 500ms, 30s or 2m; 0 is never
  --quiet             no log line for each client's traffic
  --json              tell of the start, of limits and of the end in lines of JSON on standard
                      output, each with an \"event\": listening, limit, warning, stopped or failed
For the models from select on:
  --stdin             take commands from the keyboard: status, quit
  --spin T            while events come less than T apart, look for the next instead of sleeping
  --workers N|auto    run N loops in N processes on the one port
  --accept HOW        how workers share it. reuseport: a listener each (Linux, and its default).
                      shared: one listener; under Linux's epoll, uring and tasks a client wakes one
                      worker, in turn. herd: one listener, and a client wakes every worker

Models:
  iterative           one client at a time
  procs               a process for each client
  threads             a thread for each client
  pool                --threads threads behind a bounded queue
  select              one loop; descriptors below 1024 only
  poll                one loop
  epoll, kqueue       one loop on whichever of the two this system has, level-triggered
  epoll-et, kqueue-et the same, edge-triggered
  uring               one loop on io_uring; Linux 6.1 or later
  tasks               an async task for each client, parked on epoll or kqueue

SIGINT, SIGTERM, SIGQUIT or SIGHUP closes every client, prints a summary and exits 0.
";

const MAX_POOL_SIZE: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

/// A server's options, as far as they have been read.
pub struct ServerOptions {
    pub server: Server,
    pub is_quiet: bool,
    is_json: bool,
}

impl ServerOptions {
    pub fn new(command: &'static str, default_port: u16, startup: &Startup) -> Self {
        let mut server = Server::new(Runtime::bare(startup));
        server.name(command).port(default_port);
        Self { server, is_quiet: false, is_json: false }
    }

    pub fn port(&mut self, text: &[u8]) -> Result<()> {
        self.server.port(Value::new("PORT", text).number(0..=u16::MAX)?);
        Ok(())
    }

    /// Takes the option `name`, or fails if it is none of these.
    pub fn option(&mut self, name: &str, arguments: &mut Arguments<'_>) -> Result<()> {
        let server = &mut self.server;
        match name {
            "model" => server.model_named(arguments.value()?.parse("text", Some)?)?,
            // CS:APP's `echoservers` names its mechanism this way.
            "select" | "poll" | "epoll" | "kqueue" => server.model_named(name)?,
            "bind" => {
                server.bind(arguments.value()?.parse("an IPv4 or IPv6 address", bind_address)?)
            }
            "threads" => {
                server.threads(arguments.value()?.number(NonZeroUsize::MIN..=MAX_POOL_SIZE)?)
            }
            "max-clients" => {
                server.max_clients(arguments.value()?.number(NonZeroU64::MIN..=NonZeroU64::MAX)?)
            }
            "idle-timeout" => server.idle_timeout(arguments.value()?.duration()?),
            "stdin" => server.stdin(),
            "spin" => server.spin(arguments.value()?.duration()?),
            "workers" => server.workers(worker_count(&arguments.value()?)?),
            "accept" => server.accept(arguments.value()?.choice(Accept::NAMES)?),
            "json" => {
                self.is_json = true;
                server.on_notice(|notice| ServerEvent::from(notice).print())
            }
            "quiet" => {
                self.is_quiet = true;
                server
            }
            _ => return Err(arguments.unexpected()),
        };
        Ok(())
    }

    /// Refuses options that cannot go together.
    pub fn check(&self, arguments: &Arguments<'_>) -> Result<()> {
        self.server.check().map_err(|conflict| arguments.misuse(conflict))
    }

    pub fn run(&self, protocol: impl Protocol) -> Result<()> {
        let result = self.server.run(protocol);
        if let Err(error) = &result
            && self.is_json
        {
            ServerEvent::Failed(alloc::format!("{error}")).print();
        }
        result
    }
}

fn bind_address(text: &str) -> Option<IpAddr> {
    if text.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    resolve::ip_literal(text)
}

fn worker_count(value: &Value<'_>) -> Result<NonZeroUsize> {
    if value.bytes.trim_ascii().eq_ignore_ascii_case(b"auto") {
        return limits::cpu_count().cannot("count the CPUs");
    }
    let count =
        |text: &str| text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MAX_WORKERS);
    value.parse(format_args!("auto or a whole number from 1 to {MAX_WORKERS}"), count)
}
