//! The client's socket, for code that may wait: but never past a deadline, or a request to stop.

use alloc::vec::Vec;
use core::time::Duration;

use httparse::Status::{Complete, Partial};
use rawloop_platform::poll::{self, Interest, PollFd};
use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Mode, stop};

use crate::protocol::FilePart;
use crate::protocol::http::request::{
    BODY_BYTES, Body, HEAD_BYTES, LARGE_BODY, MOST_FIELDS, Request, Version,
};
use crate::protocol::http::status::{Refusal, Result, Status};

/// What a pipe holds on both systems.
pub const PIECE_BYTES: usize = 64 * 1024;
/// How long a silent client has to close its side after we have closed ours.
const LINGER: Duration = Duration::from_secs(2);

/// The client has left, or we are leaving.
pub const GONE: Refusal = Status::UNAVAILABLE.because("The connection is being closed.");
pub const OVERTIME: Refusal =
    Status::GATEWAY_TIMEOUT.because("The script passed its time limit (--cgi-timeout).");
const BAD_BODY: Refusal = Status::BAD_REQUEST.because("The body is cut short or badly chunked.");

pub struct Wire<'a> {
    pub socket: &'a Stream,
    /// Input that has been received, of which the first `taken` bytes have been dealt with.
    input: Vec<u8>,
    taken: usize,
    has_input_ended: bool,
    has_response_ended: bool,
    time_limit: Duration,
    deadline: Instant,
}

impl<'a> Wire<'a> {
    /// `input` is what came behind the request's head.
    pub fn new(socket: &'a Stream, input: &[u8], time_limit: Duration) -> Self {
        // Should this fail, so will the first send.
        let _ = socket.set_mode(Mode::NonBlocking);
        Self {
            socket,
            input: input.into(),
            taken: 0,
            has_input_ended: false,
            has_response_ended: false,
            time_limit,
            deadline: Instant::now() + time_limit,
        }
    }

    pub fn restart_clock(&mut self) {
        self.deadline = Instant::now() + self.time_limit;
    }

    /// Fails if there is none.
    pub fn time_left(&self) -> Result<Duration> {
        match self.deadline.remaining() {
            _ if stop::is_requested() => Err(GONE),
            Duration::ZERO => Err(OVERTIME),
            left => Ok(left),
        }
    }

    /// Sleeps until one of the `pipes` may be ready. Fails if the client is found to have gone.
    ///
    /// A FIN does not show that, as a client may close its sending side and wait for the response.
    pub fn wait_beside(&mut self, mut pipes: Vec<PollFd>) -> Result<()> {
        let is_watched = !self.has_input_ended && !self.has_response_ended;
        pipes.extend(is_watched.then(|| PollFd::new(self.socket.fd(), Interest::READ)));
        self.wait(&mut pipes)?;
        if is_watched && pipes.last().is_some_and(|socket| !socket.revents.is_empty()) {
            self.discard()?;
        }
        Ok(())
    }

    fn wait(&self, entries: &mut [PollFd]) -> Result<()> {
        rawloop_platform::time::ready_or_retry(poll::poll(entries, Some(self.time_left()?)))?;
        Ok(())
    }

