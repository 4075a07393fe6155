//! The documents stay true: their links lead to code, and their listings and traces are the
//! program's. `.ci/exercises` does the exercises.

use std::collections::BTreeMap;
use std::fs;
use std::net::Shutdown;
use std::path::Path;

use crate::lessons::{LESSONS, path_of};
use crate::support::*;
use crate::trace::settle;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DOCUMENTS: [&str; 4] = ["README.md", "NOTES.md", "CHANGELOG.md", "benches/README.md"];

/// A file of the project.
pub fn read(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

pub struct CaseRow {
    pub name: String,
    pub description: String,
    pub failing_lessons: Vec<String>,
}

/// Which lesson fails which case of `rawloop check`, as the notes have it.
pub fn table_of_cases() -> Vec<CaseRow> {
    let notes = read("NOTES.md");
    let (_, table) = notes.split_once("| Lessons that fail |\n|---|---|---|\n").unwrap();
    let parse = |row: &str| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let failing_lessons = cells[3].split('`').skip(1).step_by(2).map(String::from).collect();
        CaseRow { name: cells[1].replace('`', ""), description: cells[2].into(), failing_lessons }
    };
    table.lines().take_while(|row| !row.is_empty()).map(parse).collect()
}

/// With `RAWLOOP_UPDATE_LISTINGS` set, this copies the lessons into the notes.
#[test]
fn every_listing_is_its_file() {
    let notes = read("NOTES.md");
    let mut updated = notes.clone();
    for path in LESSONS.map(path_of) {
        let opening = format!("```rust {path}\n");
        let (before, rest) = updated.split_once(&opening).unwrap_or_else(|| panic!("no {path}"));
        let (_, after) = rest.split_once("```").unwrap();
        updated = format!("{before}{opening}{}```{after}", read(&path));
    }
    if std::env::var_os("RAWLOOP_UPDATE_LISTINGS").is_some() {
        fs::write(Path::new(ROOT).join("NOTES.md"), &updated).unwrap();
    } else {
        assert!(updated == notes, "a lesson has changed; run this with RAWLOOP_UPDATE_LISTINGS=1");
    }
}

#[test]
fn every_manual_page_has_its_address() {
    let notes = read("NOTES.md");
    let lists = notes.split("\n\n").filter_map(|text| text.strip_prefix("Manual pages:"));
    let pages: Vec<_> = lists.flat_map(|list| list.trim_end_matches('.').split(',')).collect();
    assert!(pages.len() > 30);
    for page in pages {
        assert!(notes.contains(&format!("\n{}: https://", page.trim())), "{page}");
    }
}

#[test]
fn every_link_leads_to_what_it_names() {
    let mut links_to_code = 0;
    for document in DOCUMENTS.map(|name| Path::new(ROOT).join(name)) {
        let text = fs::read_to_string(&document).unwrap();
        for (at, _) in text.match_indices("](") {
            let (label, target) =
                (text[..at].rsplit('[').next().unwrap(), text[at + 2..].split(')').next().unwrap());
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            if target.contains("://") {
                continue;
            }
            let path =
                if file.is_empty() { document.clone() } else { document.with_file_name(file) };
            if path.is_dir() && anchor.is_empty() {
                continue;
            }
            let contents = fs::read_to_string(&path).unwrap_or_else(|_| panic!("no file {target}"));
            assert!(
                anchor.is_empty() || anchors(&contents).any(|it| it == anchor),
                "no heading {target}"
            );
            if file.ends_with(".rs") && label.starts_with('`') {
                let name = label.trim_matches('`').rsplit("::").next().unwrap();
                assert!(defines(&contents, name), "{target} does not define {label}");
                links_to_code += 1;
            }
        }
    }
    assert!(links_to_code > 30);
}

/// zsh, as a Mac has it, passes `#` and the words after it to the command.
#[test]
fn no_shell_block_has_a_comment() {
    let mut blocks = 0;
    for document in DOCUMENTS {
        let text = read(document);
        for block in text.split("```").filter_map(|block| block.strip_prefix("sh\n")) {
            let mut words = block.split_whitespace();
            assert!(!words.any(|word| word.starts_with('#')), "{document}: {block}");
            blocks += 1;
        }
    }
    assert!(blocks > 10);
}

