//! Timers for tasks: sleeping, and giving up on a future.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};
use core::time::Duration;

use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Result};

use super::Reactor;
use super::slab::Key;
use super::timers::Timer;

/// A future that is ready once its deadline has passed. Dropping it cancels its timer.
#[must_use = "a future does nothing until it is awaited"]
pub struct Sleep {
    reactor: Reactor,
    state: State,
}

enum State {
    Unset(Instant),
    /// It is over when the timer has left its slot.
    Set(Key),
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { reactor, state } = &mut *self;
        let mut timer = Timer::Sleep(reactor.park(context));
        let mut timers = reactor.0.timers.borrow_mut();
        match *state {
            State::Unset(deadline) => *state = State::Set(timers.insert(deadline, || timer)),
            State::Set(key) => match timers.live.get_mut(key) {
                Some(earlier) => core::mem::swap(earlier, &mut timer),
                None => return Poll::Ready(()),
            },
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let State::Set(key) = self.state {
            self.reactor.cancel_timer(key);
        }
    }
}

impl Reactor {
    /// Parks the task until `span` has passed from now.
    pub fn sleep(&self, span: Duration) -> Sleep {
        self.sleep_until(Instant::now() + span)
    }

    /// Parks the task until `deadline`. If that has passed, the others still get a turn.
    pub fn sleep_until(&self, deadline: Instant) -> Sleep {
        Sleep { reactor: self.clone(), state: State::Unset(deadline) }
    }

    /// Awaits `future` for at most `limit` from now, and then drops it and fails with `ETIMEDOUT`.
    pub fn timeout<F: Future>(
        &self,
        limit: Duration,
        future: F,
    ) -> impl Future<Output = Result<F::Output>> + use<F> {
        let mut sleep = self.sleep(limit);
        async move {
            let mut future = pin!(future);
            poll_fn(|context| match future.as_mut().poll(context) {
                Poll::Ready(output) => Poll::Ready(Ok(output)),
                Poll::Pending => Pin::new(&mut sleep).poll(context).map(|()| Err(Errno::ETIMEDOUT)),
            })
            .await
        }
    }
}
