//! One client, as a state machine that every model drives.
//!
//! - **Backpressure.** While a reply is unsent, nothing is read. The client's own sends then fill
//!   the kernel's buffers and stop, so one that never reads costs us one read's worth of memory.
//! - **No buffer while idle.** Input lands in the [`Handler`]'s buffer and is answered from there.
//!   A connection allocates only for a partial request or an unsent reply.
//! - **Fairness.** A step is bounded: at most one read and one stretch of output.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::take;

use rawloop_platform::relay::Relay;
use rawloop_platform::socket::Stream;
use rawloop_platform::{Errno, Result, memory};

use super::handler::{BULK_BYTES, Handler};
use crate::log::Log;
use crate::protocol::{Client, FilePart, Input, Job, Protocol, Then};
use crate::selector::Interest;

/// The most of a file to send in one step.
const FILE_STEP_BYTES: u64 = 2 * 1024 * 1024;

/// How a step ended.
pub enum Step {
    /// Another step might do more.
    Again,
    /// Nothing can be done until the socket is ready for what the connection
    /// [`wants`](Connection::wants).
    Blocked,
    /// The connection is over, in good order or not.
    Finished,
    /// The connection is this job's now, and so is this input.
    HandOff(Job, Vec<u8>),
}

/// A client's state, apart from its socket.
#[derive(Default)]
pub struct Connection {
    backlog: Option<Box<Backlog>>,
    /// How many bytes the last read brought.
    last_read: u32,
    has_progressed: bool,
    /// [`Then::Close`] is kept here, so that an ordinary end allocates nothing.
    is_closing: bool,
    logs_first: bool,
}

/// Unfinished business, in the order it will be seen to.
#[derive(Default)]
struct Backlog {
    output: Vec<u8>,
    /// How much of `output` has gone.
    sent: usize,
    file: Option<FilePart>,
    then: Then,
    is_lingering: bool,
    input: Vec<u8>,
}

impl Backlog {
    fn owes_output(&self) -> bool {
        !self.output.is_empty() || self.file.is_some()
    }

    fn awaits_input(&self) -> bool {
        !self.owes_output() && matches!(self.then, Then::Read)
    }
}

impl Connection {
    /// A connection that writes its log lines before each reply instead of leaving them for the end
    /// of a turn. A blocking send can last for ever, and a stop does not wait for threads.
    pub fn blocking() -> Self {
        Self { logs_first: true, ..Self::default() }
    }

    /// What to wait for. Work that needs no input waits for room to write, so that under level
    /// triggering it gets its next step on the next turn.
    pub fn wants(&self) -> Interest {
        let awaits_input = self.backlog.as_deref().is_none_or(Backlog::awaits_input);
        if awaits_input && !self.is_closing { Interest::READ } else { Interest::WRITE }
    }

    /// Whether anything has happened since the last call that restarts the idle timeout.
    pub fn take_progress(&mut self) -> bool {
        take(&mut self.has_progressed)
    }

    /// Does the next bounded piece of work. On a blocking socket, this is where the waiting is.
    pub fn step(&mut self, socket: &Stream, handler: &mut Handler) -> Step {
        let step = self.take_input(socket, handler).and_then(|()| self.settle(socket));
        self.backlog.take_if(|it| it.awaits_input() && it.input.is_empty() && !it.is_lingering);
        match step {
            Ok(step) => step,
            Err(Errno::EAGAIN) => Step::Blocked,
            Err(Errno::EINTR) => Step::Again,
            Err(Errno::ENOMEM) => {
                handler.out_of_memory.make("closed a client: out of memory");
                Step::Finished
            }
            // A reset, or a write after one. Whatever it is, it is this client's trouble alone.
            Err(_) => Step::Finished,
        }
    }

    /// The step for a client whose idle timeout is up. Its input may have been waiting while we were
    /// busy, or it may be reading slowly, so it is finished only if it still makes no progress.
    pub fn last_step(&mut self, socket: &Stream, handler: &mut Handler) -> Step {
        for _ in 0..4 {
            match self.step(socket, handler) {
                Step::Again if !self.has_progressed => {}
                Step::Blocked if !self.has_progressed => break,
                step => return step,
            }
        }
        Step::Finished
    }

