//! Printing each syscall as it is made, for a reader without strace or dtruss.
//!
//! ```text
//! [4242] select(nfds 5, read {3 4}, write {}, forever) ...
//! [4242] ... select = 1: read {4}, write {}
//! [4242] recvfrom(4, room for 262144) = 6: "hello\n"
//! ```
//!
//! A call that may sleep takes two lines, so that it shows while it does. Any other takes one.
//!
//! A line is put together on the stack and leaves in one write that bypasses `kernel::call`. So
//! this is safe in a signal handler and in a forked child, and it leaves the errno cell alone. When
//! it is off, it costs each call one load and one branch.

mod calls;
pub(crate) mod show;

use core::fmt::{self, Display, Write};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::show::Call;
use crate::kernel::{self, Argument};
use crate::os::{self, Sysno, abi};
use crate::signal::Signal;
use crate::{Errno, Fd, Result, stop};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// From now on every syscall of this process, its threads and its forks goes to standard error.
pub fn enable() {
    IS_ON.store(true, Relaxed);
}

/// For a child whose standard error is about to become somebody's input.
pub(crate) fn disable() {
    note("--- standard error is redirected, so this process's trace ends ---");
    IS_ON.store(false, Relaxed);
}

#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Makes a call, and tells of it.
///
/// # Safety
///
/// As for [`kernel::call`].
#[cold]
#[inline(never)]
pub(crate) unsafe fn call(number: Sysno, arguments: [usize; 6]) -> Result<[usize; 2]> {
    // SAFETY: the caller vouches for the arguments.
    let call = unsafe { Call::new(number, arguments) };
    // The question is taken down first, because the kernel may write its answer over it.
    let mut line = Line::new();
    let _ = write!(line, "{}({})", call.name, calls::question(&call));
    if takes_two_lines(&call) {
        let _ = line.write_str(" ...");
        line.print();
        line = Line::new();
        let _ = write!(line, "... {}", call.name);
    }
    // SAFETY: as above.
    let results = unsafe { os::trap(number, arguments) };
    let _ = match results {
        Ok(results) => write!(line, " = {}", calls::answer(&call, results)),
        Err(error) => write!(line, " = {error:?}"),
    };
    line.print();
    results
}

/// Tells of something that is no call through [`kernel::call`].
#[inline]
pub(crate) fn note(what: impl Display) {
    #[cold]
    fn print(what: &dyn Display) {
        let mut line = Line::new();
        let _ = write!(line, "{what}");
        line.print();
    }
    if is_on() {
        print(&what);
    }
}

/// Runs a signal handler's body between a line for the signal and one for the way back.
pub(crate) fn handler(signal: Signal, body: impl FnOnce()) {
    note(format_args!("--- {signal:?}: the handler runs ---"));
    body();
    os::trace::leaving_handler();
}

fn takes_two_lines(call: &Call) -> bool {
    match call.name {
        "select" | "pselect6" | "poll" | "ppoll" | "epoll_wait" | "epoll_pwait"
        | "epoll_pwait2" | "kevent" | "ulock_wait" | "execve" | "exit" | "exit_group"
        | "sigreturn" => true,
        "accept" | "accept4" | "connect" | "read" | "recvfrom" => {
            let arguments = kernel::registers([call.word(0), abi::F_GETFL as usize]);
            // SAFETY: no memory is passed.
            let flags = unsafe { os::trap(Sysno::fcntl, arguments) };
            flags.is_ok_and(|[flags, _]| flags as u32 & abi::O_NONBLOCK == 0)
        }
        // These return twice.
        "fork" | "clone" => true,
        "wait4" => call.bits(2) & abi::WNOHANG == 0,
        _ => os::trace::may_sleep(call),
    }
}

/// Text on the stack. It is as long as macOS keeps whole in a pipe, and cut short beyond that.
struct Line {
    bytes: [u8; Self::CAPACITY],
    length: usize,
}

impl Line {
    const CAPACITY: usize = 512;
    /// Kept free for who is speaking, which after a fork is known only at the end.
    const MARGIN: usize = 32;

    fn new() -> Self {
        Self { bytes: [0; Self::CAPACITY], length: 0 }
    }

    fn print(&self) {
        let mut whole = Self::new();
        let _ = write!(whole, "[{}] ", os::trace::speaker());
        let end = whole.length + self.length;
        whole.bytes[whole.length..end].copy_from_slice(&self.bytes[..self.length]);
        whole.bytes[end] = b'\n';
        let mut rest = &whole.bytes[..=end];
        while !rest.is_empty() {
            let arguments = kernel::registers([Fd::STDERR.word(), rest.word(), rest.len()]);
            // SAFETY: the kernel reads `rest`.
            match unsafe { os::trap(Sysno::write, arguments) } {
                Ok([count, _]) => rest = &rest[count..],
                Err(Errno::EINTR | Errno::EAGAIN) if !stop::is_overdue() => {}
                Err(_) => return,
            }
        }
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.len().min(Self::CAPACITY - Self::MARGIN - self.length);
        self.bytes[self.length..][..fits].copy_from_slice(&text.as_bytes()[..fits]);
        self.length += fits;
        Ok(())
    }
}