fn anchors(markdown: &str) -> impl Iterator<Item = String> {
    markdown.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
    })
}

fn defines(source: &str, name: &str) -> bool {
    let words: Vec<_> = source.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
    words
        .windows(2)
        .any(|pair| ["fn", "struct", "enum", "trait"].contains(&pair[0]) && pair[1] == name)
}

/// A block that opens with `trace SYSTEM ARGUMENTS`, and perhaps `stuck`.
#[test]
fn every_trace_is_what_the_program_prints() {
    // Each system's are checked where they were taken: the names of calls depend on the CPU, and
    // the figures in a kevent on the kernel.
    let system = match (is_for_macos(), is_native()) {
        (false, true) if cfg!(target_arch = "x86_64") => "linux",
        (true, false) => "macos",
        _ => {
            skip("traces");
            return;
        }
    };
    let notes = read("NOTES.md");
    let opening = format!("trace {system} ");
    let blocks: Vec<_> =
        notes.split("```").filter_map(|it| it.strip_prefix(&opening)?.split_once('\n')).collect();
    assert!(blocks.len() >= 2);
    std::thread::scope(|scope| {
        for (how, quoted) in blocks {
            if !how.contains("uring") || has_uring() {
                scope.spawn(move || assert_traces(how, quoted));
            }
        }
    });
}

fn assert_traces(how: &str, quoted: &str) {
    // Descriptors get the usual numbers, whatever the tests were started with.
    let close_inherited = "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-";
    let arguments = format!("{} --port 0 --trace", how.trim_end_matches(" stuck"));
    let server = Server::start(rawloop_after(close_inherited, &arguments));
    if how.ends_with(" stuck") {
        stuck_client(&server);
    } else {
        plain_client(&server);
    }
    settle(&server);
    let printed = server.output();
    let threads = by_thread(&printed);
    for quoted in by_thread(quoted).values() {
        let is_found = threads.values().any(|printed| contains_in_order(printed, quoted));
        assert!(
            is_found,
            "{how}: the notes have\n{quoted}\nbut the program prints\n{printed:.9000}"
        );
    }
}

/// Each step finds the server asleep, so that the calls are the same each time.
fn plain_client(server: &Server) {
    settle(server);
    let client = server.connect();
    settle(server);
    client.echoes("hello\n");
    settle(server);
    client.shutdown(Shutdown::Write).unwrap();
    client.expect_end();
    eventually("the client is gone", || children_of(server.pid()).is_empty());
}

fn stuck_client(server: &Server) {
    let client = server.connect();
    client.send("hel");
    server.wait_for(r#""hel""#);
    settle(server);
    client.send("lo\n");
    client.expect("hello\n");
    client.send_until_blocked();
    server.wait_for("POLLOUT");
    client.shutdown(Shutdown::Write).unwrap();
    client.read_rest();
}

/// Each thread's lines, without remarks, and with every number made a zero. A cut is every
/// thread's.
fn by_thread(trace: &str) -> BTreeMap<&str, String> {
    let mut threads = BTreeMap::<_, String>::new();
    for line in trace.lines().map(|line| line.split("  # ").next().unwrap().trim_end()) {
        if line == "⋮" {
            threads.values_mut().for_each(|it| it.push('⋮'));
            continue;
        }
        let (thread, line) =
            line.strip_prefix('[').and_then(|it| it.split_once("] ")).unwrap_or(("", line));
        // Addresses and tokens are in hexadecimal, and differ from run to run.
        let line = line.split_once("0x").map_or(line.into(), |(before, after)| {
            format!("{before}0x{}", after.trim_start_matches(|it: char| it.is_ascii_hexdigit()))
        });
        let text = threads.entry(thread).or_default();
        for character in line.chars().chain(['\n']) {
            if !character.is_ascii_digit() {
                text.push(character);
            } else if !text.ends_with('0') {
                text.push('0');
            }
        }
    }
    threads
}

fn contains_in_order(printed: &str, quoted: &str) -> bool {
    quoted.split('⋮').try_fold(printed, |rest, run| Some(rest.split_once(run)?.1)).is_some()
}
