//! A fixed number of threads behind a bounded queue: CS:APP's prethreaded server.
//!
//! No thread is started for a client, but a thread is held for as long as its client stays. When
//! all are held the queue fills, then the listener's, and the server is as stuck as an iterative
//! one.

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use rawloop_platform::socket::Stream;
use rawloop_platform::sync::{Condvar, Mutex};

use super::threads::ClientClosed;
use crate::error::{Context, Result};
use crate::server::blocking;
use crate::server::instance::Instance;
use crate::server::protocol::Protocol;
use crate::stop;

const QUEUE_CAPACITY: usize = 16;

/// Clients that have been accepted, and wait for a thread.
#[derive(Default)]
struct ClientQueue {
    clients: Mutex<VecDeque<Stream>>,
    not_empty: Condvar,
    not_full: Condvar,
}

impl ClientQueue {
    fn push(&self, client: Stream) {
        let mut clients = self.clients.lock();
        while clients.len() >= QUEUE_CAPACITY && !stop::is_requested() {
            self.not_full.wait(&mut clients);
        }
        clients.push_back(client);
        drop(clients);
        self.not_empty.notify_one();
    }

    fn pop(&self) -> Stream {
        let mut clients = self.clients.lock();
        loop {
            if let Some(client) = clients.pop_front() {
                self.not_full.notify_one();
                return client;
            }
            self.not_empty.wait(&mut clients);
        }
    }
}

const DEFAULT_POOL_SIZE: usize = 16;

#[inline(never)]
pub fn run<P: Protocol>(instance: &mut Instance<'_, P>) -> Result<()> {
    let runtime = instance.settings.runtime;
    let size = instance.settings.pool_size.map_or(DEFAULT_POOL_SIZE, usize::from);
    let queue = Arc::new(ClientQueue::default());
    let closed = Arc::new(ClientClosed::default());

    // The consumers: each takes a client from the queue, serves it to its end, and takes the next.
    for _ in 0..size {
        let queue = queue.clone();
        let closed = closed.clone();
        let started = instance.context.try_clone().and_then(|mut context| {
            runtime.spawn_thread(move || {
                loop {
                    blocking::serve(queue.pop(), &mut context);
                    closed.notify();
                }
            })
        });
        started.cannot(format_args!("start {size} threads (try a smaller --threads)"))?;
    }

    // The producer: this thread only accepts.
    while let Some(client) = instance.acceptor.next_client() {
        queue.push(client);
    }
    closed.wait_for_all(instance.counters);
    Ok(())
}
