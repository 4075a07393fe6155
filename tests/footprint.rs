//! What a server costs in syscalls and memory, where Linux lets that be seen.

use std::{fs, thread};

use crate::support::*;

for_models!(all: an_idle_server_makes_no_calls);

/// The trace once it has stopped growing, with the server asleep in its last line.
fn settled(strace: &Strace) -> Vec<String> {
    let mut lines = Vec::new();
    eventually("the trace stops growing", || {
        lines = strace.lines();
        thread::sleep(MOMENT * 2);
        lines.last().is_some_and(|line| !line.contains(") = ")) && lines == strace.lines()
    });
    lines
}

#[test]
fn epoll_starts_in_twenty_five_calls_and_takes_three_a_line() {
    let Some(strace) = Strace::new() else { return };
    let server = Server::start(strace.rawloop("", "servers 0 --model epoll --quiet"));
    let start_up = settled(&strace);
    let may_be_missing = usize::from(!start_up.concat().contains("setrlimit"));
    assert!(
        start_up.len() <= 25 + 1 - may_be_missing && start_up.last().unwrap().contains("wait("),
        "{start_up:#?}"
    );

    let client = server.crowd(1);
    let before = settled(&strace).len();
    (0..100).for_each(|_| client[0].echoes("line\n"));
    assert_eq!(settled(&strace).len() - before, 300);
}

fn an_idle_server_makes_no_calls(model: &str) {
    let Some(strace) = Strace::new() else { return };
    let server = Server::start(strace.rawloop("-f", &format!("servers 0 --model {model}")));
    let _silent = server.crowd(1);
    let before = settled(&strace);
    thread::sleep(MOMENT * 8);
    assert_eq!(strace.lines(), before);
}

#[test]
fn an_idle_connection_takes_at_most_64_bytes_under_epoll() {
    let Some(_turn) = many_descriptors().filter(|_| has_proc()) else { return };
    let server = Server::echo("epoll", "--quiet");
    let memory = || {
        let summary = fs::read_to_string(format!("/proc/{}/smaps_rollup", server.pid())).unwrap();
        number_after("Anonymous:", &summary) * 1024
    };
    let _first = server.crowd(1);
    let before = memory();
    let idle = server.crowd(3000);
    let each = (memory() - before) / idle.len() as u64;
    idle.into_iter().for_each(Talk::reset);
    assert!(each <= 64, "{each} bytes");
}

#[test]
fn nothing_is_mapped_but_the_binary() {
    if has_proc() {
        let server = Server::echo("epoll", "");
        let maps = fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
        assert!(maps.contains("rawloop") && !maps.contains(".so"), "{maps}");
    }
}
