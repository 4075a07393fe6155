//! calloop: idle callbacks, its executor, and its timer source.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use calloop::futures::{Scheduler, executor};
use calloop::timer::{TimeoutAction, Timer};
use calloop::{EventLoop, LoopHandle, RegistrationToken};

use crate::cases::{Action, Subject, done};

pub struct Calloop {
    event_loop: EventLoop<'static, ()>,
    handle: LoopHandle<'static, ()>,
    scheduler: Scheduler<()>,
    timers: Vec<Option<RegistrationToken>>,
    now: Instant,
}

impl Subject for Calloop {
    fn new(most: usize) -> Self {
        let (event_loop, (executor, scheduler)) =
            (EventLoop::try_new().unwrap(), executor().unwrap());
        let handle = event_loop.handle();
        handle.insert_source(executor, |(), _, _| ()).unwrap();
        Self { event_loop, handle, scheduler, timers: vec![None; most], now: Instant::now() }
    }

    fn callbacks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) {
        (0..count).map(make).for_each(|action| drop(self.handle.insert_idle(move |_| action())));
        self.run_until(done() + count);
    }

    fn tasks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) -> Option<()> {
        for action in (0..count).map(make) {
            self.scheduler.schedule(async move { action() }).unwrap();
        }
        self.run_until(done() + count);
        Some(())
    }

    fn reset_clock(&mut self) {
        self.now = Instant::now();
    }

    #[inline(always)]
    fn set_timer(&mut self, slot: usize, delay: Duration, action: impl Action) {
        let timer = Timer::from_deadline(self.now + delay);
        let token =
            self.handle.insert_source(timer, move |_, _, _| (action(), TimeoutAction::Drop).1);
        self.timers[slot] = Some(token.unwrap());
    }

    fn cancel_timer(&mut self, slot: usize) {
        self.handle.remove(self.timers[slot].take().unwrap());
    }

    fn run_until(&mut self, target: usize) {
        while done() < target {
            self.event_loop.dispatch(Duration::ZERO, &mut ()).unwrap();
        }
    }

    /// Memory is compared with tokio alone.
    fn park_task(&mut self, _: Option<UnixStream>) -> Option<()> {
        None
    }
}
