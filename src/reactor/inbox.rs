//! The way in from other threads: a list behind a lock, and a pipe to end the loop's sleep.
//!
//! The loop says under the lock that it is about to sleep, and only the first message after that
//! writes to the pipe. So no message is missed, and a loop that is busy costs its senders no syscall.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rawloop_platform::sync::{Mutex, MutexGuard};
use rawloop_platform::{Fd, Mode, OwnedFd, Result, pipe};

use super::park::Alarm;
use super::pool::Finished;
use super::{Origin, Outcome, Reactor, Refused};

pub(super) enum Message {
    Post(Box<dyn FnOnce(&Reactor) + Send>),
    Wake(Arc<Alarm>),
    Finished(Finished),
    /// The last clone of a [`Remote`] has gone.
    Farewell,
}

pub(super) struct Inbox {
    state: Mutex<State>,
    /// Spares a busy loop the lock. It may lag, so a loop that would sleep takes the lock anyway.
    has_news: AtomicBool,
    cap: usize,
    /// Both ends live as long as any sender, so a write can never raise SIGPIPE.
    outlet: OwnedFd,
    inlet: OwnedFd,
}

#[derive(Default)]
struct State {
    messages: Vec<Message>,
    /// How many of them are posts.
    posts: usize,
    wants_stop: bool,
    is_asleep: bool,
    is_closed: bool,
}

impl Inbox {
    pub fn new(cap: usize) -> Result<Self> {
        let (outlet, inlet) = pipe(Mode::NonBlocking)?;
        Ok(Self { state: Mutex::default(), has_news: AtomicBool::new(false), cap, outlet, inlet })
    }

    /// Readable when the loop's sleep should end.
    pub fn bell(&self) -> Fd {
        self.outlet.fd()
    }

    pub fn silence_bell(&self) {
        let _ = self.outlet.read(&mut [0; 64]);
    }

    pub fn send(&self, message: Message) {
        let mut state = self.state.lock();
        if !state.is_closed {
            state.messages.push(message);
            self.announce(state);
        }
    }

    fn announce(&self, mut state: MutexGuard<'_, State>) {
        self.has_news.store(true, Relaxed);
        let was_asleep = take(&mut state.is_asleep);
        drop(state);
        if was_asleep {
            // A pipe that is full is readable already.
            let _ = self.inlet.write(&[0]);
        }
    }

    /// False if there is news, so that the loop must not sleep.
    pub fn fall_asleep(&self) -> bool {
        let mut state = self.state.lock();
        state.is_asleep = !self.has_news.load(Relaxed);
        state.is_asleep
    }

    pub fn wake_up(&self) {
        self.state.lock().is_asleep = false;
    }

    /// Refuses all that comes later, and gives what was never read.
    pub fn close(&self) -> Vec<Message> {
        let mut state = self.state.lock();
        state.is_closed = true;
        take(&mut state.messages)
    }
}

/// Reaches the loop from any thread.
///
/// Something may be posted for as long as one exists, so that counts as work:
/// [`run`](super::EventLoop::run) goes on until the last is dropped, or the loop is stopped.
#[derive(Clone)]
pub struct Remote(Arc<Line>);

struct Line(Arc<Inbox>);

impl Drop for Line {
    fn drop(&mut self) {
        self.0.send(Message::Farewell);
    }
}

impl Remote {
    /// Runs `callback` on the loop, after those that were posted before it.
    ///
    /// It is refused if the loop is gone, or if as many posts are waiting as the
    /// [cap](super::Options::cap) allows.
    pub fn post<F, R>(&self, callback: F) -> core::result::Result<(), Refused<F>>
    where
        F: FnOnce(&Reactor) -> R + Send + 'static,
        R: Outcome,
    {
        let inbox = &self.0.0;
        let mut state = inbox.state.lock();
        if state.is_closed || state.posts >= inbox.cap {
            return Err(Refused(callback));
        }
        state.posts += 1;
        state.messages.push(Message::Post(Box::new(|it| it.conclude(Origin::Queue, callback(it)))));
        inbox.announce(state);
        Ok(())
    }

    /// Ends the loop's sleep, or if it is awake, keeps the next turn from sleeping.
    pub fn wake(&self) {
        self.0.0.announce(self.0.0.state.lock());
    }

    /// As [`Reactor::stop`].
    pub fn stop(&self) {
        let mut state = self.0.0.state.lock();
        state.wants_stop = true;
        self.0.0.announce(state);
    }
}

impl Reactor {
    /// Makes a way to reach this loop from other threads.
    pub fn remote(&self) -> Remote {
        self.0.remotes.update(|count| count + 1);
        Remote(Arc::new(Line(self.0.inbox.clone())))
    }

    pub(super) fn read_inbox(&self) {
        let inbox = &self.0.inbox;
        if !inbox.has_news.load(Relaxed) {
            return;
        }
        let mut state = inbox.state.lock();
        inbox.has_news.store(false, Relaxed);
        let State { messages, wants_stop, .. } = take(&mut *state);
        drop(state);
        if wants_stop {
            self.stop();
        }
        for message in messages {
            match message {
                Message::Post(callback) => callback(self),
                Message::Wake(alarm) => self.answer(&alarm),
                Message::Finished(finished) => self.continue_job(finished),
                Message::Farewell => self.0.remotes.update(|count| count - 1),
            }
        }
    }
}
