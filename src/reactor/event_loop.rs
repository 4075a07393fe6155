//! The loop itself. A turn waits once, and then does four things, each of them bounded so that none
//! can starve the others. [`EventLoop::turn_with`] tells the steps.

use alloc::rc::Rc;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ops::Deref;
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Result};

use super::descriptors::{Descriptors, WAKE_TOKEN};
use super::inbox::Inbox;
use super::ready::ReadyQueue;
use super::source::{Subscriber, Waiter};
use super::timers::Timers;
use super::{Core, Reactor};
use crate::selector::{Event, Mechanism, Spin};

/// How to make an [`EventLoop`].
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// What it sleeps in. By default epoll or kqueue.
    pub mechanism: Mechanism,
    /// The length of the ready queue at which [`Reactor::schedule`] refuses. By default, none.
    pub cap: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self { mechanism: Mechanism::Native, cap: None }
    }
}

/// Owns the work, and runs it. Every method of [`Reactor`] can be called on it.
///
/// Dropping it drops all the work that is left.
#[doc(alias = "Runtime", alias = "Poll", alias = "LocalExecutor")]
pub struct EventLoop {
    reactor: Reactor,
    // Both are empty between turns, and kept for their memory.
    events: Vec<Event>,
    woken: Vec<Waiter>,
}

impl EventLoop {
    /// Makes a loop on the system's own selector.
    pub fn new() -> Result<Self> {
        Self::with(Options::default())
    }

    /// Makes a loop as `options` say.
    pub fn with(options: Options) -> Result<Self> {
        let cap = options.cap.unwrap_or(usize::MAX);
        let inbox = Arc::new(Inbox::new(cap)?);
        let core = Core {
            ready: RefCell::new(ReadyQueue::new(cap)),
            timers: RefCell::new(Timers::new()),
            descriptors: RefCell::new(Descriptors::new(options.mechanism, inbox.wake_fd())?),
            tasks: Default::default(),
            polling: Default::default(),
            jobs: Default::default(),
            inbox,
            remotes: Default::default(),
            report: Default::default(),
            is_stopping: Default::default(),
        };
        let reactor = Reactor(Rc::new(core));
        Ok(Self { reactor, events: Vec::new(), woken: Vec::new() })
    }

    /// A reactor for a task to keep.
    pub fn reactor(&self) -> Reactor {
        self.reactor.clone()
    }

    /// Turns until no [work](Self::has_work) is left, or somebody calls [`Reactor::stop`].
    /// It fails only if the selector does.
    pub fn run(&mut self) -> Result<()> {
        self.run_while(Self::has_work)
    }

