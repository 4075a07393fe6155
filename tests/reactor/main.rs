//! The event loop, used as a `std` program would use it, on every mechanism.
//!
//! "Never early" and orders are strict. Nothing asks for promptness, except as the best of many.

#[macro_use]
mod support;

mod callbacks;
mod hosted;
mod net;
mod pool;
mod selector;
mod signals;
#[path = "../support/skip.rs"]
mod skip;
mod tasks;
mod timer_order;
mod timers;
mod watchers;
