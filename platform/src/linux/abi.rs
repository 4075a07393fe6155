//! Linux's constants, and the check of the structs that both systems share.

pub(crate) use linux_raw_sys::errno::*;
pub(crate) use linux_raw_sys::general::*;
pub(crate) use linux_raw_sys::ioctl::{FIONBIO, TCGETS};
use linux_raw_sys::net::{self, sockaddr_in, sockaddr_in6};
pub(crate) use linux_raw_sys::net::{
    AF_INET, AF_INET6, AF_UNIX, IP_BIND_ADDRESS_NO_PORT, IPV6_V6ONLY, MSG_DONTWAIT, MSG_MORE,
    MSG_NOSIGNAL, MSG_WAITALL, SHUT_WR, SO_ERROR, SO_LINGER, SO_REUSEADDR, SO_REUSEPORT,
    SOCK_DGRAM, SOCK_STREAM, SOL_SOCKET, TCP_CONGESTION, TCP_NODELAY,
};

use crate::address::{IPV4_LENGTH, RawAddress};
use crate::limits::Limit;
use crate::poll::PollFd;
use crate::process::RawUsage;
use crate::select::FdSet;
use crate::time::{Timespec, Timeval};

pub(crate) const IPPROTO_IP: u32 = net::IPPROTO_IP as u32;
pub(crate) const IPPROTO_TCP: u32 = net::IPPROTO_TCP as u32;
pub(crate) const IPPROTO_IPV6: u32 = net::IPPROTO_IPV6 as u32;

assert_layout!(FdSet = __kernel_fd_set {});
assert_layout!(PollFd = pollfd { fd: fd, events: events, revents: revents });
assert_layout!(Timespec = __kernel_timespec { seconds: tv_sec, nanoseconds: tv_nsec });
assert_layout!(Timeval = __kernel_old_timeval { seconds: tv_sec, microseconds: tv_usec });
assert_layout!(Limit = rlimit { soft: rlim_cur, hard: rlim_max });
assert_layout!(
    RawUsage = rusage { user: ru_utime, system: ru_stime, voluntary_switches: ru_nvcsw }
);
assert_layout!(
    RawAddress = sockaddr_in6 {
        head: sin6_family,
        port: sin6_port,
        ipv4_or_flow: sin6_flowinfo,
        ipv6: sin6_addr,
        scope: sin6_scope_id,
    }
);
const _: () = assert!(IPV4_LENGTH == size_of::<sockaddr_in>());
