//! Where glibc finds an address, so do we. Both read the same `/etc` and ask the same servers,
//! inside namespaces that have no network but a loopback.

#![cfg(target_os = "linux")]

use std::os::fd::AsRawFd;
use std::process::Command;
use std::{env, fs};

use crate::names::{A, AAAA, Mock, NO_SUCH_NAME, Question, TRUNCATED};
use crate::support::*;

const REFUSED: u16 = 5;

const FOUND: &str = "192.0.2.1";

fn answer(question: &Question) -> Vec<Vec<u8>> {
    let name = &*question.name;
    let found = question.reply(0, &[(name, FOUND)]);
    match name {
        "plain.test" | "db.own.test" | "given.test" | "short" | "first.test.b.test" => vec![found],
        "short.silent.test" | "first.test" => vec![],
        "tcp.test" if question.over_tcp => vec![found],
        "tcp.test" => vec![],
        "big.test" if question.has_edns => vec![found],
        "big.test" if question.over_tcp => vec![],
        "big.test" => vec![question.reply(TRUNCATED, &[])],
        "four.test" if question.kind == AAAA => vec![],
        "four.test" if question.kind == A => vec![found],
        _ => vec![question.reply(NO_SUCH_NAME, &[])],
    }
}

fn refer(question: &Question) -> Vec<Vec<u8>> {
    let mut reply = question.reply(0, &[]);
    // Recursion is not available.
    reply[3] &= 0x7f;
    vec![reply]
}

fn refuse_barely(question: &Question) -> Vec<Vec<u8>> {
    let mut header = question.reply(REFUSED, &[])[..12].to_vec();
    header[5] = 0;
    vec![header]
}

#[test]
fn every_name_that_glibc_finds_is_found() {
    if env::var_os("RAWLOOP_INSIDE").is_none() {
        let has_glibc = Command::new("getent").arg("--version").output().is_ok() || skip("getent");
        if has_namespaces() && has_glibc {
            let mut inside = unshare();
            inside.arg(env::current_exe().unwrap()).env("RAWLOOP_INSIDE", "1");
            inside.env_remove("LOCALDOMAIN").env_remove("RES_OPTIONS");
            inside.args(["--exact", std::thread::current().name().unwrap()]);
            let ran = run(inside, b"");
            assert!(ran.stdout.contains(" 1 passed"), "{}", ran.stdout);
        }
        return;
    }
    let etc = Scratch::new();
    prepare_namespaces(&etc);
    let _servers = [
        Mock::at("127.0.0.2:53", answer),
        Mock::at("[::1]:53", answer),
        Mock::at("127.0.0.3:53", refer),
        Mock::at("127.0.0.4:53", refuse_barely),
    ];
    let cases = [
        ("nameserver 127.0.0.2", "plain.test"),
        ("nameserver 127.0.0.2", "db"),
        ("nameserver 127.2", "plain.test"),
        ("nameserver ::1%lo", "plain.test"),
        ("nameserver 127.0.0.2\nsearch silent.test", "short"),
        ("nameserver 127.0.0.2\nsearch b.test", "first.test"),
        ("nameserver 127.0.0.3\nnameserver 127.0.0.2", "plain.test"),
        ("nameserver 127.0.0.4\nnameserver 127.0.0.2", "plain.test"),
        ("nameserver 127.0.0.2\noptions use-vc", "tcp.test"),
        ("nameserver 127.0.0.2\noptions edns0", "big.test"),
        ("nameserver 127.0.0.2\noptions single-request rotate", "plain.test"),
        ("nameserver 127.0.0.2\noptions single-request-reopen", "plain.test"),
        ("nameserver 127.0.0.2\noptions no-aaaa", "four.test"),
        ("", "192.0.513"),
    ];
    for (settings, name) in cases {
        fs::write("/etc/resolv.conf", format!("{settings}\noptions timeout:1 attempts:2\n"))
            .unwrap();
        let theirs = Command::new("getent").args(["ahosts", name]).output().unwrap().stdout;
        assert!(theirs.starts_with(FOUND.as_bytes()), "glibc lacks {name} with {settings:?}");
        let ours = run(rawloop(&format!("hostinfo {name}")), b"");
        assert_eq!((ours.stdout.trim(), &*ours.stderr), (FOUND, ""), "{name} with {settings:?}");
    }
    assert!(run(rawloop("hostinfo localhost"), b"").stdout.starts_with("127.0.0.1\n"));
}

/// Brings the loopback up, names the machine, and puts `etc` in the place of `/etc`.
fn prepare_namespaces(etc: &Scratch) {
    const UP_AND_RUNNING: u8 = 0x41;
    let mut request = [0u8; 40];
    request[..2].copy_from_slice(b"lo");
    request[16] = UP_AND_RUNNING;
    let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
    let name = "self.own.test";
    // SAFETY: the kernel reads one `struct ifreq`, and the name's length of its bytes.
    unsafe {
        assert_eq!(nix::libc::ioctl(socket.as_raw_fd(), nix::libc::SIOCSIFFLAGS, &request), 0);
        assert_eq!(nix::libc::sethostname(name.as_ptr().cast(), name.len()), 0);
    }
    etc.file("nsswitch.conf", "hosts: files dns\n");
    // No user can read a link to itself, not even root.
    std::os::unix::fs::symlink("hosts", etc.0.join("hosts")).unwrap();
    assert!(
        Command::new("mount").arg("--bind").arg(&etc.0).arg("/etc").status().unwrap().success()
    );
}
