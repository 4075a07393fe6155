//! Signals as events: the handler writes a byte to a pipe, which any selector can wait for.
//!
//! `signalfd` would need the signal blocked in every thread, which a library cannot arrange, and
//! kqueue's filter is of no use to `select`. A handler works whichever thread the kernel picks.

use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

use crate::os::signal::{self as os, SA_RESTART, SavedAction};
use crate::signal::{Action, Signal};
use crate::{Errno, Fd, Mode, OwnedFd, Result, pipe, process, trace};

const NO_PIPE: i32 = -1;

/// By signal, the end that the handler writes to.
static INLETS: [AtomicI32; 32] = [const { AtomicI32::new(NO_PIPE) }; 32];
static HANDLERS_RUNNING: AtomicU32 = AtomicU32::new(0);

/// Catches one signal for as long as it lives, and then puts the earlier action back.
pub struct SignalPipe {
    signal: Signal,
    earlier: SavedAction,
    outlet: OwnedFd,
    _inlet: OwnedFd,
}

impl SignalPipe {
    /// A process has one action for each signal, so a second pipe for it fails with `EBUSY`.
    /// A signal that cannot be caught, or returned from, fails with `EINVAL`.
    pub fn new(signal: Signal) -> Result<Self> {
        let place = INLETS.get(signal.0 as usize).filter(|_| signal != Signal::SIGSEGV);
        let place = place.ok_or(Errno::EINVAL)?;
        let (outlet, inlet) = pipe(Mode::NonBlocking)?;
        place.compare_exchange(NO_PIPE, inlet.raw(), SeqCst, SeqCst).or(Err(Errno::EBUSY))?;
        // The program's other threads should not have to expect `EINTR`.
        let action = Action::Handle { handler: on_signal, flags: SA_RESTART };
        // SAFETY: the handler uses atomics and one raw syscall.
        let earlier = unsafe { os::set_action(signal, action) };
        let earlier = earlier.inspect_err(|_| place.store(NO_PIPE, SeqCst))?;
        Ok(Self { signal, earlier, outlet, _inlet: inlet })
    }

    /// Readable while an arrival has not been taken.
    pub fn fd(&self) -> Fd {
        self.outlet.fd()
    }

    /// Takes one arrival, if there is any. Signals that come close together may arrive as one.
    pub fn take(&self) -> bool {
        self.outlet.read(&mut [0]) == Ok(1)
    }
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        let _ = os::restore_action(self.signal, &self.earlier);
        INLETS[self.signal.0 as usize].store(NO_PIPE, SeqCst);
        // A handler on another thread may have read the number, which is about to be anybody's.
        while HANDLERS_RUNNING.load(SeqCst) > 0 {
            process::yield_cpu();
        }
    }
}

extern "C" fn on_signal(signal: u32) {
    HANDLERS_RUNNING.fetch_add(1, SeqCst);
    let inlet = INLETS[signal as usize].load(SeqCst);
    if inlet != NO_PIPE {
        // A pipe that is full is readable already.
        let ring = || _ = Fd::from_raw(inlet).write(&[0]);
        trace::handler(Signal(signal), || Errno::preserved(ring));
    }
    HANDLERS_RUNNING.fetch_sub(1, SeqCst);
}