    fn take_input(&mut self, socket: &Stream, handler: &mut Handler) -> Result<()> {
        let send = |reply: &[u8], more: bool| match send(socket, reply, more) {
            Err(Errno::EAGAIN | Errno::EINTR) => Ok(0),
            sent => sent,
        };
        match self.backlog.as_deref_mut() {
            _ if self.is_closing => Ok(()),
            Some(backlog) if backlog.owes_output() => Ok(()),
            Some(backlog) if backlog.is_lingering => match socket.receive(&mut handler.buffer)? {
                0 => Err(Errno::ENOTCONN),
                _ => Ok(()),
            },
            Some(Backlog { then: Then::Serve, input, .. }) => {
                let held = take(input);
                self.serve(&held, socket, handler, send)
            }
            Some(backlog) if !backlog.awaits_input() => Ok(()),
            _ => match self.relay(socket, handler)? {
                true => Ok(()),
                false => self.read(socket, handler, send),
            },
        }
    }

    /// Reads behind a gap that the held input is then copied into, so the protocol sees one slice.
    fn read(&mut self, socket: &Stream, handler: &mut Handler, send: impl Sender) -> Result<()> {
        let held = self.backlog.as_deref().map_or(&[][..], |backlog| &backlog.input);
        let count = socket.receive(&mut handler.buffer[held.len()..])?;
        handler.note_read(socket.fd(), count);
        let Handler { protocol, log, tally, buffer, .. } = handler;
        buffer[..held.len()].copy_from_slice(held);
        protocol.input_arrived();
        let input = Input {
            client: Client { socket, tally: *tally },
            bytes: &buffer[..held.len() + count],
            ended: count == 0,
        };
        self.last_read = count as u32;
        self.answer(input, protocol.as_mut(), log, send)
    }

    fn serve(
        &mut self,
        bytes: &[u8],
        socket: &Stream,
        handler: &mut Handler,
        send: impl Sender,
    ) -> Result<()> {
        let client = Client { socket, tally: handler.tally };
        let input = Input { client, bytes, ended: false };
        self.answer(input, handler.protocol.as_mut(), &mut handler.log, send)
    }

    /// Asks the protocol, sends what the socket takes, and keeps the rest.
    fn answer(
        &mut self,
        input: Input<'_>,
        protocol: &mut dyn Protocol,
        log: &mut Log,
        send: impl Sender,
    ) -> Result<()> {
        let (bytes, is_patient) = (input.bytes, protocol.is_patient());
        let answer = protocol.serve(input, log);
        self.has_progressed |= is_patient || answer.consumed > 0;
        if self.logs_first {
            log.flush();
        }
        let sent = match answer.reply {
            [] => 0,
            reply => send(reply, answer.file.is_some())?,
        };
        self.is_closing = matches!(answer.then, Then::Close);
        let backlog = Backlog {
            output: memory::try_copy(&answer.reply[sent..])?,
            file: answer.file,
            then: if self.is_closing { Then::Read } else { answer.then },
            input: memory::try_copy(&bytes[answer.consumed..])?,
            ..Backlog::default()
        };
        let is_empty = backlog.awaits_input() && backlog.input.is_empty();
        self.backlog = (!is_empty).then(|| Box::new(backlog));
        Ok(())
    }

    /// Has the kernel return a bulk stream by itself. False if an ordinary read is called for.
    fn relay(&mut self, socket: &Stream, handler: &mut Handler) -> Result<bool> {
        if (self.last_read as usize) < BULK_BYTES || !handler.protocol.is_verbatim() {
            return Ok(false);
        }
        let Ok(relay) = handler.relay.get_or_insert_with(Relay::new) else {
            return Ok(false);
        };
        let count = match relay.fill(socket.fd()) {
            // Either may be an urgent mark in the way, which only a read can tell.
            Ok(0) | Err(Errno::EAGAIN) => return Ok(false),
            count => count?,
        };
        (self.last_read, self.has_progressed) = (count as u32, true);
        let client = Client { socket, tally: handler.tally };
        handler.protocol.returned_unseen(count, client, &mut handler.log);
        if relay.drain(socket.fd()) != Ok(true) {
            // The pipe is the next client's too, so nothing may stay in it.
            let rest = relay.take_rest().inspect_err(|_| handler.relay = None)?;
            self.owe(rest);
        }
        handler.note_read(socket.fd(), count);
        Ok(true)
    }