    /// Spawns `main` and turns until it has returned. Other work that is left stays for the next
    /// run. If the loop is stopped first, `main` is cancelled, and this fails with `ECANCELED`.
    pub fn block_on<T: 'static>(
        &mut self,
        main: impl AsyncFnOnce(Reactor) -> T + 'static,
    ) -> Result<T> {
        let task = self.spawn(main(self.reactor()));
        let ran = self.run_while(|_| !task.is_finished());
        task.cancel();
        ran?;
        match pin!(task).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => Err(Errno::ECANCELED),
        }
    }

    /// Whether there is any callback, timer, watcher, job, unfinished task or
    /// [`Remote`](super::Remote).
    pub fn has_work(&self) -> bool {
        let core = &self.reactor.0;
        !core.ready.borrow().is_empty()
            || core.timers.borrow().live.len() > 0
            || core.descriptors.borrow().with_callbacks > 0
            || core.tasks.borrow().unfinished > 0
            || core.jobs.borrow().len() > 0
            || core.remotes.get() > 0
    }

    /// Sleeps until there is something to do, for at most `limit`, and does it. A signal's handler
    /// ends the sleep too, so a loop of your own around this can look at a flag.
    pub fn turn(&mut self, limit: Option<Duration>) -> Result<()> {
        self.turn_with(limit, &mut Spin::default())
    }

    /// As [`turn`](Self::turn), but `spin` may look for events for a moment before the sleep.
    pub fn turn_with(&mut self, limit: Option<Duration>, spin: &mut Spin) -> Result<()> {
        self.reactor.count(|statistics| statistics.turns += 1);
        // 1. Sleep until a descriptor is ready, a timer is due or another thread wakes us.
        self.wait(limit, spin)?;
        let Self { reactor, events, woken } = self;

        // 2. Run the callbacks and the tasks whose descriptors are ready.
        for event in events.drain(..) {
            reactor.dispatch(event, woken);
        }

        // 3. Take what other threads have sent: callbacks, wake-ups and finished jobs.
        reactor.read_inbox();

        // 4. Run the ready queue as far as it reaches now. What it adds waits for the next turn.
        for callback in reactor.take_ready() {
            callback.call(reactor);
        }

        // 5. Fire the timers that are due. They come last, so that a timeout loses to an event
        //    which arrived in time but which a busy loop has only just seen.
        reactor.fire_timers();
        Ok(())
    }

    fn run_while(&mut self, should_continue: impl Fn(&Self) -> bool) -> Result<()> {
        while !self.reactor.0.is_stopping.take() && should_continue(self) {
            self.turn(None)?;
        }
        Ok(())
    }

    /// The timeout is worked out afresh each time, so an interrupted wait makes no timer late.
    fn wait(&mut self, limit: Option<Duration>, spin: &mut Spin) -> Result<()> {
        const AT_ONCE: Option<Duration> = Some(Duration::ZERO);
        let core = &*self.reactor.0;
        let mut descriptors = core.descriptors.borrow_mut();
        // With work in the ready queue there is no sleeping, and otherwise none past the first
        // timer.
        let timeout = if core.ready.borrow().is_empty() {
            let until_timer = core.timers.borrow_mut().next_deadline().map(Instant::remaining);
            limit.into_iter().chain(until_timer).min()
        } else {
            AT_ONCE
        };
        // Other threads must know that we sleep, so that they write to the pipe. If we do not sleep
        // and nothing is watched, the turn needs no syscall at all.
        if timeout != AT_ONCE && core.inbox.prepare_to_sleep() {
            let waited = spin.wait(timeout, |timeout| descriptors.wait(&mut self.events, timeout));
            core.inbox.finish_sleep();
            waited?;
        } else if descriptors.watched > 0 {
            descriptors.wait(&mut self.events, AT_ONCE)?;
        }
        Ok(())
    }
}

impl Reactor {
    fn dispatch(&self, event: Event, woken: &mut Vec<Waiter>) {
        if event.token == WAKE_TOKEN {
            return self.0.inbox.drain_wake_pipe();
        }
        let is_for_tasks = match self.0.descriptors.borrow_mut().entry_for_token(event.token) {
            Some(entry) => matches!(entry.subscriber, Subscriber::Tasks(_)),
            None => return,
        };
        self.count(|statistics| statistics.io_events += 1);
        if is_for_tasks { self.resume_waiters(event, woken) } else { self.call_watchers(event) }
    }
}

impl Deref for EventLoop {
    type Target = Reactor;

    #[inline]
    fn deref(&self) -> &Reactor {
        &self.reactor
    }
}

/// Work that holds a [`Reactor`] is a cycle of references, which nothing else would break.
impl Drop for EventLoop {
    fn drop(&mut self) {
        let reactor = &self.reactor;
        let core = &self.reactor.0;
        drop(core.inbox.close());
        // A destructor may leave more work behind.
        loop {
            let tasks = core.tasks.borrow().keys();
            for key in tasks {
                reactor.cancel_task(key);
            }
            let timers = core.timers.borrow().live.keys();
            for key in timers {
                reactor.cancel_timer(key);
            }
            let jobs = core.jobs.borrow().keys();
            for key in jobs {
                reactor.cancel_job(key);
            }
            let numbers = core.descriptors.borrow().numbers();
            for fd in numbers {
                reactor.forget(fd);
            }
            reactor.take_ready().for_each(drop);
            core.remotes.set(0);
            if !self.has_work() {
                return;
            }
        }
    }
}
