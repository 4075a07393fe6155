//! A server that runs your protocol under any [`Model`]: processes, threads, `select`, epoll,
//! kqueue, io_uring or tasks.
//!
//! A [`Protocol`] does no I/O. It is shown what a client has sent, consumes what it can, and writes
//! its reply to the [`Session`]. The model decides who waits, and how.
//!
//! ```no_run
//! use rawloop::server::{Error, Model, NextAction, Protocol, Runtime, Server, Session};
//!
//! /// Greets each client, and then sends its lines back with their numbers.
//! #[derive(Clone)]
//! struct Numbering;
//!
//! impl Protocol for Numbering {
//!     type State = u64;
//!
//!     fn on_connect(&mut self, _: &mut u64, session: &mut Session<'_>) -> NextAction {
//!         session.write("hello\n");
//!         NextAction::Continue
//!     }
//!
//!     fn on_input(&mut self, count: &mut u64, session: &mut Session<'_>) -> NextAction {
//!         if let Some(line) = session.take_line() {
//!             *count += 1;
//!             session.write(format!("{count} "));
//!             session.write(line);
//!             session.write("\n");
//!         }
//!         NextAction::Continue
//!     }
//! }
//!
//! // `Runtime::std()` with the `std` feature, and `Runtime::bare(&startup)` without `std`.
//! fn serve(runtime: Runtime) -> Result<(), Error> {
//!     Server::new(runtime).port(7000).model(Model::Tasks).run(Numbering)
//! }
//! ```
//!
//! `src/examples/smtp` is a whole program.
//!
//! # What every protocol gets
//!
//! - **Backpressure.** While a reply is unsent, that client is not read.
//! - **Fairness.** A client's turn is one read, and ends early once it has 128 KiB of replies.
//! - **Bounded memory.** An idle client has no buffer. One that makes the protocol leave more than
//!   [`MAX_UNCONSUMED_BYTES`] is closed, and so is one for which there is no memory.
//! - **Limits.** See [`Server::idle_timeout`] and [`Server::max_clients`]. Running out of
//!   descriptors, threads or processes costs a client or a pause, never the server.
//! - **A clean stop** on SIGINT, SIGTERM, SIGQUIT or SIGHUP, which leaves no child behind.
//!
//! A long reply is made in parts with [`NextAction::Resume`], and work that may block is a [`Job`].
//!
//! A protocol answers its own client only. It cannot send to another, or at a time of its choosing;
//! for that, use the [`EventLoop`](crate::EventLoop).

// For a reader of the source: `launch` starts a server and `engine` picks its driver from `model`.
// A driver gets an `instance`, takes clients from its `acceptor`, and steps each `connection`,
// which calls the `protocol`.
mod acceptor;
mod blocking;
mod builder;
mod connection;
mod console;
mod control;
mod counters;
mod engine;
mod idle;
mod instance;
mod job;
mod launch;
mod listen;
mod model;
mod notice;
mod pending;
mod protocol;
mod response;
mod retry;
mod runtime;
mod session;
mod settings;
mod socket_file;
mod thread_context;
mod workers;

pub use self::builder::Server;
pub use self::job::{AfterJob, Job, JobContext, JobLimit, JobPermit};
pub use self::model::Model;
pub use self::notice::{Notice, NoticeKind};
pub use self::protocol::{NextAction, Protocol};
pub use self::response::MAX_UNCONSUMED_BYTES;
pub use self::runtime::Runtime;
pub use self::session::{FilePart, Session};
pub use self::settings::{Accept, MAX_WORKERS};
pub use crate::error::Error;
pub use crate::log::Log;
