//! `--stdin`: the keyboard as a second source of events.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use crate::support::*;

for_models!(event:
    commands_are_answered_while_clients_are_connected,
    the_server_outlives_any_kind_of_input,
    a_terminal_gives_commands,
);

fn with_stdin(model: &str, stdin: impl Into<Stdio>) -> Server {
    let mut command = rawloop(&format!("servers 0 --stdin --quiet --model {model}"));
    command.stdin(stdin);
    Server::start(command)
}

fn commands_are_answered_while_clients_are_connected(model: &str) {
    let mut server = with_stdin(model, Stdio::piped());
    let mut keyboard = server.process.stdin.take().unwrap();
    let clients = server.crowd(2);
    keyboard.write_all(b"HELP\n Status \r\n\nhalf a").unwrap();
    server.wait_for("quit    close every client");
    server.wait_for("status: 2 connected, 2 clients, 12 bytes");
    clients[0].echoes("a partial command holds up nobody\n");
    keyboard.write_all(b" command\x1b[2J\nQUIT\r\n").unwrap();
    server.finish();
    let output = server.output();
    let commands: Vec<_> = output.lines().filter(|line| line.starts_with("command")).collect();
    assert_eq!(commands, [r"command: half a command\u{1b}[2J"]);
    clients[1].expect_end();
}

fn the_server_outlives_any_kind_of_input(model: &str) {
    let scratch = Scratch::new();
    let file = |contents| File::open(scratch.file("commands", contents)).unwrap();
    let mut closed_pipe = with_stdin(model, Stdio::piped());
    closed_pipe.process.stdin.take().unwrap().write_all(b"unterminated").unwrap();
    closed_pipe.wait_for("command: unterminated");
    let from_file = with_stdin(model, file("\u{feff}first\rsecond\r\nlast"));
    assert_eq!(from_file.wait_for("first"), "command: first");
    from_file.wait_for("command: last");
    for server in [closed_pipe, from_file, with_stdin(model, Stdio::null())] {
        assert_settles(server.pid());
        server.connect().echoes("going on\n");
    }
}

/// On macOS only `select` reports the end of one.
#[test]
fn the_end_of_a_named_fifo_is_seen() {
    let scratch = Scratch::new();
    let path = scratch.0.join("fifo");
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    for model in ["poll", "kqueue", "tasks"] {
        let server = std::thread::scope(|scope| {
            scope.spawn(|| std::fs::write(&path, "unterminated").unwrap());
            with_stdin(model, File::open(&path).unwrap())
        });
        server.wait_for("command: unterminated");
    }
}

fn a_terminal_gives_commands(model: &str) {
    let (mut keyboard, terminal) = terminal();
    let mut server = with_stdin(model, terminal);
    keyboard.write_all(b"status\n").unwrap();
    server.wait_for("status: 0 connected");
    server.connect().echoes("served\n");
    keyboard.write_all(b"quit\n").unwrap();
    server.finish();
}
