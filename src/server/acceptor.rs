//! Accepting clients: the listener, the limit on their number, and what to do when `accept` fails.
//!
//! No failure of `accept` ends the server. One that concerns a single connection is skipped. Any
//! other, such as running out of descriptors, would come straight back, since the listener stays
//! ready. So accepting pauses, with the listener out of the wait set, and is tried again later.

use core::fmt::Display;
use core::num::NonZeroU64;
use core::time::Duration;

use rawloop_platform::socket::{Listener, Stream};
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{Errno, Fd, Result, SYSTEM, System, memory};

use super::counters::{Counter, Counters};
use super::notice::RateLimitedLog;
use super::settings::{Accept, Settings};
use crate::selector::Trigger;
use crate::stop;

const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// Calls of `accept` in one turn of an event loop.
const MAX_ACCEPTS_PER_TURN: usize = 64;

/// What an attempt to accept came to.
pub enum AcceptResult {
    Accepted(Stream),
    /// That connection is gone, or a signal came. There may be others.
    Retry,
    /// The queue is empty, or accepting has paused or finished.
    WouldBlock,
}

/// What an event loop has to do to its wait set.
pub enum ListenerChange {
    Add(Fd, Trigger),
    Remove(Fd),
}

pub struct Acceptor {
    /// It is closed once the last client that will be served has been accepted.
    listener: Option<Listener>,
    listener_trigger: Trigger,
    is_in_wait_set: bool,
    /// Whether the listener should leave the wait set and join it again.
    needs_requeue: bool,
    clients_left: Option<u64>,
    paused_until: Option<Instant>,
    counters: Counters,
    accept_failures: RateLimitedLog,
    rejections: RateLimitedLog,
}

impl Acceptor {
    pub fn new(listener: Listener, settings: &Settings, counters: Counters) -> Self {
        let is_exclusive = settings.sharing() == Some(Accept::Shared);
        Self {
            listener: Some(listener),
            listener_trigger: if is_exclusive { Trigger::Exclusive } else { Trigger::Level },
            is_in_wait_set: false,
            needs_requeue: false,
            clients_left: settings.max_clients.map(NonZeroU64::get),
            paused_until: None,
            counters,
            accept_failures: RateLimitedLog::new(settings.reporter),
            rejections: RateLimitedLog::new(settings.reporter),
        }
    }

    #[inline]
    pub fn listener_fd(&self) -> Option<Fd> {
        self.listener.as_ref().map(|listener| listener.fd())
    }

    /// Whether a client would be accepted now.
    pub fn is_accepting(&mut self) -> bool {
        self.paused_until.take_if(|until| *until <= Instant::now());
        self.paused_until.is_none() && !self.is_finished()
    }

    /// Whether the last client that will be served has been accepted.
    pub fn is_finished(&self) -> bool {
        self.clients_left == Some(0)
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.paused_until
    }

    /// Ends a pause early.
    pub fn resume(&mut self) {
        self.paused_until = None;
    }

    #[cold]
    fn pause(&mut self, error: Errno) {
        // At the limit on descriptors, Linux leaves the connection in the queue. macOS has taken it
        // off by the time it finds out.
        let effect = match (SYSTEM, error) {
            (System::MacOs, Errno::EMFILE | Errno::ENFILE) => {
                "one waiting client is dropped at each try until that passes"
            }
            _ => "new clients wait until that passes",
        };
        self.accept_failures.warn(format_args!("cannot accept: {error}"), effect);
        self.paused_until = Some(Instant::now() + ACCEPT_BACKOFF);
    }

    /// Closes this process's copy of the listener.
    #[inline(always)]
    pub fn close(&mut self) {
        self.listener = None;
    }

    /// Gives the listener to a model that does the accepting itself, and calls `on_accept`.
    #[cfg(target_os = "linux")]
    pub fn take_listener(&mut self) -> Option<Listener> {
        self.listener.take()
    }

