//! The generator's loop.
//!
//! A line costs one `send`, one `recv`, one reading of the clock and its share of a wait. Nothing
//! is read until `EAGAIN`: a short read has emptied the socket, and more data is another edge.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use rawloop_platform::process::{self, Usage};
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{SYSTEM, System};

use super::clients::Clients;
use super::error::{ErrorKind, LoadError, cannot};
use super::histogram::Histogram;
use super::workload::{Disconnect, RunLimit};
use crate::selector::{Event, Interest};

/// A slow client reads once in this time, and at most this much.
const SLOW_READ_INTERVAL: Duration = Duration::from_millis(10);
const SLOW_READ_BYTES: usize = 4096;
/// How many connections a listener can queue, unless the system has been tuned.
const DEFAULT_BACKLOG: usize = if matches!(SYSTEM, System::Linux) { 4096 } else { 128 };
/// Connections of a churn that are open at once. Each may be in the listener's queue.
const MAX_CHURNING: usize = DEFAULT_BACKLOG * 3 / 4;

/// No wait counts for more against the server, so that suspending the generator does not fail it.
const MAX_WAIT: Duration = Duration::from_millis(100);

/// What a run measured.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// Lines that came back right.
    pub lines: u64,
    /// From the first line's sending to the last one's return.
    pub elapsed: Duration,
    /// How long each line took, but for those of slow clients.
    pub latencies: Histogram,
    /// The generator's own CPU time. Near `elapsed`, the generator was the limit.
    pub busy: Duration,
}

impl Clients {
    /// Talks until `limit`, and then waits for every reply.
    pub fn run(&mut self, limit: RunLimit) -> Result<Measurement, LoadError> {
        let cpu = || Usage::own().map(|usage| usage.cpu).map_err(cannot("read the CPU time"));
        let cpu_before = cpu()?;
        let (measurement, spun) = Run::new(self, limit).complete()?;
        Ok(Measurement { busy: (cpu()? - cpu_before).saturating_sub(spun), ..measurement })
    }
}

/// When each line is due under `--rate`. The active clients take turns, line by line.
struct Schedule {
    start: Instant,
    rate: f64,
    clients: u64,
    /// Lines in all, and those whose time has come.
    lines: u64,
    due: u64,
}

impl Schedule {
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

struct Run<'a> {
    clients: &'a mut Clients,
    active: Range<usize>,
    disconnect: Disconnect,
    start: Instant,
    /// The last reading of the clock.
    now: Instant,
    deadline: Option<Instant>,
    schedule: Option<Schedule>,
    slow: Vec<usize>,
    next_slow_read: Instant,
    /// Churning clients that wait for their turn, and the number that are having it.
    queue: VecDeque<usize>,
    churning: usize,
    /// Whether no more lines are begun.
    is_ending: bool,
    /// Fast clients that are short of their quota, and clients that have had no reply yet.
    unfinished: usize,
    unanswered: usize,
    /// Lines that have been begun and are not back.
    in_flight: u64,
    /// For how long the server has had lines to answer and done nothing.
    silence: Duration,
    measurement: Measurement,
}

impl<'a> Run<'a> {
    fn new(clients: &'a mut Clients, limit: RunLimit) -> Self {
        let workload = clients.workload;
        let start = Instant::now();
        let active = workload.silent()..workload.clients;
        let quota = limit.lines.unwrap_or(u64::MAX);
        let schedule = workload.rate.map(|rate| {
            let in_time = limit.time.map(|time| (time.as_secs_f64() * rate + 0.5).max(1.0) as u64);
            let clients = workload.active as u64;
            let lines = quota.saturating_mul(clients).min(in_time.unwrap_or(u64::MAX));
            Schedule { start, rate, clients, lines, due: 0 }
        });
        for (nth, client) in clients.all[active.clone()].iter_mut().enumerate() {
            client.start_run(
                schedule.as_ref().map_or(quota, |schedule| schedule.share(schedule.lines, nth)),
            );
        }
        // A schedule ends by itself, unless a churn has fallen hopelessly behind it.
        let overtime = if schedule.is_some() { workload.timeout } else { Duration::ZERO };
        let talking = || clients.all[active.clone()].iter().filter(|client| client.quota > 0);
        Self {
            unfinished: talking().filter(|client| !client.is_slow).count(),
            unanswered: talking().count(),
            slow: active.clone().filter(|&index| clients.all[index].is_slow).collect(),
            deadline: limit.time.map(|time| start + time + overtime),
            disconnect: limit.disconnect,
            now: start,
            next_slow_read: start + SLOW_READ_INTERVAL,
            queue: VecDeque::new(),
            churning: 0,
            is_ending: false,
            in_flight: 0,
            silence: Duration::ZERO,
            measurement: Measurement::default(),
            clients,
            active,
            start,
            schedule,
        }
    }

