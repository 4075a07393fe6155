//! One thread that asks the kernel to do the accepting, receiving and sending: io_uring.
//!
//! A turn is one syscall however many clients it serves. A client is in one of three phases:
//!
//! ```text
//!              input that got no reply, a reply that            the receive's
//!              is stuck, or a buffer that is full               last completion
//! Receiving ----------------------------------------> Cancelling --------------> Polled
//!     ^                                                                            |
//!     +-------------------------- a few short reads in a row ----------------------+
//! ```
//!
//! *Receiving*, it has a multishot receive, and each completion is answered by a send request. But
//! that receive knows no backpressure, and its buffers are small. So it is cancelled for a client
//! that needs either, which is then *Polled*: the ring reports readiness, and the client is stepped
//! with ordinary calls as in the readiness loop. Beside copying 256 KiB, a syscall costs nothing.

use alloc::boxed::Box;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::socket::{Listener, Stream};
pub use rawloop_platform::uring::Ring;
use rawloop_platform::uring::{BUFFER_BYTES, Completion, CompletionKind, Requests, Tag};
use rawloop_platform::{Errno, Fd, Result};

use super::Model;
use super::readiness::apply_listener_change;
use crate::selector::{Event, Interest, Mechanism, Selector, Token, Trigger, Watch};
use crate::server::acceptor::{AcceptBatch, AcceptResult};
use crate::server::connection::{Connection, Step};
use crate::server::control::Control;
use crate::server::counters::Counter;
use crate::server::idle::{IdleDeadline, IdleTimers};
use crate::server::instance::Instance;
use crate::server::protocol::Protocol;
use crate::server::settings::Accept;

pub const FASTEST_MODEL: Model = Model::Uring;

/// Short reads in a row that bring a client back to the ring. The tail of one long line is short
/// too, and changing phase costs a turn.
const SHORT_READS_TO_RETURN: u8 = 4;

/// Replies are submitted only after the log is written, so they wait for that write. While we spin,
/// turns are microseconds apart, and this many share one.
const TURNS_PER_LOG_WRITE: u32 = 64;

/// No descriptor has this number.
const RING_TOKEN: Token = Token(u64::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Receiving,
    /// Bytes that were on their way are kept. Reading more before the last would reorder them.
    Cancelling,
    Polled {
        short_reads: u8,
    },
}

struct Client<P: Protocol> {
    connection: Connection<P>,
    phase: Phase,
    /// The turn that last made a send request. How that went is known only in the next.
    sent_in_turn: u32,
}

/// How new clients are noticed.
enum Accepting {
    /// The listener is ours alone, so the ring accepts.
    ByRing { listener: Option<Rc<Listener>>, has_request: bool },
    /// Other workers have it too. An accept request would take every wake-up for the first worker
    /// in line, even while that one is suspended. epoll passes over a worker that is not waiting,
    /// so we sleep there, on the listener and on the ring itself.
    ByEpoll { selector: Box<dyn Selector>, events: Vec<Event> },
}

struct UringLoop<'a, 'b, P: Protocol> {
    instance: &'a mut Instance<'b, P>,
    /// It holds the clients too.
    requests: Requests<Client<P>>,
    accepting: Accepting,
    turn: u32,
    idle: IdleTimers,
    /// If there is an idle timeout, the clients whose replies have not been submitted yet.
    replied_to: Vec<Tag>,
}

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

#[inline(never)]
pub fn run<P: Protocol>(instance: &mut Instance<'_, P>, mut ring: Ring) -> Result<()> {
    let accepting = match instance.settings.sharing() {
        None | Some(Accept::ReusePort) => {
            let listener = instance.acceptor.take_listener().map(Rc::new);
            Accepting::ByRing { listener, has_request: false }
        }
        Some(Accept::Shared | Accept::Herd) => {
            let mut selector = Mechanism::Native.open()?;
            let watch =
                Watch { token: RING_TOKEN, interest: Interest::READ, trigger: Trigger::Level };
            selector.add(ring.fd(), watch)?;
            Accepting::ByEpoll { selector, events: Vec::new() }
        }
    };
    let mut event_loop = UringLoop {
        requests: Requests::default(),
        accepting,
        turn: 0,
        idle: IdleTimers::new(instance.context.idle_timeout),
        replied_to: Vec::new(),
        instance,
    };
    event_loop.run(&mut ring)
}

