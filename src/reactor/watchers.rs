//! Callbacks for descriptors that are ready, and for signals.
//!
//! The table is read again before each call, since the call before it may have changed anything.

use alloc::rc::Rc;
use core::cell::{OnceCell, RefCell};

use rawloop_platform::signal::Signal;
use rawloop_platform::signal_pipe::SignalPipe;
use rawloop_platform::{Errno, Fd, Result};

use super::descriptors::{Audience, Descriptors, Entry};
use super::handle::Kind;
use super::slab::Key;
use super::{Handle, Origin, Outcome, Reactor, Repeating};
use crate::selector::{Event, Interest, Trigger};

/// A descriptor's callbacks.
#[derive(Default)]
pub(super) struct Watchers {
    read: Option<Repeating>,
    write: Option<Repeating>,
}

impl Watchers {
    fn of(entry: Option<&mut Entry>) -> Option<&mut Self> {
        match &mut entry?.audience {
            Audience::Callbacks(watchers) => Some(watchers),
            Audience::Tasks(_) => None,
        }
    }

    fn side(&mut self, direction: Interest) -> &mut Option<Repeating> {
        if direction == Interest::READ { &mut self.read } else { &mut self.write }
    }

    fn interest(&mut self) -> Interest {
        Interest::all().iter().filter(|&direction| self.side(direction).is_some()).collect()
    }
}

impl Descriptors {
    /// Swaps `callback` with the one that `fd` has for `direction`, and tells the selector.
    fn swap(
        &mut self,
        fd: Fd,
        direction: Interest,
        callback: &mut Option<Repeating>,
    ) -> Result<()> {
        let watchers = Watchers::of(self.get(fd)).ok_or(Errno::EEXIST)?;
        core::mem::swap(watchers.side(direction), callback);
        let interest = watchers.interest();
        if interest.is_empty() {
            self.remove(fd);
        }
        self.ask(fd, interest)
    }
}

impl Reactor {
    /// Calls `callback` on every turn in which a read of `fd` would not wait, in place of any
    /// earlier callback for that. End of input and errors count, and last until `fd` is forgotten.
    ///
    /// Make `fd` non-blocking, and [`forget`](Self::forget) it before it is closed. A regular file
    /// or `/dev/null` is always ready; so on macOS is `/dev/tty`, except under `select`.
    /// This fails with `ERANGE` if the mechanism has no room, and with `EEXIST` if tasks have `fd`.
    pub fn on_readable<R: Outcome>(
        &self,
        fd: Fd,
        callback: impl FnMut(&Reactor) -> R + 'static,
    ) -> Result<()> {
        self.watch(fd, Interest::READ, Trigger::Level, callback)
    }

    /// As [`on_readable`](Self::on_readable), for a write. A socket is nearly always writable, so
    /// watch for that only while there is something to send.
    pub fn on_writable<R: Outcome>(
        &self,
        fd: Fd,
        callback: impl FnMut(&Reactor) -> R + 'static,
    ) -> Result<()> {
        self.watch(fd, Interest::WRITE, Trigger::Level, callback)
    }

    /// As [`on_readable`](Self::on_readable), for either `direction` and with any trigger, such as
    /// [`Trigger::Exclusive`] for a listener that several processes share. It fails with `EINVAL`
    /// unless there is one direction, and the trigger is the one that `fd` already has, if any.
    pub fn watch<R: Outcome>(
        &self,
        fd: Fd,
        direction: Interest,
        trigger: Trigger,
        mut callback: impl FnMut(&Reactor) -> R + 'static,
    ) -> Result<()> {
        let callback = move |it: &Reactor| it.conclude(Origin::Watcher, callback(it));
        let mut callback = Some(Rc::new(RefCell::new(callback)) as Repeating);
        let mut descriptors = self.0.descriptors.borrow_mut();
        match descriptors.get(fd) {
            _ if direction.iter().count() != 1 => return Err(Errno::EINVAL),
            Some(Entry { audience: Audience::Tasks(_), .. }) => return Err(Errno::EEXIST),
            Some(entry) if entry.trigger.is_some_and(|it| it != trigger) => {
                return Err(Errno::EINVAL);
            }
            Some(_) => {}
            None => {
                let trigger = descriptors.trigger_for(fd, trigger)?;
                descriptors.insert(fd, trigger, Audience::Callbacks(Watchers::default()))?;
            }
        }
        let swapped = descriptors.swap(fd, direction, &mut callback);
        swapped.inspect_err(|_| _ = descriptors.swap(fd, direction, &mut callback))
    }

    /// Drops the callbacks of `fd`. Neither is called again, even for an event of this very turn.
    pub fn forget(&self, fd: Fd) {
        let mut descriptors = self.0.descriptors.borrow_mut();
        let removed = Watchers::of(descriptors.get(fd)).is_some().then(|| descriptors.remove(fd));
        drop(descriptors);
        drop(removed);
    }

    /// Drops the callback for reading, and keeps the other.
    pub fn forget_readable(&self, fd: Fd) {
        self.forget_direction(fd, Interest::READ);
    }

    /// Drops the callback for writing, and keeps the other.
    pub fn forget_writable(&self, fd: Fd) {
        self.forget_direction(fd, Interest::WRITE);
    }

    fn forget_direction(&self, fd: Fd, direction: Interest) {
        let mut removed = None;
        // It fails only for a descriptor that has no callbacks, or has been closed.
        let _ = self.0.descriptors.borrow_mut().swap(fd, direction, &mut removed);
    }

    /// Calls `callback` on the loop when `signal` has come, and gives it its own handle. Once that
    /// is cancelled or the loop is dropped, the signal has its earlier action again.
    ///
    /// A process has one action for each signal, so a second watcher fails with `EBUSY`.
    pub fn on_signal<R: Outcome>(
        &self,
        signal: Signal,
        mut callback: impl FnMut(&Reactor, &Handle) -> R + 'static,
    ) -> Result<Handle> {
        let (pipe, handle) = (SignalPipe::new(signal)?, Rc::new(OnceCell::new()));
        let (fd, own) = (pipe.fd(), handle.clone());
        self.on_readable(fd, move |reactor| {
            let own = own.get().filter(|_| pipe.take());
            own.and_then(|own| callback(reactor, own).into_error()).map_or(Ok(()), Err)
        })?;
        let key = self.0.descriptors.borrow_mut().key(fd).ok_or(Errno::ENOENT)?;
        Ok(handle.get_or_init(|| Handle::new(self, Kind::Watcher, key)).clone())
    }

    pub(super) fn cancel_watcher(&self, key: Key) -> bool {
        let fd = Fd::from_raw(key.index as i32);
        let is_current = self.0.descriptors.borrow_mut().key(fd) == Some(key);
        if is_current {
            self.forget(fd);
        }
        is_current
    }

    pub(super) fn call_watchers(&self, event: Event) {
        for direction in event.ready {
            let callback = Watchers::of(self.0.descriptors.borrow_mut().addressee(event.token))
                .and_then(|watchers| watchers.side(direction).clone());
            if let Some(callback) = callback {
                callback.borrow_mut()(self);
            }
        }
    }
}
