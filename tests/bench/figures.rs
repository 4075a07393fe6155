//! The figures say what clients met and what the server cost, and say so when they cannot.

use std::process::Command;

use super::{bench, mock, number, rows, scored};
use crate::support::{has_proc, is_for_macos};

#[test]
fn starved_clients_show_in_the_time_weighted_percentile() {
    let rows = rows("--models iterative,pool,epoll --clients 40 --duration 500ms --threads 4", 0);
    for (row, starved) in rows.iter().zip([39.0, 36.0]) {
        assert!(number(row, "starved") >= starved, "{row}");
        assert!(number(row, "time_weighted_p99_us") > 400_000.0, "{row}");
        assert!(number(row, "p50_us") < number(row, "time_weighted_p99_us") / 10.0, "{row}");
    }
    assert!(number(&rows[2], "starved") < 36.0, "{}", rows[2]);
}

#[test]
fn slow_clients_hold_up_iterative_more_than_a_pool_that_has_run_out() {
    let rows = rows("--models iterative,pool --threads 4 --clients 32 --slow 50% --lines 10", 0);
    let waits: Vec<_> = rows.iter().map(|row| number(row, "time_weighted_p99_us")).collect();
    // The last client waits for sixteen slow ones of 100 ms each, one or four at a time.
    assert!(waits[0] > 1.4e6 && waits[1] > 0.3e6 && waits[1] < waits[0], "{waits:?}");
}

#[test]
fn the_histogram_holds_every_latency_and_gives_the_percentiles() {
    let row = scored("--models poll --clients 4 --lines 250");
    let buckets: Vec<(f64, u64)> = serde_json::from_value(row["histogram"].clone()).unwrap();
    let times: Vec<_> =
        buckets.iter().flat_map(|&(time, count)| (0..count).map(move |_| time)).collect();
    assert!(times.len() == 1000 && times.is_sorted());
    for (key, rank) in [("p50_us", 500), ("p90_us", 900), ("p99_us", 990), ("p999_us", 999)] {
        assert_eq!(number(&row, key), times[rank - 1], "{key}");
    }
    let bytes = number(&row, "bytes_per_second") * number(&row, "seconds");
    assert!((bytes - 64_000.0).abs() < 1.0, "{row}");
    assert!(row["connections"] == 4 && number(&row, "connect_p50_us") > 0.0, "{row}");
}

#[test]
fn a_warmup_is_served_and_not_counted() {
    let server = mock::echo();
    let row = scored(&format!("{} --clients 2 --lines 5 --warmup 300ms", server.address));
    assert!(row["lines"] == 10 && row["bytes_received"] == 640 && server.requests() > 10, "{row}");
}

#[test]
fn the_kernels_share_of_a_process_is_shown_apart_and_the_rest_is_steady() {
    let row = scored("--models procs --clients 50 --lines 1");
    if is_for_macos() {
        assert!(row["page_table_bytes"].is_null());
        assert!(bench("--models poll -c 1 --lines 1").stdout.contains("MB includes page tables"));
    } else if has_proc() {
        assert_eq!(row["kernel_stack_bytes"], 51 * 16 * 1024);
        assert!(number(&row, "page_table_bytes") >= 51.0 * 3.0 * 4096.0, "{row}");
        // A page more or less in each child would be 200 kB.
        for _ in 0..8 {
            let again = scored("--models procs --clients 50 --lines 1");
            let change = number(&again, "memory_bytes") - number(&row, "memory_bytes");
            assert!(change.abs() < 100_000.0 && again["processes"] == 51, "{change}");
        }
    }
}

#[test]
fn a_busy_machine_is_named() {
    // Every CPU is kept busy, so this is only for a machine that has few.
    let cpus = std::fs::read_to_string("/proc/stat").unwrap_or_default().matches("\ncpu").count();
    if !has_proc() || cpus > 8 {
        return;
    }
    let spin = || Command::new("/bin/sh").args(["-c", "while kill -0 $PPID; do :; done"]).spawn();
    let spinners: Vec<_> = (0..cpus).map(|_| spin().unwrap()).collect();
    let ran = bench("--models poll --clients 1 --rate 100 --duration 400ms");
    for mut spinner in spinners {
        spinner.kill().and_then(|()| spinner.wait()).unwrap();
    }
    assert!(ran.stdout.contains("The machine was busy: other programs took up to"), "{ran:?}");
}
