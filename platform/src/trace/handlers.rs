//! Showing where a signal handler begins and ends, which no call of ours marks.

use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::line::around_handler;
use crate::kernel;
use crate::signal::{Action, Handler, Signal};

/// The real handler of each signal that has [`announce`] in its place.
static HANDLERS: [AtomicPtr<()>; 32] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 32];

/// While tracing is on, gives an action that does the same between two lines of the trace.
pub(crate) fn announced(signal: Signal, action: Action) -> Action {
    match (action, HANDLERS.get(signal.0 as usize)) {
        (Action::Handle { handler, flags }, Some(entry)) if kernel::tracer().is_some() => {
            entry.store(handler as *mut (), Relaxed);
            Action::Handle { handler: announce, flags }
        }
        _ => action,
    }
}

extern "C" fn announce(signal: u32) {
    // SAFETY: `announced` stored a `Handler` for this signal before it handed out this function.
    let handler: Handler = unsafe { core::mem::transmute(HANDLERS[signal as usize].load(Relaxed)) };
    around_handler(Signal(signal), || handler(signal));
}
