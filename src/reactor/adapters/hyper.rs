//! What hyper 1 asks of a runtime: I/O, a timer and an executor.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;
use std::io::{self, IoSlice};

use hyper::rt::{self, ReadBufCursor};
use rawloop_platform::time::Instant;

use crate::reactor::inbox::{Inbox, Message};
use crate::reactor::slab::Key;
use crate::reactor::{Reactor, TcpStream, UnixStream};

const MAX_READ_BYTES: usize = 256 * 1024;

std::thread_local! {
    /// hyper's buffer is uninitialised, and safe code can only copy into it. So reads land here.
    static READ_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

macro_rules! io {
    ($($stream:ident),*) => {$(
        impl rt::Read for $stream {
            fn poll_read(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                mut cursor: ReadBufCursor<'_>,
            ) -> Poll<io::Result<()>> {
                READ_BUFFER.with_borrow_mut(|buffer| {
                    let room = cursor.remaining().min(MAX_READ_BYTES);
                    buffer.resize(room.max(buffer.len()), 0);
                    let count = ready!($stream::poll_read(&self, context, &mut buffer[..room]))?;
                    cursor.put_slice(&buffer[..count]);
                    Poll::Ready(Ok(()))
                })
            }
        }

        impl rt::Write for $stream {
            fn poll_write(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                $stream::poll_write(&self, context, bytes).map_err(Into::into)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                buffers: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                $stream::poll_write_vectored(&self, context, buffers).map_err(Into::into)
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(self.shutdown_write()?))
            }
        }
    )*};
}
io!(TcpStream, UnixStream);

/// For HTTP/2, which runs each stream as a task.
impl<F: Future + 'static> rt::Executor<F> for Reactor {
    fn execute(&self, future: F) {
        self.spawn(future);
    }
}

/// A loop's timers, for hyper's `Builder::timer`. [`Reactor::hyper_timer`] makes one.
///
/// hyper wants it and its sleeps to be `Send`, so they hold no [`Reactor`]. A sleep panics if it is
/// polled anywhere but in a task of its own loop.
#[derive(Clone)]
#[doc(alias = "TokioTimer")]
pub struct HyperTimer {
    /// It tells this loop from others, and reaches it from anywhere.
    inbox: Arc<Inbox>,
    /// One moment by both clocks, so that converting a deadline reads neither.
    epoch: (std::time::Instant, Instant),
}

struct HyperSleep {
    inbox: Arc<Inbox>,
    deadline: Instant,
    timer: Option<Key>,
}

impl Reactor {
    /// Makes what hyper's `Builder::timer` takes. Our streams are what hyper reads and writes, and
    /// a `Reactor` is its executor.
    pub fn hyper_timer(&self) -> HyperTimer {
        HyperTimer {
            inbox: self.0.inbox.clone(),
            epoch: (std::time::Instant::now(), Instant::now()),
        }
    }
}

impl HyperTimer {
    fn sleep_at(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(HyperSleep { inbox: self.inbox.clone(), deadline, timer: None })
    }
}

impl rt::Timer for HyperTimer {
    fn sleep(&self, span: Duration) -> Pin<Box<dyn rt::Sleep>> {
        self.sleep_at(Instant::now() + span)
    }

    fn sleep_until(&self, deadline: std::time::Instant) -> Pin<Box<dyn rt::Sleep>> {
        let (by_std, by_ours) = self.epoch;
        self.sleep_at(by_ours + deadline.duration_since(by_std))
    }
}

impl fmt::Debug for HyperTimer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("HyperTimer").finish_non_exhaustive()
    }
}

impl HyperSleep {
    fn reactor(&self) -> Option<Reactor> {
        Reactor::current().filter(|reactor| Arc::ptr_eq(&reactor.0.inbox, &self.inbox))
    }
}

impl rt::Sleep for HyperSleep {}

impl Future for HyperSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let reactor = self.reactor().expect("hyper's timer has left its loop");
        // A loop that is turning has not been dropped, so there is no error.
        reactor.poll_timer(context, self.deadline, &mut self.timer).map(drop)
    }
}

impl Drop for HyperSleep {
    fn drop(&mut self) {
        let Some(key) = self.timer else { return };
        let cancel = move |reactor: &Reactor| _ = reactor.cancel_timer(key);
        match self.reactor() {
            Some(reactor) => cancel(&reactor),
            None => self.inbox.send(Message::Post(Box::new(cancel))),
        }
    }
}
