//! One load on one server, from its start to its score.

use alloc::format;
use alloc::string::String;
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::children::Forks;
use rawloop_platform::inspect;

use super::capacity::{self, SPARE_DESCRIPTORS};
use super::generators::{self, GeneratorPool};
use super::progress::Progress;
use super::score::{Cost, Score};
use super::server_event::ServerEvent;
use super::server_process::{Program, ServerProcess};
use super::target::{Load, SkipReason, Target};
use crate::load::generator::{Disconnect, ErrorKind, LoadError, RunLimit};
use crate::reactor::Reactor;

/// For a server to tell why it has just closed a client.
const MAX_EXPLANATION_TIME: Duration = Duration::from_millis(500);

/// What is the same for every trial.
pub struct Harness {
    pub reactor: Reactor,
    pub forks: Forks,
    pub program: Program,
    /// The most descriptors that a process may have.
    pub descriptor_limit: usize,
    /// Processes for an event loop, if not as few as will do.
    pub workers: Option<usize>,
    /// The fewest processes for the clients that talk.
    pub generators: usize,
}

impl Harness {
    /// Runs the trial. `name` comes to include the mechanism that the server chose for itself.
    pub(super) async fn run(
        &self,
        target: Target,
        load: Load,
        name: &mut String,
        progress: &Progress,
    ) -> Result<Score, SkipReason> {
        let clients = load.workload.clients;
        if let Target::Remote(address) = target {
            capacity::check_shared_limits(target, clients)?;
            let measured = self.measure(address, None, load, progress).await;
            return measured.map_err(|error| fault(error, clients));
        }
        let workers = capacity::workers_for(target, clients, self.descriptor_limit, self.workers)?;
        capacity::check_shared_limits(target, clients)?;
        let started =
            ServerProcess::start(&self.reactor, self.forks, &self.program, target.model(), workers);
        let mut server = started.await?;
        *name = match target {
            Target::Tuned => format!("tuned ({})", server.mechanism),
            _ => server.mechanism.clone(),
        };
        match self.measure(server.address, Some(&mut server), load, progress).await {
            Ok(score) => Ok(score),
            Err(error) => Err(explain(error, &mut server, target, clients).await),
        }
    }

    async fn measure(
        &self,
        address: SocketAddr,
        mut server: Option<&mut ServerProcess>,
        load: Load,
        progress: &Progress,
    ) -> Result<Score, LoadError> {
        // Divide the clients among generators, and start those.
        let room = self.descriptor_limit.saturating_sub(SPARE_DESCRIPTORS).max(1);
        let shares = generators::shares(load.workload, room, self.generators);
        if shares.len() >= room {
            let shortage =
                capacity::descriptor_shortage(load.workload.clients, self.descriptor_limit);
            return Err(ErrorKind::Internal.because(shortage));
        }
        let has_one_talker = shares.iter().filter(|share| share.active > 0).count() == 1;
        let disconnect = if has_one_talker { Disconnect::ToMakeRoom } else { Disconnect::AtOnce };
        let limit = RunLimit { lines: load.lines, time: load.time, disconnect };
        let mut generators =
            GeneratorPool::spawn(&self.reactor, self.forks, address, &shares, limit)?;

        // Connect and talk, and see what the server has spent on either side of the talking.
        generators.connect(progress).await?;
        let before = server.as_deref().and_then(cost_so_far);
        let measurement = generators.run(progress).await?;
        let after = server.as_deref().and_then(cost_so_far);

        // A server that is out of descriptors leaves silent clients in its queue, unseen.
        if let Some(server) = &mut server
            && server.first_trouble(Duration::ZERO).await.is_some()
        {
            return Err(ErrorKind::Dropped.because("did not serve every client"));
        }
        generators.disconnect(progress).await?;

        let cost = before.zip(after).map(|(before, after)| Cost {
            cpu: after.cpu.saturating_sub(before.cpu),
            // Long lines make it grow, and clients that leave make it shrink.
            footprint: core::cmp::max_by_key(after.footprint, before.footprint, |footprint| {
                footprint.memory
            }),
        });
        Ok(Score::new(&measurement, cost))
    }
}

fn cost_so_far(server: &ServerProcess) -> Option<Cost> {
    let cpu = server.wait_until_idle()?;
    Some(Cost { cpu, footprint: inspect::family_footprint(server.pid).ok()? })
}

/// Decides whether a failed run has met a limit of the server's, or a fault.
async fn explain(
    error: LoadError,
    server: &mut ServerProcess,
    target: Target,
    clients: usize,
) -> SkipReason {
    let trouble = match error.kind {
        ErrorKind::Dropped => server.first_trouble(MAX_EXPLANATION_TIME).await,
        ErrorKind::Stalled => server.first_trouble(Duration::ZERO).await,
        ErrorKind::WrongReply | ErrorKind::Shortage | ErrorKind::Internal => None,
    };
    match trouble {
        Some(ServerEvent::Limit(cause) | ServerEvent::Failed(cause)) => SkipReason::limit(cause),
        Some(other) => SkipReason::fault(format_args!("{error}; it said: {other}")),
        None if error.kind == ErrorKind::Stalled && target.is_bounded() && clients > 1 => {
            SkipReason::limit(format_args!("stuck behind earlier clients: {error}"))
        }
        None => fault(error, clients),
    }
}

fn fault(error: LoadError, clients: usize) -> SkipReason {
    match error.kind {
        ErrorKind::Shortage => SkipReason::fault(format_args!("{error}; {clients} are needed")),
        _ => SkipReason::fault(error),
    }
}
