//! How far the trials have got, on standard error: a bar on a terminal, and elsewhere a line each.

use alloc::format;
use alloc::string::String;

use rawloop_platform::time::Instant;
use rawloop_platform::{Fd, inspect, stderr};

use crate::log::eprintln;

const BAR_CELLS: usize = 20;
/// For a terminal that has not been told its size.
const DEFAULT_WIDTH: usize = 80;
/// To the first column, and erase from there.
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Progress {
    trials: usize,
    begun: usize,
    label: String,
    start: Instant,
}

impl Progress {
    pub fn new(trials: usize) -> Self {
        Self { trials, begun: 0, label: String::new(), start: Instant::now() }
    }

    pub fn skip(&mut self) {
        self.begun += 1;
    }

    pub fn begin(&mut self, label: String) {
        self.begun += 1;
        self.label = label;
        if !Fd::STDERR.is_terminal() {
            eprintln(format_args!("bench {}/{}: {}", self.begun, self.trials, self.label));
        }
    }

    /// The bar is cut to the terminal's width, since a line that wrapped could not be erased.
    pub fn draw(&self) {
        let Some(width) = inspect::terminal_width(Fd::STDERR) else { return };
        let Self { trials, begun, label, start } = self;
        let done = "#".repeat(BAR_CELLS * (begun - 1) / trials);
        let seconds = start.elapsed().as_secs();
        let line = format!("[{done:.<BAR_CELLS$}] {begun}/{trials}  {seconds}s  {label}");
        let room = width.checked_sub(1).unwrap_or(DEFAULT_WIDTH - 1);
        let _ = stderr().write_all(format!("{CLEAR_LINE}{line:.room$}").as_bytes());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if Fd::STDERR.is_terminal() {
            let _ = stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}
