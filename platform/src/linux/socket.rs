//! Sockets on Linux.

use super::abi;
use super::fd::{adopt_pair, creation_flags};
use crate::socket::set_option;
use crate::{Fd, Mode, OwnedFd, Result};

pub(crate) const MORE_FOLLOWS: u32 = abi::MSG_MORE;
pub(crate) const ENONET: Option<u32> = Some(abi::ENONET);

pub(crate) fn address_head(family: u32, _length: usize) -> [u8; 2] {
    (family as u16).to_ne_bytes()
}

pub(crate) fn address_family(head: [u8; 2]) -> u32 {
    u16::from_ne_bytes(head).into()
}

pub(crate) fn open(family: u32, kind: u32, mode: Mode) -> Result<OwnedFd> {
    // SAFETY: no memory is passed.
    unsafe { syscall!(socket, family, kind | creation_flags(mode)) }.map(OwnedFd::adopt)
}

pub(crate) fn pair() -> Result<(OwnedFd, OwnedFd)> {
    let (kind, mut ends) = (abi::SOCK_STREAM | abi::O_CLOEXEC, [0u32; 2]);
    // SAFETY: the kernel writes two `int`s.
    unsafe { syscall!(socketpair, abi::AF_UNIX, kind, 0, &mut ends) }?;
    Ok(adopt_pair(ends))
}

/// The new socket does not inherit the listener's mode. At the descriptor limit this fails with
/// `EMFILE` and leaves the connection queued, so the listener stays ready.
pub(crate) fn accept(listener: Fd, mode: Mode) -> Result<OwnedFd> {
    // SAFETY: the peer's address is not asked for, so no memory is passed.
    unsafe { syscall!(accept4, listener, 0, 0, creation_flags(mode)) }.map(OwnedFd::adopt)
}

/// `bind` would pick a port that no socket at that address uses. `connect` knows the destination
/// too, so it needs only one that is free for that pair.
pub(crate) fn pick_port_at_connect(socket: Fd) -> Result<()> {
    set_option(socket, abi::IPPROTO_IP, abi::IP_BIND_ADDRESS_NO_PORT, 1)
}

pub(crate) fn send_file(socket: Fd, file: Fd, mut offset: u64, count: usize) -> Result<usize> {
    // SAFETY: the kernel reads and updates `offset`.
    unsafe { syscall!(sendfile, socket, file, &mut offset, count) }
}

/// Loopback has no congestion to control. Where the system's default is BBR, it would still model
/// the path on every ACK and pace bulk sends with a timer. Reno does neither, and any user may ask
/// for it; should that fail, the socket works as it is.
pub(crate) fn forgo_pacing(socket: Fd) {
    let _ = set_option(socket, abi::IPPROTO_TCP, abi::TCP_CONGESTION, *b"reno");
}
