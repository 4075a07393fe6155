//! `rawloop client`.

use std::fs::File;
use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::process::{Command, Stdio};
use std::thread;

use crate::support::*;

fn client(host: &str, port: u16) -> Command {
    rawloop(&format!("client {host} {port}"))
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_hundred_megabytes_do_not_deadlock() {
    let server = Server::echo("poll", "--quiet");
    let input = "a line of twenty-five ..\n".repeat(4_000_000) + "and a tail";
    let ran = run(client("127.0.0.1", server.port), input.as_bytes());
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
    assert_same(ran.stdout.as_bytes(), input.as_bytes());
}

#[test]
fn input_may_be_a_file_or_nothing() {
    let (server, scratch) = (Server::echo("poll", "--quiet"), Scratch::new());
    let long = random_lines(1, 3 << 20);
    let inputs = [
        (scratch.file("long", &long), &long[..]),
        (scratch.file("empty", ""), b""),
        ("/dev/null".into(), b""),
    ];
    for (path, expected) in inputs {
        let output =
            client("127.0.0.1", server.port).stdin(File::open(path).unwrap()).output().unwrap();
        assert!(output.status.success());
        assert_same(&output.stdout, expected);
    }
}

#[test]
fn input_may_be_a_terminal() {
    let server = Server::echo("poll", "");
    let (mut keyboard, terminal) = terminal();
    let typist =
        client("127.0.0.1", server.port).stdin(terminal).stdout(Stdio::piped()).spawn().unwrap();
    keyboard.write_all(b"typed\n").unwrap();
    server.wait_for("received 6");
    let control_d = b"\x04";
    keyboard.write_all(control_d).unwrap();
    let output = typist.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"typed\n"[..]));
}

#[test]
fn it_exits_when_the_server_closes_though_input_is_open() {
    let (listener, port) = listener();
    let mut process =
        client("127.0.0.1", port).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _silent_keyboard = process.stdin.take();
    listener.accept().unwrap().0.send("goodbye\n");
    let output = process.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"goodbye\n"[..]));
}

#[test]
fn a_server_that_only_listens_gets_all_the_input() {
    let ((listener, port), scratch, input) =
        (listener(), Scratch::new(), random_lines(2, 32 << 20));
    let file = File::open(scratch.file("input", &input)).unwrap();
    let mut process = client("127.0.0.1", port).stdin(file).spawn().unwrap();
    let (sink, _) = listener.accept().unwrap();
    sink.peek(&mut [0]).unwrap();
    sink.shutdown(Shutdown::Write).unwrap();
    thread::sleep(MOMENT * 2);
    assert_same(&sink.read_rest(), &input);
    assert!(process.wait().unwrap().success());
}

#[test]
fn a_reset_is_an_error() {
    let (listener, port) = listener();
    let resetter = thread::spawn(move || {
        let (connection, _) = listener.accept().unwrap();
        connection.expect("hello\n");
        connection.reset();
    });
    let ran = run(client("127.0.0.1", port), &b"hello\n".repeat(10_000_000));
    assert!(ran.code == Some(1) && ran.stderr.contains("the server"), "{ran:?}");
    resetter.join().unwrap();
}

/// `localhost` has two addresses on most machines, and the server listens on one.
#[test]
fn each_address_of_a_name_is_tried() {
    let server = Server::echo("poll", "--bind 127.0.0.1");
    assert_eq!(run(client("LocalHost", server.port), b"by name\n").stdout, "by name\n");
    if has_ipv6() {
        let server = Server::echo("poll", "--bind ::1");
        assert_eq!(run(client("[::1]", server.port), b"by IPv6\n").stdout, "by IPv6\n");
    }
}

#[test]
fn a_refusal_names_the_address() {
    let port = lasting_port();
    let ran = run(client("127.0.0.1", port), b"");
    let expected = format!("cannot connect to 127.0.0.1:{port}: connection refused");
    assert!(ran.code == Some(1) && ran.stderr.contains(&expected), "{ran:?}");
}

#[test]
fn output_may_be_a_file_that_is_written_or_appended_to() {
    let (server, scratch, input) =
        (Server::echo("poll", "--quiet"), Scratch::new(), random_lines(3, 1 << 20));
    let (source, path) = (scratch.file("input", &input), scratch.file("output", ""));
    for appends in [false, true] {
        let output = File::options().write(true).append(appends).open(&path).unwrap();
        let mut command = client("127.0.0.1", server.port);
        assert!(
            command.stdin(File::open(&source).unwrap()).stdout(output).status().unwrap().success()
        );
    }
    assert_same(&std::fs::read(path).unwrap(), &input.repeat(2));
}

#[test]
fn clients_that_share_their_files_lose_and_repeat_nothing() {
    let server = Server::echo("poll", "--quiet");
    let scratch = Scratch::new();
    let input = File::open(scratch.file("input", vec![b'\n'; 64 << 20])).unwrap();
    let output = File::create(scratch.file("output", "")).unwrap();
    let start = |_| {
        let mut command = client("127.0.0.1", server.port);
        command.stdin(input.try_clone().unwrap()).stdout(output.try_clone().unwrap());
        command.spawn().unwrap()
    };
    for mut process in (0..4).map(start).collect::<Vec<_>>() {
        assert!(process.wait().unwrap().success());
    }
    assert_eq!(output.metadata().unwrap().len(), 64 << 20);
}

#[test]
fn a_silent_server_meets_the_timeout_but_never_early() {
    let (_never_accepts, port) = listener();
    let start = std::time::Instant::now();
    let ran = run(rawloop(&format!("client 127.0.0.1 {port} --timeout 300ms")), b"hello\n");
    assert!(ran.code == Some(1) && ran.stderr.contains("timed out"), "{ran:?}");
    assert!(start.elapsed().as_millis() >= 300);

    let server = Server::echo("poll", "--quiet");
    let input = random_lines(4, 8 << 20);
    let ran = run(rawloop(&format!("client 127.0.0.1 {} --timeout 1m", server.port)), &input);
    assert_eq!((ran.code, &*ran.stdout), (Some(0), &*String::from_utf8_lossy(&input)));
}
