//! nginx, lighttpd and Redis, as Debian installs them, count what `bench` counts.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{number, scored};
use crate::support::{Scratch, Signal, eventually, lasting_port, number_after, signal, skip};

const NGINX: &str = "/usr/sbin/nginx";
const LIGHTTPD: &str = "/usr/sbin/lighttpd";
const REDIS: &str = "/usr/bin/redis-server";

/// Each has 200 requests.
const SHAPES: [&str; 6] = [
    "-c 10 --lines 20",
    "-c 4 --lines 50 --pipeline 16",
    "-c 5 --lines 40 --churn",
    "-c 10 --lines 20 --rate 5000",
    "-c 30 --active 10 --lines 20 --generators 2",
    "-c 1 --lines 200",
];

struct Daemon(Child);

impl Daemon {
    fn start(command: &mut Command, port: u16) -> Self {
        let daemon = Self(command.stdout(Stdio::null()).spawn().unwrap());
        eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        daemon
    }
}

/// It is asked to stop, so that it writes out its log.
impl Drop for Daemon {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::SIGTERM);
        let _ = self.0.wait();
    }
}

/// Loads a web server whose log has a line for each response: its path, its status, and the bytes
/// that were sent. It ends each connection after a few requests. nginx compresses into chunks.
fn assert_log_agrees(start: impl FnOnce(&Scratch, u16) -> Daemon) {
    let dir = Scratch::new();
    dir.file("site/small.txt", "small\n");
    dir.file("site/large.txt", "0123456789".repeat(20_000));
    let port = lasting_port();
    let daemon = start(&dir, port);

    let shapes =
        SHAPES.iter().map(|shape| ("small.txt", 200, format!(r"{shape} --expect small\n")));
    let others = [
        ("large.txt", 200, ""),
        ("large.txt", 200, "--method HEAD"),
        ("large.txt", 200, "-H Accept-Encoding:gzip"),
        ("large.txt", 206, "-H Range:bytes=5-9 --expect 56789"),
        ("small.txt", 200, "-H Connection:close"),
        ("missing", 404, ""),
    ];
    let others = others.map(|(name, status, more)| (name, status, format!("{} {more}", SHAPES[0])));
    let mut results: Vec<(String, u16, Value)> = Vec::new();
    for (nth, (name, status, options)) in shapes.chain(others).enumerate() {
        let path = format!("/{name}?{nth}");
        results.push((
            path.clone(),
            status,
            scored(&format!("http://127.0.0.1:{port}{path} {options}")),
        ));
    }
    drop(daemon);

    let log = fs::read_to_string(dir.0.join("access.log")).unwrap();
    for (path, status, row) in results {
        let label = format!("{path} {status} ");
        let logged = || log.lines().filter(|line| line.starts_with(&label));
        assert_eq!(row["statuses"], json!({ status.to_string(): 200 }), "{path}");
        assert_eq!(row["lines"], logged().count(), "{path}");
        let bytes: u64 = logged().map(|line| number_after(&label, line)).sum();
        assert_eq!(row["bytes_received"], bytes, "{path}");
        assert!(number(&row, "connections") >= 200.0 / 8.0, "{path}: {row}");
    }
}

#[test]
fn nginx_logs_the_responses_and_bytes_that_we_count() {
    if !(Path::new(NGINX).exists() || skip("nginx")) {
        return;
    }
    assert_log_agrees(|dir, port| {
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
                 log_format counts '$request_uri $status $bytes_sent'; access_log access.log counts;
                 keepalive_requests 7; lingering_close always; log_not_found off;
                 gzip on; gzip_types *;
                 client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
                 uwsgi_temp_path .; scgi_temp_path .;
                 server {{ listen 127.0.0.1:{port}; root site; }}
             }}"
        );
        let mut nginx = Command::new(NGINX);
        nginx.args(["-e", "stderr", "-p"]).arg(&dir.0).arg("-c").arg(dir.file("conf", config));
        Daemon::start(&mut nginx, port)
    });
}

#[test]
fn lighttpd_logs_the_responses_and_bytes_that_we_count() {
    if !(Path::new(LIGHTTPD).exists() || skip("lighttpd")) {
        return;
    }
    assert_log_agrees(|dir, port| {
        let path = dir.0.display();
        let config = format!(
            r#"server.bind = "127.0.0.1"
               server.port = {port}
               server.document-root = "{path}/site"
               server.errorlog = "{path}/error.log"
               server.max-keep-alive-requests = 6
               server.modules = ("mod_accesslog")
               accesslog.filename = "{path}/access.log"
               accesslog.format = "%U?%q %s %O"
            "#
        );
        Daemon::start(Command::new(LIGHTTPD).args(["-D", "-f"]).arg(dir.file("conf", config)), port)
    });
}

#[test]
fn redis_counts_the_commands_that_we_count() {
    if !(Path::new(REDIS).exists() || skip("redis")) {
        return;
    }
    let dir = Scratch::new();
    let port = lasting_port();
    let mut redis = Command::new(REDIS);
    redis.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
    let _daemon = Daemon::start(redis.current_dir(&dir.0), port);
    let pings = || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.write_all(b"INFO commandstats\r\nQUIT\r\n").unwrap();
        let mut statistics = String::new();
        stream.read_to_string(&mut statistics).unwrap();
        number_after("cmdstat_ping:calls=", &statistics) as f64
    };
    let ping =
        |shape| scored(&format!(r"127.0.0.1:{port} --send PING\r\n --expect +PONG\r\n {shape}"));

    let mut ours = 0.0;
    for shape in SHAPES {
        ours += number(&ping(shape), "lines");
        assert_eq!(ours, pings(), "{shape}");
    }
    assert_eq!(ours, 1200.0);
    let timed = ping("-c 10 --pipeline 8 -d 200ms");
    let unseen = pings() - ours - number(&timed, "lines");
    assert!((0.0..=number(&timed, "unanswered")).contains(&unseen), "{timed}");
}
