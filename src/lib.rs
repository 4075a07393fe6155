//! An event loop that needs neither `std` nor libc, and works just as well with them.
//!
//! One thread sleeps in epoll, kqueue, `poll` or `select` until something has work: a callback, a
//! timer, a descriptor, a signal, a pool's job or an `async` task. It runs on Linux and macOS, on
//! x86_64 and arm64, and needs an allocator. Depend on it with `default-features = false`, which
//! leaves out the `rawloop` binary.
//!
//! To write a protocol once and serve it by processes, threads, epoll, io_uring or any other model,
//! see [`server`].
//!
//! # Callbacks and timers
//!
//! An [`EventLoop`] runs until no work is left. Work is given to its [`Reactor`], which every
//! callback is lent, and comes with a [`Handle`] to cancel it by.
//!
//! ```
//! use rawloop::EventLoop;
//! use std::{sync::mpsc, time::Duration};
//!
//! let mut event_loop = EventLoop::new()?;
//! let (log, lines) = mpsc::channel();
//! let say = |line| {
//!     let log = log.clone();
//!     move |_: &rawloop::Reactor| log.send(line)
//! };
//! event_loop.schedule(say("now")).unwrap();
//! event_loop.after(Duration::from_millis(10), say("soon"));
//! event_loop.after(Duration::from_millis(30), say("later"));
//! let never = event_loop.after(Duration::from_secs(60), say("never"));
//! never.cancel();
//!
//! let mut beats = 0;
//! event_loop.every(Duration::from_micros(500), move |_, this| {
//!     beats += 1;
//!     if beats == 3 {
//!         this.cancel();
//!     }
//! });
//! event_loop.run()?;
//!
//! assert!(lines.try_iter().eq(["now", "soon", "later"]));
//! assert!(never.is_cancelled());
//! assert_eq!(event_loop.statistics().timers, 5);
//! # Ok::<(), rawloop::Errno>(())
//! ```
//!
//! A callback returns nothing or a `Result`. An error does not stop the loop; it goes on a list.
//! [`Options`] choose the mechanism, and can put a cap on the ready queue.
//!
//! ```
//! use rawloop::{EventLoop, Mechanism, Options, Refused};
//!
//! let options = Options { mechanism: Mechanism::Poll, cap: Some(1) };
//! let mut event_loop = EventLoop::with(options)?;
//! event_loop.schedule(|_| Err("out of paper")).unwrap();
//! let Err(Refused(callback)) = event_loop.schedule(|_| ()) else { panic!("the queue is full") };
//! event_loop.run()?;
//!
//! assert_eq!(event_loop.take_failures()[0].error.to_string(), "out of paper");
//! assert_eq!(event_loop.mechanism().name(), "poll");
//! assert!(event_loop.schedule(callback).is_ok());
//! # Ok::<(), rawloop::Errno>(())
//! ```
//!
//! # Descriptors and signals
//!
//! Any descriptor can be watched, whoever opened it. Forget it before it is closed.
//!
//! ```
//! use rawloop::{EventLoop, Fd, Signal};
//! use std::io::{Read, Write};
//! use std::os::{fd::AsRawFd, unix::net::UnixStream};
//!
//! let mut event_loop = EventLoop::new()?;
//! let ctrl_c = event_loop.on_signal(Signal::SIGINT, |reactor, _| reactor.stop())?;
//!
//! let (mut near, mut far) = UnixStream::pair()?;
//! near.set_nonblocking(true)?;
//! let fd = Fd::from_raw(near.as_raw_fd());
//! event_loop.on_readable(fd, move |reactor| -> std::io::Result<()> {
//!     if near.read(&mut [0; 1024])? == 0 {
//!         // These two are all the work there is, so the run ends.
//!         reactor.forget(fd);
//!         ctrl_c.cancel();
//!     }
//!     Ok(())
//! })?;
//! far.write_all(b"hello")?;
//! drop(far);
//! event_loop.run()?;
//!
//! assert_eq!(event_loop.statistics().io_events, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Tasks
//!
//! A task tries its call, parks if that would wait, and is made ready by the selector. It stays on
//! the loop's thread, so it need not be `Send`. Futures from other crates work if all they rely on
//! is a `Waker`. Here is an echo server, and a client for it:
//!
//! ```
//! use rawloop::{Errno, EventLoop, Reactor, TcpListener, TcpStream};
//! use std::time::Duration;
//!
//! async fn echo(client: TcpStream) -> Result<(), Errno> {
//!     let mut buffer = [0; 4096];
//!     while let count @ 1.. = client.read(&mut buffer).await? {
//!         client.write_all(&buffer[..count]).await?;
//!     }
//!     Ok(())
//! }
//!
//! async fn serve(reactor: Reactor, listener: TcpListener) -> Result<(), Errno> {
//!     loop {
//!         reactor.spawn(echo(listener.accept().await?));
//!     }
//! }
//!
//! EventLoop::new()?.block_on(async |reactor| {
//!     let listener = TcpListener::bind(&reactor, ([127, 0, 0, 1], 0).into())?;
//!     let address = listener.local_address()?;
//!     let server = reactor.spawn(serve(reactor.clone(), listener));
//!
//!     let client = TcpStream::connect(&reactor, address).await?;
//!     let mut reply = [0; 6];
//!     client.write_all(b"hello\n").await?;
//!     let count = client.read(&mut reply).await?;
//!     assert_eq!(&reply[..count], b"hello\n");
//!
//!     let more = reactor.timeout(Duration::from_millis(10), client.read(&mut reply)).await;
//!     assert_eq!(more, Err(Errno::ETIMEDOUT));
//!     server.cancel();
//!     assert_eq!(server.await, Err(Errno::ECANCELED));
//!     Ok::<(), Errno>(())
//! })??;
//! # Ok::<(), Errno>(())
//! ```
//!
//! # Other threads
//!
//! Work that blocks goes to a [`Pool`], whose threads are started in whichever way your program
//! starts them. A [`Remote`] reaches the loop from a thread of your own.
//!
//! ```
//! use rawloop::EventLoop;
//! use std::thread;
//!
//! let mut event_loop = EventLoop::new()?;
//! let pool = event_loop.pool(4, |work| {
//!     thread::spawn(work);
//!     Ok(())
//! });
//! let look = || std::fs::metadata("/");
//! pool.submit(look, |_, found| found.map(|metadata| assert!(metadata.is_dir())))?;
//! event_loop.spawn(async move { assert_eq!(pool.run(|| 6 * 7).await, Ok(42)) });
//!
//! let remote = event_loop.remote();
//! thread::spawn(move || remote.post(|_| println!("on the loop's thread")).unwrap());
//! event_loop.run()?;
//!
//! let statistics = event_loop.statistics();
//! assert_eq!((statistics.pool_jobs, statistics.callbacks, statistics.errors), (2, 2, 0));
//! # Ok::<(), rawloop::Errno>(())
//! ```
//!
//! # Without `std`
//!
//! Nothing above changes. [`platform`] has the syscalls, and its `main!` gives a binary an entry
//! point, an allocator and threads; `tests/bare` is such a program. To wait on descriptors
//! with no loop around it, use a [`selector`].

