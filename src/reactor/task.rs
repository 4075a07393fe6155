//! Tasks: futures that the loop polls.
//!
//! A task that nobody joins is one allocation, its future. Its slot outlives the future for as long
//! as a [`Task`] may still come for the output.

use alloc::boxed::Box;
use core::any::Any;
use core::marker::PhantomData;
use core::mem::replace;
use core::pin::Pin;
use core::task::{Context, Poll};

use rawloop_platform::{Errno, Result};

use super::handle::WorkKind;
use super::park::{Parked, TaskWaker};
use super::slab::{Key, Slab};
use super::{Handle, Reactor};

/// A future of any type. Wrapping it in an `async` block instead would store it twice.
trait AnyFuture {
    /// The output is boxed if there is a [`Task`] to come for it, and otherwise dropped.
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>, has_join_handle: bool)
    -> Poll<Output>;
}

/// `None` if the task was cancelled, or if nobody wants it.
type Output = Option<Box<dyn Any>>;

impl<F: Future<Output: 'static>> AnyFuture for F {
    fn poll(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        has_join_handle: bool,
    ) -> Poll<Output> {
        Future::poll(self, context).map(|output| has_join_handle.then(|| Box::new(output) as _))
    }
}

struct TaskSlot {
    /// It is out of its slot while it is being polled.
    future: Option<Pin<Box<dyn AnyFuture>>>,
    extras: Option<Box<TaskExtras>>,
    is_finished: bool,
    is_queued: bool,
    /// Whether its [`Task`] is still there.
    has_join_handle: bool,
}

/// What a task that only serves a socket never needs, and so is kept out of its slot.
#[derive(Default)]
struct TaskExtras {
    waker: Option<Box<TaskWaker>>,
    joiner: Option<Parked>,
    output: Output,
}

#[derive(Default)]
pub(super) struct Tasks {
    slots: Slab<TaskSlot>,
    pub unfinished: usize,
}

impl Tasks {
    pub fn keys(&self) -> alloc::vec::Vec<Key> {
        self.slots.keys()
    }

    fn unfinished(&mut self, key: Key) -> Option<&mut TaskSlot> {
        self.slots.get_mut(key).filter(|slot| !slot.is_finished)
    }
}

/// A spawned task. Awaiting it gives the task's output, or `ECANCELED`. Dropping it lets the task
/// run on, and the output is then dropped too, even if it is an error.
#[doc(alias = "JoinHandle")]
pub struct Task<T> {
    handle: Handle,
    output: PhantomData<fn() -> T>,
}

impl<T> Task<T> {
    /// Drops the task's future, as [`Handle::cancel`] describes.
    #[doc(alias = "abort")]
    pub fn cancel(&self) -> bool {
        self.handle.cancel()
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.handle.is_cancelled()
    }

    /// Whether it has returned or been cancelled, so that awaiting it would not wait.
    pub fn is_finished(&self) -> bool {
        let key = self.handle.key;
        self.handle
            .reactor()
            .is_none_or(|reactor| reactor.0.tasks.borrow_mut().unfinished(key).is_none())
    }

    /// A way to cancel it while somebody else awaits it.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }
}

impl<T: 'static> Future for Task<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let reactor = self.handle.reactor().ok_or(Errno::ECANCELED)?;
        let mut joiner = Some(reactor.park(context));
        let mut tasks = reactor.0.tasks.borrow_mut();
        let slot = tasks.slots.get_mut(self.handle.key).ok_or(Errno::ECANCELED)?;
        if !slot.is_finished {
            core::mem::swap(&mut slot.extras.get_or_insert_default().joiner, &mut joiner);
            return Poll::Pending;
        }
        let output = slot.extras.as_mut().and_then(|extras| extras.output.take()?.downcast().ok());
        Poll::Ready(output.map(|output| *output).ok_or(Errno::ECANCELED))
    }
}

impl<T> Drop for Task<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(reactor) = self.handle.reactor() {
            reactor.detach(self.handle.key);
        }
    }
}

impl Reactor {
    /// Starts a task. It first runs from the ready queue, whose cap does not refuse it.
    #[inline]
    pub fn spawn<F: Future + 'static>(&self, future: F) -> Task<F::Output> {
        let future = Some(Box::pin(future) as _);
        let slot = || TaskSlot {
            future,
            extras: None,
            is_finished: false,
            is_queued: true,
            has_join_handle: true,
        };
        let mut tasks = self.0.tasks.borrow_mut();
        tasks.unfinished += 1;
        let key = tasks.slots.insert(slot);
        self.0.ready.borrow_mut().push(move |reactor| reactor.poll_task(key, true));
        Task { handle: Handle::new(self, WorkKind::Task, key), output: PhantomData }
    }

    pub(super) fn queue_task(&self, key: Key) {
        if let Some(slot) = self.0.tasks.borrow_mut().unfinished(key)
            && !replace(&mut slot.is_queued, true)
        {
            self.0.ready.borrow_mut().push(move |reactor| reactor.poll_task(key, true));
        }
    }

    /// A task that is queued has its turn from there, whatever else becomes ready for it.
    pub(super) fn poll_task(&self, key: Key, from_queue: bool) {
        // Take the future out of its slot, since polling it may spawn or cancel tasks.
        let mut tasks = self.0.tasks.borrow_mut();
        let slot = tasks.slots.get_mut(key).filter(|slot| slot.is_queued == from_queue);
        let Some(slot) = slot else { return };
        let Some(mut future) = slot.future.take() else { return };
        let mut waker = slot.extras.as_mut().and_then(|extras| extras.waker.take());
        let has_join_handle = slot.has_join_handle;
        slot.is_queued = false;
        drop(tasks);

        let poll = |context: &mut Context<'_>| future.as_mut().poll(context, has_join_handle);
        match self.with_context(key, &mut waker, poll) {
            Poll::Ready(output) => _ = self.end_task(key, output),
            // Put it back. If it has cancelled itself meanwhile, it is dropped here instead.
            Poll::Pending => {
                if let Some(slot) = self.0.tasks.borrow_mut().unfinished(key) {
                    slot.future = Some(future);
                    if waker.is_some() {
                        slot.extras.get_or_insert_default().waker = waker;
                    }
                }
            }
        }
    }

    pub(super) fn cancel_task(&self, key: Key) -> bool {
        self.end_task(key, None)
    }

    /// False if it had ended already.
    #[inline]
    fn end_task(&self, key: Key, output: Output) -> bool {
        let mut tasks = self.0.tasks.borrow_mut();
        let Some(slot) = tasks.unfinished(key) else { return false };
        slot.is_finished = true;
        let future = slot.future.take();
        let joiner = slot.extras.as_mut().and_then(|extras| extras.joiner.take());
        if output.is_some() {
            slot.extras.get_or_insert_default().output = output;
        }
        let removed = if slot.has_join_handle { None } else { tasks.slots.remove(key) };
        tasks.unfinished -= 1;
        drop(tasks);
        drop((future, removed));
        if let Some(joiner) = joiner {
            self.wake(joiner);
        }
        true
    }

    #[inline]
    fn detach(&self, key: Key) {
        let mut tasks = self.0.tasks.borrow_mut();
        if let Some(slot) = tasks.unfinished(key) {
            slot.has_join_handle = false;
        } else {
            let removed = tasks.slots.remove(key);
            drop(tasks);
            drop(removed);
        }
    }
}
