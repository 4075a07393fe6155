//! One thread that asks the kernel to do the accepting, receiving and sending: io_uring.
//!
//! A turn is one syscall however many clients it serves. A client is in one of three phases:
//!
//! ```text
//!              a reply that is stuck or unfinished,            the receive's
//!              or more input than one buffer holds             last completion
//! Receiving ----------------------------------------> Leaving ----------------> Polled
//!     ^                                                                            |
//!     +-------------------------- a few short reads in a row ----------------------+
//! ```
//!
//! *Receiving*, it has a multishot receive, and each completion is answered by a send request. But
//! that receive knows no backpressure, and its buffers are small. So it is cancelled for a client
//! that needs either, which is then *Polled*: the ring reports readiness, and the client is stepped
//! with ordinary calls as in the readiness loop. Beside copying 256 KiB, a syscall costs nothing.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::socket::Stream;
pub use rawloop_platform::uring::Ring;
use rawloop_platform::uring::{BUFFER_BYTES, Completion, Outcome, Requests, Tag};
use rawloop_platform::{Errno, Fd, Result};

use super::Model;
use super::connection::{Connection, Step};
use super::console::Console;
use super::door::Knock;
use super::idle::IdleClock;
use super::server::Server;
use crate::selector::{Interest, Mechanism, Token, Trigger, Watch, slot};

/// Short reads in a row that bring a client back to the ring. The tail of one long line is short
/// too, and changing phase costs a turn.
const SHORT_READS_TO_RETURN: u8 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Receiving,
    /// Bytes that were on their way are held. Reading more before the last would reorder them.
    Leaving,
    Polled {
        short_reads: u8,
    },
}

struct Client {
    socket: Stream,
    connection: Connection,
    phase: Phase,
    /// The turn that last made a send request. How that went is known only in the next.
    sent_in_turn: u32,
    is_overdue: bool,
}

#[derive(Default)]
struct Seat {
    client: Option<Client>,
    generation: u16,
}

struct Loop<'a> {
    server: &'a mut Server,
    requests: Requests,
    /// By descriptor.
    seats: Vec<Seat>,
    is_accepting: bool,
    turn: u32,
    idle: IdleClock,
}

pub const BEST_MODEL: Model = Model::Uring;

/// Makes a ring, or says why this machine will not.
pub fn open() -> core::result::Result<Ring, String> {
    Ring::new().map_err(|error| match error {
        Errno::EPERM | Errno::EACCES => {
            format!(
                "io_uring is refused ({error:?}) by a seccomp filter or kernel.io_uring_disabled"
            )
        }
        Errno::ENOSYS => format!("io_uring is missing from this kernel or sandbox ({error:?})"),
        Errno::EINVAL => {
            format!("io_uring is too old here ({error:?}): Linux 6.1 or later is needed")
        }
        Errno::ENOMEM => {
            format!(
                "io_uring has no memory for a ring ({error:?}), which may count against ulimit -l"
            )
        }
        _ => format!("io_uring cannot be set up: {error}"),
    })
}

pub fn run(server: &mut Server, mut ring: Ring) -> Result<()> {
    let mut this = Loop {
        requests: Requests::default(),
        seats: Vec::new(),
        is_accepting: false,
        turn: 0,
        idle: IdleClock::new(server.idle_timeout),
        server,
    };
    this.poll_console();
    let mut shared = None;
    let mut events = Vec::new();
    let mut listener = None;
    let watch = |token, trigger| Watch { token: Token(token), interest: Interest::READ, trigger };
    if this.server.shares_listener {
        shared.insert(Mechanism::Native.open()?).add(ring.fd(), watch(0, Trigger::Level))?;
    }
    while !this.server.is_done() {
        match &mut shared {
            Some(selector) if listener.is_none() => {
                listener = this.server.door.open_listener();
                if let Some(fd) = listener {
                    selector.add(fd, watch(1, this.server.door_trigger))?;
                }
            }
            Some(_) => {}
            None => this.request_accept(),
        }
        this.server.handler.end_turn(&mut this.server.spin);
        let timeout = this.server.timeout(this.idle.next_check());
        this.server.spin.wait(timeout, |timeout| {
            let Some(selector) = &mut shared else { return ring.turn(&mut this.requests, timeout) };
            let is_busy = ring.turn(&mut this.requests, Some(Duration::ZERO))?;
            selector.wait(&mut events, if is_busy { Some(Duration::ZERO) } else { timeout })?;
            Ok(is_busy || !events.is_empty())
        })?;
        this.turn = this.turn.wrapping_add(1);
        this.server.handler.protocol.input_arrived();
        ring.completions().for_each(|completion| this.complete(completion));
        this.close_idle();
        if events.drain(..).any(|event| event.token == Token(1))
            && let (Some(selector), Some(fd)) = (&mut shared, listener.take())
        {
            let mut batch = super::door::Batch::default();
            while let Some(socket) = batch.next_client(&mut this.server.door) {
                this.seat(socket);
            }
            selector.remove(fd)?;
        }
    }
    // The last turn's replies and closes are still only requests.
    ring.turn(&mut this.requests, Some(Duration::ZERO)).map(drop)
}

