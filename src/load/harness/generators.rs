//! The processes that generate a load, each with a share of the clients.
//!
//! A process can have only so many descriptors, so a large load takes several. Even a small one is
//! run by a child, which leaves the parent free to draw progress and to answer Ctrl-C.
//!
//! The parent leads each child through three steps: connect, run, disconnect. It sends a byte to
//! start a step, and gets back a line of JSON.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::ops::Range;
use core::time::Duration;

use futures_util::future::try_join_all;
use rawloop_platform::children::Forks;
use rawloop_platform::process::ExitCode;
use rawloop_platform::signal::Signal;
use rawloop_platform::socket::Stream;

use super::child_guard::ChildGuard;
use super::line_reader::LineReader;
use super::progress::Progress;
use crate::load::generator::{
    Clients, ErrorKind, Histogram, LoadError, Measurement, RunLimit, Workload, cannot,
};
use crate::reactor::{Reactor, first_of};
use crate::stop;

/// How long the server is given to send more than it should, once the run is over.
const DRAIN_TIME: Duration = Duration::from_millis(10);
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// A [`Measurement`], and the [`LoadError`] if there was one, in types that JSON has a form for.
type Message = (u64, [Duration; 3], Vec<u64>, Option<(usize, String)>);
/// In the order of their discriminants.
const ERROR_KINDS: [ErrorKind; 5] = [
    ErrorKind::WrongReply,
    ErrorKind::Dropped,
    ErrorKind::Stalled,
    ErrorKind::Shortage,
    ErrorKind::Internal,
];

/// Divides a load into shares of at most `room` clients. The silent ones get processes of their
/// own, so that those who talk are run alike however many keep silent. These get at least
/// `min_talkers`.
pub fn shares(workload: Workload, room: usize, min_talkers: usize) -> Vec<Workload> {
    let part = |whole: usize, nth: usize, parts: usize| (whole + parts - 1 - nth) / parts;
    let mut shares = Vec::new();
    let mut first = 0;

    let holders = workload.silent().div_ceil(room);
    for nth in 0..holders {
        let clients = part(workload.silent(), nth, holders);
        shares.push(Workload { first, clients, active: 0, slow: 0, ..workload });
        first += clients;
    }
    let talkers = workload.active.div_ceil(room).max(min_talkers).min(workload.active);
    for nth in 0..talkers {
        let active = part(workload.active, nth, talkers);
        let slow = part(workload.slow, nth, talkers);
        let rate = workload.rate.map(|rate| rate * active as f64 / workload.active as f64);
        shares.push(Workload { first, clients: active, active, slow, rate, ..workload });
        first += active;
    }
    shares
}

pub struct GeneratorPool<'a> {
    reactor: &'a Reactor,
    /// Our end of each generator's socket pair.
    channels: Vec<LineReader>,
    /// How many of the first have only silent clients.
    holders: usize,
    guard: ChildGuard,
}

impl<'a> GeneratorPool<'a> {
    /// Forks them all now, before a server can use up the limit on processes.
    pub fn spawn(
        reactor: &'a Reactor,
        forks: Forks,
        server: SocketAddr,
        shares: &[Workload],
        limit: RunLimit,
    ) -> Result<Self, LoadError> {
        let holders = shares.iter().filter(|share| share.active == 0).count();
        let mut pool =
            Self { reactor, channels: Vec::new(), holders, guard: ChildGuard::default() };
        let spawn_one = |&share| {
            let (parent_end, child_end) = Stream::pair()?;
            let pid = forks.spawn_child([child_end.keep()], || {
                // A generator has nothing to clean up, so a signal may simply end it.
                let _ = Signal::SIGINT.reset().and(Signal::SIGTERM.reset());
                if let Err(error) = generate(&child_end, server, share, limit) {
                    write_result(&child_end, Err(error));
                }
                ExitCode::SUCCESS
            })?;
            pool.guard.adopt(pid);
            pool.channels.push(LineReader::new(reactor, parent_end.into())?);
            Ok(())
        };
        let spawned = shares.iter().try_for_each(spawn_one);
        spawned
            .and_then(|()| pool.guard.spawn_watchdog(forks))
            .map_err(cannot("start a generator"))?;
        Ok(pool)
    }

    /// One process after another, which keeps the silent first and one handshake in flight.
    pub async fn connect(&mut self, progress: &Progress) -> Result<(), LoadError> {
        for nth in 0..self.channels.len() {
            self.step(nth..nth + 1, progress).await?;
        }
        Ok(())
    }

