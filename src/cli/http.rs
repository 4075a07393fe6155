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

use crate::protocol::http::{CgiConfig, Http};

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
Dotfiles, and links that lead out of ROOT, are neither listed nor served.

Limits: a request line of 16 KiB, a header of 64 KiB and 128 fields, a body of 32 MiB, and 64
scripts at once. A request's header must be whole within the idle timeout, 30s unless given.
A browser keeps several connections open, so under --model iterative give it --idle-timeout 1s.

Options:
  --cgi-timeout T     the time for a body to come, and then for its script; 0 is no limit [30s]";

const EXAMPLE: &str = "
Example:
  rawloop http 8000 public            and in another terminal: curl localhost:8000
";

const DEFAULT_PORT: u16 = 8000;
/// For an idle client, and for a script.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

fn run(mut arguments: Arguments<'_>, startup: &Startup) -> Result<()> {
    let mut options = ServerOptions::new(COMMAND.name, DEFAULT_PORT, startup);
    options.server.idle_timeout(DEFAULT_TIMEOUT);
    let mut root = None;
    let mut has_port = false;
    let mut cgi_timeout = Some(DEFAULT_TIMEOUT);
    while let Some(word) = arguments.next()? {
        match word {
            Word::Option("cgi-timeout") => cgi_timeout = arguments.value()?.time_limit()?,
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
    let cgi = CgiConfig::new(cgi_timeout.unwrap_or(Duration::MAX), &startup.environment);
    let cgi = Arc::new(cgi.cannot("prepare for scripts")?);
    options.run(Http::new(&root, cgi, options.is_quiet))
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
