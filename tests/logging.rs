//! The log costs a bounded amount, and trouble with it costs no client.

use std::fs;

use crate::support::*;

for_models!(all:
    a_flood_of_newlines_makes_little_log_and_loses_no_count,
    a_full_log_file_stops_nothing,
    each_client_comes_and_goes_once,
);

fn a_flood_of_newlines_makes_little_log_and_loses_no_count(model: &str) {
    let mut server = Server::echo(model, "");
    let flood = vec![b'\n'; 400_000];
    assert_same(&server.connect().exchange(&flood), &flood);
    server.stop();
    let log = server.output();
    let mut total = 0;
    for line in log.lines().filter(|line| line.starts_with("Server received")) {
        total += number_after("received ", line);
        assert_eq!(number_after("(", line), total, "{line}");
    }
    assert_eq!(total, 400_000);
    assert!(log.len() < 2 * flood.len(), "{} bytes of log", log.len());
}

fn each_client_comes_and_goes_once(model: &str) {
    let mut server = Server::echo(model, "");
    let polite = server.connect();
    let address = polite.local_addr().unwrap();
    let came = server.wait_for(&format!("Connected to {address} on fd "));
    assert_eq!(polite.exchange(b"hello\n"), b"hello\n");
    let went = server.wait_for(&format!("Disconnected from {address} on fd "));
    assert_eq!(number_after("fd ", &came), number_after("fd ", &went));

    let abrupt = server.connect();
    abrupt.echoes("hello\n");
    abrupt.reset();
    eventually("it has gone", || server.output().matches("Disconnected from").count() == 2);
    server.stop();
    let count = |text| server.output().matches(text).count();
    assert_eq!([count("Connected to"), count("Disconnected from")], [2, 2]);

    let mut quiet = Server::echo(model, "--quiet");
    quiet.connect().exchange(b"hello\n");
    quiet.stop();
    assert_eq!(quiet.output().lines().count(), 2);
}

fn a_full_log_file_stops_nothing(model: &str) {
    let scratch = Scratch::new();
    let log = scratch.file("log", "");
    let port = lasting_port();
    // The greeting is repeated for `Server::start`, since the real one goes to the file.
    let setup = format!("echo listening on port {port} && ulimit -f 4 && exec 2>{}", log.display());
    let mut server =
        Server::start(rawloop_after(&setup, &format!("servers {port} --model {model}")));
    eventually("it listens", || fs::read_to_string(&log).unwrap().contains("listening"));
    let client = server.connect();
    (0..300).for_each(|_| client.echoes("line\n"));
    assert!((2048..=4096).contains(&fs::metadata(&log).unwrap().len()));
    server.stop();
}
