//! `rawloop client`: standard input to a server, and its replies to standard output.

use rawloop_platform::runtime::Startup;

use super::arguments::{Arguments, Value};
use super::{Command, hostinfo};
use crate::client;
use crate::failure::Result;

pub const COMMAND: Command = Command {
    name: "client",
    purpose: "send standard input to a server and print what comes back",
    help: &[
        "\
Usage: rawloop client HOST PORT [--server ADDR:PORT]

Sends standard input to the server and prints what comes back, both at the same time. At end of
input it half-closes the connection, and it exits when the server closes.

HOST is an address, or a name as hostinfo finds it. Each of its addresses is tried in turn.

Options:
",
        hostinfo::SERVER_HELP,
        "
Example:
  echo hello | rawloop client localhost 15213
",
    ],
    run,
};

fn run(arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let (resolver, [host, port]) = hostinfo::parse(arguments, "a HOST and a PORT", startup)?;
    let host = Value::new("HOST", host).parse("text", Some)?;
    let port = Value::new("PORT", port).number(1..=u16::MAX)?;
    let (server, _) = client::connect(&resolver.addresses(host)?, port)?;
    client::converse(server, startup.threads)
}
