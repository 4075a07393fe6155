//! Past one core: several loops in several processes, on one port.
//!
//! The parent serves nobody. It keeps every listener open, so that clients queued for a worker that
//! dies are served by its replacement. It shares a socket pair with each worker, and however either
//! dies, the other reads end of input.

use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::fmt::Display;
use core::num::NonZeroUsize;
use core::time::Duration;

use rawloop_platform::Errno;
use rawloop_platform::children::wait;
use rawloop_platform::process::{ExitCode, Pid, Usage, WaitStatus};
use rawloop_platform::signal::Signal;
use rawloop_platform::socket::{Listener, Stream};
use rawloop_platform::time::Instant;

use super::console::Console;
use super::control::Control;
use super::counters::{Counter, Counters};
use super::engine::Engine;
use super::notice::{Notice, NoticeKind, RateLimitedLog};
use super::protocol::Protocol;
use crate::error::{Context, Error, Result};
use crate::log::counted;
use crate::reactor::{EventLoop, Options};
use crate::selector::Mechanism;
use crate::{children, stop};

/// A slot is filled at most this often, so that a worker which dies at once cannot make us spin.
const RESTART_INTERVAL: Duration = Duration::from_millis(200);
/// If this many in a row have failed in every slot, before any client came, none ever will work.
const MAX_FAILED_STARTS: u32 = 3;

struct WorkerSlot {
    /// The worker, and our end of its socket pair.
    worker: Option<(Pid, Stream)>,
    next_start: Instant,
    /// How many workers in a row have exited with a failure here.
    failures: u32,
}

struct Supervisor<'a, P> {
    engine: Engine<'a>,
    protocol: P,
    listeners: Vec<Listener>,
    counters: Counters,
    slots: Vec<WorkerSlot>,
    event_loop: EventLoop,
    /// The slots whose workers have been seen to end in this turn.
    ended: Rc<RefCell<Vec<usize>>>,
    start_failures: RateLimitedLog,
}

/// Keeps the workers running until a stop. Gives the end of the summary line.
pub fn supervise<P: Protocol>(
    mut engine: Engine<'_>,
    protocol: P,
    listeners: Vec<Listener>,
    console: Option<Console>,
    counters: Counters,
) -> Result<String> {
    engine.before_fork();
    // Ignored, as it may have been when we were started, it would leave nothing to wait for.
    Signal::SIGCHLD.reset().cannot("handle SIGCHLD")?;
    let count = engine.settings.workers.map_or(0, NonZeroUsize::get);
    let vacant = |_| WorkerSlot { worker: None, next_start: Instant::now(), failures: 0 };
    // `poll` leaves nothing in the kernel for a fork to share.
    let options = Options { mechanism: Mechanism::Poll, ..Options::default() };
    let mut supervisor = Supervisor {
        start_failures: RateLimitedLog::new(engine.settings.reporter),
        engine,
        protocol,
        listeners,
        counters,
        slots: (0..count).map(vacant).collect(),
        event_loop: EventLoop::with(options).cannot("watch the workers")?,
        ended: Rc::default(),
    };
    let result = supervisor.run(console);

    // Closing the socket pairs tells the workers to stop, and they are terminated if they do not.
    stop::request();
    drop(supervisor);
    children::wait_for_all();
    result?;

    let clients_of = |row| format!("{}", counters.row(row).get(Counter::Accepted));
    let shares: Vec<_> = (0..count).map(clients_of).collect();
    let wake_ups = Usage::of_reaped_children().cannot("count wake-ups")?.sleeps;
    let shares = shares.join(" + ");
    let clients = if shares == "1" { "client" } else { "clients" };
    let wake_ups = counted(wake_ups, "wake-up");
    Ok(format!(", {} ({shares} {clients}), {wake_ups}", counted(count, "worker")))
}

impl<P: Protocol> Supervisor<'_, P> {
    fn run(&mut self, console: Option<Console>) -> Result<()> {
        if let Some(mut console) = console {
            let fd = console.fd();
            let watched = self.event_loop.on_readable(fd, move |reactor| {
                if !console.on_readable() {
                    reactor.forget(fd);
                }
            });
            watched.cannot("watch standard input")?;
        }
        while !stop::is_requested() {
            // Fill the vacant slots, and sleep until the next may be filled or something happens.
            self.respawn();
            let vacant = self.slots.iter().filter(|slot| slot.worker.is_none());
            let timeout = vacant.map(|slot| slot.next_start.remaining()).min();
            self.event_loop.turn(timeout).cannot("watch the workers")?;

            // Ctrl-C reaches the workers too, and their ends then need no report.
            for index in self.ended.take() {
                if !stop::is_requested() {
                    self.reap(index)?;
                }
            }
        }
        Ok(())
    }

    fn respawn(&mut self) {
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            let now = Instant::now();
            if slot.worker.is_some() || now < slot.next_start {
                continue;
            }
            slot.next_start = now + RESTART_INTERVAL;
            match self.spawn(index) {
                Ok(worker) => self.slots[index].worker = Some(worker),
                Err(error) => {
                    self.start_failures.warn(format_args!("cannot start a worker: {error}"), "")
                }
            }
        }
    }

    fn spawn(&mut self, index: usize) -> rawloop_platform::Result<(Pid, Stream)> {
        let forks = self.engine.settings.runtime.forks.ok_or(Errno::EPERM)?;
        let (parent_end, worker_end) = Stream::pair()?;
        let position = index % self.listeners.len();
        let keep = [self.listeners[position].keep(), worker_end.keep()];
        let pid = forks.spawn_child(keep, || {
            let listener = self.listeners.swap_remove(position);
            self.work(index, listener, worker_end)
        })?;
        let ended = self.ended.clone();
        let watched =
            self.event_loop.on_readable(parent_end.fd(), move |_| ended.borrow_mut().push(index));
        watched.inspect_err(|_| children::terminate(&[pid], stop::GRACE))?;
        Ok((pid, parent_end))
    }

    /// The life of a worker.
    fn work(&mut self, index: usize, listener: Listener, parent_pipe: Stream) -> ExitCode {
        let control = Some(Control::ParentPipe(parent_pipe));
        let counters = self.counters.row(index);
        let result = self
            .engine
            .after_fork()
            .and_then(|()| self.engine.run(self.protocol.clone(), listener, control, counters));
        match result {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                self.warn(error);
                ExitCode::FAILURE
            }
        }
    }

    fn reap(&mut self, index: usize) -> Result<()> {
        let slot = &mut self.slots[index];
        let Some((pid, parent_end)) = slot.worker.take() else { return Ok(()) };
        self.event_loop.forget(parent_end.fd());
        let status = wait(pid).cannot("reap a worker")?;
        let has_failed = status == WaitStatus::Exited(ExitCode::FAILURE);
        slot.failures = if has_failed { slot.failures + 1 } else { 0 };

        let has_served = self.counters.get(Counter::Accepted) > 0;
        if !has_served && self.slots.iter().all(|slot| slot.failures >= MAX_FAILED_STARTS) {
            return Err(Error::new(format_args!(
                "worker {pid} could not serve; try fewer --workers"
            )));
        }
        // Its clients went with it.
        let counters = self.counters.row(index);
        counters.add(Counter::Closed, counters.connected());
        self.warn(format_args!("worker {pid} {status}; starting another"));
        Ok(())
    }

    fn warn(&self, text: impl Display) {
        (self.engine.settings.reporter)(&Notice::new(NoticeKind::Warning, text));
    }
}
