//! The lessons: echo servers that are each whole in one file, to be read beside their `--trace`.
//! NOTES.md is the text that goes with them.
//!
//! They repeat each other on purpose. Two neighbours differ only in what the later one teaches, so
//! a diff between them is a lesson too. All but `tasks` use nothing except `platform`.

#[cfg(target_os = "linux")]
mod epoll;
#[cfg(target_os = "linux")]
mod epoll_et;
mod fork;
mod iterative;
#[cfg(target_os = "macos")]
mod kqueue;
#[cfg(target_os = "macos")]
mod kqueue_et;
mod poll;
mod select;
mod tasks;
mod threads;
#[cfg(target_os = "linux")]
mod uring;

use rawloop_platform::Result;
use rawloop_platform::runtime::Startup;

#[derive(Clone, Copy)]
pub struct Lesson {
    pub name: &'static str,
    /// What it adds to those before it.
    pub adds: &'static str,
    pub support: Support,
}

#[derive(Clone, Copy)]
pub enum Support {
    /// Serves on a port of 127.0.0.1, and returns only if it cannot go on.
    Runs(fn(u16, &Startup) -> Result<()>),
    /// It needs another system's kernel. `sibling` is the nearest lesson that this one can run.
    Needs { system: &'static str, sibling: &'static str },
}

/// The [`Support`] of a lesson that only one system can run.
macro_rules! only_on {
    ($os:literal, $system:literal, $lesson:ident, else $sibling:literal) => {{
        #[cfg(target_os = $os)]
        let support = Support::Runs(|port, _| $lesson::run(port));
        #[cfg(not(target_os = $os))]
        let support = Support::Needs { system: $system, sibling: $sibling };
        support
    }};
}

/// In the order to read them.
pub const LESSONS: &[Lesson] = &[
    Lesson {
        name: "iterative",
        adds: "socket, bind, listen, accept, read, write",
        support: Support::Runs(|port, _| iterative::run(port)),
    },
    Lesson {
        name: "fork",
        adds: "a process each: who closes what, SIGCHLD, errno, EINTR, _exit",
        support: Support::Runs(|port, startup| fork::run(port, startup.forks)),
    },
    Lesson {
        name: "threads",
        adds: "the same with a stack each",
        support: Support::Runs(|port, startup| threads::run(port, startup.threads)),
    },
    Lesson {
        name: "select",
        adds: "one thread for all: the bitmap, the master set, partial lines",
        support: Support::Runs(|port, _| select::run(port)),
    },
    Lesson {
        name: "poll",
        adds: "the array, an output queue and POLLOUT",
        support: Support::Runs(|port, _| poll::run(port)),
    },
    Lesson {
        name: "epoll",
        adds: "interest kept in the kernel, and epoll_event by hand",
        support: only_on!("linux", "Linux", epoll, else "kqueue"),
    },
    Lesson {
        name: "kqueue",
        adds: "interest kept in the kernel, and kevent by hand",
        support: only_on!("macos", "macOS", kqueue, else "epoll"),
    },
    Lesson {
        name: "epoll-et",
        adds: "edges with EPOLLET: draining, EPOLLRDHUP, a budget",
        support: only_on!("linux", "Linux", epoll_et, else "kqueue-et"),
    },
    Lesson {
        name: "kqueue-et",
        adds: "edges with EV_CLEAR: draining, EV_EOF, a budget",
        support: only_on!("macos", "macOS", kqueue_et, else "epoll-et"),
    },
    Lesson {
        name: "uring",
        adds: "submissions and completions",
        support: only_on!("linux", "Linux", uring, else "kqueue"),
    },
    Lesson {
        name: "tasks",
        adds: "the first lesson again, with .await",
        support: Support::Runs(|port, _| tasks::run(port)),
    },
];
