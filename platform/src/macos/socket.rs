//! Sockets on macOS.

use super::abi;
use super::fd::{adopt_pair, prepare};
use crate::{Errno, Fd, Mode, OwnedFd, Result};

/// There is no `MSG_MORE`.
pub(crate) const MORE_FOLLOWS: u32 = 0;
/// There is no such error.
pub(crate) const ENONET: Option<u32> = None;

pub(crate) fn address_head(family: u32, length: usize) -> [u8; 2] {
    [length as u8, family as u8]
}

pub(crate) fn address_family([_length, family]: [u8; 2]) -> u32 {
    family.into()
}

pub(crate) fn open(family: u32, kind: u32, mode: Mode) -> Result<OwnedFd> {
    // SAFETY: no memory is passed.
    prepare(OwnedFd::adopt(unsafe { syscall!(socket, family, kind) }?), mode)
}

pub(crate) fn pair() -> Result<(OwnedFd, OwnedFd)> {
    let mut ends = [0u32; 2];
    // SAFETY: the kernel writes two `int`s.
    unsafe { syscall!(socketpair, abi::AF_UNIX, abi::SOCK_STREAM, 0, &mut ends) }?;
    adopt_pair(ends.map(|end| end as usize), Mode::Blocking)
}

/// The new socket inherits the listener's mode. At the descriptor limit this fails with `EMFILE`
/// and drops the connection.
pub(crate) fn accept(listener: Fd, _inherited: Mode) -> Result<OwnedFd> {
    // SAFETY: the peer's address is not asked for, so no memory is passed.
    prepare(OwnedFd::adopt(unsafe { syscall!(accept, listener) }?), Mode::Blocking)
}

/// There is no such option: `bind` picks the port.
pub(crate) fn pick_port_at_connect(_: Fd) -> Result<()> {
    Ok(())
}

/// The file comes first here, and the count goes both ways. A call that was cut short fails and
/// still reports what it sent.
pub(crate) fn send_file(socket: Fd, file: Fd, offset: u64, count: usize) -> Result<usize> {
    if count == 0 {
        // To the kernel this would mean "up to the end".
        return Ok(0);
    }
    let mut sent = count;
    // SAFETY: the kernel reads and updates `sent`, and there are no headers.
    match unsafe { syscall!(sendfile, file, socket, offset, &mut sent) } {
        Err(Errno::EAGAIN | Errno::EINTR) if sent > 0 => Ok(sent),
        answer => answer.map(|_| sent),
    }
}

/// There is no choice to make.
pub(crate) fn forgo_pacing(_: Fd) {}
