//! `rawloop hostinfo`: the addresses of a name.

use core::net::SocketAddr;

use rawloop_platform::runtime::Startup;

use super::arguments::{Arguments, Value, Word};
use super::{Command, lookup, show};
use crate::error::Result;
use crate::resolve::Resolver;

pub const COMMAND: Command = Command {
    name: "hostinfo",
    purpose: "print the addresses of a name",
    help: &[USAGE, lookup::SERVER_HELP, EXAMPLE],
    run,
};

const USAGE: &str = "\
Usage: rawloop hostinfo NAME [--server ADDR:PORT]

Prints every IPv4 and IPv6 address of NAME, one a line, and exits 1 if it has none. It looks in
/etc/hosts, and then asks the name servers of /etc/resolv.conf. The variable LOCALDOMAIN replaces
that file's search list, and RES_OPTIONS adds to its options. These are followed: ndots, timeout,
attempts, rotate, edns0, use-vc, single-request, single-request-reopen, no-aaaa and no-tld-query.

Options:
";

const EXAMPLE: &str = "
Example:
  rawloop hostinfo localhost
";

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut resolver = Resolver { server: None, environment: &startup.environment };
    let mut name = None;
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("server") => resolver.server = Some(lookup::server(&arguments.value()?)?),
            Word::Positional(text) if name.is_none() => name = Some(text),
            _ => return Err(arguments.unexpected()),
        }
    }
    let name = name.ok_or_else(|| arguments.misuse("give a NAME"))?;
    let name = Value::new("NAME", name).parse("text", Some)?;
    for address in lookup::run(async |reactor| resolver.lookup(reactor, name, 0).await)? {
        match address {
            SocketAddr::V6(scoped) if scoped.scope_id() != 0 => {
                show(format_args!("{}%{}", scoped.ip(), scoped.scope_id()))?;
            }
            _ => show(address.ip())?,
        }
    }
    Ok(())
}
