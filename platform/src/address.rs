//! Socket addresses as the kernel lays them out.
//!
//! Only the first two bytes differ between the systems: Linux has a 16-bit family there, and
//! macOS a length byte (`sin_len`) and then a family byte. Ports and addresses are big-endian.

use core::net::{SocketAddr, SocketAddrV6};

use crate::os::abi::{self, FamilyField};
use crate::{Errno, Result};

/// `struct sockaddr_in`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct SockaddrIn {
    pub(crate) sin_family: FamilyField,
    pub(crate) sin_port: [u8; 2],
    pub(crate) sin_addr: [u8; 4],
    sin_zero: [u8; 8],
}

/// `struct sockaddr_in6`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct SockaddrIn6 {
    pub(crate) sin6_family: FamilyField,
    pub(crate) sin6_port: [u8; 2],
    pub(crate) sin6_flowinfo: u32,
    pub(crate) sin6_addr: [u8; 16],
    pub(crate) sin6_scope_id: u32,
}

/// Room for either. Both begin with the family, which says which this is.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) union Sockaddr {
    v4: SockaddrIn,
    v6: SockaddrIn6,
}

impl Sockaddr {
    /// All zero, for the kernel to fill in. Every `Sockaddr` begins as this, so none has a byte
    /// that is uninitialised.
    pub(crate) fn zeroed() -> Self {
        Self { v6: SockaddrIn6::default() }
    }

    pub(crate) fn family(address: SocketAddr) -> u32 {
        if address.is_ipv4() { abi::AF_INET } else { abi::AF_INET6 }
    }

    /// The struct, and its length. macOS accepts only the exact one.
    pub(crate) fn encode(address: SocketAddr) -> (Self, usize) {
        let length =
            if address.is_ipv4() { size_of::<SockaddrIn>() } else { size_of::<SockaddrIn6>() };
        let family = FamilyField::new(Self::family(address), length);
        let port = address.port().to_be_bytes();
        let mut encoded = Self::zeroed();
        match address {
            SocketAddr::V4(address) => {
                encoded.v4 = SockaddrIn {
                    sin_family: family,
                    sin_port: port,
                    sin_addr: address.ip().octets(),
                    sin_zero: [0; 8],
                };
            }
            SocketAddr::V6(address) => {
                encoded.v6 = SockaddrIn6 {
                    sin6_family: family,
                    sin6_port: port,
                    sin6_flowinfo: 0,
                    sin6_addr: address.ip().octets(),
                    sin6_scope_id: address.scope_id(),
                };
            }
        }
        (encoded, length)
    }

    pub(crate) fn decode(&self) -> Result<SocketAddr> {
        // SAFETY: both structs are all integers, and each is read only as far as it was written.
        unsafe {
            let port = u16::from_be_bytes(self.v4.sin_port);
            match self.v4.sin_family.family() {
                abi::AF_INET => Ok((self.v4.sin_addr, port).into()),
                abi::AF_INET6 => {
                    let SockaddrIn6 { sin6_addr, sin6_scope_id, .. } = self.v6;
                    Ok(SocketAddrV6::new(sin6_addr.into(), port, 0, sin6_scope_id).into())
                }
                _ => Err(Errno::EAFNOSUPPORT),
            }
        }
    }
}
