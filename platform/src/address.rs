//! Socket addresses as the kernel lays them out.
//!
//! Only the first two bytes differ between the systems: Linux has a 16-bit family there, and
//! macOS a length byte (`sa_len`) and then a family byte.

use core::net::{SocketAddr, SocketAddrV6};

use crate::kernel::{self, Argument};
use crate::os::{self, Sysno, abi};
use crate::{Errno, Fd, Result};

/// `struct sockaddr_in6`, whose first 16 bytes also serve as a `struct sockaddr_in`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct RawAddress {
    pub(crate) head: [u8; 2],
    /// Big-endian, as are the addresses.
    pub(crate) port: [u8; 2],
    pub(crate) ipv4_or_flow: [u8; 4],
    pub(crate) ipv6: [u8; 16],
    pub(crate) scope: u32,
}

/// The size of `struct sockaddr_in`. macOS accepts no other length for IPv4.
pub(crate) const IPV4_LENGTH: usize = 16;

impl RawAddress {
    pub(crate) fn family(address: SocketAddr) -> u32 {
        if address.is_ipv4() { abi::AF_INET } else { abi::AF_INET6 }
    }

    /// The struct, and how much of it counts.
    pub(crate) fn encode(address: SocketAddr) -> (Self, usize) {
        let mut raw = Self::default();
        let length = match address {
            SocketAddr::V4(address) => {
                raw.ipv4_or_flow = address.ip().octets();
                IPV4_LENGTH
            }
            SocketAddr::V6(address) => {
                (raw.ipv6, raw.scope) = (address.ip().octets(), address.scope_id());
                size_of::<Self>()
            }
        };
        raw.head = os::socket::address_head(Self::family(address), length);
        raw.port = address.port().to_be_bytes();
        (raw, length)
    }

    pub(crate) fn decode(&self) -> Result<SocketAddr> {
        let port = u16::from_be_bytes(self.port);
        match os::socket::address_family(self.head) {
            abi::AF_INET => Ok((self.ipv4_or_flow, port).into()),
            abi::AF_INET6 => Ok(SocketAddrV6::new(self.ipv6.into(), port, 0, self.scope).into()),
            _ => Err(Errno::EAFNOSUPPORT),
        }
    }

    pub(crate) fn local(socket: Fd) -> Result<SocketAddr> {
        Self::ask(Sysno::getsockname, socket)
    }

    pub(crate) fn peer(socket: Fd) -> Result<SocketAddr> {
        Self::ask(Sysno::getpeername, socket)
    }

    fn ask(call: Sysno, socket: Fd) -> Result<SocketAddr> {
        let (mut raw, mut length) = (Self::default(), size_of::<Self>() as u32);
        let arguments = [socket.word(), (&mut raw).word(), (&mut length).word()];
        // SAFETY: both calls write at most `length` bytes of `raw`, and `length` itself.
        unsafe { kernel::call(call, kernel::registers(arguments)) }?;
        raw.decode()
    }
}
