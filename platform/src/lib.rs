//! The kernel, without libc: every syscall and every `unsafe` block of rawloop.
//!
//! This crate knows nothing of servers. A call that both systems have is wrapped once, in the
//! module named after its subject, and reaches the kernel through `kernel::call`.
//!
//! # What a system supplies
//!
//! `linux/` and `macos/` have the same shape, and one of them becomes the module `os`:
//!
//! | Item | What it holds |
//! |---|---|
//! | `Sysno`, `trap` | the call numbers, and the instruction that enters the kernel |
//! | `abi` | constants, under their C names |
//! | a module per subject | what differs in that subject, under the same names on both |
//! | `epoll` and `uring`, or `kqueue` | the mechanisms that only this system has |

#![cfg_attr(not(test), no_std)]

extern crate alloc;

#[macro_use]
mod kernel;

#[cfg(not(all(
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("rawloop runs on Linux and macOS, on x86_64 and arm64");

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod os;

#[cfg(target_os = "macos")]
pub use os::kqueue;
#[cfg(target_os = "linux")]
pub use os::{elf, epoll, uring};

mod address;
pub mod callback;
pub mod children;
pub mod command;
pub mod datagram;
mod errno;
mod fd;
pub mod file;
pub mod folder;
pub mod host;
pub mod inspect;
pub mod limits;
pub mod memory;
pub mod poll;
pub mod process;
pub mod random;
pub mod relay;
pub mod runtime;
pub mod select;
pub mod signal;
pub mod signal_pipe;
pub mod socket;
pub mod stop;
pub mod sync;
pub mod time;
pub mod trace;

pub use errno::{Errno, Result};
pub use fd::{Fd, Mode, OwnedFd, PIPE_BUF, pipe};
