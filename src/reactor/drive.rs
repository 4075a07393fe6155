//! Running one future that is no task, and so may borrow. The binary's helpers wait this way: a
//! name look-up, a CGI script, and the control of `bench`'s children.

use alloc::sync::Arc;
use alloc::task::Wake;
use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use rawloop_platform::Result;

use super::event_loop::EventLoop;

/// A waker that only sets a flag. It does not end a sleep, so it is for the loop's own thread.
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl EventLoop {
    /// Turns until `future` is ready. It is polled after every turn, even one that a signal ended.
    pub(crate) fn run_until_ready<T>(&mut self, future: impl Future<Output = T>) -> Result<T> {
        let mut future = pin!(future);
        let is_woken = Arc::new(WakeFlag(AtomicBool::new(false)));
        let waker = Waker::from(is_woken.clone());
        loop {
            is_woken.0.store(false, Relaxed);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(output);
            }
            // A future that has woken itself is only yielding, so the turn must not sleep.
            self.turn(is_woken.0.load(Relaxed).then_some(Duration::ZERO))?;
        }
    }
}

/// The output of whichever is ready first, with `one` asked before `other`. The loser is dropped.
pub(crate) async fn first_of<T>(one: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    futures_util::future::select(pin!(one), pin!(other)).await.factor_first().0
}
