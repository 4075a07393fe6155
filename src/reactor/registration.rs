//! Descriptors for tasks: try the call, park on `EAGAIN`, and be made ready by the selector.
//!
//! With epoll and kqueue a descriptor is registered once, for both directions and edge-triggered, so
//! parking costs no syscall. An edge is reported only once, and so is remembered until a task has
//! come for it. `select` and `poll` have no edges; there it is watched only while a task is parked.
//!
//! A task parks only after `EAGAIN`, never after a short read, which could leave a FIN unseen.

use alloc::vec::Vec;
use core::future::poll_fn;
use core::task::{Context, Poll, ready};

use rawloop_platform::{Errno, Fd, OwnedFd, Result};

use super::Reactor;
use super::descriptors::{Audience, Descriptors, Entry, fd_of};
use super::park::Parked;
use crate::selector::{Event, Interest, Trigger};

/// What is known of a descriptor, and the tasks that are parked on it.
#[derive(Default)]
pub(super) struct Waiters {
    /// The directions that have been reported, and not tried since.
    ready: Interest,
    has_hung_up: bool,
    /// In the order of their tickets.
    parked: Vec<Waiter>,
    next_ticket: Ticket,
}

type Ticket = u64;

pub(super) struct Waiter {
    ticket: Ticket,
    interest: Interest,
    parked: Parked,
}

impl Waiters {
    fn of(entry: Option<&mut Entry>) -> Option<&mut Self> {
        match &mut entry?.audience {
            Audience::Tasks(waiters) => Some(waiters),
            Audience::Callbacks(_) => None,
        }
    }

    fn place(&self, ticket: Ticket) -> Option<usize> {
        self.parked.binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()
    }
}

impl Descriptors {
    /// Where there are no edges, has `fd` watched for just what its tasks are parked on.
    fn follow_waiters(&mut self, fd: Fd) -> Result<()> {
        let entry = self.get(fd).filter(|entry| entry.trigger != Some(Trigger::Edge));
        let Some(waiters) = Waiters::of(entry) else { return Ok(()) };
        let interest = waiters.parked.iter().map(|waiter| waiter.interest).collect();
        self.ask(fd, interest)
    }
}

/// Lets any number of tasks wait for a non-blocking descriptor. Drop it before that is closed.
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
        let mut wait = Wait { registration: self, interest, ticket: None };
        poll_fn(move |context| {
            loop {
                if wait.ticket.is_some() {
                    ready!(wait.poll(context))?;
                }
                ready!(self.reactor.spend(context));
                match call() {
                    Err(Errno::EINTR) => {}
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
        let mut wait = Wait { registration: self, interest, ticket: None };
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
        descriptors.borrow_mut().insert(fd, trigger, Audience::Tasks(Waiters::default()))?;
        let this = Self { reactor: reactor.clone(), fd };
        // Even without edges this shows now, and not at the first wait, whether there is room.
        descriptors.borrow_mut().ask(fd, Interest::all())?;
        descriptors.borrow_mut().follow_waiters(fd)?;
        Ok(this)
    }

    pub(super) fn close(&self, socket: OwnedFd) {
        self.reactor.0.descriptors.borrow_mut().close(socket);
    }

    fn with_waiters<T>(&self, action: impl FnOnce(&mut Waiters) -> T) -> T {
        let mut descriptors = self.reactor.0.descriptors.borrow_mut();
        action(Waiters::of(descriptors.get(self.fd)).expect("a registration owns its entry"))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _removed = self.reactor.0.descriptors.borrow_mut().remove(self.fd);
    }
}

/// One task's wait. It is over when an event has taken its ticket off the list.
struct Wait<'a> {
    registration: &'a Registration,
    interest: Interest,
    ticket: Option<Ticket>,
}

impl Wait<'_> {
    fn poll(&mut self, context: &Context<'_>) -> Poll<Result<()>> {
        let Registration { reactor, fd } = self.registration;
        let (interest, mut parked) = (self.interest, Some(reactor.park(context)));
        self.ticket = self.registration.with_waiters(|waiters| {
            match self.ticket.map(|ticket| waiters.place(ticket)) {
                Some(Some(place)) => {
                    core::mem::swap(&mut waiters.parked[place].parked, parked.as_mut()?);
                    self.ticket
                }
                None if !waiters.ready.intersects(interest) => {
                    waiters.next_ticket += 1;
                    let waiter =
                        Waiter { ticket: waiters.next_ticket, interest, parked: parked.take()? };
                    // Most descriptors only ever have one, where a `Vec` would make room for four.
                    waiters.parked.reserve_exact(usize::from(waiters.parked.is_empty()));
                    waiters.parked.push(waiter);
                    Some(waiters.next_ticket)
                }
                _ => {
                    waiters.ready -= interest;
                    None
                }
            }
        });
        if self.ticket.is_none() {
            return Poll::Ready(Ok(()));
        }
        reactor.0.descriptors.borrow_mut().follow_waiters(*fd)?;
        Poll::Pending
    }
}

impl Drop for Wait<'_> {
    /// The selector is left as it is. If it reports once more, that puts it right.
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let leave = |it: &mut Waiters| it.place(ticket).map(|place| it.parked.remove(place));
            drop(self.registration.with_waiters(leave));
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
        if let Some(waiters) = Waiters::of(self.0.descriptors.borrow_mut().addressee(event.token)) {
            waiters.ready |= event.ready;
            waiters.has_hung_up |= event.hung_up;
            woken.extend(waiters.parked.extract_if(.., |it| it.interest.intersects(event.ready)));
        }
        woken.drain(..).for_each(|waiter| self.resume(waiter.parked));
        // This can only ask for less, which does not fail.
        let _ = self.0.descriptors.borrow_mut().follow_waiters(fd_of(event.token));
    }
}