#![cfg_attr(not(test), no_std)]
#![deny(unsafe_code)]

extern crate alloc;
#[cfg(all(feature = "std", not(test)))]
extern crate std;

// Imports point one way: `cli`, then `load` and `protocol`, then `server`, then `resolve` and
// `reactor`, then `selector`, and last the small modules that only wrap `platform`.
mod children;
mod error;
mod log;
mod reactor;
mod resolve;
pub mod selector;
pub mod server;
mod stop;
mod tcp;

// What the binary is made of. It is public only so that the binary and the benchmarks can reach it.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod client;
#[cfg(feature = "cli")]
mod html;
#[cfg(feature = "cli")]
#[allow(
    unsafe_code,
    reason = "a signal handler and a hand-filled struct are what some lessons teach"
)]
mod lessons;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod load;
#[cfg(feature = "cli")]
mod protocol;

pub use rawloop_platform as platform;
pub use rawloop_platform::signal::Signal;
pub use rawloop_platform::time::Instant;
pub use rawloop_platform::{Errno, Fd};

pub use rawloop_platform::process::WaitStatus;
pub use rawloop_platform::socket::Keepalive;

pub use self::error::Error;
pub use self::reactor::*;
pub use self::resolve::Resolver;
pub use self::selector::{Interest, Mechanism};
