//! Every way a Unix server can wait on many sockets, by raw syscalls.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod reactor;
pub mod selector;

// What the binary is made of. It is public only so that the binary and the benchmarks can reach it.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod client;
#[cfg(feature = "cli")]
mod failure;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod load;
#[cfg(feature = "cli")]
mod log;
#[cfg(feature = "cli")]
mod model;
#[cfg(feature = "cli")]
mod protocol;
#[cfg(feature = "cli")]
mod resolve;
#[cfg(feature = "cli")]
mod tally;

pub use rawloop_platform::{Errno, Fd};
