//! Past one core: several loops in several processes, on one port.
//!
//! The parent serves nobody. It keeps every listener open, so that clients queued for a worker that
//! dies are served by its replacement. Each worker has a *lifeline*, a socket pair whose other end
//! only the parent holds. However either dies, the other reads end of input.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use rawloop_platform::process::{Ending, ExitCode, Pid, Usage};
use rawloop_platform::signal::Signal;
use rawloop_platform::socket::{Listener, Stream};
use rawloop_platform::time::Instant;
use rawloop_platform::{Fd, children, stop};

use super::console::Console;
use super::launch::Plan;
use crate::failure::{Context, Failure, Result};
use crate::log::{Complaint, say};
use crate::selector::{Interest, Mechanism, Selector, Token, Trigger, Watch};
use crate::tally::{Count, Tally};

/// More would only take turns on the CPUs that there are.
pub const MOST_WORKERS: usize = 1024;

/// A place is filled at most this often, so that a worker which dies at once cannot make us spin.
const RESTART_INTERVAL: Duration = Duration::from_millis(200);

const KEYBOARD: Token = Token(u64::MAX);

/// How workers share a port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accept {
    /// A listener each, and the kernel deals out the connections.
    ReusePort,
    /// One listener. With epoll a connection wakes one worker.
    Shared,
    /// One listener, and a connection wakes every worker: the thundering herd, kept to be measured.
    Herd,
}

impl Accept {
    /// The first is the default. On macOS `SO_REUSEPORT` would give one worker every connection.
    pub const NAMES: &[(&str, Self)] = &[
        #[cfg(target_os = "linux")]
        ("reuseport", Self::ReusePort),
        ("shared", Self::Shared),
        ("herd", Self::Herd),
    ];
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

/// A place for a worker.
struct Place {
    worker: Option<(Pid, Stream)>,
    next_start: Instant,
    /// How many workers in a row have failed here.
    failures: u32,
}

struct Supervisor<'a, 'b> {
    plan: &'a mut Plan<'b>,
    listeners: Vec<Listener>,
    tally: Tally,
    places: Vec<Place>,
    selector: alloc::boxed::Box<dyn Selector>,
    cannot_start: Complaint,
}

/// Keeps the workers running until a stop. Gives the end of the summary line.
pub fn supervise(
    plan: &mut Plan<'_>,
    listeners: Vec<Listener>,
    keyboard: Option<Console>,
    tally: Tally,
) -> Result<String> {
    // Ignored, as it may have been when we were started, it would leave nothing to wait for.
    Signal::SIGCHLD.reset().cannot("handle SIGCHLD")?;
    let count = plan.settings.workers.map_or(0, |workers| workers.get());
    let vacant = |_| Place { worker: None, next_start: Instant::now(), failures: 0 };
    let mut supervisor = Supervisor {
        plan,
        listeners,
        tally,
        places: (0..count).map(vacant).collect(),
        selector: Mechanism::Poll.open().cannot("watch the workers")?,
        cannot_start: Complaint::default(),
    };
    let ran = supervisor.run(keyboard);
    stop::request();
    drop(supervisor);
    children::wait_for_all();
    ran?;
    let shares: Vec<_> =
        (0..count).map(|row| format!("{}", tally.row(row).get(Count::Clients))).collect();
    let wake_ups = Usage::of_reaped_children().cannot("count wake-ups")?.sleeps;
    Ok(format!(", {count} workers ({} clients), {wake_ups} wake-ups", shares.join(" + ")))
}

impl Supervisor<'_, '_> {
    fn run(&mut self, mut keyboard: Option<Console>) -> Result<()> {
        if let Some(keyboard) = &keyboard {
            self.watch(keyboard.fd(), KEYBOARD).cannot("watch standard input")?;
        }
        let mut events = Vec::new();
        while !stop::is_requested() {
            self.fill_places();
            let vacancies = self.places.iter().filter(|place| place.worker.is_none());
            let timeout = vacancies.map(|place| place.next_start.remaining()).min();
            self.selector.wait(&mut events, timeout).cannot("watch the workers")?;
            // Ctrl-C reaches the workers too, and their ends are then no news.
            for event in events.drain(..).take_while(|_| !stop::is_requested()) {
                match (event.token, &mut keyboard) {
                    (KEYBOARD, Some(keyboard)) => {
                        if !keyboard.attend() {
                            let _ = self.selector.remove(keyboard.fd());
                        }
                    }
                    (Token(index), _) => self.bury(index as usize)?,
                }
            }
        }
        Ok(())
    }

    fn watch(&mut self, fd: Fd, token: Token) -> rawloop_platform::Result<()> {
        self.selector.add(fd, Watch { token, interest: Interest::READ, trigger: Trigger::Level })
    }

    fn fill_places(&mut self) {
        for index in 0..self.places.len() {
            let (place, now) = (&mut self.places[index], Instant::now());
            if place.worker.is_none() && place.next_start <= now {
                place.next_start = now + RESTART_INTERVAL;
                match self.start(index) {
                    Ok(worker) => self.places[index].worker = Some(worker),
                    Err(error) => {
                        self.cannot_start.make(format_args!("cannot start a worker: {error}"))
                    }
                }
            }
        }
    }

    fn start(&mut self, index: usize) -> rawloop_platform::Result<(Pid, Stream)> {
        let (ours, theirs) = Stream::pair()?;
        let listener = index % self.listeners.len();
        let pid = children::fork_apart(&[self.listeners[listener].fd(), theirs.fd()], || {
            let (listener, lifeline) =
                (self.listeners.swap_remove(listener), Console::lifeline(theirs.into()));
            let ran = self.plan.run(listener, Some(lifeline), self.tally.row(index));
            ran.inspect_err(|failure| say(failure))
                .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        })?;
        self.watch(ours.fd(), Token(index as u64))?;
        Ok((pid, ours))
    }

    fn bury(&mut self, index: usize) -> Result<()> {
        let Some((pid, lifeline)) = self.places[index].worker.take() else {
            return Ok(());
        };
        self.selector.close(lifeline.into());
        let ending = children::wait(pid).cannot("reap a worker")?;
        let place = &mut self.places[index];
        let has_failed = ending == Ending::Exited(ExitCode::FAILURE);
        place.failures = if has_failed { place.failures + 1 } else { 0 };
        if self.tally.get(Count::Clients) == 0
            && self.places.iter().all(|place| place.failures >= 3)
        {
            return Err(Failure::new(format_args!(
                "worker {pid} could not serve; try fewer --workers"
            )));
        }
        // Its clients went with it.
        let row = self.tally.row(index);
        row.add(Count::Departures, row.connected());
        say(format_args!("worker {pid} {ending}; starting another"));
        Ok(())
    }
}
