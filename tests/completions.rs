//! Tab completion, as each shell itself makes it of our script.

use std::io::{Read, Write};
use std::process::Command;

use crate::support::*;

/// What has been typed, and one of the words that Tab must then offer.
const CASES: [(&str, &str); 5] = [
    ("rawloop hosti", "hostinfo"),
    ("rawloop servers --idle", "--idle-timeout"),
    ("rawloop echoservers --model kqueue-", "kqueue-et"),
    ("rawloop bench -m iter", "iterative"),
    ("rawloop http --trace-file visib", "visible.txt"),
];

/// A folder with the script for `shell` in it, and the shell started there.
fn prepare(shell: &str) -> (Scratch, Command) {
    let scratch = Scratch::new();
    scratch.file("visible.txt", "");
    scratch.file("script", run(rawloop(&format!("completions {shell}")), b"").stdout);
    let mut command = Command::new(shell);
    command.current_dir(&scratch.0).env("HOME", &scratch.0);
    (scratch, command)
}

#[test]
fn bash_completes() {
    for (typed, expected) in CASES.iter().filter(|_| has_program("bash")) {
        let (_scratch, mut bash) = prepare("bash");
        let last = typed.split(' ').count() - 1;
        let tab = format!("COMP_WORDS=({typed}); COMP_CWORD={last}; _rawloop");
        bash.arg("-c").arg(format!("source ./script; {tab}; echo \"${{COMPREPLY[*]}}\""));
        let ran = run(bash, b"");
        assert_eq!((ran.stdout.trim(), &*ran.stderr), (*expected, ""));
    }
}

#[test]
fn fish_completes() {
    for (typed, expected) in CASES.iter().filter(|_| has_program("fish")) {
        let (_scratch, mut fish) = prepare("fish");
        fish.args(["--no-config", "-c", &format!("source ./script; complete -C '{typed}'")]);
        let ran = run(fish, b"");
        assert!(ran.stdout.starts_with(expected) && ran.stderr.is_empty(), "{typed}: {ran:?}");
    }
}

/// zsh completes only at a terminal. `rawloop` is a function here, which shows what was completed.
#[test]
fn zsh_completes() {
    if !has_program("zsh") {
        return;
    }
    let (_scratch, mut zsh) = prepare("zsh");
    let (mut keyboard, terminal) = terminal();
    let copy = || terminal.try_clone().unwrap();
    zsh.args(["-f", "-i", "+m"]).env("TERM", "xterm").stdin(copy()).stdout(copy()).stderr(copy());
    let mut shell = zsh.spawn().unwrap();
    drop((zsh, terminal));

    let mut keys = String::from("autoload compinit; compinit -u -D; source ./script\n");
    keys += "rawloop() { echo \"ran $*.\" }\n";
    keys.extend(CASES.map(|(typed, _)| format!("{typed}\t\n")));
    keyboard.write_all((keys + "exit\n").as_bytes()).unwrap();
    // On Linux the read ends with an error when the shell has gone.
    let mut screen = Vec::new();
    let _ = keyboard.read_to_end(&mut screen);
    shell.wait().unwrap();
    let screen = String::from_utf8_lossy(&screen);
    for (_, expected) in CASES {
        assert!(screen.contains(&format!(" {expected}.")), "no {expected} in {screen}");
    }
}
