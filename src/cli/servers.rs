//! `rawloop servers`: the echo server.

use rawloop_platform::runtime::Startup;

use super::arguments::Arguments;
use super::declaration::{Command, Completion, Group, Opt};
use super::server_options::{self, ServerOptions};
use crate::error::Result;
use crate::protocol::echo::Echo;

pub const COMMAND: Command = Command {
    name: "servers",
    purpose: "run an echo server in any model",
    usage: "[ADDRESS] [OPTIONS]",
    about: "\
Sends every line back to the client that sent it. A line that reaches 4096 bytes goes back in
pieces. The port is 15213 unless given, and there is no idle timeout unless given.",
    groups: &[
        server_options::GENERAL,
        server_options::EVENT_LOOPS,
        Group { title: "For echo", options: &[RAW] },
    ],
    notes: &[
        server_options::NOTES,
        "\
Example:
  rawloop servers --model kqueue      and in another terminal: nc localhost 15213",
    ],
    positionals: Completion::Nothing,
    run,
};

const RAW: Opt =
    Opt::new("--raw", "send bytes back as they come, without waiting for a line's end");

const DEFAULT_PORT: u16 = 15213;

fn run(arguments: &Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut options = ServerOptions::new(COMMAND.name, DEFAULT_PORT, startup);
    options.read(arguments, &arguments.positionals, startup)?;
    options.run(Echo::new(arguments.has(&RAW), options.is_quiet))
}
