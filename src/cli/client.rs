//! `rawloop client`: standard input to a server, and its replies to standard output.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::runtime::Startup;

use super::arguments::{Arguments, Value, Word};
use super::{Command, lookup};
use crate::client;
use crate::error::{Context, Result};
use crate::log::Escaped;
use crate::resolve::{self, Resolver};

pub const COMMAND: Command = Command {
    name: "client",
    purpose: "send standard input to a server and print what comes back",
    help: &[USAGE, lookup::SERVER_HELP, EXAMPLE],
    run,
};

const USAGE: &str = "\
Usage: rawloop client HOST PORT [OPTIONS]

Sends standard input to the server and prints what comes back, both at the same time. At end of
input it half-closes the connection, and it exits when the server closes.

HOST is an address, or a name as hostinfo finds it. Its addresses are tried 250 ms apart, and the
first that answers is used.

Options:
  --timeout T         fail if finding the server and connecting takes longer than T, such as 500ms
                      or 30s, or if no byte then moves either way for T; 0 is no limit [0]
";

const EXAMPLE: &str = "
Example:
  echo hello | rawloop client localhost 15213
";

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut resolver = Resolver { server: None, environment: &startup.environment };
    let mut timeout = None;
    let mut positionals = Vec::new();
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("server") => resolver.server = Some(lookup::server(&arguments.value()?)?),
            Word::Option("timeout") => timeout = arguments.value()?.time_limit()?,
            Word::Positional(text) if positionals.len() < 2 => positionals.push(text),
            _ => return Err(arguments.unexpected()),
        }
    }
    let [host, port] = positionals[..] else {
        return Err(arguments.misuse("give a HOST and a PORT"));
    };
    let host = Value::new("HOST", host).parse("text", Some)?;
    let port = Value::new("PORT", port).number(1..=u16::MAX)?;

    let (server, _) = lookup::run(async |reactor| {
        let connect = async {
            let addresses = resolver.lookup(reactor, host, port).await?;
            resolve::connect(reactor, &addresses).await
        };
        let connected = reactor.timeout(timeout.unwrap_or(Duration::MAX), connect).await;
        connected.cannot(format_args!("connect to '{}'", Escaped(host.as_bytes())))?
    })?;
    client::run(server, timeout, startup.threads)
}
