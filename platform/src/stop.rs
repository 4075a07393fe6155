//! Stopping on SIGINT and SIGTERM, whichever call the process is asleep in.
//!
//! The handler sets a flag, the interrupted call fails with `EINTR`, and its loop looks at the
//! flag. That leaves a race: a signal that lands after the look and before the call interrupts
//! nothing, and the call may sleep for ever. A pipe written by the handler would close the race
//! for `select`, but not for a blocking `accept` or `write`. So the handler also starts a timer
//! whose SIGALRM interrupts the process again and again until it has gone.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use crate::os::abi;
use crate::signal::{self, Action, Handler, Signal};
use crate::time::Timeval;
use crate::{Errno, Result, trace};

const REMINDER_INTERVAL: Duration = Duration::from_millis(50);
const REMINDERS_UNTIL_OVERDUE: u32 = 40;

static REQUESTED: AtomicBool = AtomicBool::new(false);
static REMINDERS: AtomicU32 = AtomicU32::new(0);

/// From now on SIGINT and SIGTERM [`request`] a stop instead of ending the process.
pub fn on_signals() -> Result<()> {
    interrupt_with(Signal::SIGINT, on_stop_signal)?;
    interrupt_with(Signal::SIGTERM, on_stop_signal)?;
    interrupt_with(Signal::SIGQUIT, on_stop_signal)?;
    // `nohup` has asked that we outlive the terminal.
    if !Signal::SIGHUP.is_ignored()? {
        interrupt_with(Signal::SIGHUP, on_stop_signal)?;
    }
    signal::unblock_all()
}

/// Sets the flag, and starts the reminders. Async-signal-safe.
pub fn request() {
    if !REQUESTED.swap(true, Relaxed) && interrupt_with(Signal::SIGALRM, on_reminder).is_ok() {
        let interval_and_first = [Timeval::new(REMINDER_INTERVAL); 2];
        // SAFETY: the kernel reads one `struct itimerval`, which is two `timeval`s.
        let _ = unsafe { syscall!(setitimer, abi::ITIMER_REAL, &interval_and_first) };
    }
}

/// Whether it is time to stop. Look after every `EINTR`.
#[inline]
pub fn is_requested() -> bool {
    REQUESTED.load(Relaxed)
}

/// Whether a stop has taken two seconds, so that waiting for anyone else should end.
pub(crate) fn is_overdue() -> bool {
    REMINDERS.load(Relaxed) >= REMINDERS_UNTIL_OVERDUE
}

fn interrupt_with(signal: Signal, handler: Handler) -> Result<()> {
    // SAFETY: the two handlers below use atomics and raw syscalls only.
    unsafe { signal.set_action(Action::Handle { handler, flags: 0 }) }
}

extern "C" fn on_stop_signal(signal: u32) {
    trace::handler(Signal(signal), || Errno::preserved(request));
}

extern "C" fn on_reminder(signal: u32) {
    // Counted first: a trace that cannot be written waits until the stop is overdue.
    REMINDERS.fetch_add(1, Relaxed);
    trace::handler(Signal(signal), || ());
}
