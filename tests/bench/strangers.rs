//! Other people's servers: right ones get a score, and wrong ones never do.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use nix::sys::socket::{Backlog, listen};

use super::{assert_no_score, bench, rows, scored};

/// Answers a client's latest line, given all that it has sent.
type Reply = fn(&mut TcpStream, &[Vec<u8>]) -> std::io::Result<()>;

/// Serves three clients, and gives the options that load it.
fn mock(reply: Reply) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("--connect {} --clients 3 --lines 5", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().take(3).flatten().for_each(|it| serve(it, reply)));
    options
}

fn serve(mut client: TcpStream, reply: Reply) {
    thread::spawn(move || {
        let _ = client.set_nodelay(true);
        let mut lines = Vec::new();
        for line in BufReader::new(client.try_clone()?).split(b'\n') {
            lines.push([line?, b"\n".into()].concat());
            reply(&mut client, &lines)?;
        }
        std::io::Result::Ok(())
    });
}

const ECHO: Reply = |client, lines| client.write_all(&lines[lines.len() - 1]);

#[track_caller]
fn assert_caught(reply: Reply, why: &str) {
    assert_no_score(&rows(&mock(reply), 1)[0], why);
}

#[test]
fn a_reply_may_come_a_byte_at_a_time() {
    let options = mock(|client, lines| {
        lines[lines.len() - 1].chunks(1).try_for_each(|byte| client.write_all(byte))
    });
    let row = scored(&options);
    assert_eq!(row["lines"], 15);
    assert!(row["cpu_us_per_line"].is_null() && row["memory_bytes"].is_null());
}

#[test]
fn one_changed_bit_in_the_last_line_is_caught() {
    let corrupt: Reply = |client, lines| {
        let mut line = lines[lines.len() - 1].clone();
        line[40] ^= u8::from(lines.len() == 5);
        client.write_all(&line)
    };
    assert_caught(corrupt, "byte 41 of line 5 differs");
}

#[test]
fn a_stale_reply_is_caught() {
    assert_caught(|client, lines| client.write_all(&lines[0]), "byte 1 of line 2 differs");
}

#[test]
fn a_repeated_reply_is_caught_even_if_it_is_the_last() {
    assert_caught(|client, lines| ECHO(client, lines).and(ECHO(client, lines)), "wrong reply");
    let last_twice: Reply = |client, lines| {
        client.write_all(&lines[lines.len() - 1].repeat(1 + usize::from(lines.len() == 5)))
    };
    assert_caught(last_twice, "more bytes than it was sent");
}

#[test]
fn a_line_dropped_from_a_pipeline_is_caught() {
    let options = mock(|client, lines| if lines.len() == 2 { Ok(()) } else { ECHO(client, lines) });
    assert_no_score(&rows(&format!("{options} --pipeline 5"), 1)[0], "byte 1 of line 2 differs");
}

#[test]
fn a_withheld_newline_is_caught() {
    let short: Reply =
        |client, lines| client.write_all(&lines[lines.len() - 1][..64 - lines.len() / 5]);
    assert_caught(short, "sent no reply for 3s; lines unanswered: 3");
}

#[test]
fn a_dropped_client_is_caught() {
    assert_caught(|client, _| client.shutdown(Shutdown::Both), "closed a connection");
}

#[test]
fn a_port_where_nobody_listens_is_named() {
    // Our end of a connection holds the port, so no other test can be listening there.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let address = holder.local_addr().unwrap();
    let ran = bench(&format!("--connect {address}"));
    assert_eq!(ran.code, Some(1));
    assert!(ran.stderr.contains(&format!("cannot connect to {address}")), "{ran:?}");
}

#[test]
fn a_short_and_slow_listen_queue_loses_no_client() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listen(&listener.as_fd(), Backlog::new(2).unwrap()).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            serve(client, ECHO);
            thread::sleep(Duration::from_millis(1));
        }
    });
    assert_eq!(scored(&format!("--connect {address} --clients 60 --lines 2"))["lines"], 120);
}
