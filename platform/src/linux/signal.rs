//! Signals on Linux.
//!
//! The kernel saves the interrupted registers on the stack and enters the handler directly, with
//! the *restorer* as its return address. The restorer's one job is to call `rt_sigreturn`.

use super::{abi, cpu};
use crate::Result;
use crate::signal::{Action, Signal};

/// The kernel's `struct sigaction`, which is not laid out as libc's is.
#[repr(C)]
pub(crate) struct Sigaction {
    pub(crate) handler: usize,
    pub(crate) flags: u64,
    restorer: extern "C" fn(),
    mask: u64,
}

assert_layout!(
    Sigaction = abi::kernel_sigaction {
        handler: sa_handler_kernel,
        flags: sa_flags,
        restorer: sa_restorer,
        mask: sa_mask,
    }
);

const MASK_BYTES: usize = size_of::<u64>();

/// # Safety
///
/// A handler must be async-signal-safe.
pub(crate) unsafe fn set_action(signal: Signal, action: Action) -> Result<()> {
    let (handler, flags) = action.handler_and_flags();
    let action = Sigaction {
        handler,
        flags: (flags | abi::SA_RESTORER).into(),
        restorer: cpu::return_from_handler,
        mask: 0,
    };
    // SAFETY: the kernel reads one `Sigaction`, and the caller vouches for its handler.
    unsafe { syscall!(rt_sigaction, signal.0, &action, 0, MASK_BYTES) }.map(drop)
}

/// Signal `n` is bit `n - 1`. The mask is the calling thread's own.
pub(crate) fn set_mask(blocked: u64) -> Result<()> {
    // SAFETY: the kernel reads one mask.
    unsafe { syscall!(rt_sigprocmask, abi::SIG_SETMASK, &blocked, 0, MASK_BYTES) }.map(drop)
}
