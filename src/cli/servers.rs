//! `rawloop servers`: the echo server.

use rawloop_platform::runtime::Startup;

use super::Command;
use super::arguments::{Arguments, Word};
use super::server_options::{self, ServerOptions};
use crate::error::Result;

use crate::protocol::echo::Echo;

pub const COMMAND: Command = Command {
    name: "servers",
    purpose: "run an echo server in any model",
    help: &[USAGE, server_options::HELP, EXAMPLE],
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

const DEFAULT_PORT: u16 = 15213;

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut options = ServerOptions::new(COMMAND.name, DEFAULT_PORT, startup);
    let mut is_raw = false;
    let mut has_port = false;
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("raw") => is_raw = true,
            Word::Option(name) => options.option(name, &mut arguments)?,
            Word::Positional(_) if has_port => return Err(arguments.unexpected()),
            Word::Positional(port) => {
                has_port = true;
                options.port(port)?;
            }
        }
    }
    options.check(&arguments)?;
    options.run(Echo::new(is_raw, options.is_quiet))
}
