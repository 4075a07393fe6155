//! A second source of events beside the clients: the keyboard, or a worker's line to its parent.
//!
//! Standard input is shared with the shell, so it is left blocking. It is read once for each
//! report of readiness, which must therefore be level-triggered.

use alloc::string::String;
use alloc::vec::Vec;

use rawloop_platform::runtime::Threads;
use rawloop_platform::{Errno, Fd, Mode, OwnedFd, Result, pipe, stop};

use crate::log::{Escaped, print};
use crate::tally::{Count, Tally};

/// A longer line is taken as several.
const LINE_BYTES: usize = 4096;

pub struct Console {
    /// What is read in place of standard input.
    source: Option<OwnedFd>,
    /// The counters that `status` shows. A lifeline has none.
    tally: Option<Tally>,
    line: Vec<u8>,
}

impl Console {
    /// Takes commands from standard input. If that cannot be watched, as a file cannot, a thread
    /// copies it into a pipe that can.
    pub fn keyboard(tally: Tally, threads: Threads) -> Result<Self> {
        let mut source = None;
        if !Fd::STDIN.is_watchable() {
            let (outlet, inlet) = pipe(Mode::Blocking)?;
            threads.spawn(move || {
                let mut bytes = [0; LINE_BYTES];
                while let Ok(count @ 1..) = Fd::STDIN.read_waiting(&mut bytes)
                    && inlet.write_all(&bytes[..count]).is_ok()
                {}
                // The last line may lack its end, and a forked child may keep the pipe open.
                let _ = inlet.write_all(b"\n");
            })?;
            source = Some(outlet);
        }
        Ok(Self { source, tally: Some(tally), line: Vec::new() })
    }

    /// Stops this process when the other end of `line` is closed.
    pub fn lifeline(line: OwnedFd) -> Self {
        Self { source: Some(line), tally: None, line: Vec::new() }
    }

    pub fn fd(&self) -> Fd {
        self.source.as_ref().map_or(Fd::STDIN, OwnedFd::fd)
    }

    /// Reads once and obeys each whole line. False at end of input, after which the descriptor
    /// stays ready and must leave the wait set.
    pub fn attend(&mut self) -> bool {
        let mut bytes = [0; LINE_BYTES];
        let count = match self.fd().read(&mut bytes) {
            Err(Errno::EINTR | Errno::EAGAIN) => return true,
            count => count.unwrap_or(0),
        };
        let Some(tally) = self.tally else {
            stop::request();
            return false;
        };
        for piece in bytes[..count].split_inclusive(is_line_end) {
            self.line.extend_from_slice(piece);
            if piece.last().is_some_and(is_line_end) || self.line.len() >= LINE_BYTES {
                obey(&core::mem::take(&mut self.line), tally);
            }
        }
        if count == 0 {
            obey(&self.line, tally);
        }
        count > 0
    }
}

/// CRLF is two ends with a blank line between, and blank lines are passed over.
fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn obey(line: &[u8], tally: Tally) {
    let line = String::from_utf8_lossy(line);
    // Some editors begin a file with a byte order mark.
    let command = line.trim_start_matches('\u{feff}').trim();
    if command.is_empty() || stop::is_requested() {
        return;
    }
    if command.eq_ignore_ascii_case("quit") {
        stop::request();
    } else if command.eq_ignore_ascii_case("status") {
        let (clients, bytes) = (tally.get(Count::Clients), tally.get(Count::Bytes));
        let errno = Errno::last().map_or("none".into(), |errno| alloc::format!("{errno:?}"));
        let _ = print(format_args!(
            "status: {} connected, {clients} clients, {bytes} bytes, last errno {errno}",
            tally.connected()
        ));
    } else {
        let _ = print(format_args!("command: {}", Escaped(command.as_bytes())));
    }
}
