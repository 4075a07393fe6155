//! Running one future to its end. It is not spawned for good, so it may borrow.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use rawloop_platform::{Errno, Result, scoped};

use super::failure::catch_unwind;
use super::{EventLoop, Reactor};

impl EventLoop {
    /// Runs `main` as a task, and turns until it has returned. It may borrow from the caller. Other
    /// work that is left stays for the next run.
    ///
    /// # Errors
    ///
    /// `ECANCELED` if the loop is stopped first, and `main` is then dropped. Otherwise as
    /// [`run`](Self::run).
    ///
    /// # Panics
    ///
    /// If `main` does. With the feature `std`, the rest of that turn's work is done first.
    #[doc(alias = "run_until")]
    pub fn block_on<T>(&mut self, main: impl AsyncFnOnce(Reactor) -> T) -> Result<T> {
        let mut ending = None;
        let ran = {
            let mut main = pin!(main(self.reactor()));
            let keep_ending = pin!(poll_fn(|context| {
                ending = match catch_unwind(|| main.as_mut().poll(context)) {
                    Ok(Poll::Pending) => return Poll::Pending,
                    Ok(Poll::Ready(output)) => Some(Ok(output)),
                    Err(payload) => Some(Err(payload)),
                };
                Poll::Ready(())
            }));
            scoped::lend(keep_ending, |lent| {
                let task = self.spawn(lent);
                let ran = self.run_while(|_| !task.is_finished());
                task.cancel();
                ran
            })
        };
        self.drop_cancelled();
        match ending {
            Some(Ok(output)) => Ok(output),
            #[cfg(feature = "std")]
            Some(Err(payload)) => std::panic::resume_unwind(payload),
            _ => ran.and(Err(Errno::ECANCELED)),
        }
    }

    /// As [`block_on`](Self::block_on), but `future` is also polled after every turn, even one that
    /// a signal ended. The binary's helpers wait this way, so that they see a request to stop.
    #[cfg(feature = "cli")]
    pub(crate) fn run_until_ready<T>(&mut self, future: impl Future<Output = T>) -> Result<T> {
        let mut output = None;
        let keep_output = async { output = Some(future.await) };
        scoped::lend(pin!(keep_output), |lent| -> Result<()> {
            let task = self.spawn(lent);
            while !task.is_finished() {
                self.wait_and_run(None, &mut Default::default())?;
                task.poll_now();
            }
            Ok(())
        })?;
        output.ok_or(Errno::ECANCELED)
    }
}

/// The output of whichever is ready first, with `one` asked before `other`. The loser is dropped.
#[cfg(feature = "cli")]
pub(crate) async fn first_of<T>(one: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    futures_util::future::select(pin!(one), pin!(other)).await.factor_first().0
}
