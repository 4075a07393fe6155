//! The processes that generate a load, each with a share of the clients.
//!
//! A process can have only so many descriptors, so a large load takes several. Even a small one is
//! run by a child, which leaves the parent free to draw progress and to answer Ctrl-C.
//!
//! The parent leads each child through three steps: connect, talk, leave. It sends a byte to start
//! a step, and gets back a line of JSON.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::ops::Range;
use core::time::Duration;

use rawloop_platform::poll::{self, Interest, PollFd};
use rawloop_platform::process::ExitCode;
use rawloop_platform::signal::Signal;
use rawloop_platform::socket::Stream;
use rawloop_platform::{children, stop};

use super::clients::{Clients, Outcome};
use super::histogram::Histogram;
use super::progress::Progress;
use super::shape::{Extent, Shape};
use super::trouble::{Blame, Trouble, cannot};
use super::wards::Wards;

/// How long a last reply is given to be repeated.
const AFTERMATH: Duration = Duration::from_millis(10);
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// An [`Outcome`], and the [`Trouble`] if there was one, in types that JSON has a form for.
type Message = (u64, [Duration; 3], Vec<u64>, Option<(usize, String)>);
const BLAMES: [Blame; 5] =
    [Blame::Wrong, Blame::Dropped, Blame::Stalled, Blame::Shortage, Blame::Ours];

/// Divides a load into shares of at most `room` clients. The silent ones get processes of their
/// own, so that those who talk are run alike however many keep silent. These get at least `talkers`.
pub fn shares(shape: Shape, room: usize, talkers: usize) -> Vec<Shape> {
    let part = |whole: usize, nth: usize, parts: usize| (whole + parts - 1 - nth) / parts;
    let holders = shape.silent().div_ceil(room);
    let talkers = shape.active.div_ceil(room).max(talkers).min(shape.active);
    let silent = (0..holders).map(|nth| Shape {
        clients: part(shape.silent(), nth, holders),
        active: 0,
        slow: 0,
        ..shape
    });
    let talking = (0..talkers).map(|nth| {
        let active = part(shape.active, nth, talkers);
        let rate = shape.rate.map(|rate| rate * active as f64 / shape.active as f64);
        Shape { clients: active, active, slow: part(shape.slow, nth, talkers), rate, ..shape }
    });
    let number = |next: &mut usize, share: Shape| {
        Some(Shape { first: core::mem::replace(next, *next + share.clients), ..share })
    };
    silent.chain(talking).scan(0, number).collect()
}

pub struct Crew {
    links: Vec<Stream>,
    /// How many of the first have only silent clients.
    holders: usize,
    wards: Wards,
}

impl Crew {
    /// Forks them all now, before a server can use up the limit on processes.
    pub fn hire(server: SocketAddr, shares: &[Shape], extent: Extent) -> Result<Self, Trouble> {
        let holders = shares.iter().filter(|share| share.active == 0).count();
        let mut crew = Self { links: Vec::new(), holders, wards: Wards::default() };
        let hire = |&share| {
            let (ours, theirs) = Stream::pair()?;
            crew.wards.adopt(children::fork_apart(&[theirs.fd()], || {
                let _ = Signal::SIGINT.reset().and(Signal::SIGTERM.reset());
                if let Err(trouble) = work(&theirs, server, share, extent) {
                    report(&theirs, Err(trouble));
                }
                ExitCode::SUCCESS
            })?);
            crew.links.push(ours);
            Ok(())
        };
        let hired = shares.iter().try_for_each(hire).and_then(|()| crew.wards.post_warden());
        hired.map(|()| crew).map_err(cannot("start a generator"))
    }

    /// One process after another, which keeps the silent first and one handshake in flight.
    pub fn connect(&self, progress: &Progress) -> Result<(), Trouble> {
        (0..self.links.len()).try_for_each(|nth| self.step(nth..nth + 1, progress).map(drop))
    }

    pub fn talk(&self, progress: &Progress) -> Result<Outcome, Trouble> {
        self.step(self.holders..self.links.len(), progress)
    }

    /// Fails if the server has since sent or closed anything.
    pub fn leave(&self, progress: &Progress) -> Result<(), Trouble> {
        self.step(0..self.links.len(), progress).map(drop)
    }

    /// Has some take their next step, and sums up. The times are those of the longest and busiest.
    fn step(&self, which: Range<usize>, progress: &Progress) -> Result<Outcome, Trouble> {
        let mut waiting = Vec::new();
        for link in &self.links[which] {
            link.write_all(b"!").map_err(cannot("reach a generator"))?;
            waiting.push(PollFd::new(link.fd(), Interest::READ));
        }
        let mut sum = Outcome::default();
        while !waiting.is_empty() {
            progress.draw();
            match rawloop_platform::time::ready_or_retry(poll::poll(
                &mut waiting,
                Some(REDRAW_INTERVAL),
            )) {
                _ if stop::is_requested() => return Err(Blame::Ours.because("interrupted")),
                Ok(0) => continue,
                answer => answer.map_err(cannot("wait for the generators"))?,
            };
            for entry in waiting.extract_if(.., |entry| !entry.revents.is_empty()) {
                let outcome = hear(entry.fd)?;
                sum.lines += outcome.lines;
                sum.elapsed = sum.elapsed.max(outcome.elapsed);
                sum.busy = sum.busy.max(outcome.busy);
                sum.latencies.merge(&outcome.latencies);
            }
        }
        Ok(sum)
    }
}

/// The life of one generator.
fn work(link: &Stream, server: SocketAddr, shape: Shape, extent: Extent) -> Result<(), Trouble> {
    let next_step = || match link.read_waiting(&mut [0]) {
        Ok(1) => Ok(()),
        _ => Err(Blame::Ours.because("dismissed")),
    };
    next_step()?;
    let mut clients = Clients::open(server, shape)?;
    report(link, Ok(Outcome::default()));
    if shape.active > 0 {
        next_step()?;
        report(link, Ok(clients.run(extent)?));
    }
    next_step()?;
    clients.expect_silence(AFTERMATH)?;
    drop(clients);
    report(link, Ok(Outcome::default()));
    Ok(())
}

fn report(link: &Stream, result: Result<Outcome, Trouble>) {
    let trouble = result.as_ref().err().map(|it| (it.blame as usize, it.message.clone()));
    let Outcome { lines, elapsed, busy, latencies } = result.unwrap_or_default();
    let message: Message = (lines, [elapsed, busy, latencies.max], latencies.counts, trouble);
    let mut line = serde_json::to_vec(&message).unwrap_or_default();
    line.push(b'\n');
    let _ = link.write_all(&line);
}

fn hear(link: crate::Fd) -> Result<Outcome, Trouble> {
    let (mut line, mut piece) = (Vec::new(), [0; 4096]);
    while !line.ends_with(b"\n")
        && let Ok(count @ 1..) = link.read_waiting(&mut piece)
    {
        line.extend_from_slice(&piece[..count]);
    }
    match serde_json::from_slice::<Message>(&line) {
        Ok((lines, [elapsed, busy, max], counts, None)) => {
            Ok(Outcome { lines, elapsed, busy, latencies: Histogram { counts, max } })
        }
        Ok((.., Some((blame, message)))) => Err(Trouble { blame: BLAMES[blame], message }),
        Err(_) => Err(Blame::Ours.because("a generator ended without a result")),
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
            let (slow, room) = (random.usize(..active), random.usize(1..500));
            let shape = Shape { active, slow, rate: Some(1000.0), ..Shape::new(clients) };
            let (mut sum, mut rate) = ([0; 3], 0.0);
            for share in shares(shape, room, random.usize(1..9)) {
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
