//! `rawloop http`.

use super::Command;

pub const COMMAND: Command = Command {
    name: "http",
    purpose: "",
    help: &[],
    run: |arguments, _| Err(arguments.unexpected()),
};