    /// Keeps the listener in an event loop's wait set for just as long as we are accepting. The
    /// loop calls this before each wait.
    pub fn sync_listener(&mut self, mut apply: impl FnMut(ListenerChange) -> Result<()>) {
        let Some(fd) = self.listener_fd() else { return };
        let is_accepting = self.is_accepting();
        if self.is_in_wait_set && (!is_accepting || self.needs_requeue) {
            // It fails only if the listener is not there, which is as good.
            let _ = apply(ListenerChange::Remove(fd));
            self.is_in_wait_set = false;
        }
        self.needs_requeue = false;
        if is_accepting && !self.is_in_wait_set {
            match apply(ListenerChange::Add(fd, self.listener_trigger)) {
                Ok(()) => self.is_in_wait_set = true,
                Err(error) => self.pause(error),
            }
        }
        // Latecomers are refused instead of left waiting.
        if self.is_finished() {
            self.close();
        }
    }

    /// Calls `accept` once, if we are accepting.
    fn accept(&mut self) -> AcceptResult {
        let is_accepting = self.is_accepting();
        match &self.listener {
            Some(listener) if is_accepting => self.on_accept(listener.accept()),
            _ => AcceptResult::WouldBlock,
        }
    }

    /// Judges and counts the result of an accept.
    pub fn on_accept(&mut self, result: Result<Stream>) -> AcceptResult {
        match result {
            Ok(client) => {
                self.counters.add(Counter::Accepted, 1);
                if let Some(left) = &mut self.clients_left {
                    *left -= 1;
                }
                // EPOLLEXCLUSIVE wakes the first worker in line, which would get every client of a
                // light load. Registering anew puts this one at the back.
                self.needs_requeue =
                    self.listener_trigger == Trigger::Exclusive && SYSTEM == System::Linux;
                if memory::is_low() {
                    self.reject("out of memory", "");
                    return AcceptResult::Retry;
                }
                AcceptResult::Accepted(client)
            }
            Err(Errno::EAGAIN) => AcceptResult::WouldBlock,
            Err(Errno::EINTR) => {
                if !stop::is_requested() {
                    self.counters.add(Counter::InterruptedAccepts, 1);
                }
                AcceptResult::Retry
            }
            Err(error) if error.is_failed_connection() => AcceptResult::Retry,
            Err(error) => {
                self.pause(error);
                AcceptResult::WouldBlock
            }
        }
    }

    /// Sleeps on a blocking listener until a client comes. `None` when no more will be served.
    pub fn next_client(&mut self) -> Option<Stream> {
        while !stop::is_requested() && !self.is_finished() {
            if let AcceptResult::Accepted(client) = self.accept() {
                if self.is_finished() {
                    self.close();
                }
                return Some(client);
            }
            if let Some(until) = self.paused_until {
                // A signal that ends the pause early may be a child's end, which is worth a try.
                let _ = time::sleep(until.remaining());
                self.resume();
            }
        }
        None
    }

    /// Counts and reports a client that was accepted but cannot be served, and is being closed.
    pub fn reject(&mut self, cause: impl Display, advice: &str) {
        self.counters.add(Counter::Closed, 1);
        self.rejections.closed_client(cause, advice);
    }
}

/// One turn's accepting. It is bounded, so that a burst of new clients does not starve the old.
#[derive(Default)]
pub struct AcceptBatch {
    attempts: usize,
}

impl AcceptBatch {
    /// `None` when nobody is waiting, or the rest must wait for the next turn.
    pub fn next_client(&mut self, acceptor: &mut Acceptor) -> Option<Stream> {
        while self.attempts < MAX_ACCEPTS_PER_TURN {
            self.attempts += 1;
            match acceptor.accept() {
                AcceptResult::Accepted(client) => return Some(client),
                AcceptResult::Retry => {}
                AcceptResult::WouldBlock => break,
            }
        }
        None
    }
}
