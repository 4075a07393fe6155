//! An SMTP sink, to show a protocol of your own under every model.
//!
//! `smtp [PORT] [--model MODEL] [--workers COUNT]`

extern crate alloc;

mod protocol;

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use rawloop::platform::children::Forks;
use rawloop::server::{Runtime, Server};

fn main() -> ExitCode {
    let Err(error) = serve() else { return ExitCode::SUCCESS };
    eprintln!("smtp: {error}");
    ExitCode::FAILURE
}

fn serve() -> Result<(), Box<dyn Error>> {
    // SAFETY: this program starts no thread and opens no file of its own.
    let forks = unsafe { Forks::with_libc() };
    let mut server = Server::new(Runtime::std().with_forks(forks));
    server.name("smtp").idle_timeout(Duration::from_secs(300));

    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
        match argument.as_str() {
            "--model" => server.model_named(&value()?)?,
            "--workers" => server.workers(value()?.parse().or(Err("--workers takes a count"))?),
            port => server.port(port.parse().or(Err(format!("{port:?} is not a port")))?),
        };
    }
    Ok(server.run(protocol::SmtpSink)?)
}
