//! `rawloop hostinfo`: the addresses of a name.

use alloc::vec::Vec;

use rawloop_platform::runtime::Startup;

use super::Command;
use super::arguments::{Arguments, Value, Word};
use crate::failure::{Context, Result};
use crate::log::print;
use crate::resolve::{self, Resolver};

pub const COMMAND: Command = Command {
    name: "hostinfo",
    purpose: "print the addresses of a name",
    help: &[
        "\
Usage: rawloop hostinfo NAME [--server ADDR:PORT]

Prints every IPv4 and IPv6 address of NAME, one a line, and exits 1 if it has none. It looks in
/etc/hosts, and then asks the name servers of /etc/resolv.conf. The variables LOCALDOMAIN and
RES_OPTIONS replace that file's search list and amend its ndots, timeout and attempts.

Options:
",
        SERVER_HELP,
        "
Example:
  rawloop hostinfo localhost
",
    ],
    run,
};

pub const SERVER_HELP: &str =
    "  --server ADDR:PORT  the name server to ask; PORT is 53 unless given\n";

/// Reads a command line of just `--server` and `COUNT` positional arguments, which `names` names.
pub fn parse<'a, 's, const COUNT: usize>(
    mut arguments: Arguments<'a>,
    names: &str,
    startup: &'s Startup,
) -> Result<(Resolver<'s>, [&'a [u8]; COUNT])> {
    let mut resolver = Resolver { server: None, environment: &startup.environment };
    let mut positionals = Vec::new();
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("server") => resolver.server = Some(server(&arguments.value()?)?),
            Word::Positional(text) if positionals.len() < COUNT => positionals.push(text),
            _ => return Err(arguments.unexpected()),
        }
    }
    let positionals = positionals.try_into();
    Ok((resolver, positionals.map_err(|_| arguments.misuse(format_args!("give {names}")))?))
}

pub fn server(value: &Value<'_>) -> Result<core::net::SocketAddr> {
    value
        .parse("a name server's address, such as 127.0.0.1:53 or [::1]:53", resolve::server_address)
}

fn run(arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let (resolver, [name]) = parse(arguments, "a NAME", startup)?;
    let addresses = resolver.addresses(Value::new("NAME", name).parse("text", Some)?)?;
    addresses.into_iter().try_for_each(print).cannot("write to standard output")
}
