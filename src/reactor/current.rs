//! The loop that is turning on this thread. Only `std` has the thread-local storage for this.

use core::cell::RefCell;

use super::Reactor;
use super::slab::ShortKey;
use super::waker::LoopId;

std::thread_local! {
    static CURRENT: RefCell<Option<Reactor>> = const { RefCell::new(None) };
}

/// Keeps a loop current until it is dropped. Loops may nest, so it holds the one from before.
pub(super) struct Entered(Option<Reactor>);

/// A thread that is ending may have lost its storage. It then has no current loop.
fn replace(reactor: Option<Reactor>) -> Option<Reactor> {
    CURRENT.try_with(|current| current.replace(reactor)).ok().flatten()
}

/// Queues `task` if the loop `id` is the current one, and says whether it is.
#[inline]
pub(super) fn queue_task_if_current(id: LoopId, task: ShortKey) -> bool {
    let queue = |current: &RefCell<Option<Reactor>>| match &*current.borrow() {
        Some(reactor) if reactor.0.id == id => {
            reactor.queue_task(task);
            true
        }
        _ => false,
    };
    CURRENT.try_with(queue).unwrap_or(false)
}

impl Drop for Entered {
    fn drop(&mut self) {
        replace(self.0.take());
    }
}

impl Reactor {
    /// The reactor of the loop that is running this callback or task, if any is.
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub(super) fn enter(&self) -> Entered {
        Entered(replace(Some(self.clone())))
    }
}