/// The tag of a descriptor that keeps its number for as long as we run, and so needs no generation.
fn static_tag(fd: Fd) -> Tag {
    Tag { fd, generation: 0 }
}

impl<P: Protocol> UringLoop<'_, '_, P> {
    fn run(&mut self, ring: &mut Ring) -> Result<()> {
        self.poll_control();
        while !self.instance.is_done() {
            // 1. Get ready to sleep: ask for new clients if we are accepting, and write the log.

            self.request_clients();
            self.instance.context.end_turn(&mut self.instance.spin);
            if !self.instance.spin.is_spinning() || self.turn.is_multiple_of(TURNS_PER_LOG_WRITE) {
                self.instance.context.scratch.log.flush();
            }
            self.restart_idle_deadlines();

            // 2. Submit the last turn's requests, and sleep until one completes or a deadline
            //    comes.
            let is_listener_ready = self.submit_and_wait(ring)?;
            self.turn = self.turn.wrapping_add(1);
            self.instance.context.scratch.read_id += 1;

            // 3. Handle each completion. That makes new requests, but no syscall for them yet.
            for completion in ring.completions() {
                self.on_completion(completion);
            }

            // 4. Have those whose idle deadline has passed stepped, which closes the idle ones.
            for fd in self.idle.take_expired() {
                self.force_step(fd);
            }

            // 5. Accept, if the ring is not doing that.
            let mut batch = AcceptBatch::default();
            while is_listener_ready
                && let Some(socket) = batch.next_client(&mut self.instance.acceptor)
            {
                self.add_client(socket);
            }
        }
        // The last turn's replies and closes are still only requests.
        ring.turn(&mut self.requests, Some(Duration::ZERO)).map(drop)
    }

    fn request_clients(&mut self) {
        let acceptor = &mut self.instance.acceptor;
        match &mut self.accepting {
            Accepting::ByEpoll { selector, .. } => {
                acceptor.sync_listener(|change| apply_listener_change(&mut **selector, change));
            }
            // Latecomers are refused instead of left waiting.
            Accepting::ByRing { listener, .. } if acceptor.is_finished() => *listener = None,
            Accepting::ByRing { listener, has_request } => {
                if let Some(listener) = listener.as_ref().filter(|_| !*has_request)
                    && acceptor.is_accepting()
                {
                    // A multishot accept cannot be told to stop after so many.
                    let is_multishot = self.instance.settings.max_clients.is_none();
                    self.requests.accept(listener, is_multishot);
                    *has_request = true;
                }
            }
        }
    }

    /// A client's silence counts from when its reply goes out, which a slow log can delay.
    fn restart_idle_deadlines(&mut self) {
        if !self.replied_to.is_empty() {
            let deadline = IdleDeadline::after(self.instance.context.idle_timeout);
            for tag in self.replied_to.drain(..) {
                if self.requests.get(tag).is_some() {
                    *self.idle.deadline_mut(tag.fd) = deadline;
                }
            }
        }
    }

    /// Says whether epoll has reported the listener.
    fn submit_and_wait(&mut self, ring: &mut Ring) -> Result<bool> {
        let timeout = self.instance.timeout(self.idle.next_check());
        let requests = &mut self.requests;
        let mut flush_before_sleep = |timeout| {
            if timeout != Some(Duration::ZERO) {
                self.instance.context.scratch.log.flush();
            }
        };
        let Accepting::ByEpoll { selector, events } = &mut self.accepting else {
            self.instance.spin.wait(timeout, |timeout| {
                flush_before_sleep(timeout);
                ring.turn(requests, timeout)
            })?;
            return Ok(false);
        };
        events.clear();
        self.instance.spin.wait(timeout, |timeout| {
            flush_before_sleep(timeout);
            let has_completions = ring.turn(requests, Some(Duration::ZERO))?;
            selector.wait(events, if has_completions { Some(Duration::ZERO) } else { timeout })?;
            Ok(has_completions || !events.is_empty())
        })?;
        // If it was the ring that woke us, the next turn collects its completions.
        Ok(events.iter().any(|event| event.token != RING_TOKEN))
    }

