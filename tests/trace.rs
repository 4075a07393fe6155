//! `--trace`.

use std::collections::BTreeMap;

use crate::support::*;

for_models!(all: strace_sees_the_same_calls_in_the_same_order);

/// A server whose descriptors have the usual numbers, whatever the tests were started with.
pub fn traced(arguments: &str) -> Server {
    let close_inherited = "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-";
    Server::start(rawloop_after(close_inherited, &format!("{arguments} --trace --quiet")))
}

/// Serves one client that says one line, and gives all that the server printed.
pub fn traced_echo(mut server: Server) -> String {
    // Everything finds the server asleep, so that the calls are the same each time.
    settle(&server);
    let client = server.connect();
    settle(&server);
    client.echoes("hello\n");
    settle(&server);
    drop(client);
    eventually("the client is gone", || children_of(server.pid()).is_empty());
    settle(&server);
    server.stop();
    server.output()
}

pub fn settle(server: &Server) {
    eventually("the server is asleep", || {
        let before = server.output();
        std::thread::sleep(MOMENT);
        before.ends_with("...\n") && before == server.output()
    });
}

/// The name of the call that a line of either tracer begins.
fn call_name(line: &str) -> Option<&str> {
    let (name, _) = line.split_once('(')?;
    name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_').then_some(name)
}

fn strace_sees_the_same_calls_in_the_same_order(model: &str) {
    let Some(strace) = Strace::new() else { return };
    let arguments = format!("servers 0 --trace --model {model} {}", pool_size(model, 2));
    let output = traced_echo(Server::start(strace.rawloop("-f", &arguments)));

    let by_thread = |lines: &mut dyn Iterator<Item = (&str, &str)>| {
        let mut calls = BTreeMap::<String, Vec<String>>::new();
        for (thread, line) in lines {
            let list = calls.entry(thread.into()).or_default();
            list.extend(call_name(line.trim_start()).map(String::from));
        }
        // Once a stop has set the alarm, a tick can fall between a call and its line of the trace.
        for list in calls.values_mut() {
            let alarm = list.iter().position(|name| name == "setitimer").unwrap_or(list.len());
            list[alarm..].sort_by_key(|name| name == "rt_sigreturn");
        }
        calls
    };
    let ours =
        by_thread(&mut output.lines().filter_map(|line| line.strip_prefix('[')?.split_once("] ")));
    let strace_lines = strace.lines();
    // Each line of the trace begins by asking who is speaking, just after the call it tells of.
    let first = strace_lines.iter().position(|line| line.contains("gettid(")).unwrap() - 1;
    let makes_the_trace =
        |line: &str| ["gettid(", "F_GETFL", "write(2, \"["].iter().any(|it| line.contains(it));
    let lines = strace_lines[first..].iter().filter(|line| !makes_the_trace(line));
    let theirs = by_thread(&mut lines.filter_map(|line| line.split_once(' ')));
    assert!(ours.values().any(|calls| calls.len() > 20));
    assert_eq!(ours, theirs);
}

#[track_caller]
fn assert_shows(model: &str, expected: &[&str]) {
    let output = traced_echo(traced(&format!("servers 0 --model {model}")));
    let mut rest = &output[..];
    for piece in expected {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} in {rest}")).1;
    }
}

#[test]
fn sets_and_entries_are_shown_before_and_after() {
    assert_shows(
        "select",
        &[
            "nfds 4, read {3}, write {}, forever) ...",
            "= 1: read {3}",
            "read {3 4}",
            "= 1: read {4}",
            r#"= 6: "hello\n""#,
        ],
    );
    assert_shows(
        "poll",
        &["poll([3 POLLIN], forever) ...", "[3 POLLIN, 4 POLLIN]", "= 1: [4 POLLIN]"],
    );
}

#[test]
fn events_have_their_flags_by_name() {
    if is_for_macos() {
        assert_shows("kqueue-et", &["{5 EVFILT_READ EV_ADD|EV_CLEAR, udata 5}", "EV_EOF"]);
    } else {
        assert_shows(
            "epoll-et",
            &[
                "EPOLL_CTL_ADD, 5, {EPOLLIN|EPOLLOUT|EPOLLRDHUP|EPOLLET, data 5}",
                "= EAGAIN",
                "EPOLLRDHUP",
            ],
        );
    }
}

#[test]
fn ring_entries_are_shown() {
    if has_uring() {
        let received = r#"complete RECV fd 5 = 6: "hello\n" in buffer 0, more to come"#;
        assert_shows(
            "uring",
            &[
                "submit ACCEPT fd 4, multishot",
                received,
                r#"submit SEND fd 5, "hello\n""#,
                "submit CLOSE fd 5",
            ],
        );
    }
}

#[test]
fn the_handler_and_the_interrupted_accept_are_shown() {
    let reaped = ": exited with status 0";
    assert_shows(
        "procs",
        &[
            "this is the child",
            "--- SIGCHLD",
            "wait4(any child, WNOHANG)",
            reaped,
            "= ECHILD",
            "= EINTR",
        ],
    );
}

#[test]
fn a_clients_bytes_stay_text() {
    let server = Server::echo("poll", "");
    let ran = run(rawloop(&format!("--trace client 127.0.0.1 {}", server.port)), b"\x1b[2J\n");
    assert_eq!(ran.stdout, "\x1b[2J\n");
    assert!(ran.stderr.contains(r#""\x1b[2J\n""#) && !ran.stderr.contains('\x1b'), "{ran:?}");
    assert!(ran.stderr.lines().all(|line| line.starts_with('[')));
}

#[test]
fn the_other_commands_work_while_traced() {
    for arguments in ["hostinfo 127.0.0.1", "bench --clients 2 --lines 2 --models procs,poll"] {
        let ran = run(rawloop(&format!("{arguments} --trace")), b"");
        assert!(ran.code == Some(0) && ran.stderr.contains("] write(1, "), "{arguments}: {ran:?}");
    }
    let root = Scratch::new();
    let script =
        root.file("cgi-bin/script", "#!/bin/sh\nprintf 'Content-Type: text/plain\\n\\nran'\n");
    std::fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = rawloop("http 0 --trace");
    command.arg(&root.0);
    let server = Server::start(command);
    assert!(server.connect().exchange(b"GET /cgi-bin/script HTTP/1.0\r\n\r\n").ends_with(b"ran"));
    server.wait_for("cgi-bin/script\") ...");
    // Before Linux 5.9 there is no way but to close every number.
    let output = server.output();
    assert!(output.matches("EBADF").count() < 10 || output.contains("= ENOSYS"), "{output}");
}
