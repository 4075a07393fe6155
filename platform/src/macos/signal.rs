//! Signals on macOS.
//!
//! The kernel never enters a handler. It enters a *trampoline*, given with each action, which calls
//! the handler and then asks `sigreturn` to restore the interrupted registers.

use super::abi;
use crate::Result;
use crate::process::{self, ExitCode};
use crate::signal::{Action, Handler, Signal};

/// `struct __sigaction`: C's `struct sigaction`, with the trampoline that libSystem would add.
#[repr(C)]
pub(crate) struct Sigaction {
    pub(crate) handler: usize,
    trampoline: unsafe extern "C" fn(Handler, u32, u32, usize, usize, usize) -> !,
    mask: u32,
    pub(crate) flags: u32,
}

/// The kind of context that the kernel saved: `UC_FLAVOR`.
const CONTEXT_STYLE: u32 = 30;

/// # Safety
///
/// Only the kernel may call this.
unsafe extern "C" fn trampoline(
    handler: Handler,
    _style: u32,
    signal: u32,
    _information: usize,
    context: usize,
    token: usize,
) -> ! {
    handler(signal);
    // SAFETY: this is the context that the kernel saved, with the token that proves it.
    let _ = unsafe { syscall!(sigreturn, context, CONTEXT_STYLE, token) };
    process::exit(ExitCode::FAILURE)
}

/// # Safety
///
/// A handler must be async-signal-safe.
pub(crate) unsafe fn set_action(signal: Signal, action: Action) -> Result<()> {
    let (handler, flags) = action.handler_and_flags();
    let action = Sigaction { handler, trampoline, mask: 0, flags };
    // SAFETY: the kernel reads one `Sigaction`, and the caller vouches for its handler.
    unsafe { syscall!(sigaction, signal.0, &action) }.map(drop)
}

/// Signal `n` is bit `n - 1`. Darwin's `sigprocmask` would change the mask of every thread.
pub(crate) fn set_mask(blocked: u64) -> Result<()> {
    // SAFETY: the kernel reads one 32-bit mask.
    unsafe { syscall!(__pthread_sigmask, abi::SIG_SETMASK, &(blocked as u32)) }.map(drop)
}
