//! One load on one server, from its start to its score.
//!
//! A server that cannot take a load and says so, or whose design is the reason, has reached a
//! limit, and that is a result. Anything else without a score is a fault.

use alloc::format;
use alloc::string::String;
use core::fmt::Display;
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::inspect::{self, Capacity};

use super::crew::{self, Crew};
use super::progress::Progress;
use super::score::{Cost, Score};
use super::shape::{Extent, Leave, Shape};
use super::subject::{Program, Subject};
use super::trouble::{Blame, Trouble};
use crate::model::Model;

/// Descriptors that a process needs beside its connections.
const SPARE_DESCRIPTORS: usize = 16;
/// Systems allow a process more descriptors than this unless they have been told not to. So a
/// smaller load is never spread over processes unasked, which would measure another server.
const MOST_UNSPREAD: usize = 10_000;
/// For a server to log why it has just closed a client.
const EXPLANATION: Duration = Duration::from_millis(500);

/// What is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Model(Model),
    /// What `servers` runs when no model is named.
    Tuned,
    /// Somebody else's server.
    Remote(SocketAddr),
}

impl Target {
    fn model(self) -> Option<Model> {
        if let Self::Model(model) = self { Some(model) } else { None }
    }

    /// Whether a client that stays keeps others from being served.
    pub fn is_bounded(self) -> bool {
        matches!(self.model(), Some(Model::Iterative | Model::Pool))
    }

    pub fn name(self) -> String {
        match self {
            Self::Model(model) => format!("{model}"),
            Self::Tuned => "tuned".into(),
            Self::Remote(address) => format!("{address}"),
        }
    }
}

/// A shape, and when its clients stop.
#[derive(Clone, Copy)]
pub struct Load {
    pub shape: Shape,
    pub lines: Option<u64>,
    pub time: Option<Duration>,
}

/// Why there is no score.
pub struct Excuse {
    pub why: String,
    pub is_fault: bool,
}

impl Excuse {
    fn limit(why: impl Display) -> Self {
        Self { why: format!("{why}"), is_fault: false }
    }

    fn fault(why: impl Display) -> Self {
        Self { is_fault: true, ..Self::limit(why) }
    }
}

/// What is the same for every trial.
pub struct Rig {
    pub program: Program,
    /// The most that a process may have.
    pub descriptors: usize,
    /// Processes for an event loop, if not as few as will do.
    pub workers: Option<usize>,
    /// The fewest processes for the clients that talk.
    pub generators: usize,
}

impl Rig {
    /// Runs the trial. `name` comes to include the mechanism that the server chose for itself.
    pub fn run(
        &self,
        target: Target,
        load: Load,
        name: &mut String,
        progress: &Progress,
    ) -> Result<Score, Excuse> {
        let clients = load.shape.clients;
        let explain = |trouble: Trouble| match trouble.blame {
            Blame::Shortage => Excuse::fault(format_args!("{trouble}; {clients} are needed")),
            _ => Excuse::fault(trouble),
        };
        if let Target::Remote(address) = target {
            check_room(target, load.shape)?;
            return self.measure(address, None, load, progress).map_err(explain);
        }
        let workers = self.workers_for(target, clients)?;
        check_room(target, load.shape)?;
        let subject = Subject::start(&self.program, target.model(), workers)
            .map_err(|it| Excuse { is_fault: it.blame == Blame::Ours, why: it.message })?;
        *name = match target {
            Target::Tuned => format!("tuned ({})", subject.mechanism),
            _ => subject.mechanism.clone(),
        };
        self.measure(subject.address, Some(&subject), load, progress).map_err(|trouble| {
            let complaint = match trouble.blame {
                Blame::Wrong | Blame::Shortage | Blame::Ours => return explain(trouble),
                Blame::Dropped => subject.complaint(EXPLANATION),
                Blame::Stalled => subject.complaint(Duration::ZERO),
            };
            match complaint {
                Some(line) => match limit_in(&line) {
                    Some(why) => Excuse::limit(why),
                    None => Excuse::fault(format_args!("{trouble}; it said: {line}")),
                },
                None if trouble.blame == Blame::Stalled && target.is_bounded() && clients > 1 => {
                    Excuse::limit(format_args!("stuck behind earlier clients: {trouble}"))
                }
                None => explain(trouble),
            }
        })
    }

