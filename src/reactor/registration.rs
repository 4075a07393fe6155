//! Descriptors for tasks: try the call, park on `EAGAIN`, and be made ready by the selector.
//!
//! With epoll and kqueue a descriptor is registered once, for both directions and edge-triggered,
//! so parking costs no syscall. An edge is reported only once, and so is remembered until a task
//! has come for it. `select` and `poll` have no edges; there it is watched only while a task is
//! parked.
//!
//! A task parks only after `EAGAIN`, never after a short read, which could leave a FIN unseen.

use alloc::vec::Vec;
use core::future::poll_fn;
use core::task::{Context, Poll, ready};

use rawloop_platform::{Errno, Fd, OwnedFd, Result};

use super::Reactor;
use super::descriptors::fd_of;
use super::source::{Source, Subscriber, Waiter, WaiterId, Waiters};
use crate::selector::{Event, Interest, Trigger};

/// Lets any number of tasks wait for a non-blocking descriptor. Drop it before that is closed.
#[doc(alias = "AsyncFd")]
pub struct Registration {
    pub(super) reactor: Reactor,
    fd: Fd,
}

impl Registration {
    /// Makes `call` until it gives something other than `EAGAIN` or `EINTR`, and in between parks
    /// until the descriptor is ready for `interest`. Each attempt spends from the task's budget.
    pub fn attempt<T>(
        &self,
        interest: Interest,
        mut call: impl FnMut() -> Result<T>,
    ) -> impl Future<Output = Result<T>> {
        let mut wait = Wait { registration: self, interest, id: None };
        poll_fn(move |context| {
            loop {
                // If we were parked, go on only once an event has come.
                if wait.id.is_some() {
                    ready!(wait.poll(context))?;
                }
                ready!(self.reactor.spend_budget(context));
                match call() {
                    Err(Errno::EINTR) => {}
                    // Whatever readiness was remembered is used up, so park until there is more.
                    Err(Errno::EAGAIN) => {
                        self.with_waiters(|waiters| waiters.ready -= interest);
                        ready!(wait.poll(context))?;
                    }
                    done => return Poll::Ready(done),
                }
            }
        })
    }

    /// Parks until `interest` is worth another try. Await it only after a call has failed with
    /// `EAGAIN`: readiness that was there before may never be reported again.
    pub fn ready(&self, interest: Interest) -> impl Future<Output = Result<()>> {
        let mut wait = Wait { registration: self, interest, id: None };
        poll_fn(move |context| wait.poll(context))
    }

    /// Whether the selector has said that the peer will send no more, or that the connection has
    /// failed. There may still be data to read. `select` never says, and `poll` may not.
    pub fn has_hung_up(&self) -> bool {
        self.with_waiters(|waiters| waiters.has_hung_up)
    }

    /// `trigger` is `None` for a descriptor that is always ready.
    pub(super) fn new(reactor: &Reactor, fd: Fd, trigger: Option<Trigger>) -> Result<Self> {
        let descriptors = &reactor.0.descriptors;
        descriptors.borrow_mut().insert(fd, trigger, Subscriber::Tasks(Waiters::default()))?;
        let this = Self { reactor: reactor.clone(), fd };
        // Even without edges this shows now, and not at the first wait, whether there is room.
        descriptors.borrow_mut().set_interest(fd, Interest::all())?;
        descriptors.borrow_mut().sync_interest(fd)?;
        Ok(this)
    }

    pub(super) fn close(&self, socket: OwnedFd) {
        self.reactor.0.descriptors.borrow_mut().close(socket);
    }

    fn with_waiters<T>(&self, action: impl FnOnce(&mut Waiters) -> T) -> T {
        let mut descriptors = self.reactor.0.descriptors.borrow_mut();
        action(descriptors.waiters(self.fd).expect("a registration owns its entry"))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _removed = self.reactor.0.descriptors.borrow_mut().remove(self.fd);
    }
}

/// One task's wait. It is over when an event has taken its waiter off the list.
struct Wait<'a> {
    registration: &'a Registration,
    interest: Interest,
    /// Its waiter, from when it parks until it sees that the wait is over.
    id: Option<WaiterId>,
}

impl Wait<'_> {
    fn poll(&mut self, context: &Context<'_>) -> Poll<Result<()>> {
        let Registration { reactor, fd } = self.registration;
        // Declared before the borrow, so that a waker's destructor runs after it has ended.
        let mut parked = reactor.park(context);
        let mut descriptors = reactor.0.descriptors.borrow_mut();
        let waiters = descriptors.waiters(*fd).expect("a registration owns its entry");

        let position = self.id.and_then(|id| waiters.position(id));
        if let Some(position) = position {
            // It is still parked, and may have a new waker.
            core::mem::swap(&mut waiters.parked[position].parked, &mut parked);
        } else if self.id.is_some() || waiters.ready.intersects(self.interest) {
            // An event has come, since it parked or before it had to.
            waiters.ready -= self.interest;
            self.id = None;
            return Poll::Ready(Ok(()));
        } else {
            self.id = Some(waiters.push(self.interest, parked));
        }
        descriptors.sync_interest(*fd)?;
        Poll::Pending
    }
}

impl Drop for Wait<'_> {
    /// The selector is left as it is. If it reports once more, that puts it right.
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let removed = self.registration.with_waiters(|waiters| {
                let position = waiters.position(id)?;
                Some(waiters.parked.remove(position))
            });
            drop(removed);
        }
    }
}

impl Reactor {
    /// Lets tasks wait for `fd`, which should be non-blocking. It fails as
    /// [`on_readable`](Self::on_readable) does, and with `EEXIST` if `fd` is watched already.
    pub fn register(&self, fd: Fd) -> Result<Registration> {
        let wanted = self.trigger_for_tasks();
        let trigger = self.0.descriptors.borrow_mut().trigger_for(fd, wanted)?;
        Registration::new(self, fd, trigger)
    }

    pub(super) fn trigger_for_tasks(&self) -> Trigger {
        if self.mechanism().has_edges() { Trigger::Edge } else { Trigger::Level }
    }

    /// Runs the tasks that were parked for `event`. `woken` is empty before and after.
    pub(super) fn resume_waiters(&self, event: Event, woken: &mut Vec<Waiter>) {
        debug_assert!(woken.is_empty());
        let mut descriptors = self.0.descriptors.borrow_mut();
        if let Some(waiters) = descriptors.entry_for_token(event.token).and_then(Source::waiters) {
            waiters.ready |= event.ready;
            waiters.has_hung_up |= event.hung_up;
            woken.extend(
                waiters.parked.extract_if(.., |waiter| waiter.interest.intersects(event.ready)),
            );
        }
        drop(descriptors);
        for waiter in woken.drain(..) {
            self.resume(waiter.parked);
        }
        // This can only ask for less, which does not fail.
        let _ = self.0.descriptors.borrow_mut().sync_interest(fd_of(event.token));
    }
}
