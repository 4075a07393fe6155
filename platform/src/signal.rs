//! Signals: what happens when one arrives, and which are held back.
//!
//! A handler interrupts its thread between any two instructions, perhaps inside the allocator. So
//! it may use atomics and raw syscalls, and nothing that allocates or locks.

use core::fmt;

use crate::os::{self, abi};
use crate::{Result, trace};

/// A signal. Most numbers differ between the systems, so compare by name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signal(pub(crate) u32);

macro_rules! signals {
    ($($name:ident $meaning:literal,)*) => {
        impl Signal {
            $(#[doc = $meaning] pub const $name: Self = Self(abi::$name);)*
        }

        impl fmt::Debug for Signal {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => out.write_str(stringify!($name)),)*
                    Self(number) => write!(out, "signal {number}"),
                }
            }
        }
    };
}

signals! {
    SIGHUP "The terminal has gone.",
    SIGINT "Ctrl-C.",
    SIGQUIT "Ctrl-backslash.",
    SIGKILL "Ends the process. It cannot be caught.",
    SIGSEGV "A bad memory access.",
    SIGPIPE "A write to a pipe or socket that nobody will read.",
    SIGALRM "The interval timer.",
    SIGTERM "A request to stop.",
    SIGSTOP "Suspends the process. It cannot be caught.",
    SIGCONT "Resumes the process.",
    SIGCHLD "A child has ended.",
    SIGXFSZ "A write past the limit on a file's size.",
    SIGWINCH "The terminal has changed size.",
    SIGUSR1 "For the program's own use.",
    SIGUSR2 "For the program's own use.",
}

/// What a signal does.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// `SIG_DFL`: for most signals, the end of the process.
    Default,
    /// `SIG_IGN`. Unlike a handler, this is inherited across exec.
    Ignore,
    /// The signal is blocked while its own handler runs. Without `SA_RESTART` among the flags, a
    /// syscall that the handler interrupts fails with `EINTR`.
    Handle {
        /// `sa_handler`.
        handler: Handler,
        /// `sa_flags`.
        flags: SaFlags,
    },
}

/// A signal handler. It is given the signal's number.
pub type Handler = extern "C" fn(signal: u32);

bitflags::bitflags! {
    /// The `sa_flags` of a [`Handler`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct SaFlags: u32 {
        /// The kernel makes most interrupted calls again, in place of failing them with `EINTR`.
        const SA_RESTART = abi::SA_RESTART;
        /// SIGCHLD is sent only for a child that has ended, and not for one that is suspended.
        const SA_NOCLDSTOP = abi::SA_NOCLDSTOP;
    }
}

impl Action {
    /// `sa_handler` and `sa_flags`. The addresses 0 and 1 are `SIG_DFL` and `SIG_IGN`.
    pub(crate) fn handler_and_flags(self) -> (usize, u32) {
        match self {
            Self::Default => (0, 0),
            Self::Ignore => (1, 0),
            Self::Handle { handler, flags } => (handler as usize, flags.bits()),
        }
    }
}

impl Signal {
    /// The signals that both systems have a number for.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (1..32).map(Self)
    }

    /// Sets what the signal does.
    ///
    /// # Safety
    ///
    /// A handler must be async-signal-safe, as the top of this file describes.
    ///
    /// <https://man7.org/linux/man-pages/man2/sigaction.2.html>
    pub unsafe fn sigaction(self, action: Action) -> Result<()> {
        let action = trace::handlers::announced(self, action);
        // SAFETY: the caller vouches for the handler.
        unsafe { os::signal::sigaction(self, action) }.map(drop)
    }

    /// Whether the kernel discards this signal, as `nohup` arranges for SIGHUP.
    ///
    /// <https://man7.org/linux/man-pages/man2/sigaction.2.html>
    pub fn is_ignored(self) -> Result<bool> {
        Ok(os::signal::current_handler(self)? == Action::Ignore.handler_and_flags().0)
    }

    /// Has the kernel discard this signal.
    ///
    /// <https://man7.org/linux/man-pages/man2/sigaction.2.html>
    pub fn ignore(self) -> Result<()> {
        // SAFETY: there is no handler.
        unsafe { self.sigaction(Action::Ignore) }
    }

    /// Gives this signal its default effect again.
    ///
    /// <https://man7.org/linux/man-pages/man2/sigaction.2.html>
    pub fn reset(self) -> Result<()> {
        // SAFETY: there is no handler.
        unsafe { self.sigaction(Action::Default) }
    }
}

/// Keeps every signal away from the calling thread.
///
/// <https://man7.org/linux/man-pages/man2/sigprocmask.2.html>
pub fn block_all() -> Result<()> {
    os::signal::set_mask(!0)
}

/// Lets every signal reach the calling thread. A mask is inherited across fork and exec.
///
/// <https://man7.org/linux/man-pages/man2/sigprocmask.2.html>
pub fn unblock_all() -> Result<()> {
    os::signal::set_mask(0)
}