/// The listener and the console keep their numbers, so they need no generation.
fn lasting(fd: Fd) -> Tag {
    Tag { fd, generation: 0 }
}

impl Loop<'_> {
    fn request_accept(&mut self) {
        self.server.door.close_if_shut();
        if !self.is_accepting
            && let Some(listener) = self.server.door.open_listener()
        {
            // A multishot accept cannot be told to stop after so many.
            self.requests.accept(lasting(listener), !self.server.door.has_limit());
            self.is_accepting = true;
        }
    }

    fn poll_console(&mut self) {
        if let Some(console) = &self.server.console {
            self.requests.poll(lasting(console.fd()), Interest::READ);
        }
    }

    fn complete(&mut self, Completion { tag, outcome, more }: Completion<'_>) {
        match outcome {
            Outcome::Accepted(accepted) => {
                self.is_accepting = more;
                if let Knock::Client(socket) = self.server.door.admit(accepted) {
                    self.seat(socket);
                }
            }
            Outcome::Received(bytes) => self.received(tag, bytes, more),
            Outcome::Unsent(rest) => self.unsent(tag, rest),
            Outcome::Ready if self.server.console.as_ref().map(Console::fd) != Some(tag.fd) => {
                self.step(tag)
            }
            Outcome::Ready => {
                if self.server.console.as_mut().is_some_and(Console::attend) {
                    self.poll_console();
                }
            }
        }
    }

    fn seat(&mut self, socket: Stream) {
        let fd = socket.fd();
        let seat = match slot(&mut self.seats, fd) {
            Ok(seat) => seat,
            Err(error) => return self.server.cannot_watch(fd, error),
        };
        seat.generation = seat.generation.wrapping_add(1);
        seat.client = Some(Client {
            socket,
            connection: Connection::default(),
            phase: Phase::Receiving,
            sent_in_turn: self.turn.wrapping_sub(1),
            is_overdue: false,
        });
        self.requests.receive(Tag { fd, generation: seat.generation });
        self.idle.restart(fd);
    }

    fn received(&mut self, tag: Tag, bytes: Result<&[u8]>, more: bool) {
        let Some(client) = client(&mut self.seats, tag) else { return };
        let mut stays = client.phase == Phase::Receiving;
        match bytes {
            Ok(bytes @ [_, ..])
                if stays && client.sent_in_turn != self.turn && bytes.len() < BUFFER_BYTES =>
            {
                let delivered = client.connection.deliver(
                    bytes,
                    &client.socket,
                    &mut self.server.handler,
                    |reply| {
                        client.sent_in_turn = self.turn;
                        self.requests.send(tag, reply)
                    },
                );
                if delivered.is_err() {
                    return self.close(tag, more);
                }
                if client.connection.take_progress() {
                    self.idle.restart(tag.fd);
                }
                // The receive can miss a reset that comes with data, and only a send would tell.
                stays &= client.sent_in_turn == self.turn;
            }
            Ok(bytes @ [_, ..]) => {
                stays = false;
                if client.connection.hold(bytes).is_err() {
                    return self.close(tag, more);
                }
            }
            // End of input. A step will read it again, and do what the protocol says.
            Ok([]) => stays = false,
            // Every buffer is given back each turn, so asking again is no spin.
            Err(Errno::ENOBUFS | Errno::ECANCELED) => {}
            Err(_) => return self.close(tag, more),
        }
        stays &= client.connection.wants() == Interest::READ;
        match (stays, more) {
            (true, true) => {}
            (true, false) => self.requests.receive(tag),
            (false, true) => self.leave(tag),
            (false, false) => {
                client.phase = Phase::Polled { short_reads: 0 };
                if client.sent_in_turn == self.turn {
                    self.requests.poll(tag, client.connection.wants());
                } else {
                    self.step(tag);
                }
            }
        }
    }

    fn unsent(&mut self, tag: Tag, rest: Result<Vec<u8>>) {
        match (client(&mut self.seats, tag), rest) {
            (Some(client), Ok(rest)) => {
                client.connection.owe(rest);
                self.leave(tag);
            }
            (Some(_), Err(_)) => self.close(tag, true),
            (None, _) => {}
        }
    }

    fn leave(&mut self, tag: Tag) {
        if let Some(client) = client(&mut self.seats, tag).filter(|it| it.phase == Phase::Receiving)
        {
            client.phase = Phase::Leaving;
            self.requests.cancel_receive(tag);
        }
    }

    /// Steps a polled client, which has no request active, and makes its next one.
    fn step(&mut self, tag: Tag) {
        let Some(client) = client(&mut self.seats, tag) else { return };
        let Phase::Polled { short_reads } = client.phase else { return };
        let was_reading = client.connection.wants() == Interest::READ;
        let step = if core::mem::take(&mut client.is_overdue) {
            client.connection.last_step(&client.socket, &mut self.server.handler)
        } else {
            client.connection.step(&client.socket, &mut self.server.handler)
        };
        match step {
            Step::Finished => return self.close(tag, false),
            Step::HandOff(job, input) => {
                if let Some(client) = self.release(tag.fd) {
                    self.server.hand_off(client.socket, job, input);
                }
                return;
            }
            Step::Again | Step::Blocked => {}
        }
        if client.connection.take_progress() {
            self.idle.restart(tag.fd);
        }
        let wants = client.connection.wants();
        let was_short =
            was_reading && wants == Interest::READ && client.connection.last_read() < BUFFER_BYTES;
        let short_reads = if was_short { short_reads + 1 } else { 0 };
        if short_reads < SHORT_READS_TO_RETURN {
            client.phase = Phase::Polled { short_reads };
            self.requests.poll(tag, wants);
        } else {
            client.phase = Phase::Receiving;
            self.requests.receive(tag);
        }
    }

    fn close_idle(&mut self) {
        while let Some(fd) = self.idle.next_expired() {
            let Seat { client, generation } = &mut self.seats[fd.index()];
            let tag = Tag { fd, generation: *generation };
            let Some(client) = client else { continue };
            // Ending its request leads to a step.
            client.is_overdue = true;
            match client.phase {
                Phase::Polled { .. } => self.requests.cancel_poll(tag),
                Phase::Receiving | Phase::Leaving => self.leave(tag),
            }
        }
    }

    /// An active request holds the socket open past `close`, so it has to be cancelled.
    fn close(&mut self, tag: Tag, has_request: bool) {
        let Some(client) = self.release(tag.fd) else { return };
        match client.phase {
            Phase::Receiving if has_request => self.requests.cancel_receive(tag),
            Phase::Polled { .. } if has_request => self.requests.cancel_poll(tag),
            _ => {}
        }
        self.requests.close(client.socket.into());
        self.server.client_left();
    }

    fn release(&mut self, fd: Fd) -> Option<Client> {
        self.idle.forget(fd);
        self.seats[fd.index()].client.take()
    }
}

/// The client that a completion is for, unless it has been closed since.
fn client(seats: &mut [Seat], tag: Tag) -> Option<&mut Client> {
    let seat = seats.get_mut(tag.fd.index()).filter(|seat| seat.generation == tag.generation)?;
    seat.client.as_mut()
}
