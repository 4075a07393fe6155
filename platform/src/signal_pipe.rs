//! Signals as events: the handler writes a byte to a pipe, which any selector can wait for.
//!
//! `signalfd` would need the signal blocked in every thread, which a library cannot arrange, and
//! kqueue's filter is of no use to `select`. A handler works whichever thread the kernel picks.

use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

use crate::os::signal::{self as os, SavedAction};
use crate::signal::{Action, SaFlags, Signal};
use crate::trace::line;
use crate::{Errno, Fd, Mode, OwnedFd, Result, pipe, process};

const NO_PIPE: i32 = -1;

/// By signal, the end that the handler writes to.
static WRITE_ENDS: [AtomicI32; 32] = [const { AtomicI32::new(NO_PIPE) }; 32];
static HANDLERS_RUNNING: AtomicU32 = AtomicU32::new(0);

/// Catches one signal for as long as it lives, and then puts the earlier action back.
pub struct SignalPipe {
    signal: Signal,
    earlier: SavedAction,
    read_end: OwnedFd,
    _write_end: OwnedFd,
}

impl SignalPipe {
    /// A process has one action for each signal, so a second pipe for it fails with `EBUSY`.
    /// A signal that cannot be caught, or returned from, fails with `EINVAL`.
    pub fn new(signal: Signal) -> Result<Self> {
        let place = WRITE_ENDS.get(signal.0 as usize).filter(|_| signal != Signal::SIGSEGV);
        let place = place.ok_or(Errno::EINVAL)?;
        let (read_end, write_end) = pipe(Mode::NonBlocking)?;
        place.compare_exchange(NO_PIPE, write_end.raw(), SeqCst, SeqCst).or(Err(Errno::EBUSY))?;
        // The program's other threads should not have to expect `EINTR`.
        let action = Action::Handle { handler: on_signal, flags: SaFlags::SA_RESTART };
        // SAFETY: the handler uses atomics and one raw syscall.
        let earlier = unsafe { os::sigaction(signal, action) };
        let earlier = earlier.inspect_err(|_| place.store(NO_PIPE, SeqCst))?;
        Ok(Self { signal, earlier, read_end, _write_end: write_end })
    }

    /// Readable while an arrival has not been taken.
    pub fn fd(&self) -> Fd {
        self.read_end.fd()
    }

    /// Takes one arrival, if there is any. Signals that come close together may arrive as one.
    pub fn take(&self) -> bool {
        self.read_end.read(&mut [0]) == Ok(1)
    }
}

/// For a child that is about to close the pipes, and whose handlers would then write to whatever
/// took their numbers. Those signals get their default action.
pub(crate) fn forget_all() {
    for (signal, write_end) in (0..).zip(&WRITE_ENDS) {
        if write_end.swap(NO_PIPE, SeqCst) != NO_PIPE {
            let _ = Signal(signal).reset();
        }
    }
    // A handler that another thread was running at the fork never returns here.
    HANDLERS_RUNNING.store(0, SeqCst);
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        let _ = os::restore_action(self.signal, &self.earlier);
        WRITE_ENDS[self.signal.0 as usize].store(NO_PIPE, SeqCst);
        // A handler on another thread may have read the number, which is about to be anybody's.
        while HANDLERS_RUNNING.load(SeqCst) > 0 {
            process::sched_yield();
        }
    }
}

extern "C" fn on_signal(signal: u32) {
    HANDLERS_RUNNING.fetch_add(1, SeqCst);
    let write_end = WRITE_ENDS[signal as usize].load(SeqCst);
    if write_end != NO_PIPE {
        // A pipe that is full is readable already.
        // SAFETY: the kernel reads one byte, and `drop` keeps the pipe open until we are done.
        let write_byte = || _ = unsafe { syscall!(write, write_end, &[0u8], 1) };
        line::around_handler(Signal(signal), || Errno::preserved(write_byte));
    }
    HANDLERS_RUNNING.fetch_sub(1, SeqCst);
}
