//! What a server has been asked to be, and which requests cannot go together.

use alloc::format;
use alloc::string::String;
use core::fmt;
use core::net::{Ipv4Addr, SocketAddr};
use core::num::{NonZeroU64, NonZeroUsize};
use core::time::Duration;

use rawloop_platform::socket::UnixAddress;
use rawloop_platform::{SYSTEM, System};

use super::model::Model;
use super::notice::{Reporter, TO_STDERR};
use super::runtime::Runtime;

/// The most workers that a server can have. More would only take turns on the CPUs that there are.
pub const MAX_WORKERS: usize = 1024;

/// A longer spin would save nothing more, and keep a stop waiting.
const MAX_SPIN: Duration = Duration::from_secs(1);

/// How workers share a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accept {
    /// A listener each, and the kernel deals out the connections. It is the default for a port
    /// on Linux. On macOS it is refused, since one worker would get them all.
    ReusePort,
    /// One listener. Where there is `EPOLLEXCLUSIVE`, a connection wakes one worker, in turn.
    Shared,
    /// One listener, and a connection wakes every worker: the thundering herd, kept to be measured.
    Herd,
}

impl Accept {
    /// The ways that this system has, by name. The first is the default.
    pub const NAMES: &[(&str, Self)] = {
        const ALL: &[(&str, Accept)] =
            &[("reuseport", Accept::ReusePort), ("shared", Accept::Shared), ("herd", Accept::Herd)];
        match SYSTEM {
            System::Linux => ALL,
            System::MacOs => ALL.split_at(1).1,
        }
    };
}

impl fmt::Display for Accept {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::ReusePort => "a listener each (SO_REUSEPORT)",
            Self::Shared => "one shared listener",
            Self::Herd => "one listener that wakes them all",
        })
    }
}

/// How clients reach a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// At [`Settings::address`].
    Tcp,
    Unix(UnixAddress),
    /// Through a socket that a service manager has passed.
    Activated,
}

/// Each field is described at its method of [`Server`](super::Server).
#[derive(Clone, Debug)]
pub struct Settings {
    pub runtime: Runtime,
    pub name: &'static str,
    /// What is served, and the scheme of its URL.
    pub serves: Option<(String, &'static str)>,
    pub counts_requests: bool,
    /// `None` is the tuned server.
    pub model: Option<Model>,
    /// The name that the model was asked for by, which may be that of the other system's mechanism.
    pub model_name: Option<&'static str>,
    pub transport: Transport,
    pub address: SocketAddr,
    pub pool_size: Option<NonZeroUsize>,
    pub max_clients: Option<NonZeroU64>,
    pub idle_timeout: Option<Duration>,
    pub stdin: bool,
    pub spin: Option<Duration>,
    pub workers: Option<NonZeroUsize>,
    pub accept: Option<Accept>,
    pub reporter: Reporter,
}

impl Settings {
    pub fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            name: "server",
            model: None,
            model_name: None,
            serves: None,
            counts_requests: false,
            transport: Transport::Tcp,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            pool_size: None,
            max_clients: None,
            idle_timeout: None,
            stdin: false,
            spin: None,
            workers: None,
            accept: None,
            reporter: TO_STDERR,
        }
    }

    /// How the workers share the port. `None` if there are none.
    pub fn sharing(&self) -> Option<Accept> {
        let is_own_port = self.transport == Transport::Tcp;
        let default = if is_own_port { Accept::NAMES[0].1 } else { Accept::Shared };
        self.workers.map(|_| self.accept.unwrap_or(default))
    }

    /// The first thing that is wrong with these, in the words of the command line's options.
    pub fn conflict(&self) -> Option<String> {
        let has_workers = self.workers.is_some();
        let event_loop_options =
            [("--stdin", self.stdin), ("--spin", self.spin.is_some()), ("--workers", has_workers)];
        if let Some(model) = self.model.filter(|model| !model.is_event_driven())
            && let Some((option, _)) = event_loop_options.iter().find(|(_, is_given)| *is_given)
        {
            return Some(format!(
                "{option} needs an event loop, such as --model poll, and {model} has none"
            ));
        }
        let needs_forks = has_workers || self.model == Some(Model::Procs);
        let conflicts = [
            (self.spin > Some(MAX_SPIN), "--spin must be at most 1s"),
            (!has_workers && self.accept.is_some(), "--accept needs --workers"),
            (
                has_workers && self.max_clients.is_some(),
                "--max-clients counts in one process, so leave out --workers",
            ),
            (
                self.workers.is_some_and(|workers| workers.get() > MAX_WORKERS),
                "--workers must be at most 1024",
            ),
            (
                self.accept == Some(Accept::ReusePort) && SYSTEM == System::MacOs,
                "macOS would give every client to one worker, so use --accept shared",
            ),
            (
                self.accept == Some(Accept::ReusePort) && self.transport != Transport::Tcp,
                "--accept reuseport needs a TCP port of the server's own, so use --accept shared",
            ),
            (
                needs_forks && self.runtime.forks.is_none(),
                "--model procs and --workers fork, which takes Runtime::with_forks",
            ),
        ];
        conflicts.iter().find(|(applies, _)| *applies).map(|(_, text)| (*text).into())
    }
}