    fn poll_control(&mut self) {
        if let Some(control) = &self.instance.control {
            self.requests.poll(static_tag(control.fd()), Interest::READ);
        }
    }

    fn on_completion(&mut self, Completion { tag, kind, more }: Completion<'_>) {
        match kind {
            CompletionKind::Accepted(result) => {
                if let Accepting::ByRing { has_request, .. } = &mut self.accepting {
                    *has_request = more;
                }
                if let AcceptResult::Accepted(socket) = self.instance.acceptor.on_accept(result) {
                    self.add_client(socket);
                }
            }
            CompletionKind::Received(bytes) => self.on_received(tag, bytes, more),
            CompletionKind::Unsent(rest) => self.on_unsent(tag, rest),
            CompletionKind::Ready => {
                let control =
                    self.instance.control.as_mut().filter(|control| control.fd() == tag.fd);
                match control.map(Control::on_readable) {
                    None => self.step(tag),
                    Some(true) => self.poll_control(),
                    Some(false) => {}
                }
            }
        }
    }

    fn add_client(&mut self, socket: Stream) {
        let fd = socket.fd();
        if let Err(error) = self.try_add_client(socket) {
            self.idle.remove(fd);
            self.instance.on_cannot_watch(fd, error);
        }
    }

    fn try_add_client(&mut self, socket: Stream) -> Result<()> {
        let connection = Connection::open(&socket, &mut self.instance.context)?;
        self.idle.insert(socket.fd())?;
        // A protocol that speaks first has its greeting sent by a step.
        let speaks_first = connection.interest() == Interest::WRITE;
        let phase = if speaks_first { Phase::Polled { short_reads: 0 } } else { Phase::Receiving };
        let client = Client { connection, phase, sent_in_turn: self.turn.wrapping_sub(1) };
        let tag = self.requests.insert(socket, client)?;
        if speaks_first {
            self.step(tag);
        } else {
            self.requests.recv(tag);
        }
        Ok(())
    }

    /// One completion of a client's receive. Unless there is `more`, it was the last.
    fn on_received(&mut self, tag: Tag, bytes: Result<&[u8]>, more: bool) {
        let keeps_receiving = match bytes {
            // End of input. A step will read it again, and do what the protocol says.
            Ok([]) => Ok(false),
            Ok(bytes) => self.respond(tag, bytes),
            // Every buffer is given back each turn, so asking again is no spin.
            Err(Errno::ENOBUFS | Errno::ECANCELED) => Ok(true),
            Err(error) => Err(error),
        };
        let Ok(keeps_receiving) = keeps_receiving.inspect_err(|&error| {
            self.instance.context.report_client_error(error);
        }) else {
            return self.close(tag, more);
        };
        let Some((_, client)) = self.requests.get(tag) else { return };
        let interest = client.connection.interest();
        let keeps_receiving =
            keeps_receiving && client.phase == Phase::Receiving && interest == Interest::READ;
        match (keeps_receiving, more) {
            (true, true) => {}
            (true, false) => self.requests.recv(tag),
            (false, true) => self.cancel_recv(tag),
            (false, false) => {
                client.phase = Phase::Polled { short_reads: 0 };
                if client.sent_in_turn == self.turn {
                    // A step now could send bytes ahead of the reply that is still only a request.
                    self.requests.poll(tag, interest);
                } else {
                    self.step(tag);
                }
            }
        }
    }

