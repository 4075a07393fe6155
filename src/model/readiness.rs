//! One thread that sleeps until some socket is ready: select, poll, epoll and kqueue.
//!
//! **Level-triggered**, a client gets one step per event and is watched for the one thing it wants.
//! Whatever it did not get to is reported again.
//!
//! **Edge-triggered**, a client is registered once for both directions, and nothing is reported
//! twice, so it must be stepped until `EAGAIN`. One that uses up its budget first goes to the back
//! of a queue of our own; otherwise a flood would starve the rest, or lose its edge.
//!
//! A descriptor's number is its token. New clients are let in only after a batch of events has been
//! handled, so no event can reach a newer owner of that number.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::{replace, take};
use core::time::Duration;

use rawloop_platform::socket::Stream;
use rawloop_platform::{Fd, Result};

use super::connection::{Connection, Step};
use super::console::Console;
use super::door::Batch;
use super::idle::IdleClock;
use super::server::Server;
use crate::selector::{Interest, Mechanism, Selector, Token, Trigger, Watch, slot};

/// Steps that an edge-triggered client gets before the others have their turn.
const STEP_BUDGET: usize = 4;

struct Client {
    socket: Stream,
    connection: Connection,
    /// What it is watched for.
    interest: Interest,
    is_queued: bool,
}

struct Loop<'a> {
    server: &'a mut Server,
    selector: Box<dyn Selector>,
    trigger: Trigger,
    /// By descriptor.
    clients: Vec<Option<Client>>,
    /// Clients that ran out of budget before `EAGAIN`.
    queue: Vec<Fd>,
    /// The listener, while it is in the wait set.
    listener: Option<Fd>,
    idle: IdleClock,
}

pub fn run(server: &mut Server, mechanism: Mechanism, trigger: Trigger) -> Result<()> {
    let mut this = Loop {
        selector: mechanism.open()?,
        trigger,
        clients: Vec::new(),
        queue: Vec::new(),
        listener: None,
        idle: IdleClock::new(server.idle_timeout),
        server,
    };
    this.run()
}

fn watch(fd: Fd, interest: Interest, trigger: Trigger) -> Watch {
    let token = Token(fd.index() as u64);
    Watch { token, interest, trigger }
}

impl Loop<'_> {
    fn run(&mut self) -> Result<()> {
        let console = self.server.console.as_ref().map(Console::fd);
        if let Some(console) = console {
            self.selector.add(console, watch(console, Interest::READ, Trigger::Level))?;
        }
        let mut events = Vec::new();
        while !self.server.is_done() {
            self.watch_door()?;
            self.server.handler.end_turn(&mut self.server.spin);
            let queued = take(&mut self.queue);
            let timeout = match queued[..] {
                [] => self.server.timeout(self.idle.next_check()),
                _ => Some(Duration::ZERO),
            };
            self.server.spin.wait(timeout, |timeout| {
                self.selector.wait(&mut events, timeout).map(|()| !events.is_empty())
            })?;

            let mut somebody_knocks = false;
            for event in events.drain(..) {
                match Fd::from_raw(event.token.0 as i32) {
                    fd if Some(fd) == self.listener => somebody_knocks = true,
                    fd if Some(fd) == console => self.attend_console(fd)?,
                    fd => self.serve(fd, false, false),
                }
            }
            queued.into_iter().for_each(|fd| self.serve(fd, true, false));
            self.close_idle();
            if somebody_knocks {
                self.accept();
                // EPOLLEXCLUSIVE wakes the first in line, so we go to the back.
                let is_exclusive = self.server.door_trigger == Trigger::Exclusive;
                if let Some(fd) = self.listener.take_if(|_| is_exclusive) {
                    self.selector.remove(fd)?;
                }
            }
        }
        Ok(())
    }

    /// Keeps the listener in the wait set for just as long as the door is open.
    fn watch_door(&mut self) -> Result<()> {
        let open = self.server.door.open_listener();
        match (replace(&mut self.listener, open), open) {
            (None, Some(fd)) => {
                let watch = watch(fd, Interest::READ, self.server.door_trigger);
                if let Err(error) = self.selector.add(fd, watch) {
                    self.server.door.rest(error);
                    self.listener = None;
                }
            }
            (Some(fd), None) => self.selector.remove(fd)?,
            _ => {}
        }
        self.server.door.close_if_shut();
        Ok(())
    }

    fn attend_console(&mut self, fd: Fd) -> Result<()> {
        let goes_on = self.server.console.as_mut().is_some_and(Console::attend);
        if goes_on { Ok(()) } else { self.selector.remove(fd) }
    }

    fn accept(&mut self) {
        let interest = if self.trigger == Trigger::Edge { Interest::all() } else { Interest::READ };
        let mut batch = Batch::default();
        while let Some(socket) = batch.next_client(&mut self.server.door) {
            let fd = socket.fd();
            let room = slot(&mut self.clients, fd).map(drop);
            if let Err(error) =
                room.and_then(|()| self.selector.add(fd, watch(fd, interest, self.trigger)))
            {
                self.server.cannot_watch(fd, error);
                continue;
            }
            self.idle.restart(fd);
            self.clients[fd.index()] = Some(Client {
                socket,
                connection: Connection::default(),
                interest,
                is_queued: false,
            });
        }
    }

    fn serve(&mut self, fd: Fd, from_queue: bool, is_overdue: bool) {
        // A client that is queued has its turn from there, whatever events it gets meanwhile.
        let client = self.clients.get_mut(fd.index()).and_then(Option::as_mut);
        let Some(client) = client.filter(|client| client.is_queued == from_queue) else {
            return;
        };
        let budget = if self.trigger == Trigger::Edge { STEP_BUDGET } else { 1 };
        let mut steps = (0..budget).map(|nth| match is_overdue && nth == 0 {
            true => client.connection.last_step(&client.socket, &mut self.server.handler),
            false => client.connection.step(&client.socket, &mut self.server.handler),
        });
        let step = steps.find(|step| !matches!(step, Step::Again)).unwrap_or(Step::Again);
        if client.connection.take_progress() {
            self.idle.restart(fd);
        }
        match step {
            Step::Finished => self.close(fd),
            Step::HandOff(job, input) => {
                let _ = self.selector.remove(fd);
                if let Some(socket) = self.release(fd) {
                    self.server.hand_off(socket, job, input);
                }
            }
            _ if self.trigger == Trigger::Edge => {
                client.is_queued = matches!(step, Step::Again);
                self.queue.extend(client.is_queued.then_some(fd));
            }
            _ => {
                let wants = client.connection.wants();
                if replace(&mut client.interest, wants) != wants
                    && self.selector.modify(fd, watch(fd, wants, self.trigger)).is_err()
                {
                    self.close(fd);
                }
            }
        }
    }

    fn close_idle(&mut self) {
        while let Some(fd) = self.idle.next_expired() {
            let is_queued =
                self.clients[fd.index()].as_ref().is_some_and(|client| client.is_queued);
            self.queue.retain(|&queued| queued != fd);
            self.serve(fd, is_queued, true);
        }
    }

    fn close(&mut self, fd: Fd) {
        if let Some(socket) = self.release(fd) {
            self.selector.close(socket.into());
            self.server.client_left();
        }
    }

    fn release(&mut self, fd: Fd) -> Option<Stream> {
        self.idle.forget(fd);
        self.clients[fd.index()].take().map(|client| client.socket)
    }
}
