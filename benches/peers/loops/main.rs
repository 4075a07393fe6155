//! `loop-peers LOOP CASE SIZE` measures one case on one of the loops that rawloop is compared with.
//!
//! Each is driven in the cheapest way that its public interface allows.

mod cases;
mod on_calloop;
#[cfg(feature = "libuv")]
mod on_libuv;
mod on_tokio;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [subject, case, size] = &arguments[..] else { panic!("usage: loop-peers LOOP CASE SIZE") };
    let report = match subject.as_str() {
        "tokio" => cases::report::<on_tokio::Tokio>,
        "calloop" => cases::report::<on_calloop::Calloop>,
        #[cfg(feature = "libuv")]
        "libuv" => cases::report::<on_libuv::Libuv>,
        _ => return,
    };
    report(case, size.parse().expect("SIZE is a number"));
}
