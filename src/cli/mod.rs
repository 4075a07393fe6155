//! The command line. Each subcommand has a file, which parses and prints and does little else.

mod arguments;
mod bench;
mod client;
mod hostinfo;
mod http;
mod lookup;
mod server_options;
mod servers;

use alloc::format;
use alloc::vec::Vec;

use rawloop_platform::process::ExitCode;
use rawloop_platform::runtime::{self, Startup};
use rawloop_platform::trace;

use self::arguments::Arguments;
use crate::error::{Context, Error, Result};
use crate::log::{Escaped, eprintln, println};

/// A subcommand.
struct Command {
    name: &'static str,
    /// Its line in the list of commands.
    purpose: &'static str,
    /// The parts of its `--help`.
    help: &'static [&'static str],
    run: fn(Arguments<'_>, &Startup) -> Result<()>,
}

const COMMANDS: &[Command] =
    &[servers::COMMAND, client::COMMAND, bench::COMMAND, http::COMMAND, hostinfo::COMMAND];

/// Other names for commands, most of them from CS:APP chapter 12.
const ALIASES: &[(&str, &str)] = &[
    ("echoserver", "servers --model iterative"),
    ("echoserverp", "servers --model procs"),
    ("echoservers", "servers --model select"),
    ("echoclient", "client"),
    ("conc-bench", "bench"),
    ("tiny", "http"),
];

const TRACE_HELP: &str = "Any command takes --trace, which prints each syscall to standard error.";

/// Runs the command line, and says what the process should exit with.
pub fn main(startup: Startup) -> ExitCode {
    match run(&startup) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln(format_args!("rawloop: {error}"));
            if error.is_usage() { ExitCode::USAGE } else { ExitCode::FAILURE }
        }
    }
}

fn run(startup: &Startup) -> Result<()> {
    let mut words: Vec<&[u8]> =
        startup.arguments.iter().skip(1).map(|word| word.to_bytes()).collect();
    while let Some(index) = find_option(&words, b"--trace") {
        words.remove(index);
        trace::enable();
    }
    runtime::prepare();
    match words[..] {
        [] => return Err(Error::usage("give a command, such as servers; see rawloop --help")),
        [b"-h" | b"--help" | b"help"] => return show(overview()),
        [b"-V" | b"--version", ..] => return show(concat!("rawloop ", env!("CARGO_PKG_VERSION"))),
        // `help COMMAND` is `COMMAND --help`.
        [b"-h" | b"--help" | b"help", command, ..] => words = alloc::vec![command, b"--help"],
        _ => {}
    }
    let is_first = |name: &str, words: &[&[u8]]| name.as_bytes().eq_ignore_ascii_case(words[0]);
    if let Some((_, meaning)) = ALIASES.iter().find(|(alias, _)| is_first(alias, &words)) {
        words.splice(..1, meaning.split(' ').map(str::as_bytes));
    }
    let Some(command) = COMMANDS.iter().find(|command| is_first(command.name, &words)) else {
        let name = Escaped(words[0]);
        return Err(Error::usage(format_args!("unknown command '{name}'; see rawloop --help")));
    };
    if find_option(&words, b"--help").or(find_option(&words, b"-h")).is_some() {
        return show(format_args!("{}\n{TRACE_HELP}", command.help.concat()));
    }
    (command.run)(Arguments::new(command.name, &words[1..]), startup)
}

/// Where `option` is among the words before any `--`.
fn find_option(words: &[&[u8]], option: &[u8]) -> Option<usize> {
    words.iter().take_while(|word| **word != b"--").position(|word| *word == option)
}

fn show(text: impl core::fmt::Display) -> Result<()> {
    println(text).cannot("write to standard output")
}

fn overview() -> alloc::string::String {
    let mut text = format!(
        "{}.\n\nUsage: rawloop COMMAND [ARGUMENTS]\n\nCommands:\n",
        env!("CARGO_PKG_DESCRIPTION")
    );
    for Command { name, purpose, .. } in COMMANDS {
        text += &format!("  {name:<12} {purpose}\n");
    }
    text += "\nOther names:\n";
    for (alias, meaning) in ALIASES {
        text += &format!("  {alias:<12} {meaning}\n");
    }
    text + "\nEach command has its own --help. --version prints the version.\n"
        + TRACE_HELP
        + "\n\nExample:\n  rawloop servers --model kqueue"
}
