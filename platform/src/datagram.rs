//! UDP sockets.

use core::net::SocketAddr;

use crate::address::Sockaddr;
use crate::os::{self, abi};
use crate::{Mode, OwnedFd, Result, socket};

/// Makes a non-blocking socket on which each `write` is one datagram to `peer`, and each `read` one
/// from it. Connecting sends nothing. It has the kernel pick a random port, discard what others
/// send, and report a closed port as `ECONNREFUSED`.
///
/// <https://man7.org/linux/man-pages/man2/connect.2.html>
pub fn connect(peer: SocketAddr) -> Result<OwnedFd> {
    let socket = os::socket::socket(Sockaddr::family(peer), abi::SOCK_DGRAM, Mode::NonBlocking)?;
    socket::connect(&socket, peer.into())?;
    Ok(socket)
}
