//! The `rawloop` binary: no `std`, no libc, and an entry point of its own.

#![no_std]
#![no_main]

#[cfg(feature = "std")]
compile_error!("the binary replaces `std`, so use that feature with --no-default-features");

rawloop_platform::main!(rawloop::cli::main);
