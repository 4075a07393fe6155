//! Each call's arguments and results, in words. Calls that one system alone has are in that
//! system's `trace.rs`.
//!
//! Arguments that are always null or zero here are left out.

use core::fmt::{self, Display, from_fn};

use super::show::{Call, Names, data, flags, joined, named, names, number, timeout, typed_flags};
use crate::address::Sockaddr;
use crate::limits::Rlimit;
use crate::os::{self, abi};
use crate::poll::{PollFd, PollFlags};
use crate::process::WaitStatus;
use crate::select::FdSet;
use crate::signal::Signal;
use crate::timeout::Timeval;

const REQUESTS: Names = &[
    (abi::FIONBIO, "FIONBIO"),
    (os::io::TCGETS, "get a terminal's settings"),
    (os::inspect::TIOCGWINSZ, "TIOCGWINSZ"),
];

/// What goes between the brackets.
pub(super) fn arguments(call: &Call) -> impl Display {
    let fd = call.int(0);
    // SAFETY: each arm reads the arguments as the types that its calls take.
    from_fn(move |out| unsafe {
        if let Some(shown) = os::trace::arguments(call, out) {
            return shown;
        }
        match call.name {
            "read" | "recvfrom" => write!(out, "{fd}, room for {}", call.word(2)),
            "pread" | "pread64" => {
                write!(out, "{fd}, room for {}, at {}", call.word(2), call.word(3))
            }
            "write" | "sendto" => {
                write!(out, "{fd}, {}, {}", data(call.array(1, call.word(2))), call.word(2))?;
                if call.name == "sendto" {
                    write!(out, ", {}", flags(call.bits(3), os::trace::SEND_FLAGS))
                } else {
                    Ok(())
                }
            }
            "close" | "accept" | "getsockname" | "getpeername" | "fstat" | "fstat64"
            | "getdents64" | "getdirentries64" | "exit" | "exit_group" => write!(out, "{fd}"),
            "listen" | "dup2" | "dup3" | "setpgid" | "munmap" => call.numbers(2).fmt(out),
            "pwrite" | "pwrite64" => write!(out, "{fd}, {} bytes", call.bits(2)),
            "openat" | "unlinkat" | "readlinkat" | "newfstatat" | "fstatat" | "fstatat64" => {
                write!(
                    out,
                    "{}, {}",
                    named(call.bits(0), &[(abi::AT_FDCWD as u32, "AT_FDCWD")]),
                    call.path(1)
                )
            }
            "execve" | "chdir" => call.path(0).fmt(out),
            "ioctl" => write!(out, "{fd}, {}", named(call.bits(1), REQUESTS)),
            "fcntl" => write!(
                out,
                "{fd}, {}, {}",
                named(call.bits(1), os::trace::FCNTL_COMMANDS),
                number(call.word(2))
            ),

            "socket" | "socketpair" => {
                let kind = flags(call.bits(1), os::trace::SOCKET_KINDS);
                write!(out, "{}, {kind}", named(call.bits(0), names![AF_UNIX, AF_INET, AF_INET6]))
            }
            "bind" | "connect" => write!(out, "{fd}, {}", address(call.value(1))),
            "setsockopt" => write!(out, "{fd}, {}, {}", option(call), call.array::<i32>(3, 1)[0]),
            "getsockopt" => write!(out, "{fd}, {}", option(call)),
            "shutdown" => write!(out, "{fd}, {}", named(call.bits(1), names![SHUT_WR])),

            "select" => {
                let wait = timeout(call.value::<Timeval>(4).map(|time| time.duration()));
                write!(out, "nfds {fd}, {}, {wait}", sets(call))
            }
            "pselect6" => write!(out, "nfds {fd}, {}, {}", sets(call), call.timespec(4)),
            "poll" => {
                write!(out, "{}, {}", entries(call, |entry| entry.events), call.milliseconds(2))
            }
            "ppoll" => write!(out, "{}, {}", entries(call, |entry| entry.events), call.timespec(2)),

            "wait4" => {
                let whom = named(call.bits(0), &[(u32::MAX, "any child")]);
                write!(out, "{whom}, {}", flags(call.bits(2), names![WNOHANG]))
            }
            "kill" => write!(out, "{fd}, {:?}", Signal(call.bits(1))),
            "sigaction" | "rt_sigaction" => {
                write!(out, "{:?}", Signal(call.bits(0)))?;
                call.value::<os::signal::Sigaction>(1).map_or(Ok(()), |action| {
                    let handler =
                        ["default", "ignore"].get(action.sa_handler).unwrap_or(&"a handler");
                    write!(
                        out,
                        ", {handler}, {}",
                        flags(action.sa_flags as _, os::trace::SIGNAL_FLAGS)
                    )
                })
            }
            "rt_sigprocmask" | "__pthread_sigmask" => {
                out.write_str(if call.value(1) == Some(&0u32) { "block none" } else { "block all" })
            }
            "setitimer" => {
                write!(out, "SIGALRM every {:?}", call.array::<Timeval>(1, 1)[0].duration())
            }
            "getrlimit" => named(call.bits(0), names![RLIMIT_NOFILE]).fmt(out),
            "setrlimit" => {
                write!(out, "{}, {}", named(call.bits(0), names![RLIMIT_NOFILE]), limit(call))
            }
            "mmap" => {
                write!(
                    out,
                    "{}, {}",
                    call.word(1),
                    flags(call.bits(3), names![MAP_SHARED, MAP_PRIVATE, MAP_ANONYMOUS])
                )?;
                if call.int(4) < 0 { Ok(()) } else { write!(out, ", fd {}", call.int(4)) }
            }
            _ => call.undecoded().fmt(out),
        }
    })
}