    /// Also gives the time that was spent awake only to be punctual.
    fn complete(mut self) -> Result<(Measurement, Duration), LoadError> {
        for index in self.active.clone() {
            self.now = Instant::now();
            self.begin(index)?;
        }
        let mut events = Vec::new();
        let mut spun = Duration::ZERO;
        loop {
            // 1. Send the lines that are due and let slow clients read. End if nothing is left.
            self.now = Instant::now();
            self.run_due_work()?;
            if self.is_ending && self.in_flight == 0 {
                return Ok((
                    Measurement { elapsed: self.now - self.start, ..self.measurement },
                    spun,
                ));
            }

            // 2. Sleep until a reply comes, or something else is due.
            let timeout = self.timeout();
            let before = self.now;
            let Clients { selector, spin, .. } = self.clients;
            let waited = spin.wait(Some(timeout), |timeout| {
                selector.wait(&mut events, timeout)?;
                Ok(!events.is_empty())
            });
            waited.map_err(cannot("wait for replies"))?;

            // 3. If nothing came, that counts against the server. If we did not even sleep, the
            //    server may need this CPU.
            if events.is_empty() {
                if timeout.is_zero() {
                    process::sched_yield();
                    spun += before.elapsed();
                }
                self.check_stall(before.elapsed())?;
            }

            // 4. Check the replies, and send each client's next lines.
            for event in events.drain(..) {
                self.on_event(event)?;
            }
        }
    }

    /// Does whatever is due.
    fn run_due_work(&mut self) -> Result<(), LoadError> {
        let now = self.now;
        while let Some(schedule) = &mut self.schedule
            && schedule.next().is_some_and(|time| time <= now)
        {
            // After a delay each client's late lines go out together.
            let first = schedule.due;
            let clients = schedule.clients;
            let due = ((now - schedule.start).as_secs_f64() * schedule.rate) as u64;
            schedule.due = due.saturating_add(1).clamp(first + 1, schedule.lines);
            for line in (first..schedule.due).take(clients as usize) {
                self.begin(self.active.start + (line % clients) as usize)?;
            }
        }
        let was_ending = self.is_ending;
        self.is_ending |= self.unfinished == 0 || self.deadline.is_some_and(|end| end <= now);
        if self.next_slow_read <= now || self.is_ending != was_ending {
            self.next_slow_read = now + SLOW_READ_INTERVAL;
            (0..self.slow.len()).try_for_each(|nth| self.receive(self.slow[nth], true))?;
        }
        Ok(())
    }

    fn timeout(&self) -> Duration {
        let until = |time: Instant| time - self.now;
        let due = self.schedule.as_ref().and_then(Schedule::next);
        // A sleep that ended late would count as the server's latency. So each one is cut short by
        // as much as it may overrun, and the last stretch before a line is due is spent awake.
        let waits = [
            due.map(until).map(|left| left.saturating_sub(time::max_oversleep(left))),
            self.slow.first().map(|_| until(self.next_slow_read)),
            self.deadline.filter(|_| !self.is_ending).map(until),
        ];
        waits.into_iter().flatten().fold(MAX_WAIT, Duration::min)
    }

