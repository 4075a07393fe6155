//! Echo: every byte goes back, a whole line at a time.
//!
//! Bytes are never decoded. The reply is a slice of the input, so nothing is copied either.

use alloc::boxed::Box;

use super::{Answer, Client, Input, Protocol, Then};
use crate::log::Log;
use crate::tally::Count;

/// A line goes back in pieces of this size, so that no client can make us hold more.
const PIECE_BYTES: usize = 4096;

/// Lines of one read that are logged one by one. The rest share a log line, or a read full of
/// newlines would make nearly fifty times its size in log, while other clients wait.
const MAX_LOGGED_LINES: usize = 64;

/// The echo protocol.
#[derive(Clone)]
pub struct Echo {
    /// Send bytes back as they come, without looking for lines.
    raw: bool,
    quiet: bool,
    /// In a child process, its one client's bytes. Elsewhere the log shows the server's.
    own_total: Option<u64>,
}

impl Echo {
    pub fn new(raw: bool, quiet: bool) -> Self {
        Self { raw, quiet, own_total: None }
    }

    /// Counts `bytes` bytes, and logs each of the `pieces` that make them up.
    fn record(
        &mut self,
        bytes: usize,
        pieces: impl Iterator<Item = usize>,
        client: Client<'_>,
        log: &mut Log,
    ) {
        let mut server_total = client.tally.add(Count::Bytes, bytes as u64);
        if self.quiet {
            return;
        }
        let total = self.own_total.as_mut().unwrap_or(&mut server_total);
        let mut unlogged = bytes;
        for piece in pieces.take(MAX_LOGGED_LINES) {
            *total += piece as u64;
            unlogged -= piece;
            log.push("Server received ").number(piece).push(" (").number(*total);
            log.push(" total) bytes on fd ").number(client.socket.raw()).end_line();
        }
        if unlogged > 0 {
            *total += unlogged as u64;
            log.push("Server received ").number(unlogged).push(" (").number(*total);
            log.push(" total) bytes on fd ").number(client.socket.raw());
            log.push(", the rest of one read").end_line();
        }
    }
}

/// How much of `bytes` is whole lines and whole pieces.
fn complete(bytes: &[u8]) -> usize {
    let lines = memchr::memrchr(b'\n', bytes).map_or(0, |newline| newline + 1);
    bytes.len() - (bytes.len() - lines) % PIECE_BYTES
}

/// The length of each line or piece of `bytes`.
fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let longest = bytes.chunks(PIECE_BYTES).next()?;
        let length = memchr::memchr(b'\n', longest).map_or(longest.len(), |newline| newline + 1);
        bytes = &bytes[length..];
        Some(length)
    })
}

impl Protocol for Echo {
    fn serve<'a>(&'a mut self, input: Input<'a>, log: &mut Log) -> Answer<'a> {
        let Input { client, bytes, ended } = input;
        let reply = if self.raw || ended { bytes } else { &bytes[..complete(bytes)] };
        match reply.len() {
            0 => {}
            count if self.raw => self.returned_unseen(count, client, log),
            count => self.record(count, pieces(reply), client, log),
        }
        Answer {
            consumed: reply.len(),
            reply,
            file: None,
            then: if ended { Then::Close } else { Then::Read },
        }
    }

    fn duplicate(&self) -> Box<dyn Protocol> {
        Box::new(self.clone())
    }

    fn will_be_forked(&mut self) {
        self.own_total = Some(0);
        // `memchr` stores its choice of code on first use, and each child would copy a page for it.
        core::hint::black_box((complete(b"\n"), pieces(b"\n").count()));
    }

    fn is_patient(&self) -> bool {
        true
    }

    fn is_verbatim(&self) -> bool {
        self.raw
    }

    fn returned_unseen(&mut self, count: usize, client: Client<'_>, log: &mut Log) {
        self.record(count, core::iter::once(count), client, log);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pieces that have gone back once all of `input` has come, in reads of the given sizes.
    fn echoed(input: &[u8], mut read_size: impl FnMut() -> usize) -> Vec<usize> {
        let (mut consumed, mut received, mut sent) = (0, 0, Vec::new());
        while received < input.len() {
            received = input.len().min(received + read_size());
            let held = &input[consumed..received];
            sent.extend(pieces(&held[..complete(held)]));
            consumed += complete(held);
            assert!(received - consumed < PIECE_BYTES);
        }
        sent
    }

    #[test]
    fn long_lines_go_back_in_pieces_and_a_partial_line_waits() {
        let input = [b"hi\n", &[b'x'; 9000][..], b"\n\npartial"].concat();
        assert_eq!(echoed(&input, || 100), [3, 4096, 4096, 809, 1]);
    }

    #[test]
    fn output_is_the_same_however_the_input_is_split() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let line_length = [2, 80, 4096, 20_000][random.usize(..4)];
            let input: Vec<u8> = (0..random.usize(..30_000))
                .map(|_| if random.usize(..line_length) == 0 { b'\n' } else { 0xff })
                .collect();
            let longest_read = [8, 500, 10_000][random.usize(..3)];
            let split = echoed(&input, || random.usize(1..longest_read));
            assert_eq!(split, echoed(&input, || input.len()));
        }
    }
}
