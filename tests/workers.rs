//! `--workers` and `--spin`.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

for_models!(event:
    workers_share_a_port_and_their_counts_add_up,
    a_worker_that_dies_is_replaced,
    no_worker_outlives_a_killed_parent,
    a_spinning_server_still_sleeps_when_idle,
);

fn start(model: &str, options: &str, count: usize) -> (Server, Vec<Process>) {
    let server = Server::echo(model, &format!("--quiet --workers {count} {options}"));
    eventually("the workers start", || children_of(server.pid()).len() == count);
    let workers = children_of(server.pid());
    (server, workers)
}

fn workers_share_a_port_and_their_counts_add_up(model: &str) {
    for options in ["", "--accept shared", "--accept herd"] {
        let (mut server, workers) = start(model, options, 3);
        let clients = server.crowd(60);
        let second = run(rawloop(&format!("servers {} --workers 2 {options}", server.port)), b"");
        assert!(second.code == Some(1) && second.stderr.contains("already in use"), "{second:?}");

        let summary = server.stop();
        assert!(summary.contains("60 clients, 360 bytes, 3 workers ("), "{summary}");
        let shares = summary.split_once("workers (").unwrap().1.split(" + ");
        let shares: Vec<_> = shares.map(|share| number_after("", share)).collect();
        assert_eq!(shares.iter().sum::<u64>(), 60);
        if server.greeting.contains("SO_REUSEPORT") {
            assert!(!shares.contains(&0), "{summary}");
        }
        assert!(!workers.iter().any(|worker| is_running(worker.pid)));
        clients.iter().for_each(Talk::expect_end);
    }
}

fn a_worker_that_dies_is_replaced(model: &str) {
    let (mut server, workers) = start(model, "", 2);
    server.crowd(10);
    for worker in workers {
        signal(worker.pid, Signal::SIGKILL);
        server.wait_for(&format!("worker {} was killed by SIGKILL", worker.pid));
    }
    server.crowd(10);
    assert!(server.stop().contains("20 clients, 120 bytes"));
}

fn no_worker_outlives_a_killed_parent(model: &str) {
    let (server, workers) = start(model, "", 2);
    let client = server.crowd(1);
    server.signal(Signal::SIGKILL);
    eventually("the workers end", || !workers.iter().any(|worker| is_running(worker.pid)));
    client[0].expect_end();
}

#[test]
fn the_parent_answers_the_keyboard_for_all() {
    let mut command = rawloop("servers 0 --workers auto --stdin");
    command.stdin(Stdio::piped());
    let mut server = Server::start(command);
    let _clients = server.crowd(8);
    server.process.stdin.take().unwrap().write_all(b"status\nquit\n").unwrap();
    server.finish();
    server.wait_for("status: 8 connected, 8 clients, 48 bytes");
}

#[test]
fn epollexclusive_ends_the_thundering_herd() {
    if !is_native_linux() {
        return;
    }
    let [shared, herd] = ["--accept shared", "--accept herd"].map(|options| {
        let (mut server, _) = start("epoll", options, 16);
        for _ in 0..50 {
            eventually("all sleep", || children_of(server.pid()).iter().all(|it| it.state == 'S'));
            server.connect().exchange(b"hello\n");
        }
        number_after("clients), ", &server.stop())
    });
    assert!(herd >= 16 * 50 && shared < herd / 2, "{shared} wake-ups, against {herd}");
}

fn a_spinning_server_still_sleeps_when_idle(model: &str) {
    let server = Server::echo(model, "--quiet --spin 20ms");
    assert!(server.greeting.contains("spins up to 20000us"));
    let client = server.connect();
    (0..200).for_each(|_| client.echoes("busy\n"));
    assert_settles(server.pid());
    client.echoes("awake again\n");
}

#[test]
fn only_a_busy_server_that_was_asked_to_spins() {
    let yields = |options: &str, pause| {
        let strace = Strace::new()?;
        let arguments = format!("servers 0 --quiet --model epoll {options}");
        let mut server = Server::start(strace.rawloop("-e trace=sched_yield", &arguments));
        let client = server.connect();
        std::thread::sleep(pause);
        let before = strace.lines().len();
        for _ in 0..12 {
            client.echoes("line\n");
            std::thread::sleep(pause);
        }
        server.stop();
        Some(strace.lines().iter().skip(before).filter(|line| line.contains("sched_yield")).count())
    };
    let Some(busy) = yields("--spin 1s", MOMENT / 10) else { return };
    assert!(busy > 0);
    assert_eq!(yields("", MOMENT / 10), Some(0));
    assert_eq!(yields("--spin 50us", MOMENT / 3), Some(0));
}
