//! The real binary over real sockets, on loopback. Each file is named for a behaviour.
//!
//! `RAWLOOP_BINARY` points the suite at another build, such as one for another target behind an
//! emulator. Tests that look at the process from outside then check only what still shows.

#[macro_use]
mod support;

mod bench;
mod client;
mod console;
mod echo;
mod exhaustion;
mod footprint;
mod http;
mod idle;
mod isolation;
mod names;
mod notes;
mod stopping;
mod trace;
mod usage;
mod workers;
