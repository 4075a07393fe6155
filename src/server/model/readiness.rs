//! One thread that sleeps until some socket is ready: select, poll, epoll and kqueue.
//!
//! **Level-triggered**, a client gets one step per event and is watched for the one thing it needs.
//! Whatever it did not get to is reported again.
//!
//! **Edge-triggered**, a client is registered once for both directions, and nothing is reported
//! twice, so it must be stepped until `EAGAIN`. One that uses up its budget first goes to the back
//! of a queue of our own; otherwise a flood would starve the rest, or lose its edge.
//!
//! A descriptor's number is its token. New clients are accepted only after a batch of events has
//! been handled, so no event can reach a newer owner of that number.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::take;
use core::time::Duration;

use rawloop_platform::socket::Stream;
use rawloop_platform::{Fd, Result};

use crate::selector::{Interest, Mechanism, Selector, Token, Trigger, Watch, slot};
use crate::server::acceptor::{AcceptBatch, ListenerChange};
use crate::server::connection::{Connection, Step};
use crate::server::control::Control;
use crate::server::idle::IdleTimers;
use crate::server::instance::Instance;
use crate::server::protocol::Protocol;

/// Steps that an edge-triggered client gets before the others have their turn.
const EDGE_BUDGET: usize = 4;

struct Client<P: Protocol> {
    socket: Stream,
    connection: Connection<P>,
}

struct ReadinessLoop<'a, 'b, P: Protocol> {
    instance: &'a mut Instance<'b, P>,
    selector: Box<dyn Selector>,
    trigger: Trigger,
    /// By descriptor.
    clients: Vec<Option<Client<P>>>,
    /// The edge-triggered clients that ran out of budget before `EAGAIN`.
    queue: Vec<Fd>,
    /// By descriptor, whether a client is in that queue. It stays empty under level triggering.
    is_queued: Vec<bool>,
    idle: IdleTimers,
}

#[inline(never)]
pub fn run<P: Protocol>(
    instance: &mut Instance<'_, P>,
    mechanism: Mechanism,
    trigger: Trigger,
) -> Result<()> {
    let mut event_loop = ReadinessLoop {
        selector: mechanism.open()?,
        trigger,
        clients: Vec::new(),
        queue: Vec::new(),
        is_queued: Vec::new(),
        idle: IdleTimers::new(instance.context.idle_timeout),
        instance,
    };
    event_loop.run()
}

fn watch(fd: Fd, interest: Interest, trigger: Trigger) -> Watch {
    Watch { token: Token(fd.index() as u64), interest, trigger }
}

/// Carries out what `Acceptor::sync_listener` asks for. The listener's token is its number too.
pub fn apply_listener_change(selector: &mut dyn Selector, change: ListenerChange) -> Result<()> {
    match change {
        ListenerChange::Add(fd, trigger) => selector.add(fd, watch(fd, Interest::READ, trigger)),
        ListenerChange::Remove(fd) => selector.remove(fd),
    }
}

impl<P: Protocol> ReadinessLoop<'_, '_, P> {
    fn run(&mut self) -> Result<()> {
        let control = self.instance.control.as_ref().map(Control::fd);
        if let Some(control) = control {
            self.selector.add(control, watch(control, Interest::READ, Trigger::Level))?;
        }
        let mut events = Vec::new();
        while !self.instance.is_done() {
            // 1. Get ready to sleep: watch the listener only if we are accepting, and write the
            //    log.
            let selector = &mut *self.selector;
            self.instance.acceptor.sync_listener(|change| apply_listener_change(selector, change));
            self.instance.context.end_turn(&mut self.instance.spin);
            self.instance.context.scratch.log.flush();

            // 2. Sleep until a socket is ready or a deadline comes. If a client still has work from
            //    the last turn, only look.
            let queued = take(&mut self.queue);
            let mut timeout = Some(Duration::ZERO);
            if queued.is_empty() {
                timeout = self.instance.timeout(self.idle.next_check());
            }
            self.instance.spin.wait(timeout, |timeout| {
                self.selector.wait(&mut events, timeout)?;
                Ok(!events.is_empty())
            })?;

            // 3. Serve the clients that are ready.
            let mut is_listener_ready = false;
            for event in events.drain(..) {
                let fd = Fd::from_raw(event.token.0 as i32);
                if Some(fd) == self.instance.acceptor.listener_fd() {
                    is_listener_ready = true;
                } else if Some(fd) == control {
                    self.on_control_readable()?;
                } else {
                    self.serve_unless_queued(fd);
                }
            }

            // 4. Serve those that ran out of budget in the last turn.
            for fd in queued {
                self.is_queued[fd.index()] = false;
                self.serve(fd);
            }

            // 5. Step those whose idle deadline has passed, which closes the ones that are idle.
            for fd in self.idle.take_expired() {
                self.serve_unless_queued(fd);
            }

            // 6. Accept last, when no event is left that could name a reused descriptor.
            if is_listener_ready {
                self.accept_clients();
            }
        }
        Ok(())
    }

