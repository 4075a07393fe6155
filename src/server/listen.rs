//! Taking the port.

use alloc::vec;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::socket::{Listener, TcpSocket};
use rawloop_platform::{Errno, Mode, Result, time};

use super::settings::{Accept, Settings};
use crate::error::Error;
use crate::tcp;

/// A killed server's io_uring is taken apart in the background, and holds the port for some
/// milliseconds after the process has gone. A restart waits that out.
const BIND_RETRIES: u32 = 50;
const BIND_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// One listener, or one for each worker.
pub fn listen(settings: &Settings, mode: Mode) -> core::result::Result<Vec<Listener>, Error> {
    let address = settings.address;
    let bind = || match settings.workers {
        Some(workers) if settings.sharing() == Some(Accept::ReusePort) => {
            bind_group(address, workers.get())
        }
        _ => bind_one(address, mode).map(|listener| vec![listener]),
    };
    let mut result = bind();
    for _ in 0..BIND_RETRIES {
        // A signal ends the sleep, and with it the retrying.
        if !matches!(result, Err(Errno::EADDRINUSE)) || time::sleep(BIND_RETRY_INTERVAL).is_err() {
            break;
        }
        result = bind();
    }
    result.map_err(|error| explain(address, error))
}

fn bind_one(address: SocketAddr, mode: Mode) -> Result<Listener> {
    let socket = socket(address, mode)?;
    socket.bind(address)?;
    socket.listen(tcp::BACKLOG)
}

/// Makes `count` listeners on one port, with `SO_REUSEPORT`.
fn bind_group(address: SocketAddr, count: usize) -> Result<Vec<Listener>> {
    // The first binds before it agrees to share, so it cannot join another server's group.
    let first = socket(address, Mode::NonBlocking)?;
    first.bind(address)?;
    first.set_reuseport()?;
    let mut listeners = vec![first.listen(tcp::BACKLOG)?];

    // The others need the port that the kernel has picked.
    let address = listeners[0].local_address()?;
    while listeners.len() < count {
        let next = socket(address, Mode::NonBlocking)?;
        next.set_reuseport()?;
        next.bind(address)?;
        listeners.push(next.listen(tcp::BACKLOG)?);
    }
    Ok(listeners)
}

fn socket(address: SocketAddr, mode: Mode) -> Result<TcpSocket> {
    let socket = tcp::listening_socket(address, mode)?;
    // Loopback has no congestion to control. Where the system's default is BBR, it would still
    // model the path on every ACK and pace bulk sends with a timer. Reno does neither. Should this
    // fail, the socket works as it is.
    if address.ip().is_loopback() {
        let _ = socket.set_congestion_reno();
    }
    Ok(socket)
}

fn explain(address: SocketAddr, error: Errno) -> Error {
    let advice = match error {
        Errno::EADDRINUSE => {
            "; stop the program that has it, or give another PORT (0 picks a free one)"
        }
        Errno::EACCES => "; a PORT below 1024 needs privileges, so give a higher one",
        Errno::EADDRNOTAVAIL | Errno::EAFNOSUPPORT => {
            "; --bind takes one of this machine's addresses"
        }
        _ => "",
    };
    let port = address.port();
    let ip = address.ip();
    Error::new(format_args!("cannot listen on port {port} ({ip}): {error}{advice}"))
}
