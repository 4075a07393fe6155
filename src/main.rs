//! The `rawloop` binary: no `std`, no libc, and an entry point of its own.

#![no_std]
#![no_main]

rawloop_platform::main!(rawloop::cli::main);