    fn on_control_readable(&mut self) -> Result<()> {
        let Some(control) = &mut self.instance.control else { return Ok(()) };
        if control.on_readable() { Ok(()) } else { self.selector.remove(control.fd()) }
    }

    fn accept_clients(&mut self) {
        let mut batch = AcceptBatch::default();
        while let Some(socket) = batch.next_client(&mut self.instance.acceptor) {
            let fd = socket.fd();
            if let Err(error) = self.add_client(socket) {
                self.idle.remove(fd);
                self.instance.on_cannot_watch(fd, error);
            }
        }
    }

    fn add_client(&mut self, socket: Stream) -> Result<()> {
        let fd = socket.fd();
        let connection = Connection::open(&socket, &mut self.instance.context)?;
        let mut interest = connection.interest();
        if self.trigger == Trigger::Edge {
            interest = Interest::all();
            slot(&mut self.is_queued, fd)?;
        }
        self.idle.insert(fd)?;
        let vacant = slot(&mut self.clients, fd)?;
        debug_assert!(vacant.is_none(), "the kernel reused the number of an open socket");
        self.selector.add(fd, watch(fd, interest, self.trigger))?;
        *vacant = Some(Client { socket, connection });
        Ok(())
    }

    /// A client that is in the queue has its turn from there, whatever events it gets meanwhile.
    fn serve_unless_queued(&mut self, fd: Fd) {
        if self.is_queued.get(fd.index()) != Some(&true) {
            self.serve(fd);
        }
    }

    fn serve(&mut self, fd: Fd) {
        // An earlier event of this batch may have closed it.
        let Some(Some(Client { socket, connection })) = self.clients.get_mut(fd.index()) else {
            return;
        };
        let interest_before = connection.interest();
        let deadline = self.idle.deadline_mut(fd);
        let budget = if self.trigger == Trigger::Edge { EDGE_BUDGET } else { 1 };
        let mut step = Step::Again;
        for _ in 0..budget {
            step = connection.step(socket, &mut self.instance.context, deadline);
            if !matches!(step, Step::Again) {
                break;
            }
        }
        let interest = connection.interest();

        match (step, self.trigger) {
            (Step::Finished, _) => self.close(fd),
            (Step::HandOff(job, input), _) => {
                let _ = self.selector.remove(fd);
                if let Some(Client { socket, .. }) = self.take_client(fd) {
                    self.instance.hand_off(socket, job, input);
                }
            }
            // It has not reached `EAGAIN`, so no edge will come for the rest.
            (Step::Again, Trigger::Edge) => {
                self.is_queued[fd.index()] = true;
                self.queue.push(fd);
            }
            (Step::Blocked, Trigger::Edge) => {}
            // Level-triggered, it is watched for reading or for writing, and never for both.
            (Step::Again | Step::Blocked, _) => {
                let watch = watch(fd, interest, self.trigger);
                if interest != interest_before && self.selector.modify(fd, watch).is_err() {
                    self.close(fd);
                }
            }
        }
    }

    fn close(&mut self, fd: Fd) {
        if let Some(Client { socket, mut connection }) = self.take_client(fd) {
            connection.on_close(&socket, &mut self.instance.context);
            self.selector.close(socket.into());
            self.instance.on_client_closed();
        }
    }

    fn take_client(&mut self, fd: Fd) -> Option<Client<P>> {
        self.idle.remove(fd);
        self.clients[fd.index()].take()
    }
}
