//! The loop that is turning on this thread. Only `std` has the thread-local storage for this.

use alloc::sync::Arc;
use core::cell::RefCell;

use super::Reactor;
use super::inbox::Inbox;

std::thread_local! {
    static CURRENT: RefCell<Option<Reactor>> = const { RefCell::new(None) };
}

/// Keeps a loop current until it is dropped. Loops may nest, so it holds the one from before.
pub(super) struct Entered(Option<Reactor>);

/// A thread that is ending may have lost its storage. It then has no current loop.
fn replace(reactor: Option<Reactor>) -> Option<Reactor> {
    CURRENT.try_with(|current| current.replace(reactor)).ok().flatten()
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

    /// The current loop, if `inbox` is its own.
    #[inline]
    pub(super) fn current_for(inbox: &Arc<Inbox>) -> Option<Self> {
        Self::current().filter(|reactor| Arc::ptr_eq(&reactor.0.inbox, inbox))
    }

    pub(super) fn enter(&self) -> Entered {
        Entered(replace(Some(self.clone())))
    }
}