    /// Sends what is owed and, if that was all, does what the protocol said should follow.
    fn settle(&mut self, socket: &Stream) -> Result<Step> {
        self.send_owed(socket)?;
        let backlog = match self.backlog.as_deref_mut() {
            Some(backlog) if backlog.owes_output() => return Ok(Step::Again),
            _ if self.is_closing => return Ok(Step::Finished),
            Some(backlog) => backlog,
            None => return Ok(Step::Again),
        };
        Ok(match take(&mut backlog.then) {
            Then::HandOff(job) => Step::HandOff(job, take(&mut backlog.input)),
            Then::Linger => {
                (backlog.is_lingering, backlog.input) = (true, Vec::new());
                socket.shutdown_write().map(|()| Step::Again)?
            }
            later => {
                backlog.then = later;
                Step::Again
            }
        })
    }

    fn send_owed(&mut self, socket: &Stream) -> Result<()> {
        let Some(backlog) = self.backlog.as_deref_mut() else {
            return Ok(());
        };
        if !backlog.output.is_empty() {
            backlog.sent += send(socket, &backlog.output[backlog.sent..], backlog.file.is_some())?;
            self.has_progressed = true;
            if backlog.sent < backlog.output.len() {
                return Ok(());
            }
            (backlog.output, backlog.sent) = (Vec::new(), 0);
        }
        if let Some(FilePart { file, range }) = &mut backlog.file {
            let count = (range.end - range.start).min(FILE_STEP_BYTES) as usize;
            range.start += match socket.send_file(file, range.start, count)? {
                // The file has shrunk below the length that was promised. Only closing can say so.
                0 if count > 0 => return Err(Errno::EIO),
                sent => sent as u64,
            };
            self.has_progressed = true;
            backlog.file.take_if(|part| part.range.is_empty());
        }
        Ok(())
    }

    /// Notes the end of a reply that the socket had no room for.
    pub fn owe(&mut self, rest: Vec<u8>) {
        self.backlog.get_or_insert_default().output = rest;
    }
}

/// For a model in which the kernel reads and writes for us.
#[cfg(target_os = "linux")]
impl Connection {
    /// Answers bytes that have been received already. The connection must want to read.
    pub fn deliver(
        &mut self,
        bytes: &[u8],
        socket: &Stream,
        handler: &mut Handler,
        send: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let send = |reply: &[u8], _| send(reply).map(|()| reply.len());
        match self.backlog.as_deref_mut() {
            None => self.serve(bytes, socket, handler, send),
            Some(backlog) if backlog.is_lingering => Ok(()),
            Some(backlog) => {
                let joined = [&backlog.input, bytes].concat();
                self.serve(&joined, socket, handler, send)
            }
        }
    }

    /// Keeps bytes that have been received already for a later step.
    pub fn hold(&mut self, bytes: &[u8]) -> Result<()> {
        let backlog = self.backlog.get_or_insert_default();
        if !backlog.is_lingering {
            memory::try_extend(&mut backlog.input, bytes)?;
            if matches!(backlog.then, Then::Read) {
                backlog.then = Then::Serve;
            }
        }
        Ok(())
    }

    /// How many bytes the last read brought.
    pub fn last_read(&self) -> usize {
        self.last_read as usize
    }
}

/// Sends a reply, told whether a file follows it, and says how much of it went.
trait Sender: FnOnce(&[u8], bool) -> Result<usize> {}
impl<F: FnOnce(&[u8], bool) -> Result<usize>> Sender for F {}

fn send(socket: &Stream, bytes: &[u8], file_follows: bool) -> Result<usize> {
    if file_follows { socket.send_prefix(bytes) } else { socket.send(bytes) }
}
