//! `rawloop lesson`: one of the servers in `src/lessons`.

use super::declaration::{Command, Completion};

pub const COMMAND: Command = Command {
    name: "lesson",
    purpose: "run one of the small servers that NOTES.md explains",
    usage: "[NAME] [PORT]",
    about: "Runs a whole echo server that fits on a page.",
    groups: &[],
    notes: &["Example:\n  rawloop lesson select --trace"],
    positionals: Completion::Nothing,
    run: |arguments, _| Err(arguments.misuse("there are no lessons yet")),
};
