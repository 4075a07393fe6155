//! The generator's loop.
//!
//! A line costs one `send`, one `recv`, one reading of the clock and its share of a wait. Nothing
//! is read until `EAGAIN`: a short read has emptied the socket, and more data is another edge.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use rawloop_platform::process;
use rawloop_platform::socket::USUAL_BACKLOG;
use rawloop_platform::time::{self, Instant};

use super::clients::{Clients, Outcome};
use super::shape::{Extent, Leave};
use super::trouble::{Blame, Trouble, cannot};
use crate::selector::{Event, Interest};

/// A slow client reads once in this time, and at most this much.
const SIP_INTERVAL: Duration = Duration::from_millis(10);
const SIP_BYTES: usize = 4096;
/// Connections of a churn that are open at once. Each may be in the listener's queue.
const MOST_CHURNING: usize = USUAL_BACKLOG * 3 / 4;

/// No wait counts for more against the server, so that suspending the generator does not fail it.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// The times of an open loop. The active clients take turns, line by line.
struct Timetable {
    start: Instant,
    rate: f64,
    clients: u64,
    /// Lines in all, and those whose time has come.
    lines: u64,
    due: u64,
}

impl Timetable {
    fn time_of(&self, line: u64) -> Instant {
        self.start + Duration::from_nanos((line as f64 * 1e9 / self.rate) as u64)
    }

    fn next(&self) -> Option<Instant> {
        (self.due < self.lines).then(|| self.time_of(self.due))
    }

    /// How many of the first `lines` are the `nth` client's.
    fn share(&self, lines: u64, nth: usize) -> u64 {
        lines.saturating_sub(nth as u64).div_ceil(self.clients)
    }
}

pub struct Run<'a> {
    clients: &'a mut Clients,
    active: Range<usize>,
    leave: Leave,
    start: Instant,
    /// The last reading of the clock.
    now: Instant,
    deadline: Option<Instant>,
    timetable: Option<Timetable>,
    slow: Vec<usize>,
    next_sip: Instant,
    /// Churning clients that wait for their turn, and the number that are having it.
    queue: VecDeque<usize>,
    churning: usize,
    /// Whether no more lines are begun.
    is_ending: bool,
    /// Fast clients that are short of their quota, and clients that have had no reply yet.
    unfinished: usize,
    unanswered: usize,
    /// Lines that have been begun and are not back.
    owed: u64,
    /// For how long the server has owed lines and done nothing.
    silence: Duration,
    outcome: Outcome,
}

impl<'a> Run<'a> {
    pub fn new(clients: &'a mut Clients, extent: Extent) -> Self {
        let (shape, start) = (clients.shape, Instant::now());
        let (active, quota) = (shape.silent()..shape.clients, extent.lines.unwrap_or(u64::MAX));
        let timetable = shape.rate.map(|rate| {
            let in_time = extent.time.map(|time| (time.as_secs_f64() * rate + 0.5).max(1.0) as u64);
            let clients = shape.active as u64;
            let lines = quota.saturating_mul(clients).min(in_time.unwrap_or(u64::MAX));
            Timetable { start, rate, clients, lines, due: 0 }
        });
        for (nth, client) in clients.all[active.clone()].iter_mut().enumerate() {
            client.rewind(timetable.as_ref().map_or(quota, |it| it.share(it.lines, nth)));
        }
        // A timetable ends by itself, unless a churn has fallen hopelessly behind it.
        let overtime = if timetable.is_some() { shape.patience } else { Duration::ZERO };
        let talking = || clients.all[active.clone()].iter().filter(|client| client.quota > 0);
        Self {
            unfinished: talking().filter(|client| !client.is_slow).count(),
            unanswered: talking().count(),
            slow: active.clone().filter(|&index| clients.all[index].is_slow).collect(),
            deadline: extent.time.map(|time| start + time + overtime),
            leave: extent.leave,
            now: start,
            next_sip: start + SIP_INTERVAL,
            queue: VecDeque::new(),
            churning: 0,
            is_ending: false,
            owed: 0,
            silence: Duration::ZERO,
            outcome: Outcome::default(),
            clients,
            active,
            start,
            timetable,
        }
    }

    /// Also gives the time that was spent awake only to be punctual.
    pub fn complete(mut self) -> Result<(Outcome, Duration), Trouble> {
        for index in self.active.clone() {
            self.now = Instant::now();
            self.begin(index)?;
        }
        let (mut events, mut idled) = (Vec::new(), Duration::ZERO);
        loop {
            self.now = Instant::now();
            self.keep_time()?;
            if self.is_ending && self.owed == 0 {
                return Ok((Outcome { elapsed: self.now - self.start, ..self.outcome }, idled));
            }
            let (timeout, before) = (self.timeout(), self.now);
            let Clients { selector, spin, .. } = self.clients;
            let look = |timeout| selector.wait(&mut events, timeout).map(|()| !events.is_empty());
            spin.wait(Some(timeout), look).map_err(cannot("wait for replies"))?;
            if events.is_empty() {
                if timeout.is_zero() {
                    process::yield_cpu();
                    idled += before.elapsed();
                }
                self.endure(before.elapsed())?;
            }
            events.drain(..).try_for_each(|event| self.attend(event))?;
        }
    }

