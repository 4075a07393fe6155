//! One client, as a state machine that every model drives.
//!
//! - **Backpressure.** While a reply is unsent, nothing is read. The client's own sends then fill
//!   the kernel's buffers and stop, so one that never reads costs us one read's worth of memory.
//! - **No buffer while idle.** Input lands in the thread's buffer and is answered from there. A
//!   connection allocates only for a partial request or an unsent reply.
//! - **Fairness.** A step is bounded: at most one read and one stretch of output.
//! - **The idle timeout.** A model only has to step the connection when its deadline has passed.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::take;

use rawloop_platform::socket::Stream;
use rawloop_platform::splice::SplicePipe;
use rawloop_platform::{Errno, Result, memory};

use super::counters::{Counter, Counters};
use super::idle::IdleDeadline;
use super::job::Job;
use super::pending::{Pending, send};
use super::protocol::Protocol;
use super::response::{AfterSend, MAX_UNCONSUMED_BYTES, Response};
use super::session::{FilePart, Session};
use super::thread_context::{BULK_BYTES, ThreadContext};
use crate::selector::Interest;

/// How often a client that is past its idle deadline is tried, while it has input that completes
/// nothing. It bounds the turn of one that never stops sending.
const OVERDUE_ATTEMPTS: usize = 4;

/// How a step ended.
pub enum Step {
    /// Another step might do more.
    Again,
    /// Nothing can be done until the socket is ready for the connection's
    /// [`interest`](Connection::interest).
    Blocked,
    /// The connection is over, in good order or not.
    Finished,
    /// The connection is this job's now, and so is this input.
    HandOff(Job, Vec<u8>),
}

/// A client, apart from its socket.
pub struct Connection<P: Protocol> {
    state: P::State,
    pending: Option<Box<Pending>>,
    /// How many bytes the last read brought.
    last_read: u32,
    /// Whether the current step has done something that restarts the idle timeout.
    has_progressed: bool,
    /// [`AfterSend::Close`] is kept here, so that an ordinary end allocates nothing.
    is_closing: bool,
    may_splice: bool,
}

impl<P: Protocol> Connection<P> {
    fn new() -> Self {
        Self {
            state: P::State::default(),
            pending: None,
            last_read: 0,
            has_progressed: false,
            is_closing: false,
            may_splice: false,
        }
    }

    /// Makes the connection of a new client. If the protocol speaks first, the first step sends
    /// that.
    pub fn open(socket: &Stream, context: &mut ThreadContext<P>) -> Result<Self> {
        let mut connection = Self::new();
        let session = Session::new(socket.fd(), &mut context.scratch, &[]);
        let response = Response::to_connect(&mut context.protocol, &mut connection.state, session)?;
        connection.keep_unfinished(response, 0)?;
        Ok(connection)
    }

    /// Makes a connection that only has to send `file`, if there is one, and end in good order.
    pub fn closing(file: Option<FilePart>) -> Self {
        let pending = Pending { file, after: AfterSend::ShutDown, ..Pending::default() };
        Self { pending: Some(Box::new(pending)), ..Self::new() }
    }

    /// Tells the protocol that the socket is about to be closed.
    #[inline]
    pub fn on_close(&mut self, socket: &Stream, context: &mut ThreadContext<P>) {
        let mut session = Session::new(socket.fd(), &mut context.scratch, &[]);
        context.protocol.on_close(&mut self.state, &mut session);
    }

    /// What to wait for. Work that needs no input waits for room to write, so that under level
    /// triggering it gets its next step on the next turn.
    #[inline]
    pub fn interest(&self) -> Interest {
        let needs_input = self.pending.as_deref().is_none_or(Pending::needs_input);
        if needs_input && !self.is_closing { Interest::READ } else { Interest::WRITE }
    }

