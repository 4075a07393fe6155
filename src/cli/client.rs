//! `rawloop client`: standard input to a server, and its replies to standard output.

use alloc::vec::Vec;

use rawloop_platform::runtime::Startup;

use super::Command;
use super::arguments::{Arguments, Value, Word};
use crate::failure::Result;
use crate::{client, resolve};

pub const COMMAND: Command = Command {
    name: "client",
    purpose: "send standard input to a server and print what comes back",
    help: &["\
Usage: rawloop client HOST PORT

Sends standard input to the server and prints what comes back, both at the same time. At end of
input it half-closes the connection, and it exits when the server closes.

HOST is an address or a name in /etc/hosts. Each of its addresses is tried in turn.

Example:
  echo hello | rawloop client localhost 15213
"],
    run,
};

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut positionals = Vec::new();
    while let Some(word) = arguments.next()? {
        match word {
            Word::Positional(text) if positionals.len() < 2 => positionals.push(text),
            _ => return Err(arguments.unexpected()),
        }
    }
    let [host, port] = positionals[..] else {
        return Err(arguments.misuse("give a HOST and a PORT"));
    };
    let host = Value::new("HOST", host).parse("an address or a name", Some)?;
    let port = Value::new("PORT", port).number(1..=u16::MAX)?;
    let (server, _) = client::connect(&resolve::addresses(host)?, port)?;
    client::converse(server, startup.threads)
}
