//! Scripts that are slow, stuck or endless, and clients that leave them.

use std::io::{ErrorKind, copy, sink};

use super::cgi::HEADER;
use super::*;

for_models!(all: a_script_is_ended_at_its_time_limit, a_stop_ends_running_scripts);
for_models!(concurrent: a_stuck_script_blocks_nobody_and_ends_with_its_client);
for_models!(event: a_scripts_process_holds_no_socket_of_a_dead_server);

/// Starts another process, says on standard error which, and never answers.
const STUCK: &str = "sleep 600 & echo \"sleeper $!\" >&2; wait";

/// Gives the client, and the process that its script has started.
fn start_stuck(site: &Site) -> (TcpStream, u32) {
    let client = site.server.connect();
    client.send(request("GET", "/cgi-bin/stuck", ""));
    (client, number_after("sleeper", &site.server.wait_for("sleeper")) as u32)
}

fn assert_all_gone(site: &Site, sleeper: u32) {
    eventually("the script's child ends", || !is_running(sleeper));
    eventually("every child is reaped", || children_of(site.server.pid()).is_empty());
}

fn a_script_is_ended_at_its_time_limit(model: &str) {
    // Ignoring SIGTERM makes it take longer, so that is tried on one model of each kind.
    let trap = if ["threads", "poll"].contains(&model) { "trap '' TERM" } else { "" };
    let stuck = format!("{trap}\n{STUCK}");
    let site = Site::with_scripts(model, "--cgi-timeout 200ms", &[("stuck", &stuck)]);
    assert_eq!(site.get("/cgi-bin/stuck").status, 504);
    site.server.wait_for("/cgi-bin/stuck: The script passed its time limit");
    // On a loaded machine, the script may have been ended before it began.
    let output = site.server.output();
    let sleeper = output.contains("sleeper").then(|| number_after("sleeper", &output));
    assert_all_gone(&site, sleeper.map_or(u32::MAX, |pid| pid as u32));
}

#[test]
fn a_response_that_is_cut_off_does_not_look_whole() {
    let cases =
        [("exec yes", "1s", "passed its time limit"), ("echo half; kill -9 $$", "0", "was killed")];
    for (commands, time_limit, cause) in cases {
        let scripts = [("cut", &*format!("{HEADER}; {commands}"))];
        let site = Site::with_scripts("poll", &format!("--cgi-timeout {time_limit}"), &scripts);
        let mut client = site.server.connect();
        client.send(request("GET", "/cgi-bin/cut", ""));
        site.server.wait_for(&format!("/cgi-bin/cut: The script {cause}"));
        let ending = copy(&mut client, &mut sink()).map_err(|error| error.kind());
        assert_eq!(ending, Err(ErrorKind::ConnectionReset));
    }
}

#[test]
fn a_body_has_a_time_limit_too() {
    let site = Site::with_scripts("poll", "--cgi-timeout 200ms", &[("any", "")]);
    let response =
        ask(&site.server, request("POST", "/cgi-bin/any", "Content-Length: 9\r\n") + "half");
    assert_eq!(response.status, 408);
}

#[test]
fn a_script_may_go_on_after_it_has_answered() {
    let late =
        format!("{HEADER}; exec >&-; until [ -e ../go ]; do sleep 0.02; done; echo done >&2");
    let site = Site::with_scripts("poll", "", &[("late", &late)]);
    assert_eq!(site.get("/cgi-bin/late").text(), "");
    site.root.file("go", "");
    site.server.wait_for("done");
}

fn a_stuck_script_blocks_nobody_and_ends_with_its_client(model: &str) {
    let site = Site::with_scripts(model, "--cgi-timeout 0", &[("stuck", STUCK)]);
    let earlier = site.server.connect();
    let (client, sleeper) = start_stuck(&site);
    // Nothing that was started for the script holds this connection open.
    earlier.send(request("GET", "/hello.txt", "Connection: close\r\n"));
    assert!(earlier.read_rest().ends_with(b"hello\n"));
    assert!(is_running(sleeper));
    client.reset();
    assert_all_gone(&site, sleeper);
}

fn a_scripts_process_holds_no_socket_of_a_dead_server(model: &str) {
    let mut site = Site::with_scripts(model, "--cgi-timeout 0", &[("stuck", STUCK)]);
    let idle = site.server.connect();
    let (client, sleeper) = start_stuck(&site);
    site.server.signal(Signal::SIGKILL);
    site.server.process.wait().unwrap();
    idle.expect_end();
    assert!(is_running(sleeper));
    client.reset();
    eventually("the script ends with its client", || !is_running(sleeper));
}

#[test]
fn waiting_for_a_script_takes_no_cpu_after_a_half_close() {
    let site = Site::with_scripts("poll", "", &[("stuck", STUCK)]);
    let (client, sleeper) = start_stuck(&site);
    client.shutdown(std::net::Shutdown::Write).unwrap();
    assert_settles(site.server.pid());
    assert!(is_running(sleeper));
}

fn a_stop_ends_running_scripts(model: &str) {
    let mut site = Site::with_scripts(model, "--cgi-timeout 0", &[("stuck", STUCK)]);
    let (_client, sleeper) = start_stuck(&site);
    site.server.stop();
    assert_all_gone(&site, sleeper);
}

#[test]
fn only_so_many_scripts_run_at_once() {
    let site = Site::with_scripts("poll", "--quiet", &[("hi", HEADER)]);
    let hold_a_place = |_| {
        let client = site.server.connect();
        client.send(request(
            "POST",
            "/cgi-bin/hi",
            "Content-Length: 1\r\nExpect: 100-continue\r\n",
        ));
        assert_eq!(Response::read_head(&client).status, 100);
        client
    };
    let mut holders: Vec<_> = (0..64).map(hold_a_place).collect();
    assert_eq!([site.get("/cgi-bin/hi").status, site.get("/hello.txt").status], [503, 200]);
    holders.pop();
    eventually("a place comes free", || site.get("/cgi-bin/hi").status == 200);
}
