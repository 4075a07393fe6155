//! TCP sockets.
//!
//! Every socket has Nagle's algorithm off. We write whole replies, so there is nothing for it to
//! gather, and against a peer that delays its ACKs it would hold a reply's tail back for 40 ms.

use core::net::{IpAddr, SocketAddr};
use core::ops::Deref;

use crate::address::RawAddress;
use crate::fd::LARGEST_TRANSFER;
use crate::file::File;
use crate::os::{self, abi};
use crate::poll::Interest;
use crate::{Errno, Fd, Mode, OwnedFd, Result};

/// A socket that clients connect to. The kernel completes their handshakes and queues them.
#[derive(Debug)]
pub struct Listener {
    socket: OwnedFd,
    mode: Mode,
}

/// One end of a connection.
#[derive(Debug)]
pub struct Stream(pub(crate) OwnedFd);

/// The kernel trims this to its own limit: 4096 on Linux, 128 on macOS.
const BACKLOG: i32 = i16::MAX as i32;

/// How many connections a listener can queue, unless the system has been tuned.
pub const USUAL_BACKLOG: usize = if cfg!(target_os = "linux") { 4096 } else { 128 };

/// Whether all of 127.0.0.0/8 is this machine. macOS answers to 127.0.0.1 alone.
pub const HAS_LOOPBACK_NETWORK: bool = cfg!(target_os = "linux");

/// Whether a connection over loopback may take a port that has been in TIME_WAIT for a second.
/// macOS keeps it for thirty, and has only 16,000.
pub const REUSES_PORTS_SOON: bool = cfg!(target_os = "linux");

impl Listener {
    /// Listens at `address`. Port 0 picks a free port, and `::` takes IPv4 clients too.
    pub fn bind(address: SocketAddr, mode: Mode) -> Result<Self> {
        let listener = Self::unbound(address, mode)?;
        bind(listener.fd(), address)?;
        listener.listen()
    }

    /// Makes `count` listeners on one port, with `SO_REUSEPORT`. Linux spreads connections over
    /// them by a hash of the client's address; macOS gives them all to one.
    pub fn bind_group(address: SocketAddr, count: usize) -> Result<alloc::vec::Vec<Self>> {
        let share = |fd| set_option(fd, abi::SOL_SOCKET, abi::SO_REUSEPORT, 1);
        // The first binds before it agrees to share, so it cannot join another server's group.
        let first = Self::unbound(address, Mode::NonBlocking)?;
        bind(first.fd(), address)?;
        share(first.fd())?;
        let first = first.listen()?;
        let address = first.local_address()?;
        let others = (1..count).map(|_| {
            let next = Self::unbound(address, Mode::NonBlocking)?;
            share(next.fd())?;
            bind(next.fd(), address)?;
            next.listen()
        });
        core::iter::once(Ok(first)).chain(others).collect()
    }

    fn unbound(address: SocketAddr, mode: Mode) -> Result<Self> {
        // Accepted sockets inherit TCP_NODELAY from here. Setting it on each would cost a call,
        // and on macOS would fail for a client that has already reset.
        let socket = tcp_socket(address, mode)?;
        // Without this, connections of a previous run that are in TIME_WAIT hold the port.
        set_option(socket.fd(), abi::SOL_SOCKET, abi::SO_REUSEADDR, 1)?;
        if address.ip().is_loopback() {
            os::socket::forgo_pacing(socket.fd());
        } else if address.is_ipv6() {
            set_option(socket.fd(), abi::IPPROTO_IPV6, abi::IPV6_V6ONLY, 0)?;
        }
        Ok(Self { socket, mode })
    }

    fn listen(self) -> Result<Self> {
        // SAFETY: no memory is passed.
        unsafe { syscall!(listen, self.fd(), BACKLOG) }.map(|_| self)
    }

    /// Takes the oldest connection from the queue. It has the listener's [`Mode`].
    pub fn accept(&self) -> Result<Stream> {
        os::socket::accept(self.fd(), self.mode).map(Stream)
    }

    /// Where this listens, with the port that the kernel picked.
    pub fn local_address(&self) -> Result<SocketAddr> {
        RawAddress::local(self.fd())
    }
}

impl Stream {
    /// Connects, and waits for the handshake. The stream is blocking.
    pub fn connect(to: SocketAddr) -> Result<Self> {
        let stream = Self(tcp_socket(to, Mode::Blocking)?);
        match connect(stream.fd(), to) {
            // The handshake goes on without us, and a second `connect` would only say so.
            Err(Errno::EINTR) => {
                stream.wait_for(Interest::WRITE, None)?;
                stream.take_error()?;
            }
            other => other?,
        }
        Ok(stream)
    }

    /// Sends the SYN, from the address `from` if there is one. The stream is non-blocking; once it
    /// is writable, [`take_error`](Self::take_error) says how the handshake went.
    pub fn start_connect(to: SocketAddr, from: Option<IpAddr>) -> Result<Self> {
        let stream = Self(tcp_socket(to, Mode::NonBlocking)?);
        if let Some(from) = from {
            os::socket::pick_port_at_connect(stream.fd())?;
            bind(stream.fd(), SocketAddr::new(from, 0))?;
        }
        match connect(stream.fd(), to) {
            Ok(()) | Err(Errno::EINPROGRESS) => Ok(stream),
            Err(error) => Err(error),
        }
    }

