//! Sockets on macOS.

use super::abi;
use super::io::{pair_from_syscall, prepare};
use crate::address::Sockaddr;
use crate::{Errno, Fd, Mode, OwnedFd, Result};

/// There is no `MSG_MORE`.
pub(crate) const MSG_MORE: u32 = 0;
/// Darwin calls it `TCP_KEEPALIVE`.
pub(crate) const TCP_KEEPIDLE: u32 = abi::TCP_KEEPALIVE;
/// There is no such error.
pub(crate) const ENONET: Option<u32> = None;

pub(crate) fn socket(family: u32, kind: u32, mode: Mode) -> Result<OwnedFd> {
    // SAFETY: no memory is passed.
    prepare(OwnedFd::from_syscall(unsafe { syscall!(socket, family, kind) }?), mode)
}

pub(crate) fn socketpair() -> Result<(OwnedFd, OwnedFd)> {
    let mut ends = [0u32; 2];
    // SAFETY: the kernel writes two `int`s.
    unsafe { syscall!(socketpair, abi::AF_UNIX, abi::SOCK_STREAM, 0, &mut ends) }?;
    pair_from_syscall(ends.map(|end| end as usize), Mode::Blocking)
}

/// The new socket inherits the listener's mode. At the descriptor limit this fails with `EMFILE`
/// and drops the connection.
pub(crate) fn accept(
    listener: Fd,
    _inherited: Mode,
    peer: Option<&mut Sockaddr>,
) -> Result<OwnedFd> {
    let mut length = peer.is_some().then_some(size_of::<Sockaddr>() as u32);
    // SAFETY: if there is a `peer`, the kernel writes at most `length` bytes of it, and `length`.
    let socket = unsafe { syscall!(accept, listener, peer, length.as_mut()) }?;
    prepare(OwnedFd::from_syscall(socket), Mode::Blocking)
}

/// There is no such option: `bind` picks the port.
pub(crate) fn set_bind_address_no_port(_: &OwnedFd) -> Result<()> {
    Ok(())
}

/// The file comes first here, and the count goes both ways. A call that was cut short fails and
/// still reports what it sent.
pub(crate) fn sendfile(socket: Fd, file: Fd, offset: u64, count: usize) -> Result<usize> {
    if count == 0 {
        // To the kernel this would mean "up to the end".
        return Ok(0);
    }
    let mut sent = count;
    // SAFETY: the kernel reads and updates `sent`, and there are no headers.
    match unsafe { syscall!(sendfile, file, socket, offset, &mut sent) } {
        Err(Errno::EAGAIN | Errno::EINTR) if sent > 0 => Ok(sent),
        // Here these are two numbers, where Linux has one.
        Err(Errno(super::abi::ENOTSUP)) => Err(Errno::EOPNOTSUPP),
        result => result.map(|_| sent),
    }
}

/// There is no such option.
pub(crate) fn set_congestion_reno(_: &OwnedFd) -> Result<()> {
    Err(Errno::ENOPROTOOPT)
}
