//! Callbacks for descriptors that are ready, and for signals.
//!
//! The table is read again before each call, since the call before it may have changed anything.

use alloc::rc::Rc;
use core::cell::{OnceCell, RefCell};

use rawloop_platform::signal::Signal;
use rawloop_platform::signal_pipe::SignalPipe;
use rawloop_platform::{Errno, Fd, Result};

use super::handle::WorkKind;
use super::slab::Key;
use super::source::{Subscriber, Watchers};
use super::{Handle, Origin, Outcome, Reactor, Repeating};
use crate::selector::{Event, Interest, Trigger};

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
        if direction != Interest::READ && direction != Interest::WRITE {
            return Err(Errno::EINVAL);
        }
        let callback =
            move |reactor: &Reactor| reactor.record_result(Origin::Watcher, callback(reactor));
        let mut callback = Some(Rc::new(RefCell::new(callback)) as Repeating);

        // Find the descriptor's entry, or make one.
        let mut descriptors = self.0.descriptors.borrow_mut();
        if let Some(entry) = descriptors.get(fd) {
            entry.watchers().ok_or(Errno::EEXIST)?;
            if entry.trigger.is_some_and(|registered| registered != trigger) {
                return Err(Errno::EINVAL);
            }
        } else {
            let trigger = descriptors.trigger_for(fd, trigger)?;
            descriptors.insert(fd, trigger, Subscriber::Callbacks(Watchers::default()))?;
        }
        drop(descriptors);

        // If the selector refuses, the earlier callback is put back.
        let result = self.swap_callback(fd, direction, &mut callback);
        if result.is_err() {
            let _ = self.swap_callback(fd, direction, &mut callback);
        }
        result
    }

    /// Swaps `callback` with the one that `fd` has for `direction`, and tells the selector.
    fn swap_callback(
        &self,
        fd: Fd,
        direction: Interest,
        callback: &mut Option<Repeating>,
    ) -> Result<()> {
        let mut descriptors = self.0.descriptors.borrow_mut();
        let watchers = descriptors.watchers(fd).ok_or(Errno::EEXIST)?;
        core::mem::swap(watchers.callback(direction), callback);
        descriptors.sync_interest(fd)
    }

    /// Drops the callbacks of `fd`. Neither is called again, even for an event of this very turn.
    pub fn forget(&self, fd: Fd) {
        let mut descriptors = self.0.descriptors.borrow_mut();
        if descriptors.watchers(fd).is_some() {
            let removed = descriptors.remove(fd);
            // A callback's destructor may call back into the loop.
            drop(descriptors);
            drop(removed);
        }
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
        let _ = self.swap_callback(fd, direction, &mut removed);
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
        let pipe = SignalPipe::new(signal)?;
        let handle = Rc::new(OnceCell::new());
        let fd = pipe.fd();
        let own = handle.clone();
        self.on_readable(fd, move |reactor| match own.get() {
            Some(own) if pipe.take() => callback(reactor, own).into_error().map_or(Ok(()), Err),
            _ => Ok(()),
        })?;
        let key = self.0.descriptors.borrow_mut().key(fd).ok_or(Errno::ENOENT)?;
        Ok(handle.get_or_init(|| Handle::new(self, WorkKind::Watcher, key)).clone())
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
            let mut descriptors = self.0.descriptors.borrow_mut();
            let watchers =
                descriptors.entry_for_token(event.token).and_then(|entry| entry.watchers());
            let callback = watchers.and_then(|watchers| watchers.callback(direction).clone());
            drop(descriptors);
            if let Some(callback) = callback {
                callback.borrow_mut()(self);
            }
        }
    }
}
