//! However bench ends, nothing that it started is left.

use std::process::{Child, Stdio};

use crate::support::{Signal, children_of, eventually, is_running, rawloop, signal};

/// Starts a long run of `procs`. Gives it, its server, and every process that it has led to.
fn running() -> (Child, u32, Vec<u32>) {
    let mut command = rawloop("bench --models procs --clients 3 --rate 100 --duration 50s");
    let bench = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pids = |parent| children_of(parent).iter().map(|it| it.pid).collect::<Vec<_>>();
    let mut server = None;
    eventually("the server has forked for every client", || {
        server = pids(bench.id()).into_iter().find(|&child| pids(child).len() == 3);
        server.is_some()
    });
    let family = [pids(bench.id()), pids(server.unwrap())].concat();
    (bench, server.unwrap(), family)
}

#[test]
fn a_stop_signal_leaves_nothing_behind_by_the_time_it_exits() {
    for which in [Signal::SIGINT, Signal::SIGTERM] {
        let (mut bench, _, family) = running();
        signal(bench.id(), which);
        assert_eq!(bench.wait().unwrap().code(), Some(1));
        assert!(!family.into_iter().any(is_running));
        assert!(bench.wait_with_output().unwrap().stderr.ends_with(b"rawloop: interrupted\n"));
    }
}

#[test]
fn sigkill_leaves_nothing_behind_even_a_suspended_server() {
    let (mut bench, server, family) = running();
    signal(server, Signal::SIGSTOP);
    bench.kill().and_then(|()| bench.wait()).unwrap();
    eventually("all have ended", || !family.iter().copied().any(is_running));
}

#[test]
fn a_server_that_crashes_is_a_fault_and_not_a_limit() {
    let (bench, server, _) = running();
    signal(children_of(server)[0].pid, Signal::SIGKILL);
    let output = bench.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("no score"));
}
