//! tokio's current-thread runtime.
//!
//! Its way to queue a callback is to spawn a task. Its timers get no task at all: each is a `Sleep`
//! pinned in a table made beforehand, whose waker only counts.

use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::runtime::{Builder, EnterGuard, Runtime};
use tokio::time::{Instant, Sleep};

use crate::cases::{Action, HOUR, Subject, done, tick};

pub struct Tokio {
    runtime: &'static Runtime,
    _entered: EnterGuard<'static>,
    sleeps: Box<[Option<Sleep>]>,
    now: Instant,
}

fn counting(_: *const ()) -> RawWaker {
    static TABLE: RawWakerVTable = RawWakerVTable::new(counting, |_| tick(), |_| tick(), drop);
    RawWaker::new(std::ptr::null(), &TABLE)
}

async fn until(target: usize) {
    while done() < target {
        tokio::task::yield_now().await;
    }
}

impl Subject for Tokio {
    fn new(most: usize) -> Self {
        // By default it would look for I/O after every 61 tasks, where the others do once a batch.
        let runtime = Builder::new_current_thread().enable_all().event_interval(u32::MAX).build();
        let runtime = Box::leak(Box::new(runtime.unwrap()));
        let sleeps = (0..most).map(|_| None).collect();
        Self { runtime, _entered: runtime.enter(), sleeps, now: Instant::now() }
    }

    fn callbacks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) {
        self.tasks(count, make);
    }

    fn tasks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) -> Option<()> {
        self.runtime.block_on(async {
            let mut last = None;
            for action in (0..count).map(make) {
                last = Some(tokio::spawn(async move { action() }));
            }
            last?.await.ok()
        })
    }

    fn reset_clock(&mut self) {
        self.now = Instant::now();
    }

    #[inline(always)]
    fn set_timer(&mut self, slot: usize, delay: Duration, _: impl Action) {
        let place = &mut self.sleeps[slot];
        *place = None;
        let sleep = place.get_or_insert_with(|| tokio::time::sleep_until(self.now + delay));
        // SAFETY: the table never moves, a sleep is dropped where it is, and the waker has no data.
        let (sleep, waker) = unsafe { (Pin::new_unchecked(sleep), Waker::from_raw(counting(&()))) };
        if sleep.poll(&mut Context::from_waker(&waker)).is_ready() {
            tick();
        }
    }

    fn cancel_timer(&mut self, slot: usize) {
        self.sleeps[slot] = None;
    }

    fn run_until(&mut self, target: usize) {
        self.runtime.block_on(until(target));
    }

    fn park_task(&mut self, socket: Option<UnixStream>) -> Option<()> {
        match socket.map(|socket| tokio::net::UnixStream::from_std(socket).unwrap()) {
            Some(mut socket) => drop(tokio::spawn(async move {
                tick();
                _ = socket.read(&mut [0]).await;
            })),
            None => drop(tokio::spawn(async {
                tick();
                tokio::time::sleep(HOUR).await;
            })),
        }
        Some(())
    }
}
