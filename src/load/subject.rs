//! The server under test: this same program, started afresh.
//!
//! After an exec it has none of our descriptors and none of our memory, so `select` has all its
//! 1024 numbers and the memory that is measured is its own.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddr};
use core::time::Duration;

use rawloop_platform::command::Command;
use rawloop_platform::poll::Interest;
use rawloop_platform::process::Pid;
use rawloop_platform::runtime::Startup;
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{Fd, Mode, OwnedFd, inspect, pipe, stop};

use super::trouble::{Blame, Trouble, cannot};
use super::wards::Wards;
use crate::model::Model;

/// The CPU time of a running process moves at least this often.
const TICK: Duration = Duration::from_millis(11);
/// For a server to start, or to fall idle.
const PATIENCE: Duration = Duration::from_secs(30);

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

    fn spawn(&self, words: &str, output: Fd) -> rawloop_platform::Result<Pid> {
        let spawn = |path: &CString| {
            let words = words.split(' ').flat_map(CString::new);
            let command = Command {
                program: path,
                arguments: &[path.clone()].into_iter().chain(words).collect::<Vec<_>>(),
                environment: &self.environment,
                directory: None,
                standard: [Fd::STDIN, output, output],
                // A signal to our whole group, even SIGKILL, must reach it.
                own_group: false,
            };
            command.spawn()
        };
        let first = self.paths.first().map_or(Err(crate::Errno::ENOENT), spawn);
        first.or_else(|error| self.paths.get(1).and_then(|path| spawn(path).ok()).ok_or(error))
    }
}

/// A server that is listening. It is stopped when this is dropped.
pub struct Subject {
    pub pid: Pid,
    pub address: SocketAddr,
    /// What it says that it waits with.
    pub mechanism: String,
    output: OwnedFd,
    _wards: Wards,
}

impl Subject {
    /// With no model it is the tuned server. One that says why it cannot start is `Dropped`.
    pub fn start(program: &Program, model: Option<Model>, workers: usize) -> Result<Self, Trouble> {
        let mut words = String::from("servers 0 --quiet");
        words.extend(model.map(|model| format!(" --model {model}")));
        words.extend((workers > 1).then(|| format!(" --workers {workers}")));
        let (mut wards, failed) = (Wards::default(), || cannot("start a server"));
        let (output, inlet) = pipe(Mode::Blocking).map_err(failed())?;
        let pid = program.spawn(&words, inlet.fd()).map_err(failed())?;
        drop(inlet);
        wards.adopt(pid);
        wards.post_warden().map_err(failed())?;

        let line = next_line(output.fd(), PATIENCE).unwrap_or_default();
        let Some((mechanism, port)) = read_greeting(&line) else {
            return Err(match line.strip_prefix("rawloop: ") {
                Some(why) => Blame::Dropped.because(why),
                None => Blame::Ours.because(format_args!("the server did not start: {line:?}")),
            });
        };
        let address = (Ipv4Addr::LOCALHOST, port).into();
        Ok(Self { pid, address, mechanism: mechanism.into(), output, _wards: wards })
    }

    /// Waits until it has nothing left to do, such as connections to accept, and gives its CPU time.
    pub fn settle(&self) -> Option<Duration> {
        let (start, mut before) = (Instant::now(), inspect::family_cpu(self.pid).ok()?);
        loop {
            let _ = time::sleep(TICK);
            let now = inspect::family_cpu(self.pid).ok()?;
            if now == before || start.elapsed() > PATIENCE || stop::is_requested() {
                return Some(now);
            }
            before = now;
        }
    }

    /// A quiet server logs only what goes wrong.
    pub fn has_complained(&self) -> bool {
        self.output.wait_for(Interest::READ, Some(Duration::ZERO)) == Ok(true)
    }

    /// What it has logged, or logs within `time`.
    pub fn complaint(&self, time: Duration) -> Option<String> {
        next_line(self.output.fd(), time)
    }
}

/// `servers (epoll): listening on port 40123 (127.0.0.1)`.
fn read_greeting(line: &str) -> Option<(&str, u16)> {
    let (mechanism, rest) = line.strip_prefix("servers (")?.split_once("): listening on port ")?;
    Some((mechanism, rest.split(' ').next()?.parse().ok()?))
}

/// A byte at a time, so that the next line stays in the pipe. A line is written whole.
fn next_line(output: Fd, time: Duration) -> Option<String> {
    output.wait_for(Interest::READ, Some(time)).ok().filter(|&is_ready| is_ready)?;
    let (mut line, mut byte) = (Vec::new(), [0]);
    while output.read_waiting(&mut byte) == Ok(1) && byte != *b"\n" {
        line.extend(byte);
    }
    (!line.is_empty()).then(|| String::from_utf8_lossy(&line).into())
}
