//! Skipping a test, which the harness would otherwise report as "ok" and nothing more.

/// Says that a test cannot run for lack of `need`, and gives false. It fails instead if
/// `RAWLOOP_MAY_SKIP` is set and does not list `need`.
#[track_caller]
pub fn skip(need: &str) -> bool {
    if let Ok(allowed) = std::env::var("RAWLOOP_MAY_SKIP") {
        assert!(allowed.split(',').any(|name| name == need), "an unexpected skip: no {need}");
    }
    eprintln!("skipped: no {need}");
    false
}
