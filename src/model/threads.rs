//! A thread for each client.
//!
//! Threads share one table of descriptors, so unlike after a fork there is one copy of each socket
//! and only its own thread closes it. A stop does not wait for them: the process's end is theirs.

use alloc::sync::Arc;

use rawloop_platform::stop;
use rawloop_platform::sync::{Condvar, Mutex};

use super::blocking;
use super::server::Server;
use crate::tally::Tally;

pub fn run(server: &mut Server) {
    let departures = Arc::new(Departures::default());
    while let Some(client) = server.door.next_client() {
        let (departures, idle_timeout) = (departures.clone(), server.idle_timeout);
        let started = server.handler.duplicate().and_then(|mut handler| {
            server.threads.spawn(move || {
                blocking::serve(client, &mut handler, idle_timeout);
                departures.announce();
            })
        });
        if let Err(error) = started {
            server.door.turn_away(format_args!("cannot start a thread: {error}"));
        }
    }
    departures.wait_for_all(server.handler.tally);
}

/// Lets the main thread sleep until the other threads' clients have left.
#[derive(Default)]
pub struct Departures {
    lock: Mutex<()>,
    happened: Condvar,
}

impl Departures {
    /// Call it after the departure has been counted.
    pub fn announce(&self) {
        let _between_the_waiters_look_and_sleep = self.lock.lock();
        self.happened.notify_one();
    }

    /// Also returns on a stop.
    pub fn wait_for_all(&self, tally: Tally) {
        let mut guard = self.lock.lock();
        while tally.connected() > 0 && !stop::is_requested() {
            self.happened.wait(&mut guard);
        }
    }
}
