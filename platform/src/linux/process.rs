//! Processes on Linux.

use super::cpu;
use crate::Result;
use crate::process::{ForkResult, Pid};

/// `PID_MAX_LIMIT`: `kernel.pid_max` cannot be set higher.
pub(crate) const PID_LIMIT: usize = 1 << 22;

/// The child knows itself by a result of zero.
pub(crate) fn fork() -> Result<ForkResult> {
    Ok(match cpu::fork()? {
        0 => ForkResult::Child,
        pid => ForkResult::Parent(Pid(pid as i32)),
    })
}

/// The call named `exit` ends one thread. C's `_exit` is `exit_group`.
pub(crate) fn exit(code: u32) {
    // SAFETY: no memory is passed.
    let _ = unsafe { syscall!(exit_group, code) };
}

pub(crate) fn sched_yield() {
    // SAFETY: no memory is passed.
    let _ = unsafe { syscall!(sched_yield) };
}

/// An involuntary switch is a preemption, which is no sleep.
pub(crate) fn sleeps(voluntary_switches: u64, _involuntary_switches: u64) -> u64 {
    voluntary_switches
}

pub(crate) fn die_with_parent() -> Result<()> {
    const PR_SET_PDEATHSIG: u32 = 1;
    // SAFETY: no memory is passed.
    unsafe { syscall!(prctl, PR_SET_PDEATHSIG, super::abi::SIGKILL) }.map(drop)
}
