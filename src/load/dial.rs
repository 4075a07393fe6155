//! Opening many connections without overrunning the listener.
//!
//! A handshake completes before the server accepts, so a client cannot see the listener's queue
//! fill. It only finds its SYN dropped, and the kernel would try again after a whole second. So a
//! handshake that takes much longer than the first did is abandoned, and made afresh.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::time::Duration;

use rawloop_platform::Errno;
use rawloop_platform::poll::Interest;
use rawloop_platform::socket::{HAS_LOOPBACK_NETWORK, Stream};
use rawloop_platform::time::Instant;

use super::shape::Shape;
use super::trouble::{Blame, Trouble, cannot};

/// Handshakes in flight to another machine. On loopback there is no delay to hide, and with one at
/// a time macOS finds no half-made connection to reset when its queue of 128 is full.
const WINDOW: usize = 32;
/// Far longer than a busy kernel takes over a handshake on loopback, so that one which is abandoned
/// was really dropped, and cannot reach the server as a client too many.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
/// Linux has 28,000 ports for each pair of addresses, and is slow to find one past half of them.
const CLIENTS_PER_SOURCE: usize = 10_000;

/// Sends the SYN of the client that has this number.
pub fn start(server: SocketAddr, client: usize) -> Result<Stream, Trouble> {
    let block = (client / CLIENTS_PER_SOURCE) as u32;
    let has_choice = HAS_LOOPBACK_NETWORK && server.is_ipv4() && server.ip().is_loopback();
    let source = (has_choice && block > 0)
        .then(|| IpAddr::V4(Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + block)));
    let socket = Stream::start_connect(server, source).map_err(|it| failed(server, client, it))?;
    // A port in TIME_WAIT is lost for up to a minute, and one run would spoil the next. This fails
    // only on macOS, for a connection that has been reset already.
    let _ = socket.reset_on_close();
    Ok(socket)
}

fn failed(server: SocketAddr, client: usize, error: Errno) -> Trouble {
    match error {
        Errno::EADDRNOTAVAIL | Errno::EADDRINUSE => Blame::Shortage
            .because(format_args!("local ports ran out after {client} connections: {error}")),
        Errno::EMFILE | Errno::ENFILE | Errno::ENOBUFS | Errno::ENOMEM => Blame::Shortage
            .because(format_args!("sockets ran out after {client} connections: {error}")),
        _ => Blame::Dropped.because(format_args!("cannot connect to {server}: {error}")),
    }
}

/// Opens `count` connections, and waits for their handshakes.
pub fn open(server: SocketAddr, shape: &Shape, count: usize) -> Result<Vec<Stream>, Trouble> {
    let window = if server.ip().is_loopback() { 1 } else { WINDOW };
    let mut open = Vec::with_capacity(count);
    let (mut wait, mut waited) = (shape.patience, Duration::ZERO);
    while open.len() < count {
        let (before, began) = (open.len(), Instant::now());
        let batch = before..count.min(before + if before == 0 { 1 } else { window });
        let started = batch.map(|index| start(server, shape.first + index));
        let started = started.collect::<Result<Vec<_>, _>>()?;
        // The wait grows with the time already lost, in case it was only too short.
        let allowed = wait + waited / 4;
        let deadline = Instant::now() + allowed;
        for socket in started {
            let mut is_over = false;
            while !is_over {
                let time_left = deadline.remaining();
                is_over = socket
                    .wait_for(Interest::WRITE, Some(time_left))
                    .map_err(cannot("wait for a handshake"))?;
                if time_left.is_zero() {
                    break;
                }
            }
            if is_over {
                socket.take_error().map_err(|it| failed(server, shape.first + open.len(), it))?;
                open.push(socket);
            }
        }
        waited = if open.len() == before { waited + allowed } else { Duration::ZERO };
        if waited >= shape.patience {
            let (taken, patience) = (shape.first + before, shape.patience);
            return Err(Blame::Stalled.because(format_args!(
                "took {taken} connections and then no more for {patience:?}"
            )));
        }
        if before == 0 {
            wait = SHORTEST_WAIT.max(4 * began.elapsed()).min(shape.patience);
        }
    }
    Ok(open)
}