/// The result of a call that succeeded, and what it wrote.
pub(super) fn result_of(call: &Call, results: [usize; 2]) -> impl Display {
    let [result, _] = results;
    // SAFETY: each arm reads the arguments as the types that its calls take, and only as much of an
    // array as the result says was written.
    from_fn(move |out| unsafe {
        number(result).fmt(out)?;
        match call.name {
            "read" | "recvfrom" | "pread" | "pread64" if result == 0 => {
                out.write_str(": end of input")
            }
            "read" | "recvfrom" | "pread" | "pread64" => {
                write!(out, ": {}", data(call.array(1, result)))
            }
            "getsockname" | "getpeername" => write!(out, ": {}", address(call.value(1))),
            "socketpair" | "pipe2" => {
                let ends = call.array::<i32>(if call.name == "pipe2" { 0 } else { 3 }, 2);
                write!(out, ": fds {} and {}", ends[0], ends[1])
            }
            "select" | "pselect6" if result > 0 => write!(out, ": {}", sets(call)),
            "poll" | "ppoll" if result > 0 => {
                write!(out, ": {}", entries(call, |entry| entry.revents))
            }
            "wait4" if result == 0 => out.write_str(": none has ended"),
            "wait4" => write!(out, ": {}", WaitStatus::from_status(call.array::<u32>(1, 1)[0])),
            "getrlimit" => write!(out, ": {}", limit(call)),
            _ => os::trace::result_of(call, results, out).unwrap_or(Ok(())),
        }
    })
}

/// # Safety
///
/// The call must be `select` or `pselect6`.
unsafe fn sets(call: &Call) -> impl Display {
    // SAFETY: both calls take the two sets there.
    let [read, write] = [1, 2].map(|index| unsafe { call.value::<FdSet>(index) });
    let members = |set: Option<&FdSet>, out: &mut fmt::Formatter<'_>| {
        joined(" ", set.into_iter().flat_map(FdSet::iter)).fmt(out)
    };
    from_fn(move |out| {
        write!(
            out,
            "read {{{}}}, write {{{}}}",
            from_fn(|out| members(read, out)),
            from_fn(|out| members(write, out))
        )
    })
}

/// The entries whose `field` is not empty.
///
/// # Safety
///
/// The call must be `poll` or `ppoll`.
unsafe fn entries(call: &Call, field: fn(&PollFd) -> PollFlags) -> impl Display {
    // SAFETY: both calls take the array and its length first.
    let entries = unsafe { call.array::<PollFd>(0, call.word(1)) }
        .iter()
        .filter(move |entry| !field(entry).is_empty());
    let entries = entries.map(move |entry| {
        from_fn(move |out| write!(out, "{} {}", entry.fd, typed_flags(field(entry))))
    });
    from_fn(move |out| write!(out, "[{}]", joined(", ", entries.clone())))
}

/// # Safety
///
/// The call must be `getrlimit` or `setrlimit`.
unsafe fn limit(call: &Call) -> impl Display {
    // SAFETY: both calls take one `rlimit` there.
    let Rlimit { rlim_cur: soft, rlim_max: hard } = unsafe { &call.array(1, 1)[0] };
    from_fn(move |out| write!(out, "soft {soft}, hard {hard}"))
}

fn address(raw: Option<&Sockaddr>) -> impl Display {
    from_fn(move |out| match raw.map(Sockaddr::decode) {
        Some(Ok(address)) => address.fmt(out),
        _ => out.write_str("no address"),
    })
}

/// An option's number means something only within its level.
fn option(call: &Call) -> impl Display {
    let names: Names = match call.bits(1) {
        abi::SOL_SOCKET => names![SO_REUSEADDR, SO_REUSEPORT, SO_LINGER, SO_ERROR],
        abi::IPPROTO_TCP => names![TCP_NODELAY],
        abi::IPPROTO_IPV6 => names![IPV6_V6ONLY],
        _ => &[],
    };
    named(call.bits(2), names)
}