    /// Counts a wait in which nothing happened.
    fn check_stall(&mut self, waited: Duration) -> Result<(), LoadError> {
        let in_flight = self.in_flight;
        let timeout = self.clients.workload.timeout;
        if in_flight > 0 {
            self.silence += waited.min(MAX_WAIT);
        }
        if self.silence < timeout {
            return Ok(());
        }
        let what = format_args!("sent no reply for {timeout:?}; lines unanswered: {in_flight}");
        Err(ErrorKind::Stalled.because(what))
    }

    #[inline]
    fn on_event(&mut self, event: Event) -> Result<(), LoadError> {
        let index = event.token.0 as usize;
        let reads_at_once = !self.clients.all[index].is_slow || self.is_ending;
        if event.ready.contains(Interest::READ) && reads_at_once {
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
    fn receive(&mut self, index: usize, to_the_end: bool) -> Result<(), LoadError> {
        let Clients { all, payload, buffer, workload, .. } = self.clients;
        let before = all[index].echoed;
        let client = &mut all[index];
        let reads_slowly = client.is_slow && !self.is_ending;
        let buffer = if reads_slowly { &mut buffer[..SLOW_READ_BYTES] } else { buffer };
        while let count @ 1.. = client.receive(payload, buffer)? {
            self.silence = Duration::ZERO;
            // A server may close a connection of a churn once it has answered.
            let is_final = client.echoed == client.begun && workload.churn;
            if reads_slowly || is_final || (count < buffer.len() && !to_the_end) {
                break;
            }
        }
        let lines = client.echoed - before;
        if lines == 0 {
            return Ok(());
        }
        // Time the lines that are back: from when they were due, or else from when they were begun.
        self.now = Instant::now();
        if !client.is_slow {
            let latencies = &mut self.measurement.latencies;
            match &self.schedule {
                None => client.record_latencies(before, self.now, latencies),
                Some(schedule) => {
                    for own_line in before..client.echoed {
                        let line = own_line * schedule.clients + (index - self.active.start) as u64;
                        latencies.record(self.now - schedule.time_of(line), 1);
                    }
                }
            }
        }
        self.measurement.lines += lines;
        self.in_flight -= lines;
        if before == 0 {
            self.unanswered -= 1;
        }
        if client.echoed == client.quota && !client.is_slow {
            self.unfinished -= 1;
        }

        // Go on with the next lines, or leave.
        if workload.churn {
            return self.recycle_connection(index);
        }
        let last_line = if self.is_ending { client.begun } else { client.quota };
        if client.echoed != last_line {
            return self.begin(index);
        }
        let disconnects_now = match self.disconnect {
            Disconnect::AtOnce => true,
            Disconnect::ToMakeRoom => self.unanswered > 0,
            Disconnect::Never => false,
        };
        if disconnects_now {
            self.clients.disconnect_client(index);
        }
        Ok(())
    }

    /// Begins as many lines as a client may now.
    #[inline]
    fn begin(&mut self, index: usize) -> Result<(), LoadError> {
        let workload = &self.clients.workload;
        let client = &mut self.clients.all[index];
        let mut allowed = match &self.schedule {
            Some(schedule) => schedule.share(schedule.due, index - self.active.start),
            None => client.quota.min(client.echoed + workload.pipeline),
        };
        if workload.churn {
            allowed = allowed.min(client.echoed + 1);
        }
        if allowed <= client.begun || self.is_ending {
            return Ok(());
        }
        self.in_flight += allowed - client.begun;
        client.begun = allowed;
        if self.schedule.is_none() && !client.is_slow {
            client.record_send_time(self.now);
        }
        if !workload.churn {
            return self.clients.send(index).map(drop);
        }
        self.queue.push_back(index);
        self.connect_queued()
    }

    /// Ends a churning client's connection, and sends it to the back of the queue.
    fn recycle_connection(&mut self, index: usize) -> Result<(), LoadError> {
        self.clients.disconnect_client(index);
        self.churning -= 1;
        self.connect_queued()?;
        self.begin(index)
    }

    fn connect_queued(&mut self) -> Result<(), LoadError> {
        while self.churning < MAX_CHURNING
            && let Some(index) = self.queue.pop_front()
        {
            self.churning += 1;
            self.clients.reconnect(index)?;
            self.clients.send(index)?;
        }
        Ok(())
    }
}
