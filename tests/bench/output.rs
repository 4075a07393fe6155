//! What bench takes on its command line, and what it prints and writes.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use nix::pty::{Winsize, openpty};
use serde_json::Value;

use super::{bench, number, rows};
use crate::support::{Scratch, has_uring, is_for_macos, many_descriptors, rawloop, run};

#[test]
fn json_has_a_row_for_every_model_here_under_its_real_name() {
    let ran = run(rawloop("conc-bench --json --clients 4"), b"");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let document: Value = serde_json::from_str(&ran.stdout).unwrap();
    let (os, native) = if is_for_macos() { ("macos", "kqueue") } else { ("linux", "epoll") };
    assert_eq!(document["os"], os);
    assert!(document["arch"].is_string() && number(&document, "cpus") >= 1.0);

    let rows = document["results"].as_array().unwrap();
    let count = |name: &str| rows.iter().filter(|row| row["model"] == name).count();
    let tuned = format!("tuned ({})", if has_uring() { "uring" } else { native });
    for name in ["iterative", "procs", "threads", "pool", "select", "poll", native, &tuned] {
        assert_eq!(count(name), 1, "{name} in {rows:?}");
    }
    assert_eq!(count("uring"), usize::from(!is_for_macos()));
    for row in rows.iter().filter(|row| row["model"] != "uring" || has_uring()) {
        assert_eq!(["clients", "active", "lines"].map(|key| number(row, key)), [4.0, 4.0, 400.0]);
        let times = ["p50_us", "p99_us", "max_us"].map(|key| number(row, key));
        assert!(
            times.is_sorted() && times[0] > 0.0 && times[2] <= 1e6 * number(row, "seconds") + 1.0
        );
    }
}

#[test]
fn the_table_has_its_columns_and_rounds_take_turns() {
    let ran = bench("--models poll,select --clients 3 --lines 2 --rounds 2");
    let table: Vec<Vec<_>> = ran.stdout.lines().map(|it| it.split_whitespace().collect()).collect();
    let header = "model clients active lines seconds lines/s spread p50 µs p99 µs max µs \
                  CPU µs/line MB threads procs";
    assert_eq!(table[0].join(" "), header);
    assert_eq!((&table[1][..4], table[1].len()), (&["poll", "3", "3", "6"][..], 14));
    let order = ran.stderr.lines().filter_map(|line| line.split([' ', ',']).nth(2));
    assert_eq!(order.collect::<Vec<_>>(), ["poll", "select", "select", "poll"]);
}

#[test]
fn a_terminal_gets_a_bar_that_fits_and_is_erased() {
    let size = Winsize { ws_row: 24, ws_col: 40, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let mut command = rawloop("bench --models poll,select --clients 2 --lines 1");
    command.stdout(Stdio::null()).stderr(terminal.slave.try_clone().unwrap());
    assert!(command.status().unwrap().success());
    nix::unistd::write(&terminal.slave, b"$").unwrap();
    let bytes = std::io::BufReader::new(File::from(terminal.master)).bytes().map(Result::unwrap);
    let shown = String::from_utf8(bytes.take_while(|&byte| byte != b'$').collect()).unwrap();
    assert!(
        shown.contains("[##########..........] 2/2") && shown.ends_with("\r\x1b[K"),
        "{shown:?}"
    );
    assert!(shown.split("\r\x1b[K").all(|line| line.len() < 40), "{shown:?}");
}

#[test]
fn lists_are_taken_as_people_type_them() {
    let mut command = rawloop("bench --json --lines 1 --active 3");
    command.args(["--models", " Poll, KQUEUE ,epoll,", "--clients", "2, 4,2"]);
    let rows = super::rows_of(command, 0);
    assert_eq!(
        rows.iter().map(|row| number(row, "active")).collect::<Vec<_>>(),
        [2.0, 2.0, 3.0, 3.0]
    );
}

#[test]
fn bad_options_are_named() {
    let cases = [
        ("--clients 0", "--clients must be a whole number from 1"),
        ("--clients 5,x", "not 'x'"),
        ("--clients ,", "--clients must be"),
        ("--models poll,fibers", "one of iterative"),
        ("--clients 5 --active 6", "--active cannot be more"),
        ("--clients 5 --slow 5", "--slow must be less"),
        ("--line-len 0", "--line-len must be"),
        ("--rate nan", "--rate must be"),
        ("--duration 0", "--duration must be"),
        ("--churn --pipeline 2", "leave out --pipeline"),
        ("--connect localhost", "HOST:PORT"),
        ("--connect 127.0.0.1:1 --models poll", "leave out --models"),
        ("extra", "unexpected argument"),
    ];
    for (options, message) in cases {
        let ran = bench(options);
        assert!(ran.code == Some(2) && ran.stderr.contains(message), "{options}: {ran:?}");
    }
}

#[test]
fn a_report_stands_alone_and_shows_the_command_as_text() {
    let scratch = Scratch::new();
    let path = scratch.file("<script>&.html", "an older report");
    rows(&format!("--models poll,threads --clients 2,3 --lines 2 --report {}", path.display()), 0);
    let page = fs::read_to_string(path).unwrap();
    assert_eq!(page.matches("<svg").count(), 4);
    assert_eq!(page.matches("<rect").count(), 3 * 4);
    assert!(page.contains("rawloop bench --json --models poll,threads") && page.contains(" CPUs"));
    assert!(page.contains("&lt;script&gt;&amp;.html"));
    assert!(!["<script", "src=", "href=", "NaN"].iter().any(|text| page.contains(text)));
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_any_load() {
    let scratch = Scratch::new();
    for path in [scratch.0.clone(), scratch.0.join("missing/report.html")] {
        let ran = bench(&format!("--report {}", path.display()));
        assert!(ran.code == Some(1) && ran.stderr.starts_with("rawloop: cannot write"), "{ran:?}");
    }
}

#[test]
fn a_report_with_no_load_is_a_tour() {
    if let Some(_turn) = many_descriptors() {
        let scratch = Scratch::new();
        let path = scratch.0.join("tour.html");
        // select stops at its limit, which keeps this short. A system may lack the ports to try.
        bench(&format!("--models select --rounds 1 --report {}", path.display()));
        let page = fs::read_to_string(path).unwrap();
        assert_eq!(page.matches("<h2>").count(), 4);
        for text in ["select ends at", "FD_SETSIZE", "12 slow of 120", "400 clients"] {
            assert!(page.contains(text), "{text}");
        }
    }
}
