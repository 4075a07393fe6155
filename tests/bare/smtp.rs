//! The SMTP example's protocol in a program that has neither `std` nor libc.
//!
//! `bare-smtp 0 --model MODEL [--workers COUNT]`, in that order. `tests/smtp.rs` drives it.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

extern crate alloc;

#[path = "../../src/examples/smtp/protocol.rs"]
mod protocol;

use rawloop::platform::process::ExitCode;
use rawloop::platform::runtime::Startup;
use rawloop::server::{Runtime, Server};

rawloop::platform::main!(main);

fn main(startup: Startup) -> ExitCode {
    let argument = |index: usize| startup.arguments.get(index).map(|word| word.to_str().unwrap());
    let mut server = Server::new(Runtime::bare(&startup));
    server.model_named(argument(3).unwrap()).unwrap();
    if let Some(count) = argument(5) {
        server.workers(count.parse().unwrap());
    }
    server.run(protocol::SmtpSink).unwrap();
    ExitCode::SUCCESS
}
