//! One client: how much of the payload it has sent, and how far its echo has been checked.

use alloc::collections::VecDeque;

use rawloop_platform::Errno;
use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;

use super::error::{ErrorKind, LoadError};
use super::histogram::Histogram;
use super::payload::Payload;

/// Lines and bytes are counted from the start of the current run.
#[derive(Default)]
pub struct EchoClient {
    /// None between two connections of a churn, and after it has left.
    pub socket: Option<Stream>,
    pub is_slow: bool,
    /// Whether the selector reports room to write. Short lines never need it to.
    pub waits_to_write: bool,
    /// Lines that it is to send in all.
    pub quota: u64,
    /// Lines that it has begun.
    pub begun: u64,
    /// Lines that have come back whole.
    pub echoed: u64,
    /// For each batch of lines in flight: when it was begun, and the count of lines at its end.
    batches: VecDeque<(Instant, u64)>,
    /// Where in the payload the run began.
    origin: u64,
    pub sent_bytes: u64,
    checked_bytes: u64,
}

impl EchoClient {
    pub fn new(socket: Option<Stream>, origin: u64, is_slow: bool) -> Self {
        Self { socket, origin, is_slow, ..Self::default() }
    }

    /// Starts a run, from where the last one ended. No line may be in flight.
    pub fn start_run(&mut self, quota: u64) {
        debug_assert_eq!(self.begun, self.echoed);
        self.origin += self.checked_bytes;
        self.quota = quota;
        self.begun = 0;
        self.echoed = 0;
        self.sent_bytes = 0;
        self.checked_bytes = 0;
    }

    /// Notes that the lines which have just been begun were begun `now`.
    #[inline]
    pub fn record_send_time(&mut self, now: Instant) {
        self.batches.push_back((now, self.begun));
    }

    /// Records the latency of the stamped lines that have come back since there were `from`.
    #[inline]
    pub fn record_latencies(&mut self, mut from: u64, now: Instant, latencies: &mut Histogram) {
        while from < self.echoed
            && let Some(&(begun, end)) = self.batches.front()
        {
            latencies.record(now - begun, end.min(self.echoed) - from);
            if end <= self.echoed {
                self.batches.pop_front();
            }
            from = end;
        }
    }

    /// Sends what it has begun. False if the kernel had no room for all of it.
    #[inline]
    pub fn send(&mut self, payload: &Payload) -> Result<bool, LoadError> {
        let end = self.begun * payload.line_bytes();
        while self.sent_bytes < end
            && let Some(socket) = &self.socket
        {
            let bytes = payload.at(self.origin + self.sent_bytes, end - self.sent_bytes);
            match socket.send(bytes) {
                Ok(count) => {
                    self.sent_bytes += count as u64;
                    if count < bytes.len() {
                        return Ok(false);
                    }
                }
                // During the handshake Linux says the first, and macOS the second.
                Err(Errno::EAGAIN | Errno::ENOTCONN) => return Ok(false),
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(true)
    }

    /// Reads once and checks every byte. Gives their number, which is zero if none had come.
    #[inline]
    pub fn receive(&mut self, payload: &Payload, buffer: &mut [u8]) -> Result<usize, LoadError> {
        let Some(socket) = &self.socket else { return Ok(0) };
        let count = match socket.recv(buffer) {
            Ok(0) => return Err(ErrorKind::Dropped.because("closed a connection")),
            Ok(count) => count,
            Err(Errno::EAGAIN) => return Ok(0),
            Err(error) => return Err(lost(error)),
        };
        let in_flight = count.min((self.sent_bytes - self.checked_bytes) as usize);
        if let Some(offset) =
            payload.difference(self.origin + self.checked_bytes, &buffer[..in_flight])
        {
            let position = self.checked_bytes + offset;
            let length = payload.line_bytes();
            let line = position / length + 1;
            let byte = position % length + 1;
            let what = format_args!("sent a wrong reply: byte {byte} of line {line} differs");
            return Err(ErrorKind::WrongReply.because(what));
        }
        if count > in_flight {
            return Err(
                ErrorKind::WrongReply.because("sent a wrong reply: more bytes than it was sent")
            );
        }
        self.checked_bytes += count as u64;
        self.echoed = self.checked_bytes / payload.line_bytes();
        Ok(count)
    }
}

fn lost(error: Errno) -> LoadError {
    ErrorKind::Dropped.because(format_args!("lost a connection: {error}"))
}
