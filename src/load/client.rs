//! One client: how far along the tape it has sent, and how far its echo has been checked.

use alloc::collections::VecDeque;

use rawloop_platform::Errno;
use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;

use super::histogram::Histogram;
use super::tape::Tape;
use super::trouble::{Blame, Trouble};

/// Lines and bytes are counted from the start of the current run.
#[derive(Default)]
pub struct Client {
    /// None between two connections of a churn, and after it has left.
    pub socket: Option<Stream>,
    pub is_slow: bool,
    /// Whether the selector reports room to write. Short lines never need it to.
    pub watches_room: bool,
    /// Lines that it is to send in all.
    pub quota: u64,
    /// Lines that it has begun.
    pub begun: u64,
    /// Lines that have come back whole.
    pub echoed: u64,
    /// For each batch of lines that is owed: when it was begun, and the count of lines at its end.
    batches: VecDeque<(Instant, u64)>,
    /// Where on the tape the run began.
    origin: u64,
    pub sent_bytes: u64,
    checked_bytes: u64,
}

impl Client {
    pub fn new(socket: Option<Stream>, origin: u64, is_slow: bool) -> Self {
        Self { socket, origin, is_slow, ..Self::default() }
    }

    /// Starts a run, from where the last one ended. Nothing may be owed.
    pub fn rewind(&mut self, quota: u64) {
        self.origin += self.checked_bytes;
        (self.quota, self.begun, self.echoed) = (quota, 0, 0);
        (self.sent_bytes, self.checked_bytes) = (0, 0);
    }

    /// Notes that the lines which have just been begun were begun `now`.
    #[inline]
    pub fn stamp(&mut self, now: Instant) {
        self.batches.push_back((now, self.begun));
    }

    /// Records the latency of the stamped lines that have come back since there were `from`.
    #[inline]
    pub fn time(&mut self, mut from: u64, now: Instant, latencies: &mut Histogram) {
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
    pub fn send(&mut self, tape: &Tape) -> Result<bool, Trouble> {
        let end = self.begun * tape.line_bytes();
        while self.sent_bytes < end
            && let Some(socket) = &self.socket
        {
            let bytes = tape.at(self.origin + self.sent_bytes, end - self.sent_bytes);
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
    pub fn receive(&mut self, tape: &Tape, buffer: &mut [u8]) -> Result<usize, Trouble> {
        let count = match self.socket.as_ref().map(|socket| socket.receive(buffer)) {
            None | Some(Err(Errno::EAGAIN)) => return Ok(0),
            Some(Ok(0)) => return Err(Blame::Dropped.because("closed a connection")),
            Some(answer) => answer.map_err(lost)?,
        };
        let owed = count.min((self.sent_bytes - self.checked_bytes) as usize);
        if let Some(offset) = tape.difference(self.origin + self.checked_bytes, &buffer[..owed]) {
            let (position, length) = (self.checked_bytes + offset, tape.line_bytes());
            let (line, byte) = (position / length + 1, position % length + 1);
            let what = format_args!("sent a wrong reply: byte {byte} of line {line} differs");
            return Err(Blame::Wrong.because(what));
        }
        if count > owed {
            return Err(Blame::Wrong.because("sent a wrong reply: more bytes than it was sent"));
        }
        self.checked_bytes += count as u64;
        self.echoed = self.checked_bytes / tape.line_bytes();
        Ok(count)
    }
}

fn lost(error: Errno) -> Trouble {
    Blame::Dropped.because(format_args!("lost a connection: {error}"))
}
