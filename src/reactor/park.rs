//! Parking a task, and making it ready again.
//!
//! A `Waker` may be used from any thread, and without thread-local storage we cannot tell which, so
//! it has to go through the inbox and its lock. The loop's own futures avoid that: when they see
//! the running task's waker, they note the task's key instead.
//!
//! So most tasks never need a waker of their own. They are polled with a spare one, and only a task
//! that lets a clone of it escape gets to keep it. No waker ever passes to another task.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::cell::Cell;
use core::future::poll_fn;
use core::mem::replace;
use core::task::{Context, Poll, Waker};

use rawloop_platform::sync::Mutex;

use super::Reactor;
use super::inbox::{Inbox, Message, WakeOnLoop};
use super::slab::Key;

/// The calls that a task may make without waiting before the others have their turn.
const BUDGET: u8 = 16;

/// Whom to wake when a wait is over.
pub(super) enum Parked {
    Task(Key),
    /// Our future is being polled with another waker than its task's, as by `FuturesUnordered`.
    Waker(Waker),
}

/// What is behind a task's `Waker`.
pub(super) struct TaskWake {
    inbox: Arc<Inbox>,
    task: Mutex<Key>,
    is_in_inbox: Mutex<bool>,
}

impl WakeOnLoop for TaskWake {
    fn wake_on(&self, reactor: &Reactor) {
        *self.is_in_inbox.lock() = false;
        reactor.queue_task(*self.task.lock());
    }
}

impl Wake for TaskWake {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !replace(&mut *self.is_in_inbox.lock(), true) {
            self.inbox.send(Message::Wake(self.clone()));
        }
    }
}

/// A [`TaskWake`] and a `Waker` made of it once, so that a poll need not touch its atomic count.
pub(super) struct TaskWaker {
    wake: Arc<TaskWake>,
    waker: Waker,
}

/// The poll that is in progress.
#[derive(Default)]
pub(super) struct Polling {
    /// The task, and the address that tells its waker from others.
    current: Cell<Option<(Key, *const ())>>,
    budget: Cell<u8>,
    spare: Cell<Option<Box<TaskWaker>>>,
}

impl Reactor {
    /// Lets everything else that is ready have a turn.
    pub fn yield_now(&self) -> impl Future<Output = ()> {
        let mut has_yielded = false;
        poll_fn(move |context| {
            if replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            self.wake(self.park(context));
            Poll::Pending
        })
    }

    /// Spends one unit of the task's budget, and yields if it has run out. Every call on a socket
    /// does this; a long loop that makes none should do it itself.
    pub fn cooperate(&self) -> impl Future<Output = ()> {
        poll_fn(|context| self.spend_budget(context))
    }

    pub(super) fn spend_budget(&self, context: &Context<'_>) -> Poll<()> {
        let Polling { current, budget, .. } = &self.0.polling;
        if budget.get() == 0 && current.get().is_some() {
            self.wake(self.park(context));
            return Poll::Pending;
        }
        budget.set(budget.get().saturating_sub(1));
        Poll::Ready(())
    }

    /// How to wake whoever is being polled with `context`.
    pub(super) fn park(&self, context: &Context<'_>) -> Parked {
        match self.0.polling.current.get() {
            Some((task, waker)) if waker == context.waker().data() => Parked::Task(task),
            _ => Parked::Waker(context.waker().clone()),
        }
    }

    /// Puts the task in the ready queue.
    pub(super) fn wake(&self, parked: Parked) {
        match parked {
            Parked::Task(task) => self.queue_task(task),
            Parked::Waker(waker) => waker.wake(),
        }
    }

    /// Runs the task at once. Only the turn itself may do this: polls must not nest.
    pub(super) fn resume(&self, parked: Parked) {
        match parked {
            Parked::Task(task) => self.poll_task(task, false),
            Parked::Waker(waker) => waker.wake(),
        }
    }

    /// Calls `poll` with a fresh budget, and with the task's `own` waker or else the spare.
    #[inline]
    pub(super) fn with_context<T>(
        &self,
        task: Key,
        own: &mut Option<Box<TaskWaker>>,
        poll: impl FnOnce(&mut Context<'_>) -> T,
    ) -> T {
        let Polling { current, budget, spare } = &self.0.polling;
        let uses_spare = own.is_none();
        let task_waker = own.take().or_else(|| spare.take()).unwrap_or_else(|| self.new_waker());
        current.set(Some((task, task_waker.waker.data())));
        budget.set(BUDGET);
        let polled = poll(&mut Context::from_waker(&task_waker.waker));
        current.set(None);

        if !uses_spare {
            *own = Some(task_waker);
        } else if Arc::strong_count(&task_waker.wake) == 2 {
            // Both references are our own, so no clone has escaped and the next task may use it.
            spare.set(Some(task_waker));
        } else {
            // A clone has escaped, or a wake-up is in the inbox. It is this task's for good.
            *task_waker.wake.task.lock() = task;
            *own = Some(task_waker);
        }
        polled
    }

    fn new_waker(&self) -> Box<TaskWaker> {
        let wake = Arc::new(TaskWake {
            inbox: self.0.inbox.clone(),
            task: Mutex::default(),
            is_in_inbox: Mutex::default(),
        });
        Box::new(TaskWaker { waker: wake.clone().into(), wake })
    }
}
