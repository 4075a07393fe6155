//! Signals as events: the handler writes a byte to a pipe, which any selector can wait for.
//!
//! `signalfd` would need the signal blocked in every thread, which a library cannot arrange, and
//! kqueue's filter is of no use to `select`. A handler works whichever thread the kernel picks.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering::SeqCst};
use core::{fmt, iter, ptr};

use crate::os::signal::{self as os, SavedAction};
use crate::signal::{Action, SaFlags, Signal};
use crate::sync::Mutex;
use crate::trace::line;
use crate::{Errno, Fd, Mode, OwnedFd, Result, pipe, process};

const NO_PIPE: i32 = -1;
const SIGNALS: usize = 32;

/// A place in a signal's list for the end of a pipe that the handler writes to. The handler can
/// take no lock, so a place is never freed, only used again.
struct Place {
    write_end: AtomicI32,
    next: Option<&'static Place>,
}

/// By signal, the newest of its places.
static LISTS: [AtomicPtr<Place>; SIGNALS] = [const { AtomicPtr::new(ptr::null_mut()) }; SIGNALS];
/// By signal, the action that it had before its first pipe. Every change to a list holds this lock.
static EARLIER: Mutex<[Option<SavedAction>; SIGNALS]> = Mutex::new([const { None }; SIGNALS]);
static HANDLERS_RUNNING: AtomicU32 = AtomicU32::new(0);

fn places(signal: Signal) -> impl Iterator<Item = &'static Place> {
    // SAFETY: the pointer is null, or to a place that was leaked.
    let newest = unsafe { LISTS[signal.0 as usize].load(SeqCst).as_ref() };
    iter::successors(newest, |place| place.next)
}

fn has_pipes(signal: Signal) -> bool {
    places(signal).any(|place| place.write_end.load(SeqCst) != NO_PIPE)
}

/// Catches one signal for as long as it lives. A signal may have any number of these, and gets its
/// earlier action back when the last has gone.
pub struct SignalPipe {
    signal: Signal,
    place: &'static Place,
    read_end: OwnedFd,
    write_end: OwnedFd,
}

impl SignalPipe {
    /// A signal that cannot be caught, or returned from, fails with `EINVAL`.
    pub fn new(signal: Signal) -> Result<Self> {
        // After a fault, returning runs the same instruction again.
        let faults = [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE];
        let index = signal.0 as usize;
        if index >= SIGNALS || faults.contains(&signal) {
            return Err(Errno::EINVAL);
        }
        let (read_end, write_end) = pipe(Mode::NonBlocking)?;

        let mut earlier = EARLIER.lock();
        let is_first = !has_pipes(signal);
        let vacant = places(signal).find(|place| place.write_end.load(SeqCst) == NO_PIPE);
        let place = vacant.unwrap_or_else(|| {
            let place = Place { write_end: AtomicI32::new(NO_PIPE), next: places(signal).next() };
            let place: &Place = Box::leak(Box::new(place));
            LISTS[index].store(ptr::from_ref(place).cast_mut(), SeqCst);
            place
        });
        place.write_end.store(write_end.raw(), SeqCst);
        if is_first {
            // The program's other threads should not have to expect `EINTR`.
            let action = Action::Handle { handler: on_signal, flags: SaFlags::SA_RESTART };
            // SAFETY: the handler uses atomics and raw syscalls.
            let replaced = unsafe { os::sigaction(signal, action) };
            earlier[index] =
                Some(replaced.inspect_err(|_| place.write_end.store(NO_PIPE, SeqCst))?);
        }
        Ok(Self { signal, place, read_end, write_end })
    }

    /// Readable while an arrival has not been taken.
    pub fn fd(&self) -> Fd {
        self.read_end.fd()
    }

    /// Takes one arrival, if there is any. Signals that come close together may arrive as one.
    pub fn take(&self) -> bool {
        self.read_end.read(&mut [0]) == Ok(1)
    }

    /// Takes every arrival, and says whether there was any.
    pub fn take_all(&self) -> bool {
        let mut arrivals = [0; 256];
        let first = self.read_end.read(&mut arrivals);
        let mut last = first;
        while last == Ok(arrivals.len()) {
            last = self.read_end.read(&mut arrivals);
        }
        first.is_ok()
    }
}

impl fmt::Debug for SignalPipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("SignalPipe").field(&self.signal).field(&self.fd()).finish()
    }
}

/// For a child that is about to close the pipes, and whose handlers would then write to whatever
/// took their numbers. Those signals get their default action.
pub(crate) fn forget_all() {
    for signal in Signal::all().filter(|&signal| has_pipes(signal)) {
        places(signal).for_each(|place| place.write_end.store(NO_PIPE, SeqCst));
        let _ = signal.reset();
    }
    // A handler that another thread was running at the fork never returns here.
    HANDLERS_RUNNING.store(0, SeqCst);
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        // In a child that has forgotten it, its place may be another's by now.
        if self.write_end.fd() == Fd::NONE {
            return;
        }
        let mut earlier = EARLIER.lock();
        self.place.write_end.store(NO_PIPE, SeqCst);
        if !has_pipes(self.signal)
            && let Some(action) = earlier[self.signal.0 as usize].take()
        {
            let _ = os::restore_action(self.signal, &action);
        }
        drop(earlier);
        // A handler on another thread may have read the number, which is about to be anybody's.
        while HANDLERS_RUNNING.load(SeqCst) > 0 {
            process::sched_yield();
        }
    }
}

extern "C" fn on_signal(signal: u32) {
    HANDLERS_RUNNING.fetch_add(1, SeqCst);
    let write_to_each = || {
        let write_ends = places(Signal(signal)).map(|place| place.write_end.load(SeqCst));
        for write_end in write_ends.filter(|&write_end| write_end != NO_PIPE) {
            // A pipe that is full is readable already.
            // SAFETY: the kernel reads one byte, and `drop` keeps the pipe open until we are done.
            let _ = unsafe { syscall!(write, write_end, &[0u8], 1) };
        }
    };
    line::around_handler(Signal(signal), || Errno::preserved(write_to_each));
    HANDLERS_RUNNING.fetch_sub(1, SeqCst);
}
