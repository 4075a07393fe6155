//! A client that sends and receives at the same time.
//!
//! Sending everything first would deadlock on a long input: the server stops reading once its
//! replies are not being taken. So each direction has a thread, which also suits every kind of
//! standard input, including those that no selector can watch.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::time::Duration;

use rawloop_platform::file::Kind;
use rawloop_platform::memory::Pages;
use rawloop_platform::process::{self, ExitCode};
use rawloop_platform::relay::Relay;
use rawloop_platform::runtime::Threads;
use rawloop_platform::socket::Stream;
use rawloop_platform::sync::Mutex;
use rawloop_platform::{Errno, Fd, time};

use crate::failure::{Context, Failure, Result};

const BUFFER_BYTES: usize = 256 * 1024;
/// Input that is silent for this long has paused.
const PAUSE: Duration = Duration::from_millis(100);

/// Connects to the first of `addresses` that answers, and says which that was.
pub fn connect(addresses: &[IpAddr], port: u16) -> Result<(Stream, SocketAddr)> {
    let mut refusals = Vec::new();
    for address in addresses.iter().map(|&ip| SocketAddr::new(ip, port)) {
        match Stream::connect(address) {
            Ok(stream) => return Ok((stream, address)),
            Err(error) => refusals.push(format!("{address}: {error}")),
        }
    }
    let refusals = refusals.join(", nor to ");
    Err(Failure::new(format_args!("cannot connect to {refusals}; is the server running?")))
}

/// What the two threads share.
struct Conversation {
    server: Stream,
    /// Goes up before and after each write to the server, so it is odd during one.
    writes: AtomicUsize,
    /// How the sending ended, once it has.
    sent: Mutex<Option<Result<()>>>,
}

/// Copies standard input to `server` and its replies to standard output, until it closes.
pub fn converse(server: Stream, threads: Threads) -> Result<()> {
    let shared =
        Arc::new(Conversation { server, writes: AtomicUsize::new(0), sent: Mutex::new(None) });
    let sender = shared.clone();
    threads.spawn(move || sender.send()).cannot("start a thread")?;
    copy((shared.server.fd(), "the server"), (Fd::STDOUT, "standard output"), || {})?;
    shared.finish()
}

impl Conversation {
    fn send(&self) {
        let count_write = || _ = self.writes.fetch_add(1, Relaxed);
        let sent =
            copy((Fd::STDIN, "standard input"), (self.server.fd(), "the server"), count_write);
        *self.sent.lock() = Some(sent);
        let _ = self.server.shutdown_write();
    }

    /// A server that has finished sending may still be reading, so input that is flowing is seen to
    /// its end. Input that has paused, as a keyboard does, is not waited for.
    fn finish(&self) -> Result<()> {
        let mut last_seen = None;
        loop {
            let writes = self.writes.load(Relaxed);
            if let Some(sent) = self.sent.lock().take() {
                return sent;
            }
            if writes.is_multiple_of(2) && last_seen.replace(writes) == Some(writes) {
                return Ok(());
            }
            let _ = time::sleep(PAUSE);
        }
    }
}

fn copy((source, from): (Fd, &str), (sink, to): (Fd, &str), around_write: impl Fn()) -> Result<()> {
    let mut buffer = Pages::new(BUFFER_BYTES).cannot("map memory")?;
    // A pipe's writer may have only lent its pages (`vmsplice`), so those have to be copied.
    let is_lent =
        source == Fd::STDIN && !source.metadata().is_ok_and(|it| it.kind() == Kind::Regular);
    let mut relay = if is_lent { None } else { Relay::new().ok() };
    loop {
        let (count, spliced) = match relay.as_mut().map(|relay| relay.fill(source)) {
            Some(Ok(count @ 1..)) => (Ok(count), relay.as_mut()),
            None | Some(Ok(0) | Err(Errno::EINVAL | Errno::EINTR | Errno::EAGAIN)) => {
                (source.read_waiting(&mut buffer), None)
            }
            Some(failed) => (failed, None),
        };
        let count @ 1.. = count.cannot(format_args!("read from {from}"))? else {
            return Ok(());
        };
        around_write();
        match spliced
            .map_or_else(|| sink.write_all(&buffer[..count]), |relay| relay.drain_all(sink))
        {
            // A reader such as `head` has had enough, and the rest of the input is not wanted.
            Err(Errno::EPIPE) if sink == Fd::STDOUT => process::exit(ExitCode::SUCCESS),
            written => written.cannot(format_args!("write to {to}"))?,
        }
        around_write();
    }
}
