//! `rawloop servers`: the echo server.

use alloc::boxed::Box;

use rawloop_platform::runtime::Startup;

use super::Command;
use super::arguments::{Arguments, Word};
use super::serving::{self, Serving};
use crate::failure::Result;
use crate::model;
use crate::protocol::echo::Echo;

pub const COMMAND: Command = Command {
    name: "servers",
    purpose: "run an echo server in any model",
    help: &[USAGE, serving::HELP, EXAMPLE],
    run,
};

const USAGE: &str = "\
Usage: rawloop servers [PORT] [OPTIONS]

Sends every line back to the client that sent it. A line that reaches 4096 bytes goes back in
pieces. PORT is 15213 unless given, and 0 picks a free one. There is no idle timeout unless given.

Options:
  --raw               send bytes back as they come, without waiting for a line's end";

const EXAMPLE: &str = "
Example:
  rawloop servers --model kqueue      and in another terminal: nc localhost 15213
";

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut serving = Serving::new(COMMAND.name, 15213, None);
    let (mut raw, mut has_port) = (false, false);
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("raw") => raw = true,
            Word::Option(name) => serving.option(name, &mut arguments)?,
            Word::Positional(port) if !core::mem::replace(&mut has_port, true) => {
                serving.port(port)?
            }
            Word::Positional(_) => return Err(arguments.unexpected()),
        }
    }
    serving.check(&arguments)?;
    model::serve(&serving.settings, Box::new(Echo::new(raw, serving.quiet)), startup.threads)
}
