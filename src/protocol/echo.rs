//! Echo: every byte goes back, a whole line at a time.
//!
//! Bytes are never decoded. The reply is a slice of the input, so nothing is copied either.

use crate::server::{Log, NextAction, Protocol, Session};

/// A line goes back in pieces of this size, so that no client can make us hold more.
const PIECE_BYTES: usize = 4096;

/// Lines of one read that are logged one by one. The rest share a log line, or a read full of
/// newlines would make nearly fifty times its size in log, while other clients wait.
const MAX_LOGGED_LINES: usize = 64;

/// The echo protocol.
#[derive(Clone)]
pub struct Echo {
    /// Send bytes back as they come, without looking for lines.
    is_raw: bool,
    is_quiet: bool,
}

impl Echo {
    pub fn new(is_raw: bool, is_quiet: bool) -> Self {
        // `memchr` stores its choice of code on first use. Were that after a fork, each child would
        // copy a page for it.
        core::hint::black_box((complete(b"\n"), pieces(b"\n").count()));
        Self { is_raw, is_quiet }
    }

    /// Logs the `count` bytes that have just been echoed, as the `pieces` that make them up.
    fn log(&self, session: &mut Session<'_>, count: usize, pieces: impl Iterator<Item = usize>) {
        if self.is_quiet || count == 0 {
            return;
        }
        let fd = session.fd().index() as u64;
        let end = session.total_bytes();
        let mut total = end - count as u64;
        let log = session.log();
        for piece in pieces.take(MAX_LOGGED_LINES) {
            total += piece as u64;
            start_log_line(log, piece as u64, total, fd).end_line();
        }
        if total < end {
            start_log_line(log, end - total, end, fd).push(", the rest of one read").end_line();
        }
    }
}

impl Protocol for Echo {
    type State = ();

    #[inline]
    fn on_input(&mut self, (): &mut (), session: &mut Session<'_>) -> NextAction {
        // A person may take a long time over one line.
        session.reset_idle_timeout();
        let input = session.input();
        if self.is_raw {
            session.echo(input.len());
            let count = input.len() + session.spliced_bytes();
            self.log(session, count, core::iter::once(count));
            return NextAction::Splice;
        }
        // The last line goes back even without its end.
        let count = if session.has_input_ended() { input.len() } else { complete(input) };
        session.echo(count);
        self.log(session, count, pieces(&input[..count]));
        NextAction::Continue
    }
}

fn start_log_line(log: &mut Log, count: u64, total: u64, fd: u64) -> &mut Log {
    log.push("Server received ").number(count).push(" (").number(total);
    log.push(" total) bytes on fd ").number(fd)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The pieces that have gone back once all of `input` has come, in reads of the given sizes.
    fn echoed(input: &[u8], mut read_size: impl FnMut() -> usize) -> Vec<usize> {
        let mut consumed = 0;
        let mut received = 0;
        let mut sent = Vec::new();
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
