//! A thread for each client.
//!
//! Threads share one table of descriptors, so unlike after a fork there is one copy of each socket
//! and only its own thread closes it. A stop does not wait for them: the process's end is theirs,
//! and one that is busy just then may add a line to the log after the summary.

use alloc::sync::Arc;

use rawloop_platform::sync::{Condvar, Mutex};

use crate::error::Result;
use crate::server::blocking;
use crate::server::counters::Counters;
use crate::server::instance::Instance;
use crate::server::protocol::Protocol;
use crate::stop;

#[inline(never)]
pub fn run<P: Protocol>(instance: &mut Instance<'_, P>) -> Result<()> {
    let runtime = instance.settings.runtime;
    let closed = Arc::new(ClientClosed::default());
    while let Some(client) = instance.acceptor.next_client() {
        let closed = closed.clone();
        let started = instance.context.try_clone().and_then(|mut context| {
            runtime.spawn_thread(move || {
                blocking::serve(client, &mut context);
                closed.notify();
            })
        });
        if let Err(error) = started {
            instance.acceptor.reject(format_args!("cannot start a thread: {error}"), "");
        }
    }
    closed.wait_for_all(instance.counters);
    Ok(())
}

/// Lets the main thread sleep until the other threads' clients have left.
#[derive(Default)]
pub struct ClientClosed {
    lock: Mutex<()>,
    condvar: Condvar,
}

impl ClientClosed {
    /// Call it after the client has been counted as closed.
    pub fn notify(&self) {
        // With the lock held, this cannot fall between the waiter's look at the count and its
        // sleep.
        let _guard = self.lock.lock();
        self.condvar.notify_one();
    }

    /// Also returns on a stop.
    pub fn wait_for_all(&self, counters: Counters) {
        let mut guard = self.lock.lock();
        while counters.connected() > 0 && !stop::is_requested() {
            self.condvar.wait(&mut guard);
        }
    }
}
