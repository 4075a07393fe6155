//! Lines for people, on standard error and standard output.
//!
//! Threads and child processes share those descriptors, so a line always goes out in one write.
//! A log that cannot be written is no reason to stop serving, so its errors are dropped.

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display, Write};
use core::time::Duration;

use rawloop_platform::file::Kind;
use rawloop_platform::time::Instant;
use rawloop_platform::{Fd, PIPE_BUF};

/// Writes one line to standard error, now.
pub fn say(line: impl Display) {
    let _ = Fd::STDERR.write_all(format!("{line}\n").as_bytes());
}

/// Writes one line to standard output, now.
pub fn print(line: impl Display) -> rawloop_platform::Result<()> {
    Fd::STDOUT.write_all(format!("{line}\n").as_bytes())
}

/// Lines for standard error, gathered so that a busy turn of a loop costs few writes.
#[derive(Default)]
pub struct Log {
    text: String,
    /// Where the line being written begins.
    line_start: usize,
    /// The longest write that stays in one piece, once it has had to be asked.
    whole_bytes: Option<usize>,
}

impl Log {
    /// Adds to the current line.
    pub fn push(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    /// Adds a number to the current line, several times faster than `write!` would.
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.push(itoa::Buffer::new().format(number))
    }

    /// Ends the current line.
    pub fn end_line(&mut self) {
        self.text.push('\n');
        if self.text.len() > PIPE_BUF
            && self.text.len() > *self.whole_bytes.get_or_insert_with(whole_bytes)
        {
            self.flush();
        }
        self.line_start = self.text.len();
    }

    /// Writes the lines that have been ended. Call it before every sleep.
    pub fn flush(&mut self) {
        if self.line_start > 0 {
            let _ = Fd::STDERR.write_all(&self.text.as_bytes()[..self.line_start]);
            self.text.drain(..core::mem::take(&mut self.line_start));
        }
    }
}

/// A pipe may mix a long write with another writer's. A file or a terminal takes it whole.
fn whole_bytes() -> usize {
    let is_pipe = Fd::STDERR.metadata().is_ok_and(|it| it.kind() == Kind::Channel);
    if is_pipe { PIPE_BUF } else { 64 * 1024 }
}

impl Write for Log {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text);
        Ok(())
    }
}

/// Reports a trouble that can recur for every client, at most once in ten seconds.
#[derive(Default)]
pub struct Complaint {
    silent_until: Option<Instant>,
    unreported: u64,
}

impl Complaint {
    const SILENCE: Duration = Duration::from_secs(10);

    /// Says `trouble`, or counts it.
    pub fn make(&mut self, trouble: impl Display) {
        let now = Instant::now();
        if self.silent_until.is_some_and(|until| now < until) {
            self.unreported += 1;
            return;
        }
        self.silent_until = Some(now + Self::SILENCE);
        match core::mem::take(&mut self.unreported) {
            0 => say(trouble),
            more => say(format_args!("{trouble} (and {more} more since the last report)")),
        }
    }
}

/// Shows somebody else's bytes so that they cannot end the line or command a terminal.
pub struct Escaped<'a>(pub &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(out, "{}", character.escape_default())?;
                } else {
                    out.write_char(character)?;
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
