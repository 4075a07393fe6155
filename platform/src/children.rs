//! Child processes: making them, reaping them, and leaving none behind.
//!
//! A child that has ended stays a zombie, holding its pid, until its parent collects it with
//! `wait4`. Everything that the SIGCHLD handler touches here is an atomic.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::os::{self, abi};
use crate::process::{self, Ending, ExitCode, Pid};
use crate::signal::{Action, Signal};
use crate::{Errno, Fd, Result, fd, memory, stop};

/// A bit for each pid that may be a living child, or null before the first fork. It is in shared
/// memory, because each child would otherwise keep a copy of the page that its bit is in.
///
/// A child can be reaped before `fork` has returned to set its bit, and children's children are in
/// here too. So a bit proves nothing, and [`signal_all`] asks the kernel before it trusts one.
static MAYBE_ALIVE: AtomicPtr<AtomicU64> = AtomicPtr::new(ptr::null_mut());
const WORDS: usize = os::process::PID_LIMIT / 64;

static REAPED: AtomicU64 = AtomicU64::new(0);

const ANY_CHILD: Pid = Pid(-1);

/// Which of the two processes a [`fork`] has returned in.
pub enum Side {
    /// The original, with the id of the copy.
    Parent(Pid),
    /// The copy. It should leave by [`process::exit`].
    Child,
}

/// Copies the process: its memory page by page as either side writes, and its descriptors, which
/// refer to the same open files. A connection ends only when both sides have closed it.
///
/// Only the calling thread is copied. If another held the allocator's lock, it stays locked, and
/// on macOS the child cannot start threads.
pub fn fork() -> Result<Side> {
    if maybe_alive().is_empty() {
        let table = memory::shared_counters(WORDS)?.as_ptr().cast_mut();
        // If another thread was first, its table is the one.
        let _ = MAYBE_ALIVE.compare_exchange(ptr::null_mut(), table, Release, Relaxed);
    }
    let side = os::process::fork()?;
    if let Side::Parent(pid) = side {
        mark(pid, true);
    }
    Ok(side)
}

/// Runs `work` in a child that has only the standard descriptors and those to `keep`, and in which
/// SIGCHLD has its default action. `work` must use no other descriptor.
pub fn fork_apart(keep: &[Fd], work: impl FnOnce() -> ExitCode) -> Result<Pid> {
    if let Side::Parent(pid) = fork()? {
        return Ok(pid);
    }
    // SAFETY: this never returns to the owners of the other descriptors.
    unsafe { fd::close_all_except(keep) };
    let _ = Signal::SIGCHLD.reset();
    process::exit(work())
}

fn maybe_alive() -> &'static [AtomicU64] {
    let table = MAYBE_ALIVE.load(Acquire);
    // SAFETY: it is null, or the `WORDS` counters that `fork` put there for good.
    if table.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(table, WORDS) } }
}

fn mark(pid: Pid, is_alive: bool) {
    let (index, bit) = (pid.0 as usize / 64, 1 << (pid.0 % 64));
    match maybe_alive().get(index) {
        Some(word) if is_alive => word.fetch_or(bit, Relaxed),
        Some(word) => word.fetch_and(!bit, Relaxed),
        None => 0,
    };
}

/// `wait4`. With `WNOHANG`, `None` means that the child, or every child, is still running.
fn reap(which: Pid, flags: u32) -> Result<Option<Ending>> {
    let mut status = 0u32;
    // SAFETY: the kernel writes one `int`.
    let pid = unsafe { syscall!(wait4, which.0, &mut status, flags) }?;
    if pid == 0 {
        return Ok(None);
    }
    mark(Pid(pid as i32), false);
    REAPED.fetch_add(1, Relaxed);
    Ok(Some(Ending::from_status(status)))
}

/// Reaps this child if it has ended.
pub fn try_wait(child: Pid) -> Result<Option<Ending>> {
    reap(child, abi::WNOHANG)
}

/// Sleeps until this child has ended, and reaps it.
pub fn wait(child: Pid) -> Result<Ending> {
    loop {
        match reap(child, 0) {
            Ok(Some(ending)) => return Ok(ending),
            Ok(None) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error),
        }
    }
}

/// From now on a SIGCHLD handler reaps each child as it ends.
///
/// `SA_NOCLDSTOP` spares us the signal for a child that is only suspended. There is no
/// `SA_RESTART`, so a blocking `accept` fails with `EINTR` each time, for all to see.
pub fn reap_on_sigchld() -> Result<()> {
    let (handler, flags) = (on_sigchld as _, abi::SA_NOCLDSTOP);
    // SAFETY: the handler uses atomics and one raw syscall.
    unsafe { Signal::SIGCHLD.set_action(Action::Handle { handler, flags }) }
}

/// Signals do not queue: one SIGCHLD may stand for many children, hence the loop. Its last `wait4`
/// fails with `ECHILD` when none is left, hence the saving of errno.
extern "C" fn on_sigchld(_: u32) {
    let reap_all = || while let Ok(Some(_)) = reap(ANY_CHILD, abi::WNOHANG) {};
    crate::trace::handler(Signal::SIGCHLD, || Errno::preserved(reap_all));
}

/// How many children have been reaped.
pub fn reaped() -> u64 {
    REAPED.load(Relaxed)
}

/// Returns when no child is left. Once a stop is requested they get SIGTERM, and SIGKILL when it
/// is overdue.
pub fn wait_for_all() {
    if maybe_alive().is_empty() {
        return;
    }
    // With the handler gone no pid is freed behind our back, so none can be a stranger's by the
    // time it is signalled.
    let _ = Signal::SIGCHLD.reset();
    let mut asked = false;
    loop {
        if stop::is_overdue() {
            signal_all(Signal::SIGKILL);
        } else if stop::is_requested() && !core::mem::replace(&mut asked, true) {
            signal_all(Signal::SIGTERM);
        }
        if reap(ANY_CHILD, 0).is_err_and(|error| error != Errno::EINTR) {
            return;
        }
    }
}

/// Signals each living child, and its whole process group if it leads one.
fn signal_all(signal: Signal) {
    for (index, word) in maybe_alive().iter().enumerate() {
        let word = word.load(Relaxed);
        for bit in (0..64).take_while(|_| word != 0).filter(|bit| word >> bit & 1 == 1) {
            let child = Pid((index * 64 + bit) as i32);
            if try_wait(child) == Ok(None) && child.signal_group(signal).is_err() {
                let _ = child.signal(signal);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs in a child, where no other test's thread can take the signal or fail a call.
    fn errno_survives_a_reaping() -> Result<bool> {
        reap_on_sigchld()?;
        let (gate, opener) = crate::pipe(crate::Mode::Blocking)?;
        let reaped_before = reaped();
        fork_apart(&[gate.fd()], || ExitCode(gate.read(&mut [0]).is_err().into()))?;
        let failure = Fd::from_raw(-1).read(&mut [0]);
        drop(opener);
        while reaped() == reaped_before {
            process::yield_cpu();
        }
        Ok(failure == Err(Errno::EBADF) && Errno::last() == Some(Errno::EBADF))
    }

    #[test]
    fn the_sigchld_handler_restores_errno() {
        let verdict = || ExitCode((errno_survives_a_reaping() != Ok(true)).into());
        let ending = fork_apart(&[], verdict).and_then(wait);
        assert_eq!(ending, Ok(Ending::Exited(ExitCode::SUCCESS)));
    }
}
