//! `rawloop bench`.

use super::Command;

pub const COMMAND: Command = Command {
    name: "bench",
    purpose: "",
    help: &[],
    run: |arguments, _| Err(arguments.unexpected()),
};
