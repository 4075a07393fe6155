//! Who waits, and how. Every model serves every protocol.
//!
//! | Model | Who waits | In which call |
//! |---|---|---|
//! | [`iterative`] | the one process, for one client | `accept`, `recv` |
//! | [`procs`] | a process for each client | `recv` |
//! | [`threads`] | a thread for each client | `recv` |
//! | [`pool`] | each of a fixed number of threads | `recv` |
//! | [`readiness`] | one thread, for all | `select`, `poll`, `epoll_wait`, `kevent` |
//! | [`uring`] | one thread, for all | `io_uring_enter` |
//! | [`tasks`] | one thread, for a task per client | `epoll_wait`, `kevent` |
//!
//! They share the state machine of a [`connection`], the [`door`] that admits clients, and the
//! [`server`] that holds the two together.

mod blocking;
mod connection;
mod console;
mod door;
mod engine;
mod handler;
mod idle;
mod iterative;
mod launch;
mod pool;
mod procs;
mod readiness;
mod server;
mod tasks;
mod threads;
#[cfg_attr(not(target_os = "linux"), path = "uring_absent.rs")]
mod uring;
mod workers;

use core::fmt;

pub use self::launch::{Settings, serve};
pub use self::workers::{Accept, MOST_WORKERS};
use crate::selector::Mechanism;

/// A way of serving many clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Iterative,
    Procs,
    Threads,
    Pool,
    Select,
    Poll,
    /// epoll or kqueue, level-triggered.
    Level,
    /// epoll or kqueue, edge-triggered.
    Edge,
    Uring,
    Tasks,
}

impl Model {
    /// Every name that a model answers to. epoll and kqueue each stand in for the other.
    pub const NAMES: &[(&str, Self)] = &[
        ("iterative", Self::Iterative),
        ("procs", Self::Procs),
        ("threads", Self::Threads),
        ("pool", Self::Pool),
        ("select", Self::Select),
        ("poll", Self::Poll),
        ("epoll", Self::Level),
        ("epoll-et", Self::Edge),
        ("kqueue", Self::Level),
        ("kqueue-et", Self::Edge),
        ("uring", Self::Uring),
        ("tasks", Self::Tasks),
    ];

    /// Whether one loop waits for everything, so that it can wait for other things too.
    pub fn is_event_driven(self) -> bool {
        !matches!(self, Self::Iterative | Self::Procs | Self::Threads | Self::Pool)
    }
}

/// The name of the mechanism that is really used.
impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_native = matches!(self, Self::Level | Self::Edge);
        let prefix = if is_native { Mechanism::Native.name() } else { "" };
        let mut names = Self::NAMES.iter();
        let found = names.find(|(name, model)| model == self && name.starts_with(prefix));
        out.pad(found.ok_or(fmt::Error)?.0)
    }
}
