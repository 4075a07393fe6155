//! The options that every kind of server takes.

use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::num::{NonZeroU64, NonZeroUsize};
use core::time::Duration;

use rawloop_platform::limits;

use super::arguments::{Arguments, Value};
use crate::failure::{Context, Result};
use crate::model::{Accept, MOST_WORKERS, Model, Settings};
use crate::resolve;

pub const HELP: &str = "
  --model M           how to wait (see below). Without it you get the tuned server:
                      uring where the kernel allows it, else epoll or kqueue, with --spin 50us
  --bind ADDR         the IPv4 or IPv6 address to listen on; :: takes both [127.0.0.1]
  --threads N         the size of the pool [16]
  --max-clients N     accept N clients, serve them to their end, and exit
  --idle-timeout T    close a client that has been idle for T, such as 500ms, 30s or 2m; 0 is never
  --quiet             no log line for each client's traffic
For the models from select on:
  --stdin             take commands from the keyboard: status, quit
  --spin T            while events come less than T apart, look for the next instead of sleeping
  --workers N|auto    run N loops in N processes on the one port
  --accept HOW        how workers share it. reuseport: a listener each (Linux, and the default there)
                      shared: one listener; under epoll, uring and tasks on Linux a client wakes one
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

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const POOL_SIZE: NonZeroUsize = NonZeroUsize::new(16).unwrap();
const LARGEST_POOL: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
/// A longer spin would save nothing more, and keep a stop waiting.
const LONGEST_SPIN: Duration = Duration::from_secs(1);

/// A server's options, as far as they have been read.
pub struct Serving {
    pub settings: Settings,
    pub quiet: bool,
    chose_accept: bool,
}

impl Serving {
    pub fn new(command: &'static str, port: u16, idle_timeout: Option<Duration>) -> Self {
        let settings = Settings {
            command,
            model: None,
            model_name: "",
            address: SocketAddr::new(LOOPBACK, port),
            pool_size: POOL_SIZE,
            max_clients: None,
            idle_timeout,
            stdin: false,
            spin: None,
            workers: None,
            accept: Accept::NAMES[0].1,
        };
        Self { settings, quiet: false, chose_accept: false }
    }

    pub fn port(&mut self, text: &[u8]) -> Result<()> {
        self.settings.address.set_port(Value::new("PORT", text).number(0..=u16::MAX)?);
        Ok(())
    }

    /// Takes the option `name`, or fails if it is none of these.
    pub fn option(&mut self, name: &str, arguments: &mut Arguments<'_>) -> Result<()> {
        let settings = &mut self.settings;
        match name {
            "model" => self.model(&arguments.value()?)?,
            // CS:APP's `echoservers` names its mechanism this way.
            "select" | "poll" | "epoll" | "kqueue" => {
                self.model(&Value::new(name, name.as_bytes()))?
            }
            "bind" => settings.address.set_ip(arguments.value()?.parse(
                "an IPv4 or IPv6 address",
                |text| {
                    resolve::ip_literal(text)
                        .or(text.eq_ignore_ascii_case("localhost").then_some(LOOPBACK))
                },
            )?),
            "threads" => {
                settings.pool_size = arguments.value()?.number(NonZeroUsize::MIN..=LARGEST_POOL)?
            }
            "max-clients" => {
                settings.max_clients =
                    Some(arguments.value()?.number(NonZeroU64::MIN..=NonZeroU64::MAX)?)
            }
            "idle-timeout" => {
                settings.idle_timeout =
                    Some(arguments.value()?.duration()?).filter(|it| !it.is_zero())
            }
            "stdin" => settings.stdin = true,
            "spin" => settings.spin = Some(arguments.value()?.duration()?),
            "workers" => settings.workers = Some(workers(&arguments.value()?)?),
            "accept" => {
                (settings.accept, self.chose_accept) =
                    (arguments.value()?.choice(Accept::NAMES)?.1, true)
            }
            "quiet" => self.quiet = true,
            _ => return Err(arguments.unexpected()),
        }
        Ok(())
    }

    fn model(&mut self, value: &Value<'_>) -> Result<()> {
        let (name, model) = value.choice(Model::NAMES)?;
        (self.settings.model_name, self.settings.model) = (name, Some(model));
        Ok(())
    }

    /// Refuses options that cannot go together.
    pub fn check(&self, arguments: &Arguments<'_>) -> Result<()> {
        let Settings { model, stdin, spin, workers, max_clients, .. } = self.settings;
        let for_loops =
            [("--stdin", stdin), ("--spin", spin.is_some()), ("--workers", workers.is_some())];
        if let Some(model) = model.filter(|model| !model.is_event_driven())
            && let Some((option, _)) = for_loops.iter().find(|(_, is_given)| *is_given)
        {
            let what = format_args!(
                "{option} needs an event loop, such as --model poll, and {model} has none"
            );
            return Err(arguments.misuse(what));
        }
        let conflicts = [
            (spin > Some(LONGEST_SPIN), "--spin must be at most 1s"),
            (workers.is_none() && self.chose_accept, "--accept needs --workers"),
            (
                workers.is_some() && max_clients.is_some(),
                "--max-clients counts in one process, so leave out --workers",
            ),
        ];
        arguments.refuse_any(&conflicts)
    }
}

fn workers(value: &Value<'_>) -> Result<NonZeroUsize> {
    let count =
        value.parse(format_args!("auto or a whole number from 1 to {MOST_WORKERS}"), |text| {
            let count =
                text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_WORKERS);
            count.map(Some).or(text.eq_ignore_ascii_case("auto").then_some(None))
        })?;
    count.map_or_else(|| limits::cpu_count().cannot("count the CPUs"), Ok)
}
