//! The contract of `Selector`, on every mechanism.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use rawloop::selector::{Event, Selector, Token, Trigger, Watch};
use rawloop::{Errno, Fd, Interest, Mechanism};

use crate::support::*;

/// Every bit of it must come back.
const TOKEN: Token = Token(0xfedc_ba98_7654_3210);

fn level(interest: Interest) -> Watch {
    Watch { token: TOKEN, interest, trigger: Trigger::Level }
}

fn wait(selector: &mut dyn Selector, timeout: Duration) -> Vec<Event> {
    let mut events = Vec::new();
    selector.wait(&mut events, Some(timeout)).unwrap();
    events
}

/// The directions that one look reports.
fn look(selector: &mut dyn Selector) -> Interest {
    let events = wait(selector, Duration::ZERO);
    assert!(events.iter().all(|event| event.token == TOKEN));
    events.iter().map(|event| event.ready).collect()
}

fn for_each(check: impl Fn(Mechanism, &mut dyn Selector)) {
    for mechanism in Mechanism::ALL {
        println!("under {}", mechanism.name());
        check(mechanism, &mut *mechanism.open().unwrap());
    }
}

#[test]
fn a_level_is_reported_while_it_lasts_and_only_if_watched() {
    for_each(|_, selector| {
        let (mut near, mut far) = pair();
        selector.add(fd(&near), level(Interest::READ)).unwrap();
        assert_eq!(look(selector), Interest::empty());
        far.write_all(b"x").unwrap();
        assert_eq!([look(selector), look(selector)], [Interest::READ; 2]);
        selector.modify(fd(&near), level(Interest::WRITE)).unwrap();
        assert_eq!(look(selector), Interest::WRITE);
        selector.modify(fd(&near), level(Interest::all())).unwrap();
        assert_eq!(look(selector), Interest::all());
        near.read_exact(&mut [0]).unwrap();
        assert_eq!(look(selector), Interest::WRITE);
        selector.remove(fd(&near)).unwrap();
        assert_eq!(look(selector), Interest::empty());
    });
}

#[test]
fn an_edge_is_reported_once_or_else_refused() {
    for_each(|mechanism, selector| {
        let (near, mut far) = pair();
        let added =
            selector.add(fd(&near), Watch { trigger: Trigger::Edge, ..level(Interest::READ) });
        if !mechanism.has_edges() {
            return assert_eq!(added, Err(Errno::EINVAL));
        }
        for _ in 0..2 {
            far.write_all(b"x").unwrap();
            assert_eq!([look(selector), look(selector)], [Interest::READ, Interest::empty()]);
        }
        far.shutdown(std::net::Shutdown::Write).unwrap();
        assert!(wait(selector, NEVER)[0].hung_up);
    });
}

#[test]
fn the_end_of_input_is_readiness_and_events_are_appended() {
    for_each(|_, selector| {
        let (near, far) = pair();
        selector.add(fd(&near), level(Interest::READ)).unwrap();
        drop(far);
        let mut events = wait(selector, NEVER);
        selector.wait(&mut events, None).unwrap();
        assert!(events.len() == 2 && events[1].ready.contains(Interest::READ), "{events:?}");
    });
}

#[test]
fn a_wait_never_ends_early() {
    for_each(|_, selector| {
        for timeout in [1, 900, 1000, 1500].map(Duration::from_micros) {
            let start = Instant::now();
            assert_eq!(wait(selector, timeout), []);
            assert!(start.elapsed() >= timeout);
        }
    });
}

#[test]
fn misuse_is_refused_and_changes_nothing() {
    for_each(|mechanism, selector| {
        let (near, _far) = pair();
        assert_eq!(selector.modify(fd(&near), level(Interest::READ)), Err(Errno::ENOENT));
        assert_eq!(selector.remove(fd(&near)), Err(Errno::ENOENT));
        selector.add(fd(&near), level(Interest::WRITE)).unwrap();
        assert_eq!(selector.add(fd(&near), level(Interest::READ)), Err(Errno::EEXIST));
        assert_eq!(selector.add(Fd::from_raw(-1), level(Interest::READ)), Err(Errno::EBADF));
        let too_high = if mechanism == Mechanism::Select { Errno::ERANGE } else { Errno::EBADF };
        assert_eq!(selector.add(Fd::from_raw(i32::MAX), level(Interest::READ)), Err(too_high));
        assert_eq!(look(selector), Interest::WRITE);
    });
}
