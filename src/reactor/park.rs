//! Parking a task, and making it ready again. There are three ways, from the cheapest:
//!
//! 1. The loop's own futures, when they see the running task's waker, note the task's key instead.
//! 2. With `std`, a `Waker` can tell that its loop is turning on this thread, and queues the task.
//! 3. Otherwise it may be on any thread, so it goes through the inbox and its lock.
//!
//! So most tasks never need a waker of their own. They are polled with a spare one, and only a task
//! that lets a clone of it escape gets to keep it. No waker ever passes to another task.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::cell::Cell;
use core::future::poll_fn;
use core::mem::replace;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
use core::task::{Context, Poll, Waker};

use super::inbox::Inbox;
use super::slab::Key;
use super::wait_list::WaiterId;
use super::{Origin, Reactor};

/// What a task may spend without waiting before the others have their turn.
const BUDGET: u8 = 128;

/// What a step takes from the task's budget.
#[derive(Clone, Copy)]
pub(super) enum Cost {
    Message = 1,
    Syscall = 8,
}

/// Whom to wake when a wait is over.
pub(super) enum Parked {
    Task(Key),
    /// Our future is being polled with another waker than its task's, as by `FuturesUnordered`.
    Waker(Waker),
}

/// What is behind a task's `Waker`.
struct TaskWake {
    inbox: Arc<Inbox>,
    // The task's key. It changes only while no clone of the waker exists.
    serial: AtomicU64,
    index: AtomicU32,
    /// Set from a wake-up through the inbox until the next poll, so that many cost as much as one.
    is_woken: AtomicBool,
}

impl Wake for TaskWake {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let task = Key { serial: self.serial.load(Relaxed), index: self.index.load(Relaxed) };
        #[cfg(feature = "std")]
        if let Some(reactor) = Reactor::current_for(&self.inbox) {
            return reactor.queue_task(task);
        }
        if !self.is_woken.swap(true, AcqRel) {
            self.inbox.wake_task(task);
        }
    }
}

/// A [`TaskWake`] and a `Waker` made of it once, so that a poll need not touch its atomic count.
pub(super) struct TaskWaker {
    wake: Arc<TaskWake>,
    waker: Waker,
}

impl TaskWaker {
    /// Whether it has been woken through the inbox since its task's last poll began.
    pub fn is_woken(&self) -> bool {
        self.wake.is_woken.load(Relaxed)
    }

    /// Whether a clone of it exists, or has been used to send a wake-up.
    fn has_escaped(&self) -> bool {
        // Two of the references are our own.
        let has_clones = Arc::strong_count(&self.wake) > 2;
        // Another thread may have set the flag just before it dropped its clone.
        fence(Acquire);
        has_clones || self.is_woken()
    }
}

/// The poll that is in progress.
#[derive(Default)]
pub(super) struct Polling {
    /// The task, and the address that tells its waker from others.
    current: Cell<Option<(Key, *const ())>>,
    budget: Cell<u8>,
    spare: Cell<Option<Box<TaskWaker>>>,
    last_waiter: Cell<WaiterId>,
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

    /// Spends from the task's budget, and yields if that has run out, which is every 16th time.
    /// Every call on a socket does this; a long loop that makes none should do it itself.
    #[doc(alias = "consume_budget")]
    pub fn cooperate(&self) -> impl Future<Output = ()> {
        poll_fn(|context| self.spend_budget(context, Cost::Syscall))
    }

    #[inline]
    pub(super) fn spend_budget(&self, context: &Context<'_>, cost: Cost) -> Poll<()> {
        let Polling { current, budget, .. } = &self.0.polling;
        if budget.get() == 0 && current.get().is_some() {
            self.wake(self.park(context));
            return Poll::Pending;
        }
        budget.set(budget.get().saturating_sub(cost as u8));
        Poll::Ready(())
    }

    /// How to wake whoever is being polled with `context`.
    #[inline]
    pub(super) fn park(&self, context: &Context<'_>) -> Parked {
        match self.0.polling.current.get() {
            Some((task, waker)) if waker == context.waker().data() => Parked::Task(task),
            _ => Parked::Waker(context.waker().clone()),
        }
    }

    /// An id that is later than every one before it.
    #[inline]
    pub(super) fn new_waiter_id(&self) -> WaiterId {
        let last = &self.0.polling.last_waiter;
        last.update(WaiterId::next);
        last.get()
    }

    /// Puts the task in the ready queue.
    #[inline]
    pub(super) fn wake(&self, parked: Parked) {
        match parked {
            Parked::Task(task) => self.queue_task(task),
            Parked::Waker(waker) => _ = self.contain(Origin::Task, || waker.wake()),
        }
    }

    /// Runs the task at once. Only the turn itself may do this: polls must not nest.
    pub(super) fn resume(&self, parked: Parked) {
        match parked {
            Parked::Task(task) => self.poll_task(task, false),
            Parked::Waker(_) => self.wake(parked),
        }
        self.drop_cancelled();
    }

    /// Calls `poll` with a fresh budget, and with the task's `own` waker or else the spare.
    #[inline]
    pub(super) fn with_context<T>(
        &self,
        task: Key,
        own: &mut Option<Box<TaskWaker>>,
        poll: impl FnOnce(&mut Context<'_>) -> T,
    ) -> T {
        let Polling { current, budget, spare, .. } = &self.0.polling;
        let uses_spare = own.is_none();
        let task_waker = own.take().or_else(|| spare.take()).unwrap_or_else(|| self.new_waker());
        if uses_spare {
            task_waker.wake.serial.store(task.serial, Relaxed);
            task_waker.wake.index.store(task.index, Relaxed);
        } else if task_waker.is_woken() {
            // This poll must see what was written by every waker that found the flag set.
            task_waker.wake.is_woken.swap(false, AcqRel);
        }

        current.set(Some((task, task_waker.waker.data())));
        budget.set(BUDGET);
        let polled = poll(&mut Context::from_waker(&task_waker.waker));
        current.set(None);

        if uses_spare && !task_waker.has_escaped() {
            spare.set(Some(task_waker));
        } else {
            *own = Some(task_waker);
        }
        polled
    }

    #[cold]
    fn new_waker(&self) -> Box<TaskWaker> {
        let wake = Arc::new(TaskWake {
            inbox: self.0.inbox.clone(),
            serial: AtomicU64::new(0),
            index: AtomicU32::new(0),
            is_woken: AtomicBool::new(false),
        });
        Box::new(TaskWaker { waker: wake.clone().into(), wake })
    }
}
