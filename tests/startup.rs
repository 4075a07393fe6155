//! Starting where little is provided: no `/proc`, no `/dev`, no standard descriptors.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

for_models!(all: an_empty_root_with_stdio_closed_is_enough, no_mapping_has_room_for_a_huge_page);

/// Some systems would put one there, and 2 MiB is several times what a server needs.
fn no_mapping_has_room_for_a_huge_page(model: &str) {
    if !has_proc() {
        return;
    }
    let size = |line: &str| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()
    };
    let largest_mapping = |_| {
        let server = Server::echo(model, "");
        let _client = server.crowd(1);
        let maps = fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
        maps.lines().filter(|line| line.contains(" rw-p ")).map(size).max().unwrap()
    };
    // Addresses are random, and once in a while two mappings touch and are merged.
    let largest = (0..4).map(largest_mapping).min().unwrap();
    assert!(largest < 2 * 1024 * 1024, "{largest}");
}

fn an_empty_root_with_stdio_closed_is_enough(model: &str) {
    if !has_namespaces() {
        return;
    }
    let root = Scratch::new();
    // Copied by another process: a file that we had open for writing might not be executable yet.
    assert!(
        Command::new("cp").arg(binary()).arg(root.0.join("rawloop")).status().unwrap().success()
    );
    let port = lasting_port();
    let script = format!(
        "echo listening on port {port}; PATH=$PATH:/usr/sbin:/sbin; \
         exec chroot \"$0\" /rawloop servers {port} --model {model} <&- >&- 2>&-"
    );
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "sh", "-c", &script]).arg(&root.0);
    let server = Server::start(command);
    eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    for _ in 0..4 {
        assert_eq!(server.connect().exchange(b"x\n"), b"x\n");
    }
}

#[test]
fn a_script_has_a_standard_error_though_the_server_was_given_none() {
    let root = Scratch::new();
    let commands = "#!/bin/sh\necho >&2 && printf 'Content-Type: text/plain\\n\\nopen'\n";
    let script = root.file("cgi-bin/script", commands);
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let port = lasting_port();
    let setup = format!("echo listening on port {port} && exec 2>&-");
    let mut command = rawloop_after(&setup, &format!("http {port}"));
    command.arg(&root.0);
    let server = Server::start(command);
    eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    assert!(server.connect().exchange(b"GET /cgi-bin/script HTTP/1.0\r\n\r\n").ends_with(b"open"));
}

#[test]
fn the_vdso_and_the_page_size_are_found_without_asking_the_kernel() {
    let Some(strace) = Strace::new() else { return };
    let mut server =
        Server::start(strace.rawloop("-f", "servers 0 --model threads --idle-timeout 1h"));
    server.crowd(1);
    server.stop();
    let trace = strace.lines().concat();
    assert!(
        !["prctl(", "/auxv", "clock_gettime("].iter().any(|call| trace.contains(call)),
        "{trace}"
    );
}

#[test]
fn the_program_is_loaded_at_a_random_address() {
    if has_proc() {
        let address = |_| {
            let server = Server::echo("poll", "");
            let maps = fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
            let first = maps.lines().find(|line| line.ends_with("rawloop")).unwrap();
            first.split_once('-').unwrap().0.to_owned()
        };
        let addresses: Vec<_> = (0..3).map(address).collect();
        assert!(addresses[0] != addresses[1] || addresses[1] != addresses[2], "{addresses:?}");
    }
}