    /// How many processes the server needs for its descriptors, if it can have them.
    fn workers_for(&self, target: Target, clients: usize) -> Result<usize, Excuse> {
        let (needed, limit) = (clients + SPARE_DESCRIPTORS, self.descriptors);
        let shortage = self.shortage(clients);
        let too_low = || Excuse::fault(format_args!("{shortage}; raise the limit with ulimit -Hn"));
        match target.model() {
            Some(Model::Procs) => Ok(1),
            _ if target.is_bounded() => Ok(1),
            Some(model) if !model.is_event_driven() && needed > limit => {
                Err(if clients > MOST_UNSPREAD { Excuse::limit(&shortage) } else { too_low() })
            }
            Some(model) if !model.is_event_driven() => Ok(1),
            _ => match self.workers {
                Some(workers) => Ok(workers),
                None if needed <= limit => Ok(1),
                // The kernel deals connections out by a hash, so not quite evenly.
                None if clients > MOST_UNSPREAD && limit > MOST_UNSPREAD / 4 => {
                    Ok(needed.div_ceil(limit * 9 / 10))
                }
                None => Err(too_low()),
            },
        }
    }

    fn shortage(&self, clients: usize) -> String {
        let (needed, limit) = (clients + SPARE_DESCRIPTORS, self.descriptors);
        format!("needs {needed} descriptors, and a process may have {limit}")
    }

    fn measure(
        &self,
        address: SocketAddr,
        subject: Option<&Subject>,
        load: Load,
        progress: &Progress,
    ) -> Result<Score, Trouble> {
        let room = self.descriptors.saturating_sub(SPARE_DESCRIPTORS).max(1);
        let shares = crew::shares(load.shape, room, self.generators);
        if shares.len() >= room {
            return Err(Blame::Ours.because(self.shortage(load.shape.clients)));
        }
        let is_alone = shares.iter().filter(|share| share.active > 0).count() == 1;
        let leave = if is_alone { Leave::ToMakeRoom } else { Leave::AtOnce };
        let extent = Extent { lines: load.lines, time: load.time, leave };
        let crew = Crew::hire(address, &shares, extent)?;
        let look = || {
            let (cpu, pid) = subject.and_then(|it| Some((it.settle()?, it.pid)))?;
            Some((cpu, inspect::family_footprint(pid).ok()?))
        };

        crew.connect(progress)?;
        let before = look();
        let outcome = crew.talk(progress)?;
        let after = look();
        // A server that is out of descriptors leaves silent clients in its queue, unseen.
        if subject.is_some_and(Subject::has_complained) {
            return Err(Blame::Dropped.because("did not serve every client"));
        }
        crew.leave(progress)?;
        let cost = before.zip(after).map(|((cpu_before, before), (cpu, after))| Cost {
            cpu: cpu.saturating_sub(cpu_before),
            // Long lines make it grow, and clients that leave make it shrink.
            footprint: if after.memory > before.memory { after } else { before },
        });
        Ok(Score::new(&outcome, cost))
    }
}

/// Refuses a load that would take more than three quarters of the processes or open files that are
/// free. Those limits are shared, so to find them by trying would fail the user's other programs.
fn check_room(target: Target, shape: Shape) -> Result<(), Excuse> {
    let clients = shape.clients as u64;
    let check = |needed: u64, what: &str, capacity: rawloop_platform::Result<Capacity>| {
        // A limit that cannot be read, as without /proc, is found by trying after all.
        let Ok(capacity) = capacity else { return Ok(()) };
        let left_for_others = capacity.free() / 4;
        if needed <= capacity.free() - left_for_others {
            return Ok(());
        }
        let Capacity { limit, used } = capacity;
        Err(Excuse::limit(format_args!(
            "needs {needed} {what}, and the limit is {limit}, of which {used} are in use and \
             {left_for_others} are left for other programs"
        )))
    };
    match target.model() {
        Some(Model::Procs) => check(clients + 1, "processes", inspect::process_capacity())?,
        Some(Model::Threads) if inspect::THREADS_COUNT_AS_PROCESSES => {
            check(clients + 1, "threads", inspect::process_capacity())?;
        }
        _ => {}
    }
    // Both ends of each connection are on this machine, unless the server is not.
    let is_local = !matches!(target, Target::Remote(address) if !address.ip().is_loopback());
    let files = if is_local { 2 * clients } else { clients };
    check(files, "open files", inspect::file_capacity())
}

/// The limit that a line of a server's log says it has reached, without the advice that follows.
fn limit_in(line: &str) -> Option<&str> {
    let line = line.strip_prefix("rawloop: ").unwrap_or(line);
    let why = line.strip_prefix("closed a client: ").or(line.starts_with("cannot").then_some(line));
    why?.split("; ").next()
}
