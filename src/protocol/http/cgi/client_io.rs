//! The client's socket, for code that may wait: but never past a deadline, or a request to stop.

use alloc::vec::Vec;
use core::future::pending;
use core::time::Duration;

use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Mode, memory};

use crate::protocol::http::status::{HttpError, Result, Status};
use crate::reactor::{Reactor, Registration, first_of};
use crate::selector::Interest;
use crate::stop;

/// What a pipe holds on both systems.
pub const PIECE_BYTES: usize = 64 * 1024;

/// The client has left, or we are leaving.
pub const CLIENT_GONE: HttpError = Status::UNAVAILABLE.because("The connection is being closed.");
pub const TIMED_OUT: HttpError =
    Status::GATEWAY_TIMEOUT.because("The script passed its time limit (--cgi-timeout).");

pub struct ClientIo<'a> {
    pub reactor: &'a Reactor,
    pub socket: &'a Stream,
    registration: Registration,
    /// Input that has been received, of which the first `consumed` bytes have been dealt with.
    input: Vec<u8>,
    consumed: usize,
    has_input_ended: bool,
    has_response_ended: bool,
    time_limit: Duration,
    pub deadline: Instant,
}

/// Awaits `work`, unless `deadline` passes or a stop is requested first.
pub async fn with_deadline<T>(
    reactor: &Reactor,
    deadline: Instant,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    // Both are looked at before `work`, which may be ready every time and so never give way to
    // them.
    let time_left = deadline.remaining();
    if time_left.is_zero() {
        return Err(TIMED_OUT);
    }
    let stopped = async {
        stop::requested().await;
        Err(CLIENT_GONE)
    };
    reactor.timeout(time_left, first_of(stopped, work)).await.unwrap_or(Err(TIMED_OUT))
}

impl<'a> ClientIo<'a> {
    /// `input` is what came behind the request's head.
    pub fn new(
        reactor: &'a Reactor,
        socket: &'a Stream,
        input: &[u8],
        time_limit: Duration,
    ) -> rawloop_platform::Result<Self> {
        socket.set_mode(Mode::NonBlocking)?;
        Ok(Self {
            reactor,
            socket,
            registration: reactor.register(socket.fd())?,
            input: memory::try_copy(input)?,
            consumed: 0,
            has_input_ended: false,
            has_response_ended: false,
            time_limit,
            deadline: Instant::now() + time_limit,
        })
    }

    pub fn restart_clock(&mut self) {
        self.deadline = Instant::now() + self.time_limit;
    }

    pub async fn send(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let send = self.registration.attempt(Interest::WRITE, || self.socket.send(bytes));
            let send = async { send.await.or(Err(CLIENT_GONE)) };
            let count = with_deadline(self.reactor, self.deadline, send).await?;
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// What has been received and not consumed.
    pub fn input(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    pub fn consume(&mut self, count: usize) {
        self.consumed += count;
    }

    /// Waits for more input. False if there will be none.
    pub async fn recv(&mut self) -> Result<bool> {
        self.input.drain(..core::mem::take(&mut self.consumed));
        // The bytes go straight behind the others, so nothing is lost if this future is dropped.
        let recv = self.registration.attempt(Interest::READ, || {
            read_into(&mut self.input, |buffer| self.socket.recv(buffer))
        });
        let recv = async { recv.await.or(Err(CLIENT_GONE)) };
        let count = with_deadline(self.reactor, self.deadline, recv).await?;
        self.has_input_ended = count == 0;
        Ok(count > 0)
    }

    /// Discards input, and returns only to fail: when the client is found to have gone.
    ///
    /// A FIN does not show that, as a client may close its sending side and wait for the response.
    pub async fn watch_for_reset<T>(&mut self) -> Result<T> {
        while !self.has_input_ended && !self.has_response_ended {
            self.consumed = self.input.len();
            self.recv().await?;
            // A client that never stops sending must not keep the script from being heard.
            self.reactor.yield_now().await;
        }
        pending().await
    }

    /// Sends the FIN that ends a response of unstated length.
    pub fn end_response(&mut self) {
        self.has_response_ended = true;
        let _ = self.socket.shutdown_write();
    }

    pub fn has_response_ended(&self) -> bool {
        self.has_response_ended
    }
}

/// Appends what one call of `read` gives, which is at most [`PIECE_BYTES`].
///
/// The buffer is on the stack only during the call, and so is no part of any future.
pub fn read_into(
    bytes: &mut Vec<u8>,
    read: impl FnOnce(&mut [u8]) -> rawloop_platform::Result<usize>,
) -> rawloop_platform::Result<usize> {
    let mut piece = [0; PIECE_BYTES];
    let count = read(&mut piece)?;
    memory::try_extend(bytes, &piece[..count])?;
    Ok(count)
}
