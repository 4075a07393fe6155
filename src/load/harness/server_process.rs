//! The server under test: this same program, started afresh.
//!
//! After an exec it has none of our descriptors and none of our memory, so `select` has all its
//! 1024 numbers and the memory that is measured is its own.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::children::Forks;
use rawloop_platform::command::Command;
use rawloop_platform::process::Pid;
use rawloop_platform::runtime::Startup;
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{Errno, Mode, OwnedFd, inspect, pipe, stdin};

use super::child_guard::ChildGuard;
use super::line_reader::LineReader;
use super::server_event::ServerEvent;
use super::target::SkipReason;
use crate::reactor::Reactor;
use crate::server::Model;
use crate::stop;

/// The CPU time of a running process moves at least this often.
const CPU_CLOCK_TICK: Duration = Duration::from_millis(11);
/// For a server to start, or to fall idle.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How to start this program again.
pub struct Program {
    /// Its own file and, for an emulator that cannot exec that, the name that it was started by.
    paths: Vec<CString>,
    environment: Vec<CString>,
}

impl Program {
    pub fn new(startup: &Startup) -> Self {
        let name = startup.arguments.first().map(|&name| name.into());
        Self {
            paths: inspect::own_executable().into_iter().chain(name).collect(),
            environment: startup.environment.iter().map(|&it| it.into()).collect(),
        }
    }

    /// `words` are its arguments, with a space between them.
    fn spawn(&self, words: &str, output: &OwnedFd) -> rawloop_platform::Result<Pid> {
        let mut first_error = None;
        for path in &self.paths {
            let mut arguments = alloc::vec![path.clone()];
            arguments.extend(words.split(' ').flat_map(CString::new));
            let command = Command {
                program: path,
                arguments: &arguments,
                environment: &self.environment,
                directory: None,
                stdio: [stdin(), output, output],
                // A signal to our whole group, even SIGKILL, must reach it.
                own_group: false,
            };
            match command.spawn() {
                Ok(pid) => return Ok(pid),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or(Errno::ENOENT))
    }
}

/// A server that is listening. It is stopped when this is dropped.
pub(super) struct ServerProcess {
    pub pid: Pid,
    pub address: SocketAddr,
    /// What it says that it waits with.
    pub mechanism: String,
    reactor: Reactor,
    output: LineReader,
    first_trouble: Option<ServerEvent>,
    _guard: ChildGuard,
}

impl ServerProcess {
    /// With no model it is the tuned server.
    pub async fn start(
        reactor: &Reactor,
        forks: Forks,
        program: &Program,
        model: Option<Model>,
        workers: usize,
    ) -> Result<Self, SkipReason> {
        let mut words = String::from("servers 0 --quiet --json");
        if let Some(model) = model {
            words += &format!(" --model {model}");
        }
        if workers > 1 {
            words += &format!(" --workers {workers}");
        }
        let mut guard = ChildGuard::default();
        let mut spawn = || {
            let (read_end, write_end) = pipe(Mode::Blocking)?;
            let pid = program.spawn(&words, &write_end)?;
            guard.adopt(pid);
            guard.spawn_watchdog(forks)?;
            Ok((pid, LineReader::new(reactor, read_end)?))
        };
        let failed =
            |error: Errno| SkipReason::fault(format_args!("cannot start a server: {error}"));
        let (pid, mut output) = spawn().map_err(failed)?;

        match next_event(reactor, &mut output, TIMEOUT).await {
            Some(ServerEvent::Listening {
                address: rawloop_platform::socket::Address::Ip(address),
                model: mechanism,
            }) => {
                let reactor = reactor.clone();
                Ok(Self {
                    pid,
                    address,
                    mechanism,
                    reactor,
                    output,
                    first_trouble: None,
                    _guard: guard,
                })
            }
            Some(ServerEvent::Failed(why)) => Err(SkipReason::limit(why)),
            Some(other) => {
                Err(SkipReason::fault(format_args!("the server did not start: {other}")))
            }
            None => Err(SkipReason::fault("the server did not start")),
        }
    }

    /// Waits until it has nothing left to do, such as connections to accept, and gives its CPU
    /// time.
    pub fn wait_until_idle(&self) -> Option<Duration> {
        let start = Instant::now();
        let mut cpu_before = inspect::family_cpu(self.pid).ok()?;
        loop {
            let _ = time::sleep(CPU_CLOCK_TICK);
            let cpu = inspect::family_cpu(self.pid).ok()?;
            if cpu == cpu_before || start.elapsed() > TIMEOUT || stop::is_requested() {
                return Some(cpu);
            }
            cpu_before = cpu;
        }
    }

    /// The first thing that it has said since it began to listen, or says within `timeout`. A quiet
    /// server speaks only when something is wrong.
    pub async fn first_trouble(&mut self, timeout: Duration) -> Option<&ServerEvent> {
        if self.first_trouble.is_none() {
            self.first_trouble = next_event(&self.reactor, &mut self.output, timeout).await;
        }
        self.first_trouble.as_ref()
    }
}

async fn next_event(
    reactor: &Reactor,
    output: &mut LineReader,
    timeout: Duration,
) -> Option<ServerEvent> {
    let line = reactor.timeout(timeout, output.next_line()).await.ok()??;
    // Anything else, such as a panic's message, is passed on for a person to read.
    let as_text = || ServerEvent::Warning(String::from_utf8_lossy(line.trim_ascii()).into());
    Some(ServerEvent::parse(&line).unwrap_or_else(as_text))
}