    /// Does whatever is due.
    fn keep_time(&mut self) -> Result<(), Trouble> {
        let now = self.now;
        while let Some(timetable) = &mut self.timetable
            && timetable.next().is_some_and(|time| time <= now)
        {
            // After a delay each client's late lines go out together.
            let (first, clients) = (timetable.due, timetable.clients);
            let due = ((now - timetable.start).as_secs_f64() * timetable.rate) as u64;
            timetable.due = due.saturating_add(1).clamp(first + 1, timetable.lines);
            for line in (first..timetable.due).take(clients as usize) {
                self.begin(self.active.start + (line % clients) as usize)?;
            }
        }
        let was_ending = self.is_ending;
        self.is_ending |= self.unfinished == 0 || self.deadline.is_some_and(|end| end <= now);
        if self.next_sip <= now || self.is_ending != was_ending {
            self.next_sip = now + SIP_INTERVAL;
            (0..self.slow.len()).try_for_each(|nth| self.receive(self.slow[nth], true))?;
        }
        Ok(())
    }

    fn timeout(&self) -> Duration {
        let until = |time: Instant| time - self.now;
        let due = self.timetable.as_ref().and_then(Timetable::next);
        // A sleep that ended late would count as the server's latency. So each one is cut short by
        // as much as it may overrun, and the last stretch before a line is due is spent awake.
        let waits = [
            due.map(until).map(|left| left.saturating_sub(time::max_oversleep(left))),
            self.slow.first().map(|_| until(self.next_sip)),
            self.deadline.filter(|_| !self.is_ending).map(until),
        ];
        waits.into_iter().flatten().fold(LONGEST_WAIT, Duration::min)
    }

    /// Counts a wait in which nothing happened.
    fn endure(&mut self, waited: Duration) -> Result<(), Trouble> {
        let (owed, patience) = (self.owed, self.clients.shape.patience);
        self.silence += if owed > 0 { waited.min(LONGEST_WAIT) } else { Duration::ZERO };
        if self.silence < patience {
            return Ok(());
        }
        let what = format_args!("sent no reply for {patience:?}; lines unanswered: {owed}");
        Err(Blame::Stalled.because(what))
    }

    #[inline]
    fn attend(&mut self, event: Event) -> Result<(), Trouble> {
        let index = event.token.0 as usize;
        let is_eager = !self.clients.all[index].is_slow || self.is_ending;
        if event.ready.contains(Interest::READ) && is_eager {
            self.receive(index, event.hung_up)?;
        }
        if event.ready.contains(Interest::WRITE) && self.clients.send(index)? {
            self.silence = Duration::ZERO;
        }
        Ok(())
    }

    /// Takes a client's replies and begins its next lines. With `to_the_end`, a short read is not
    /// trusted: no edge will come for an end of input that is behind it.
    #[inline]
    fn receive(&mut self, index: usize, to_the_end: bool) -> Result<(), Trouble> {
        let Clients { all, tape, buffer, shape, .. } = self.clients;
        let (before, client) = (all[index].echoed, &mut all[index]);
        let sips = client.is_slow && !self.is_ending;
        let buffer = if sips { &mut buffer[..SIP_BYTES] } else { buffer };
        while let count @ 1.. = client.receive(tape, buffer)? {
            self.silence = Duration::ZERO;
            // A server may close a connection of a churn once it has answered.
            let is_final = client.echoed == client.begun && shape.churn;
            if sips || is_final || count < buffer.len() && !to_the_end {
                break;
            }
        }
        let lines = client.echoed - before;
        if lines == 0 {
            return Ok(());
        }
        self.now = Instant::now();
        match &self.timetable {
            _ if client.is_slow => {}
            None => client.time(before, self.now, &mut self.outcome.latencies),
            Some(timetable) => (before..client.echoed).for_each(|line| {
                let line = line * timetable.clients + (index - self.active.start) as u64;
                self.outcome.latencies.record(self.now - timetable.time_of(line), 1);
            }),
        }
        self.outcome.lines += lines;
        self.owed -= lines;
        self.unanswered -= usize::from(before == 0);
        self.unfinished -= usize::from(client.echoed == client.quota && !client.is_slow);
        let is_done = client.echoed == if self.is_ending { client.begun } else { client.quota };
        if shape.churn {
            return self.take_turns(index);
        }
        match self.leave {
            _ if !is_done => return self.begin(index),
            Leave::AtOnce => self.clients.hang_up(index),
            Leave::ToMakeRoom if self.unanswered > 0 => self.clients.hang_up(index),
            Leave::ToMakeRoom | Leave::Never => {}
        }
        Ok(())
    }

    /// Begins as many lines as a client may now.
    #[inline]
    fn begin(&mut self, index: usize) -> Result<(), Trouble> {
        let (shape, client) = (&self.clients.shape, &mut self.clients.all[index]);
        let mut allowed = match &self.timetable {
            Some(timetable) => timetable.share(timetable.due, index - self.active.start),
            None => client.quota.min(client.echoed + shape.pipeline),
        };
        if shape.churn {
            allowed = allowed.min(client.echoed + 1);
        }
        if allowed <= client.begun || self.is_ending {
            return Ok(());
        }
        self.owed += allowed - client.begun;
        client.begun = allowed;
        if self.timetable.is_none() && !client.is_slow {
            client.stamp(self.now);
        }
        if !shape.churn {
            return self.clients.send(index).map(drop);
        }
        self.queue.push_back(index);
        self.connect_queued()
    }

    /// Ends a churning client's connection, and sends it to the back of the queue.
    fn take_turns(&mut self, index: usize) -> Result<(), Trouble> {
        self.clients.hang_up(index);
        self.churning -= 1;
        self.connect_queued()?;
        self.begin(index)
    }

    fn connect_queued(&mut self) -> Result<(), Trouble> {
        while self.churning < MOST_CHURNING
            && let Some(index) = self.queue.pop_front()
        {
            self.churning += 1;
            self.clients.reconnect(index)?;
            self.clients.send(index)?;
        }
        Ok(())
    }
}