    /// Repeats `call` until it does not have to wait.
    fn transfer(
        &self,
        interest: Interest,
        mut call: impl FnMut() -> rawloop_platform::Result<usize>,
    ) -> Result<usize> {
        loop {
            match call() {
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    self.wait(&mut [PollFd::new(self.socket.fd(), interest)])?
                }
                done => return done.or(Err(GONE)),
            }
        }
    }

    pub fn send(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.transfer(Interest::WRITE, || self.socket.send(bytes))?..];
        }
        Ok(())
    }

    /// No script is running by now, so the time limit is on each pause and not on the whole.
    pub fn send_file(&mut self, FilePart { file, mut range }: FilePart) -> Result<()> {
        while !range.is_empty() {
            self.restart_clock();
            let count = (range.end - range.start) as usize;
            let send = || self.socket.send_file(&file, range.start, count);
            range.start += match self.transfer(Interest::WRITE, send)? {
                0 => return Err(GONE),
                sent => sent as u64,
            };
        }
        Ok(())
    }

    /// Waits for more input. False if there will be none.
    fn receive(&mut self) -> Result<bool> {
        self.time_left()?;
        let mut piece = [0; PIECE_BYTES];
        let count = self.transfer(Interest::READ, || self.socket.receive(&mut piece))?;
        self.input.drain(..core::mem::take(&mut self.taken));
        self.input.extend_from_slice(&piece[..count]);
        self.has_input_ended = count == 0;
        Ok(count > 0)
    }

    fn discard(&mut self) -> Result<bool> {
        self.taken = self.input.len();
        self.receive()
    }

    pub fn receive_body(&mut self, request: &Request<'_>) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        if request.body != Body::Absent
            && request.version == Version::Http11
            && request.has("expect")
        {
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let received = match request.body {
            Body::Absent => Ok(()),
            Body::Length(length) => self.take(length, &mut body),
            Body::Chunked => self.take_chunks(&mut body),
        };
        match received {
            Err(OVERTIME) => {
                Err(Status::REQUEST_TIMEOUT.because("The body took too long to come."))
            }
            received => received.map(|()| body),
        }
    }

    /// Moves the next `count` bytes of input to `body`.
    fn take(&mut self, count: usize, body: &mut Vec<u8>) -> Result<()> {
        let end = body.len() + count;
        rawloop_platform::memory::try_reserve(body, count)?;
        while body.len() < end {
            self.take_with(|input| {
                let piece = &input[..input.len().min(end - body.len())];
                body.extend_from_slice(piece);
                Ok((!piece.is_empty()).then_some((piece.len(), ())))
            })?;
        }
        Ok(())
    }

    /// RFC 9112, section 7.1. Extensions and trailers are passed over.
    fn take_chunks(&mut self, body: &mut Vec<u8>) -> Result<()> {
        loop {
            let size = self.take_with(|input| match httparse::parse_chunk_size(input) {
                Ok(Complete(found)) if input[0].is_ascii_hexdigit() => Ok(Some(found)),
                Ok(Partial) => Ok(None),
                _ => Err(BAD_BODY),
            })?;
            if size > (BODY_BYTES - body.len()) as u64 {
                return Err(LARGE_BODY);
            }
            if size == 0 {
                break;
            }
            self.take(size as usize, body)?;
            self.take_with(|input| match input {
                [b'\r', b'\n', ..] => Ok(Some((2, ()))),
                [] | [b'\r'] => Ok(None),
                _ => Err(BAD_BODY),
            })?;
        }
        self.take_with(|input| {
            match httparse::parse_headers(input, &mut [httparse::EMPTY_HEADER; MOST_FIELDS]) {
                Ok(Complete((length, _))) => Ok(Some((length, ()))),
                Ok(Partial) => Ok(None),
                Err(_) => Err(BAD_BODY),
            }
        })
    }

    /// Shows `parse` more and more input, until it gives a length and what it found in that.
    fn take_with<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Result<Option<(usize, T)>>,
    ) -> Result<T> {
        loop {
            let input = &self.input[self.taken..];
            if let Some((length, found)) = parse(input)? {
                self.taken += length;
                return Ok(found);
            }
            if input.len() >= HEAD_BYTES || !self.receive()? {
                return Err(BAD_BODY);
            }
        }
    }

    /// Sends the FIN that ends a response of unstated length.
    pub fn end_response(&mut self) {
        if !core::mem::replace(&mut self.has_response_ended, true) {
            let _ = self.socket.shutdown_write();
        }
    }

    /// A response that broke off ends with a reset, or HTTP/1.0 would take it for the whole.
    /// Any other must not, so input is discarded until the client closes.
    pub fn close(mut self, is_whole: bool) {
        if !is_whole && !self.has_response_ended {
            let _ = self.socket.reset_on_close();
            return;
        }
        self.end_response();
        let latest = Instant::now() + self.time_limit.max(LINGER);
        loop {
            self.deadline = latest.min(Instant::now() + LINGER);
            if self.discard() != Ok(true) {
                return;
            }
        }
    }
}