    /// Whether our FIN has gone, and we only wait for the client's.
    pub fn is_lingering(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| matches!(pending.after, AfterSend::Discard))
    }

    /// Does the next bounded piece of work. On a blocking socket, this is where the waiting is.
    pub fn step(
        &mut self,
        socket: &Stream,
        context: &mut ThreadContext<P>,
        deadline: &mut IdleDeadline,
    ) -> Step {
        let mut step = self.try_step(socket, context);
        let is_open = matches!(step, Step::Again | Step::Blocked);
        if is_open && !self.has_progressed && deadline.has_passed() {
            step = self.step_overdue(socket, context);
        }
        if take(&mut self.has_progressed) {
            deadline.restart(context.idle_timeout);
        }
        step
    }

    /// A deadline that has passed does not prove that the client was idle. We may have been
    /// suspended or busy while its input waited, and the kernel calls a socket writable only once
    /// much of its buffer is free, so a slow reader goes unreported. So it is closed only if it
    /// makes no progress even now.
    #[cold]
    fn step_overdue(&mut self, socket: &Stream, context: &mut ThreadContext<P>) -> Step {
        for _ in 0..OVERDUE_ATTEMPTS {
            match self.try_step(socket, context) {
                Step::Again if !self.has_progressed => {}
                Step::Blocked if !self.has_progressed => break,
                step => return step,
            }
        }
        Step::Finished
    }

    fn try_step(&mut self, socket: &Stream, context: &mut ThreadContext<P>) -> Step {
        let counters = context.scratch.counters;
        let result = self.take_input(socket, context);
        let result = result.and_then(|()| {
            if context.scratch.owes_sleep() {
                return Ok(Step::Again);
            }
            self.flush_and_advance(socket, counters)
        });
        self.pending.take_if(|pending| pending.is_empty());
        context.scratch.shrink();
        match result {
            Ok(step) => step,
            Err(Errno::EAGAIN) => Step::Blocked,
            Err(Errno::EINTR) => Step::Again,
            // Most often a reset, or a write after one. Whatever it is, it ends only this client.
            Err(error) => {
                context.report_client_error(error);
                Step::Finished
            }
        }
    }

    /// The first half of a step: unless output is waiting, get input and respond to it.
    fn take_input(&mut self, socket: &Stream, context: &mut ThreadContext<P>) -> Result<()> {
        if self.is_closing {
            return Ok(());
        }
        let Some(pending) = self.pending.as_deref_mut() else {
            let was_spliced = self.splice(socket, context)?;
            return if was_spliced { Ok(()) } else { self.read(socket, context) };
        };
        if pending.has_output() {
            return Ok(());
        }
        match pending.after {
            AfterSend::Read => self.read(socket, context),
            AfterSend::Resume => {
                let input = take(&mut pending.input);
                context.scratch.read_id += 1;
                self.respond_and_send(socket, context, Source::Held(&input))
            }
            AfterSend::Discard => {
                self.is_closing = socket.recv(&mut context.buffer)? == 0;
                Ok(())
            }
            AfterSend::ShutDown | AfterSend::Close | AfterSend::HandOff(_) => Ok(()),
        }
    }

    /// Reads behind a gap that the held input is then copied into, so the protocol sees one slice.
    fn read(&mut self, socket: &Stream, context: &mut ThreadContext<P>) -> Result<()> {
        let held = self.pending.as_deref().map_or(&[][..], |pending| &pending.input);
        debug_assert!(held.len() <= MAX_UNCONSUMED_BYTES, "there must be room left to read into");
        let count = socket.recv(&mut context.buffer[held.len()..])?;
        if !held.is_empty() {
            context.buffer[..held.len()].copy_from_slice(held);
        }
        context.on_read(socket.fd(), count);
        self.last_read = count as u32;
        let source = Source::Buffer { length: held.len() + count, has_ended: count == 0 };
        self.respond_and_send(socket, context, source)
    }

    /// Calls the protocol, sends what the socket takes, and keeps the rest.
    fn respond_and_send(
        &mut self,
        socket: &Stream,
        context: &mut ThreadContext<P>,
        source: Source<'_>,
    ) -> Result<()> {
        let (input, has_ended) = match source {
            Source::Held(input) => (input, false),
            Source::Buffer { length, has_ended } => (&context.buffer[..length], has_ended),
        };
        let counters = context.scratch.counters;
        let mut session = Session::new(socket.fd(), &mut context.scratch, input);
        session.has_input_ended = has_ended;

        let response = Response::to_input(&mut context.protocol, &mut self.state, session)?;
        let mut sent = 0;
        if !response.reply.is_empty() && !response.must_wait {
            sent = match send(socket, response.reply, response.file.is_some()) {
                Err(Errno::EAGAIN | Errno::EINTR) => 0,
                sent => sent?,
            };
            counters.add(Counter::BytesSent, sent as u64);
        }
        self.keep_unfinished(response, sent)
    }

    /// Replaces the pending work with whatever of `response` is left after `sent` bytes.
    #[inline]
    fn keep_unfinished(&mut self, response: Response<'_>, sent: usize) -> Result<()> {
        debug_assert!(!self.pending.as_deref().is_some_and(Pending::has_output), "output was lost");
        self.has_progressed |= response.is_progress;
        self.may_splice = response.may_splice;
        self.is_closing = matches!(response.after, AfterSend::Close);
        let is_all_done = sent == response.reply.len()
            && response.file.is_none()
            && response.unconsumed.is_empty()
            && matches!(response.after, AfterSend::Read | AfterSend::Close);
        if is_all_done {
            self.pending = None;
            return Ok(());
        }
        let pending = Pending {
            output: memory::try_copy(&response.reply[sent..])?,
            sent: 0,
            file: response.file,
            after: if self.is_closing { AfterSend::Read } else { response.after },
            input: memory::try_copy(response.unconsumed)?,
        };
        self.pending = Some(Box::new(pending));
        Ok(())
    }

    /// Has the kernel echo a bulk stream by itself. False if an ordinary read is called for.
    fn splice(&mut self, socket: &Stream, context: &mut ThreadContext<P>) -> Result<bool> {
        if !self.may_splice || (self.last_read as usize) < BULK_BYTES {
            return Ok(false);
        }
        let Ok(pipe) = context.splice_pipe.get_or_insert_with(SplicePipe::new) else {
            return Ok(false);
        };
        let count = match pipe.fill(socket) {
            // Either may be TCP's urgent mark in the way, which only a read can step over.
            Ok(0) | Err(Errno::EAGAIN) => return Ok(false),
            count => count?,
        };
        // The pipe is the next client's too, so nothing may stay in it.
        let mut unsent = Vec::new();
        if pipe.drain(socket) != Ok(true) {
            unsent = pipe.take_rest().inspect_err(|_| context.splice_pipe = None)?;
        }
        context.on_read(socket.fd(), count);
        self.last_read = count as u32;

        // The protocol never saw those bytes, but it may want to count them.
        let mut session = Session::new(socket.fd(), &mut context.scratch, &[]);
        session.set_spliced(count);
        let response = Response::to_input(&mut context.protocol, &mut self.state, session)?;
        self.keep_unfinished(response, 0)?;
        self.queue_output_first(unsent);
        Ok(true)
    }

    /// Queues the end of a reply that the socket had no room for, ahead of any later output.
    pub fn queue_output_first(&mut self, mut unsent: Vec<u8>) {
        if !unsent.is_empty() {
            let pending = self.pending.get_or_insert_default();
            debug_assert_eq!(pending.sent, 0, "later output has overtaken this");
            unsent.append(&mut pending.output);
            pending.output = unsent;
        }
    }

    /// The second half of a step: send what is queued and, if that was all, do what comes after.
    fn flush_and_advance(&mut self, socket: &Stream, counters: Counters) -> Result<Step> {
        if let Some(pending) = self.pending.as_deref_mut() {
            pending.flush(socket, |count| {
                counters.add(Counter::BytesSent, count as u64);
                self.has_progressed = true;
            })?;
        }
        if self.pending.as_deref().is_some_and(Pending::has_output) {
            return Ok(Step::Again);
        }
        if self.is_closing {
            return Ok(Step::Finished);
        }
        let Some(pending) = self.pending.as_deref_mut() else { return Ok(Step::Again) };
        match take(&mut pending.after) {
            AfterSend::HandOff(job) => return Ok(Step::HandOff(*job, take(&mut pending.input))),
            AfterSend::ShutDown => {
                // It fails if the client has gone, which the next read will tell.
                let _ = socket.shutdown_write();
                pending.after = AfterSend::Discard;
                pending.input = Vec::new();
            }
            later => pending.after = later,
        }
        Ok(Step::Again)
    }
}

