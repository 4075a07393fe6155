//! `rawloop http`: the web server.

use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use core::time::Duration;

use rawloop_platform::file::{FileType, Metadata};
use rawloop_platform::runtime::Startup;
use rawloop_platform::{Errno, dir};

use super::Command;
use super::arguments::{Arguments, Word};
use super::server_options::{self, ServerOptions};
use crate::error::{Context, Result};
use crate::log::Escaped;

use crate::children;
use crate::protocol::http::{CgiConfig, ExtraFields, Http, HttpConfig};

pub const COMMAND: Command = Command {
    name: "http",
    purpose: "serve a folder's files and CGI scripts in any model",
    help: &[USAGE, server_options::HELP, EXAMPLE],
    run,
};

const USAGE: &str = "\
Usage: rawloop http [PORT] [ROOT] [OPTIONS]

Serves the files in the folder ROOT, and runs the executables in ROOT/cgi-bin as CGI scripts.
PORT is 8000 unless given, and 0 picks a free one. ROOT is the current folder unless given.
Dotfiles other than /.well-known, and links that lead out of ROOT, are neither listed nor served.

Limits: a request line of 16 KiB, a header of 64 KiB and 128 fields, and 64 scripts at once.
A request's header must be whole within the idle timeout, 30s unless given.
A browser keeps several connections open, so under --model iterative give it --idle-timeout 1s.

Options:
  --header 'N: V'     add this field to every response; may be repeated
  --max-body SIZE     the longest body; 0 is no limit. One over 4 KiB waits in TMPDIR [32MiB]
  --cgi-timeout T     the time for a script; 0 is no limit [30s]";

const EXAMPLE: &str = "
Example:
  rawloop http 8000 public            and in another terminal: curl localhost:8000
";

const DEFAULT_PORT: u16 = 8000;
const DEFAULT_MAX_BODY_BYTES: u64 = 32 * 1024 * 1024;
/// For an idle client, and for a script.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut options = ServerOptions::new(COMMAND.name, DEFAULT_PORT, startup);
    options.server.idle_timeout(DEFAULT_TIMEOUT);
    let mut root = None;
    let mut has_port = false;
    let mut cgi_timeout = Some(DEFAULT_TIMEOUT);
    let mut max_body_bytes = DEFAULT_MAX_BODY_BYTES;
    let mut extra_fields = ExtraFields::default();
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("cgi-timeout") => cgi_timeout = arguments.value()?.time_limit()?,
            Word::Option("max-body") => max_body_bytes = arguments.value()?.size()?,
            Word::Option("header") => {
                let expected = "one 'Name: value', and not Connection, Date, Transfer-Encoding or \
                                Content-Length, -Range or -Type";
                arguments.value()?.parse(expected, |field| extra_fields.add(field))?;
            }
            Word::Option(name) => options.option(name, &mut arguments)?,
            // Either may be left out. A folder whose name is a number follows a PORT.
            Word::Positional(port) if is_number(port) && !has_port => {
                has_port = true;
                options.port(port)?;
            }
            Word::Positional(path) => match root.replace(path) {
                None => {}
                Some(_) if has_port => return Err(arguments.unexpected()),
                // With two words and no number, the first was meant as the PORT. This says so.
                Some(mistyped) => options.port(mistyped)?,
            },
        }
    }
    options.check(&arguments)?;
    let root = root.unwrap_or(b".");
    let root = absolute(root).cannot(format_args!("serve the folder '{}'", Escaped(root)))?;
    children::fork_if_init(startup.forks).cannot("act as process 1")?;
    let cgi = CgiConfig::new(cgi_timeout.unwrap_or(Duration::MAX), &startup.environment);
    options.server.serves(Escaped(&root), "http").count_requests();
    let config = HttpConfig {
        root,
        is_quiet: options.is_quiet,
        max_body_bytes: if max_body_bytes == 0 { u64::MAX } else { max_body_bytes },
        extra_fields,
        cgi: cgi.cannot("prepare for scripts")?,
    };
    options.run(Http::new(Arc::new(config)))
}

fn is_number(word: &[u8]) -> bool {
    word.trim_ascii().iter().all(u8::is_ascii_digit)
}

/// The links in `root` stay unresolved, so that pointing one elsewhere changes what is served.
fn absolute(root: &[u8]) -> rawloop_platform::Result<Vec<u8>> {
    if Metadata::of(&CString::new(root).or(Err(Errno::EINVAL))?)?.kind() != FileType::Directory {
        return Err(Errno::ENOTDIR);
    }
    let start = if root.starts_with(b"/") { Vec::new() } else { dir::getcwd()? };
    let names = [&start, root].into_iter().flat_map(|path| path.split(|&byte| byte == b'/'));
    let names = names.filter(|name| !matches!(*name, b"" | b"."));
    let path: Vec<u8> = names.flat_map(|name| [b"/", name].concat()).collect();
    Ok(if path.is_empty() { b"/".into() } else { path })
}