    pub async fn run(&mut self, progress: &Progress) -> Result<Measurement, LoadError> {
        self.step(self.holders..self.channels.len(), progress).await
    }

    /// Fails if the server has since sent or closed anything.
    pub async fn disconnect(&mut self, progress: &Progress) -> Result<(), LoadError> {
        self.step(0..self.channels.len(), progress).await.map(drop)
    }

    /// Has some take their next step, and sums up. The times are those of the longest and busiest.
    async fn step(
        &mut self,
        which: Range<usize>,
        progress: &Progress,
    ) -> Result<Measurement, LoadError> {
        let channels = &mut self.channels[which];
        for channel in channels.iter() {
            channel.fd.write_all(b"!").map_err(cannot("reach a generator"))?;
        }
        // Wait for all their results, or the first error. Meanwhile draw, and listen for Ctrl-C.
        let results = try_join_all(channels.iter_mut().map(read_result));
        let redraw = async {
            loop {
                progress.draw();
                self.reactor.sleep(REDRAW_INTERVAL).await;
            }
        };
        let interrupted = async {
            first_of(stop::requested(), redraw).await;
            Err(ErrorKind::Internal.because("interrupted"))
        };
        let mut sum = Measurement::default();
        for measurement in first_of(interrupted, results).await? {
            sum.lines += measurement.lines;
            sum.elapsed = sum.elapsed.max(measurement.elapsed);
            sum.busy = sum.busy.max(measurement.busy);
            sum.latencies.merge(&measurement.latencies);
        }
        Ok(sum)
    }
}

/// The life of one generator.
fn generate(
    parent: &Stream,
    server: SocketAddr,
    workload: Workload,
    limit: RunLimit,
) -> Result<(), LoadError> {
    let wait_for_next_step = || match parent.read_waiting(&mut [0]) {
        Ok(1) => Ok(()),
        _ => Err(ErrorKind::Internal.because("the parent has gone")),
    };
    wait_for_next_step()?;
    let mut clients = Clients::open(server, workload)?;
    write_result(parent, Ok(Measurement::default()));
    if workload.active > 0 {
        wait_for_next_step()?;
        write_result(parent, Ok(clients.run(limit)?));
    }
    wait_for_next_step()?;
    clients.expect_silence(DRAIN_TIME)?;
    drop(clients);
    write_result(parent, Ok(Measurement::default()));
    Ok(())
}

fn write_result(parent: &Stream, result: Result<Measurement, LoadError>) {
    let error = result.as_ref().err().map(|error| (error.kind as usize, error.message.clone()));
    let Measurement { lines, elapsed, busy, latencies } = result.unwrap_or_default();
    let message: Message = (lines, [elapsed, busy, latencies.max], latencies.counts, error);
    let mut line = serde_json::to_vec(&message).unwrap_or_default();
    line.push(b'\n');
    let _ = parent.write_all(&line);
}

async fn read_result(channel: &mut LineReader) -> Result<Measurement, LoadError> {
    let line = channel.next_line().await.unwrap_or_default();
    match serde_json::from_slice::<Message>(&line) {
        Ok((lines, [elapsed, busy, max], counts, None)) => {
            Ok(Measurement { lines, elapsed, busy, latencies: Histogram { counts, max } })
        }
        Ok((.., Some((kind, message)))) => Err(LoadError { kind: ERROR_KINDS[kind], message }),
        Err(_) => Err(ErrorKind::Internal.because("a generator ended without a result")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_fit_and_add_up_to_the_load() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let clients = random.usize(1..2000);
            let active = random.usize(1..=clients);
            let slow = random.usize(..active);
            let room = random.usize(1..500);
            let workload = Workload { active, slow, rate: Some(1000.0), ..Workload::new(clients) };
            let mut sum = [0; 3];
            let mut rate = 0.0;
            for share in shares(workload, room, random.usize(1..9)) {
                assert!((1..=room).contains(&share.clients) && share.slow <= share.active);
                assert_eq!(share.first, sum[0]);
                sum = [sum[0] + share.clients, sum[1] + share.active, sum[2] + share.slow];
                rate += share.rate.filter(|_| share.active > 0).unwrap_or(0.0);
            }
            assert_eq!(sum, [clients, active, slow]);
            assert!((rate - 1000.0f64).abs() < 1e-6);
        }
    }
}