    /// Answers `bytes` with a send request, or keeps them for a step. True if a send was requested.
    ///
    /// Only then may the client go on receiving. A multishot receive can miss a reset that comes
    /// together with data, and it is the send that finds out.
    #[inline]
    fn respond(&mut self, tag: Tag, bytes: &[u8]) -> Result<bool> {
        let Some((socket, client)) = self.requests.get(tag) else { return Ok(false) };
        let has_send = client.sent_in_turn == self.turn;
        let is_bulk = bytes.len() == BUFFER_BYTES;
        if client.phase != Phase::Receiving || has_send || is_bulk {
            client.connection.buffer_input(bytes)?;
            return Ok(false);
        }
        let context = &mut self.instance.context;
        let has_timeout = context.idle_timeout.is_some();
        let deadline = self.idle.deadline_mut(tag.fd);
        let reply = client.connection.on_received(bytes, socket, context, deadline)?;
        if reply.is_empty() {
            return Ok(false);
        }
        client.sent_in_turn = self.turn;
        self.instance.counters.add(Counter::BytesSent, reply.len() as u64);
        self.requests.send(tag, reply)?;
        if has_timeout {
            self.replied_to.push(tag);
        }
        Ok(true)
    }

    /// The socket had no room for all of a send.
    fn on_unsent(&mut self, tag: Tag, rest: Result<Vec<u8>>) {
        let Some((_, client)) = self.requests.get(tag) else { return };
        match rest {
            Ok(rest) => {
                self.instance.counters.subtract(Counter::BytesSent, rest.len() as u64);
                client.connection.queue_output_first(rest);
                self.force_step(tag.fd);
            }
            Err(error) => {
                self.instance.context.report_client_error(error);
                self.close(tag, true);
            }
        }
    }

    fn cancel_recv(&mut self, tag: Tag) {
        if let Some((_, client)) = self.requests.get(tag)
            && client.phase == Phase::Receiving
        {
            client.phase = Phase::Cancelling;
            self.requests.cancel_recv(tag);
        }
    }

    /// Ends a client's request, whose last completion then leads to a step.
    fn force_step(&mut self, fd: Fd) {
        let Some(tag) = self.requests.tag_of(fd) else { return };
        let Some((_, client)) = self.requests.get(tag) else { return };
        match client.phase {
            Phase::Receiving | Phase::Cancelling => self.cancel_recv(tag),
            Phase::Polled { .. } => self.requests.cancel_poll(tag),
        }
    }

    /// Steps a polled client, which has no request active, and makes its next one.
    fn step(&mut self, tag: Tag) {
        let Some((socket, client)) = self.requests.get(tag) else { return };
        let Phase::Polled { short_reads } = client.phase else { return };
        debug_assert_ne!(client.sent_in_turn, self.turn, "a step would overtake a send request");
        let was_reading = client.connection.interest() == Interest::READ;
        let deadline = self.idle.deadline_mut(tag.fd);
        match client.connection.step(socket, &mut self.instance.context, deadline) {
            Step::Again | Step::Blocked => {}
            Step::Finished => return self.close(tag, false),
            Step::HandOff(job, input) => {
                self.idle.remove(tag.fd);
                if let Some((socket, _)) = self.requests.remove(tag) {
                    self.instance.hand_off(socket, job, input);
                }
                return;
            }
        }

        // After a few short reads in a row, the ring is the faster way again.
        let interest = client.connection.interest();
        let is_reading = was_reading && interest == Interest::READ;
        let was_short = is_reading && client.connection.last_read() < BUFFER_BYTES;
        let short_reads = if was_short { short_reads + 1 } else { 0 };
        if short_reads < SHORT_READS_TO_RETURN {
            client.phase = Phase::Polled { short_reads };
            self.requests.poll(tag, interest);
        } else {
            client.phase = Phase::Receiving;
            self.requests.recv(tag);
        }
    }

    /// An active request holds the socket open past `close`, so it has to be cancelled.
    fn close(&mut self, tag: Tag, has_request: bool) {
        let Some((socket, client)) = self.requests.get(tag) else { return };
        client.connection.on_close(socket, &mut self.instance.context);
        if has_request {
            match client.phase {
                Phase::Receiving => self.requests.cancel_recv(tag),
                Phase::Cancelling => {}
                Phase::Polled { .. } => self.requests.cancel_poll(tag),
            }
        }
        self.idle.remove(tag.fd);
        self.requests.close(tag);
        self.instance.on_client_closed();
    }
}
