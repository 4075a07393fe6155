//! `rawloop check`: whether an echo server is right.

use super::declaration::{Command, Completion};

pub const COMMAND: Command = Command {
    name: "check",
    purpose: "tell whether an echo server is right, by playing awkward clients",
    usage: "HOST:PORT [OPTIONS]",
    about: "Plays awkward clients against an echo server.",
    groups: &[],
    notes: &["Example:\n  rawloop check localhost:15213"],
    positionals: Completion::Nothing,
    run: |arguments, _| Err(arguments.misuse("there are no cases yet")),
};
