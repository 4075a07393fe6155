//! A fixed number of threads behind a bounded queue: CS:APP's prethreaded server.
//!
//! No thread is started for a client, but a worker is held for as long as its client stays. When
//! all are held the queue fills, then the listener's, and the model is as stuck as an iterative one.

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use rawloop_platform::socket::Stream;
use rawloop_platform::stop;
use rawloop_platform::sync::{Condvar, Mutex};

use super::blocking;
use super::server::Server;
use super::threads::Departures;
use crate::failure::{Context, Result};

const QUEUE_SLOTS: usize = 16;

#[derive(Default)]
struct Pool {
    queue: Mutex<VecDeque<Stream>>,
    has_client: Condvar,
    has_slot: Condvar,
    departures: Departures,
}

impl Pool {
    fn put(&self, client: Stream) {
        let mut queue = self.queue.lock();
        while queue.len() >= QUEUE_SLOTS && !stop::is_requested() {
            self.has_slot.wait(&mut queue);
        }
        queue.push_back(client);
        drop(queue);
        self.has_client.notify_one();
    }

    fn take(&self) -> Stream {
        let mut queue = self.queue.lock();
        loop {
            if let Some(client) = queue.pop_front() {
                self.has_slot.notify_one();
                return client;
            }
            self.has_client.wait(&mut queue);
        }
    }
}

pub fn run(server: &mut Server) -> Result<()> {
    let (pool, size) = (Arc::new(Pool::default()), server.pool_size);
    for _ in 0..size.get() {
        let (pool, idle_timeout) = (pool.clone(), server.idle_timeout);
        let started = server.handler.duplicate().and_then(|mut handler| {
            server.threads.spawn(move || {
                loop {
                    blocking::serve(pool.take(), &mut handler, idle_timeout);
                    pool.departures.announce();
                }
            })
        });
        started.cannot(format_args!("start {size} threads (try a smaller --threads)"))?;
    }
    while let Some(client) = server.door.next_client() {
        pool.put(client);
    }
    pool.departures.wait_for_all(server.handler.tally);
    Ok(())
}
