//! Letting clients in: the listener, the limit on their number, and what to do when `accept` fails.
//!
//! No failure of `accept` ends the server. One that concerns a single connection is skipped. Any
//! other, such as running out of descriptors, would come straight back, since the listener stays
//! ready; so the door rests, out of the wait set, and tries again later.

use core::num::NonZeroU64;
use core::time::Duration;

use rawloop_platform::socket::{Listener, Stream};
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{Errno, Fd, Result, stop};

use crate::log::Complaint;
use crate::tally::{Count, Tally};

const REST: Duration = Duration::from_millis(100);
/// Calls of `accept` in one turn of an event loop.
const ACCEPT_BUDGET: usize = 64;

/// What an attempt to accept came to.
pub enum Knock {
    Client(Stream),
    /// That one is gone, or a signal came. There may be others.
    Missed,
    /// The queue is empty, or the door is not open.
    Nobody,
}

pub struct Door {
    /// Gone once the last client that will be served has been let in.
    listener: Option<Listener>,
    clients_left: Option<u64>,
    rests_until: Option<Instant>,
    tally: Tally,
    cannot_accept: Complaint,
    cannot_serve: Complaint,
}

impl Door {
    pub fn new(listener: Listener, max_clients: Option<NonZeroU64>, tally: Tally) -> Self {
        Self {
            listener: Some(listener),
            clients_left: max_clients.map(NonZeroU64::get),
            rests_until: None,
            tally,
            cannot_accept: Complaint::default(),
            cannot_serve: Complaint::default(),
        }
    }

    /// The listener, if it belongs in the wait set now.
    pub fn open_listener(&mut self) -> Option<Fd> {
        self.rests_until.take_if(|until| *until <= Instant::now());
        let is_open = self.rests_until.is_none() && !self.is_shut();
        self.listener.as_ref().filter(|_| is_open).map(|listener| listener.fd())
    }

    /// When a rest ends.
    pub fn reopens_at(&self) -> Option<Instant> {
        self.rests_until
    }

    /// Ends a rest, because a descriptor has come free.
    pub fn wake(&mut self) {
        self.rests_until = None;
    }

    /// Whether the door will shut after some number of clients.
    #[cfg(target_os = "linux")]
    pub fn has_limit(&self) -> bool {
        self.clients_left.is_some()
    }

    /// Whether nobody more will be let in.
    pub fn is_shut(&self) -> bool {
        self.clients_left == Some(0)
    }

    /// Closes the listener of a shut door, so that latecomers are refused instead of left waiting.
    /// It must be out of the wait set.
    pub fn close_if_shut(&mut self) {
        if self.is_shut() {
            self.close();
        }
    }

    /// Closes this process's copy of the listener.
    pub fn close(&mut self) {
        self.listener = None;
    }

    /// Calls `accept` once, if the door is open.
    fn accept(&mut self) -> Knock {
        match (self.open_listener(), &self.listener) {
            (Some(_), Some(listener)) => self.admit(listener.accept()),
            _ => Knock::Nobody,
        }
    }

    /// Judges and counts the result of an accept.
    pub fn admit(&mut self, accepted: Result<Stream>) -> Knock {
        match accepted {
            Ok(_) if rawloop_platform::memory::is_low() => {
                self.cannot_serve.make("closed a client: out of memory");
                Knock::Missed
            }
            Ok(client) => {
                if let Some(left) = &mut self.clients_left {
                    *left -= 1;
                }
                self.tally.add(Count::Clients, 1);
                Knock::Client(client)
            }
            Err(Errno::EAGAIN) => Knock::Nobody,
            Err(Errno::EINTR) if stop::is_requested() => Knock::Missed,
            Err(Errno::EINTR) => {
                self.tally.add(Count::InterruptedAccepts, 1);
                Knock::Missed
            }
            Err(error) if error.is_failed_connection() => Knock::Missed,
            Err(error) => {
                self.rest(error);
                Knock::Nobody
            }
        }
    }

    /// Takes the listener out of the wait set for a while, because of `error`.
    pub fn rest(&mut self, error: Errno) {
        let effect = match rawloop_platform::inspect::OS {
            "macos" => "each try drops a client until that passes",
            _ => "new clients wait until that passes",
        };
        self.cannot_accept.make(format_args!("cannot accept: {error}; {effect}"));
        self.rests_until = Some(Instant::now() + REST);
    }

    /// Sleeps on a blocking listener until a client comes. `None` when no more will be served.
    pub fn next_client(&mut self) -> Option<Stream> {
        while !stop::is_requested() && !self.is_shut() {
            if let Knock::Client(client) = self.accept() {
                self.close_if_shut();
                return Some(client);
            }
            if let Some(until) = self.rests_until {
                // A signal that ends the rest early may be a child's end, which is worth a try.
                let _ = time::sleep(until.remaining());
                self.wake();
            }
        }
        None
    }

    /// Counts and reports a client that was let in but could not be served, and has been closed.
    pub fn turn_away(&mut self, why: impl core::fmt::Display) {
        self.tally.add(Count::Departures, 1);
        self.cannot_serve.make(format_args!("closed a client: {why}"));
    }
}

/// One turn's accepting. It is bounded, so that a burst of new clients does not starve the old.
#[derive(Default)]
pub struct Batch {
    attempts: usize,
}

impl Batch {
    /// `None` when nobody is waiting, or the rest must wait for the next turn.
    pub fn next_client(&mut self, door: &mut Door) -> Option<Stream> {
        while self.attempts < ACCEPT_BUDGET {
            self.attempts += 1;
            match door.accept() {
                Knock::Client(client) => return Some(client),
                Knock::Missed => {}
                Knock::Nobody => break,
            }
        }
        None
    }
}