/// For io_uring, where the kernel has done the receiving already, and will do the sending.
#[cfg(target_os = "linux")]
impl<P: Protocol> Connection<P> {
    /// Responds to `bytes`, and gives the reply for the caller to send. The connection's interest
    /// must be in reading.
    #[inline]
    pub fn on_received<'a>(
        &mut self,
        bytes: &'a [u8],
        socket: &Stream,
        context: &'a mut ThreadContext<P>,
        deadline: &mut IdleDeadline,
    ) -> Result<&'a [u8]> {
        debug_assert_eq!(self.interest(), Interest::READ);
        if self.is_lingering() {
            return Ok(&[]);
        }
        let mut input = bytes;
        if let Some(Pending { input: held, .. }) = self.pending.as_deref() {
            let joined = &mut context.buffer[..held.len() + bytes.len()];
            joined[..held.len()].copy_from_slice(held);
            joined[held.len()..].copy_from_slice(bytes);
            input = joined;
        }
        let session = Session::new(socket.fd(), &mut context.scratch, input);
        let response = Response::to_input(&mut context.protocol, &mut self.state, session)?;
        let reply = response.reply;
        self.keep_unfinished(response, reply.len())?;
        // After a reply, the caller restarts the deadline when that has really gone.
        if take(&mut self.has_progressed) && reply.is_empty() {
            deadline.restart(context.idle_timeout);
        }
        Ok(reply)
    }

    /// Keeps `bytes` for a later step.
    pub fn buffer_input(&mut self, bytes: &[u8]) -> Result<()> {
        if !self.is_lingering() {
            let pending = self.pending.get_or_insert_default();
            memory::try_extend(&mut pending.input, bytes)?;
            if matches!(pending.after, AfterSend::Read) {
                pending.after = AfterSend::Resume;
            }
        }
        Ok(())
    }

    /// How many bytes the last read brought.
    pub fn last_read(&self) -> usize {
        self.last_read as usize
    }
}

/// Where the input for the protocol is.
enum Source<'a> {
    /// Left over from an earlier step.
    Held(&'a [u8]),
    /// At the start of the thread's buffer.
    Buffer { length: usize, has_ended: bool },
}
