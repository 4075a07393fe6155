//! `loop-peers LOOP CASE SIZE` measures one case on rawloop, or on a loop that it is compared with.
//!
//! Each is driven in the cheapest way that its public interface allows.

mod cases;
mod on_calloop;
#[cfg(feature = "libuv")]
mod on_libuv;
mod on_rawloop;
mod on_smol;
mod on_tokio;
mod tasks;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [subject, case, size] = &arguments[..] else { panic!("usage: loop-peers LOOP CASE SIZE") };
    let is_for_tasks = !cases::NAMES.iter().any(|name| case.starts_with(name));
    let report = match (subject.as_str(), is_for_tasks) {
        ("rawloop", false) => cases::report::<on_rawloop::Rawloop>,
        ("rawloop", true) => tasks::report::<rawloop::Reactor>,
        ("tokio", false) => cases::report::<on_tokio::Tokio>,
        ("tokio", true) => tasks::report::<on_tokio::Local>,
        ("smol", false) => cases::report::<on_smol::Smol>,
        ("smol", true) => tasks::report::<on_smol::Executor>,
        ("calloop", false) => cases::report::<on_calloop::Calloop>,
        #[cfg(feature = "libuv")]
        ("libuv", false) => cases::report::<on_libuv::Libuv>,
        _ => return,
    };
    report(case, size.parse().expect("SIZE is a number"));
}
