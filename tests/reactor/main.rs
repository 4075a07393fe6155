//! The event loop, used as a `std` program would use it, on every mechanism.
//!
//! "Never early" and orders are strict. Nothing asks for promptness, except as the best of many.

#[macro_use]
mod support;

mod callbacks;
mod hosted;
mod net;
mod pool;
mod signals;
mod tasks;
mod timers;
mod watchers;
