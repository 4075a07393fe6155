//! Opening many connections without overrunning the listener.
//!
//! A handshake completes before the server accepts, so a client cannot see the listener's queue
//! fill. It only finds its SYN dropped, and the kernel would try again after a whole second. So a
//! handshake that takes much longer than the first did is abandoned, and made afresh.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::time::Duration;

use rawloop_platform::poll::Interest;
use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Mode, SYSTEM, System};

use super::error::{ErrorKind, LoadError, cannot};
use super::workload::Workload;
use crate::tcp;

/// Handshakes in flight to another machine. On loopback there is no delay to hide, and with one at
/// a time macOS finds no half-made connection to reset when its queue of 128 is full.
const WINDOW: usize = 32;
/// Far longer than a busy kernel takes over a handshake on loopback, so that one which is abandoned
/// was really dropped, and cannot reach the server as a client too many.
const MIN_WAIT: Duration = Duration::from_millis(250);
/// Linux has 28,000 ports for each pair of addresses, and is slow to find one past half of them.
const CLIENTS_PER_SOURCE: usize = 10_000;

/// Sends the SYN of the client that has this number.
pub fn start(server: SocketAddr, client: usize) -> Result<Stream, LoadError> {
    let connect = || {
        let socket = tcp::socket(server, Mode::NonBlocking)?;
        if let Some(source) = source_address(server, client) {
            socket.bind_address_only(source)?;
        }
        socket.connect(server)
    };
    let socket = connect().map_err(|error| failed(server, client, error))?;
    // A port in TIME_WAIT is lost for up to a minute, and one run would spoil the next. This fails
    // only on macOS, for a connection that has been reset already.
    let _ = socket.reset_on_close();
    Ok(socket)
}

/// Past the first block of clients, each block connects from a loopback address of its own. On
/// Linux all of 127.0.0.0/8 is this machine, while macOS answers to 127.0.0.1 alone.
fn source_address(server: SocketAddr, client: usize) -> Option<IpAddr> {
    let block = (client / CLIENTS_PER_SOURCE) as u32;
    let has_choice = SYSTEM == System::Linux && server.is_ipv4() && server.ip().is_loopback();
    let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + block);
    (has_choice && block > 0).then_some(address.into())
}

fn failed(server: SocketAddr, client: usize, error: Errno) -> LoadError {
    match error {
        Errno::EADDRNOTAVAIL | Errno::EADDRINUSE => ErrorKind::Shortage
            .because(format_args!("local ports ran out after {client} connections: {error}")),
        Errno::EMFILE | Errno::ENFILE | Errno::ENOBUFS | Errno::ENOMEM => ErrorKind::Shortage
            .because(format_args!("sockets ran out after {client} connections: {error}")),
        _ => ErrorKind::Dropped.because(format_args!("cannot connect to {server}: {error}")),
    }
}

/// Opens `count` connections, and waits for their handshakes.
pub fn open(
    server: SocketAddr,
    workload: &Workload,
    count: usize,
) -> Result<Vec<Stream>, LoadError> {
    let window = if server.ip().is_loopback() { 1 } else { WINDOW };
    let mut open = Vec::with_capacity(count);
    // The first handshake goes alone and may take any time, which shows how long one should take.
    let mut usual_wait = workload.timeout;
    // For how long no handshake has completed.
    let mut stalled_for = Duration::ZERO;
    while open.len() < count {
        let open_before = open.len();
        let began = Instant::now();

        // Send a batch of SYNs.
        let batch_size = if open_before == 0 { 1 } else { window.min(count - open_before) };
        let first = workload.first + open_before;
        let batch = (first..first + batch_size).map(|client| start(server, client));
        let batch = batch.collect::<Result<Vec<_>, _>>()?;

        // Keep those that complete in time. The wait grows with the time already lost, in case it
        // was only too short.
        let wait = usual_wait + stalled_for / 4;
        let deadline = Instant::now() + wait;
        for socket in batch {
            if is_writable_by(&socket, deadline)? {
                socket
                    .take_error()
                    .map_err(|error| failed(server, workload.first + open.len(), error))?;
                open.push(socket);
            }
        }

        stalled_for = if open.len() == open_before { stalled_for + wait } else { Duration::ZERO };
        if stalled_for >= workload.timeout {
            let timeout = workload.timeout;
            let what = format_args!("took {first} connections and then no more for {timeout:?}");
            return Err(ErrorKind::Stalled.because(what));
        }
        if open_before == 0 {
            usual_wait = MIN_WAIT.max(4 * began.elapsed()).min(workload.timeout);
        }
    }
    Ok(open)
}

/// It looks once more at the deadline, so a wait that was cut short abandons nothing.
fn is_writable_by(socket: &Stream, deadline: Instant) -> Result<bool, LoadError> {
    loop {
        let time_left = deadline.remaining();
        let is_writable = socket.wait_for(Interest::WRITE, Some(time_left));
        if is_writable != Ok(false) || time_left.is_zero() {
            return is_writable.map_err(cannot("wait for a handshake"));
        }
    }
}
