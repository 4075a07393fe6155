//! Darwin's own calls, as `--trace` shows them.

use core::fmt::{self, Display, Formatter, from_fn};

use super::Sysno;
use super::kqueue::{Filter, Kevent, KeventFlags};
use crate::Errno;
use crate::trace::show::{Call, Names, joined, names, number, typed_flags};

pub(crate) const SEND_FLAGS: Names = names![MSG_NOSIGNAL];
pub(crate) const SIGNAL_FLAGS: Names = names![SA_NOCLDSTOP, SA_RESTART];
pub(crate) const FCNTL_COMMANDS: Names = names![F_SETFD];
pub(crate) const SOCKET_KINDS: Names = names![SOCK_STREAM, SOCK_DGRAM];

/// The pid and the thread's id, which on Darwin have nothing to do with each other.
pub(crate) fn speaker() -> impl Display {
    // SAFETY: no memory is passed.
    let ask = |call| unsafe { super::trap(call, [0; 6]) }.unwrap_or_default()[0];
    let (pid, thread) = (ask(Sysno::getpid), ask(Sysno::thread_selfid));
    from_fn(move |out| write!(out, "{pid}/{thread:x}"))
}

/// The trampoline's `sigreturn` is an ordinary call, and tells of itself.
pub(crate) fn leaving_handler() {}

pub(crate) fn may_sleep(_: &Call) -> bool {
    false
}

pub(crate) fn question(call: &Call, out: &mut Formatter<'_>) -> Option<fmt::Result> {
    let fd = call.int(0);
    // SAFETY: each arm reads the arguments as the types that its call takes.
    Some(unsafe {
        match call.name {
            "kevent" => {
                let changes =
                    joined(", ", call.array(1, call.word(2)).iter().map(|it| kevent(it, false)));
                write!(
                    out,
                    "{fd}, changes [{changes}], room for {}, {}",
                    call.int(4),
                    call.timespec(5)
                )
            }
            "sendfile" => write!(
                out,
                "from {fd}, to {}, at {}, {}",
                call.int(1),
                call.word(2),
                call.array::<u64>(3, 1)[0]
            ),
            "gettimeofday" => out.write_str(if call.word(2) == 0 {
                "the time of day"
            } else {
                "the monotonic clock"
            }),
            "sysctl" => write!(out, "{:?}", call.array::<i32>(0, call.word(1))),
            "sigreturn" => Ok(()),
            _ => return None,
        }
    })
}

pub(crate) fn answer(
    call: &Call,
    [first, second]: [usize; 2],
    out: &mut Formatter<'_>,
) -> Option<fmt::Result> {
    // SAFETY: each arm reads what its call has written.
    Some(unsafe {
        match call.name {
            "kevent" if first > 0 => write!(
                out,
                ": [{}]",
                joined(", ", call.array(3, first).iter().map(|it| kevent(it, true)))
            ),
            "sendfile" => write!(out, ": sent {}", call.array::<u64>(3, 1)[0]),
            "pipe" => write!(out, ": fds {first} and {second}"),
            "fork" if second != 0 => {
                out.write_str(", and 1 in the second register: this is the child")
            }
            _ => return None,
        }
    })
}

fn kevent(event: &Kevent, is_answer: bool) -> impl Display {
    from_fn(move |out| {
        let filter = if event.filter == Filter::READ { "EVFILT_READ" } else { "EVFILT_WRITE" };
        write!(out, "{{{} {filter} {}", event.fd(), typed_flags(event.flags))?;
        if event.flags.contains(KeventFlags::EV_ERROR) {
            write!(out, ", {:?}", Errno(event.data as u32))?;
        } else if is_answer {
            write!(out, ", data {}", event.data)?;
        }
        write!(out, ", udata {}}}", number(event.udata as usize))
    })
}