    /// Two blocking streams joined to each other. Each reads end of input once the other is closed
    /// in every process, however that process ended.
    pub fn pair() -> Result<(Self, Self)> {
        os::socket::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    /// Fails with the socket's pending error, and clears it.
    pub fn take_error(&self) -> Result<()> {
        let (mut error, mut length) = (0u32, size_of::<u32>() as u32);
        let (fd, level, name) = (self.fd(), abi::SOL_SOCKET, abi::SO_ERROR);
        // SAFETY: the kernel writes at most `length` bytes of `error`, and `length` itself.
        unsafe { syscall!(getsockopt, fd, level, name, &mut error, &mut length) }?;
        if error == 0 { Ok(()) } else { Err(Errno(error)) }
    }

    /// Takes what has arrived. Zero means that the peer will send no more; it may still be reading.
    #[inline]
    pub fn receive(&self, buffer: &mut [u8]) -> Result<usize> {
        let length = buffer.len().min(LARGEST_TRANSFER);
        // SAFETY: the kernel writes at most `length` bytes of `buffer`.
        unsafe { syscall!(recvfrom, self.fd(), buffer, length) }
    }

    /// Copies as much of `bytes` as fits into the kernel's send buffer, and says how much that was.
    /// If the peer is gone this fails, where `write` would also raise SIGPIPE.
    #[inline]
    pub fn send(&self, bytes: &[u8]) -> Result<usize> {
        self.send_with(bytes, abi::MSG_NOSIGNAL)
    }

    /// Like [`send`](Self::send), but Linux keeps the bytes to share a packet with the next ones.
    pub fn send_prefix(&self, bytes: &[u8]) -> Result<usize> {
        self.send_with(bytes, abi::MSG_NOSIGNAL | os::socket::MORE_FOLLOWS)
    }

    #[inline]
    fn send_with(&self, bytes: &[u8], flags: u32) -> Result<usize> {
        let length = bytes.len().min(LARGEST_TRANSFER);
        // SAFETY: the kernel reads at most `length` bytes of `bytes`.
        unsafe { syscall!(sendto, self.fd(), bytes, length, flags) }
    }

    /// Sends up to `count` bytes of `file` from the page cache, with no copy through this process.
    /// Zero means that the file ends before `offset`. A vanished peer raises SIGPIPE.
    pub fn send_file(&self, file: &File, offset: u64, count: usize) -> Result<usize> {
        os::socket::send_file(self.fd(), file.fd(), offset, count)
    }

    /// Sends a FIN after whatever is queued. Reading goes on.
    pub fn shutdown_write(&self) -> Result<()> {
        // SAFETY: no memory is passed.
        unsafe { syscall!(shutdown, self.fd(), abi::SHUT_WR) }.map(drop)
    }

    /// Makes closing send a reset, which discards unsent bytes and leaves no TIME_WAIT behind.
    pub fn reset_on_close(&self) -> Result<()> {
        let (on, seconds) = (1i32, 0i32);
        set_option(self.fd(), abi::SOL_SOCKET, abi::SO_LINGER, [on, seconds])
    }

    /// Our end's address.
    pub fn local_address(&self) -> Result<SocketAddr> {
        RawAddress::local(self.fd())
    }

    /// The other end's address. This fails once the peer has reset.
    pub fn peer_address(&self) -> Result<SocketAddr> {
        RawAddress::peer(self.fd())
    }
}

fn tcp_socket(address: SocketAddr, mode: Mode) -> Result<OwnedFd> {
    let socket = os::socket::open(RawAddress::family(address), abi::SOCK_STREAM, mode)?;
    set_option(socket.fd(), abi::IPPROTO_TCP, abi::TCP_NODELAY, 1)?;
    Ok(socket)
}

pub(crate) fn set_option<T: Copy>(socket: Fd, level: u32, name: u32, value: T) -> Result<()> {
    // SAFETY: the kernel reads the size of `T` from `value`.
    unsafe { syscall!(setsockopt, socket, level, name, &value, size_of::<T>()) }.map(drop)
}

fn bind(socket: Fd, address: SocketAddr) -> Result<()> {
    let (address, length) = RawAddress::encode(address);
    // SAFETY: the kernel reads `length` bytes of `address`.
    unsafe { syscall!(bind, socket, &address, length) }.map(drop)
}

pub(crate) fn connect(socket: Fd, address: SocketAddr) -> Result<()> {
    let (address, length) = RawAddress::encode(address);
    // SAFETY: the kernel reads `length` bytes of `address`.
    unsafe { syscall!(connect, socket, &address, length) }.map(drop)
}

impl Deref for Listener {
    type Target = OwnedFd;

    fn deref(&self) -> &OwnedFd {
        &self.socket
    }
}

impl Deref for Stream {
    type Target = OwnedFd;

    #[inline]
    fn deref(&self) -> &OwnedFd {
        &self.0
    }
}

impl From<Listener> for OwnedFd {
    fn from(listener: Listener) -> Self {
        listener.socket
    }
}

impl From<Stream> for OwnedFd {
    fn from(stream: Stream) -> Self {
        stream.0
    }
}
