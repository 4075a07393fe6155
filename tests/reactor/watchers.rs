//! Callbacks on descriptors.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Write};
use std::rc::Rc;

use rawloop::{Errno, EventLoop, Fd, Reactor};

use crate::support::*;

for_mechanisms!(
    readiness_is_reported_for_as_long_as_it_lasts,
    each_direction_has_its_own_callback,
    a_stale_event_does_not_reach_the_next_owner,
    files_are_always_ready,
    a_terminal_is_waited_for,
    a_terminal_that_was_hung_up_when_it_was_registered_does_not_spin,
    a_refused_descriptor_leaves_nothing_behind,
);

fn readiness_is_reported_for_as_long_as_it_lasts(mut event_loop: EventLoop) {
    let (log, (mut near, mut far)) = (Log::new(), pair());
    let (number, theirs, mut byte) = (fd(&near), log.clone(), [0]);
    let on_input = move |reactor: &Reactor| match near.read(&mut byte).unwrap() {
        0 => reactor.forget(number),
        _ => theirs.push(byte[0]),
    };
    event_loop.on_readable(number, on_input).unwrap();
    assert_idle(&mut event_loop);
    far.write_all(b"abc").unwrap();
    drop(far);
    event_loop.run().unwrap();
    assert_eq!((log.take(), event_loop.statistics().io_events), (b"abc".into(), 4));
}

fn each_direction_has_its_own_callback(mut event_loop: EventLoop) {
    let (log, (near, mut far)) = (Log::new(), pair());
    far.write_all(b"x").unwrap();
    let turn = |event_loop: &mut EventLoop| {
        event_loop.turn(None).unwrap();
        let mut said = log.take();
        said.sort();
        said
    };
    event_loop.on_readable(fd(&near), log.says("replaced")).unwrap();
    event_loop.on_readable(fd(&near), log.says("read")).unwrap();
    event_loop.on_writable(fd(&near), log.says("write")).unwrap();
    assert_eq!(turn(&mut event_loop), ["read", "write"]);
    event_loop.forget_writable(fd(&near));
    assert_eq!(turn(&mut event_loop), ["read"]);
    event_loop.on_writable(fd(&near), log.says("write")).unwrap();
    event_loop.forget_readable(fd(&near));
    assert_eq!(turn(&mut event_loop), ["write"]);
    event_loop.forget_writable(fd(&near));
    drop(far);
    assert!(!event_loop.has_work());
    assert_idle(&mut event_loop);
}

/// Both are ready in one turn. Whichever runs first gives the other's number to a silent socket.
fn a_stale_event_does_not_reach_the_next_owner(mut event_loop: EventLoop) {
    if !is_alone() {
        return;
    }
    let (log, (silent, _silent_far)) = (Log::new(), pair());
    let [(one, mut one_far), (other, mut other_far)] = [pair(), pair()];
    let numbers = [fd(&one), fd(&other)];
    let (sockets, silent) = (Rc::new(RefCell::new([Some(one), Some(other)])), Rc::new(silent));
    for (own, rival) in [(0, 1), (1, 0)] {
        let (sockets, silent, log) = (sockets.clone(), silent.clone(), log.clone());
        let usurp = move |reactor: &Reactor| {
            numbers.into_iter().for_each(|number| reactor.forget(number));
            let place = &mut sockets.borrow_mut()[rival];
            *place = None;
            assert_eq!(fd(place.insert(silent.try_clone().unwrap())), numbers[rival]);
            log.push("first");
            reactor.on_readable(numbers[rival], log.says("stale"))
        };
        event_loop.on_readable(numbers[own], usurp).unwrap();
    }
    one_far.write_all(b"x").unwrap();
    other_far.write_all(b"x").unwrap();
    assert_idle(&mut event_loop);
    assert_eq!((log.take(), Rc::strong_count(&sockets)), (vec!["first"], 1));
}

fn files_are_always_ready(mut event_loop: EventLoop) {
    for path in [concat!(env!("CARGO_MANIFEST_DIR"), "/build.rs"), "/dev/null"] {
        let (log, mut file) = (Log::new(), File::open(path).unwrap());
        let (number, theirs) = (fd(&file), log.clone());
        let on_input = move |reactor: &Reactor| match file.read(&mut [0; 100]).unwrap() {
            0 => reactor.forget(number),
            count => theirs.push(count),
        };
        event_loop.on_readable(number, on_input).unwrap();
        event_loop.run().unwrap();
        assert_eq!(log.take().iter().sum::<usize>(), std::fs::read(path).unwrap().len());
    }
    assert_idle(&mut event_loop);
}

fn a_terminal_is_waited_for(mut event_loop: EventLoop) {
    let terminal = nix::pty::openpty(None, None).unwrap();
    event_loop.on_readable(fd(&terminal.slave), Reactor::stop).unwrap();
    assert_idle(&mut event_loop);
    assert_eq!(event_loop.statistics().io_events, 0);
    nix::unistd::write(&terminal.master, b"line\n").unwrap();
    event_loop.run().unwrap();
    assert_eq!(event_loop.statistics().io_events, 1);
}

fn a_terminal_that_was_hung_up_when_it_was_registered_does_not_spin(mut event_loop: EventLoop) {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let path = nix::unistd::ttyname(&terminal.slave).unwrap();
    drop(terminal.slave);
    event_loop.on_readable(fd(&terminal.master), Reactor::stop).unwrap();
    let flags = nix::fcntl::OFlag::O_RDWR | nix::fcntl::OFlag::O_NOCTTY;
    let reopened = nix::fcntl::open(&path, flags, nix::sys::stat::Mode::empty()).unwrap();
    assert_idle(&mut event_loop);
    assert_eq!(event_loop.statistics().io_events, 0);
    nix::unistd::write(&reopened, b"x").unwrap();
    event_loop.run().unwrap();
}

/// Every eventfd has the same inode, so only the kernel can tell that this is a new one.
#[test]
#[cfg(target_os = "linux")]
fn an_eventfd_that_was_never_forgotten_does_not_deafen_the_next() {
    if !is_alone() {
        return;
    }
    let mut event_loop = EventLoop::new().unwrap();
    let old = nix::sys::eventfd::EventFd::new().unwrap();
    let number = fd(&old);
    event_loop.on_readable(number, |_| Err("the old callback")).unwrap();
    drop(old);
    let new = nix::sys::eventfd::EventFd::from_value(1).unwrap();
    assert_eq!(fd(&new), number);
    event_loop.on_readable(number, Reactor::stop).unwrap();
    event_loop.run().unwrap();
    assert_eq!(event_loop.statistics().errors, 0);
}

fn a_refused_descriptor_leaves_nothing_behind(event_loop: EventLoop) {
    for number in [-1, i32::MAX].map(Fd::from_raw) {
        assert_eq!(event_loop.on_readable(number, |_| ()), Err(Errno::EBADF));
        assert_eq!(event_loop.register(number).err(), Some(Errno::EBADF));
        event_loop.forget(number);
        event_loop.forget_readable(number);
    }
    let (near, _far) = pair();
    let registration = event_loop.register(fd(&near)).unwrap();
    assert_eq!(event_loop.on_readable(fd(&near), |_| ()), Err(Errno::EEXIST));
    assert_eq!(event_loop.register(fd(&near)).err(), Some(Errno::EEXIST));
    event_loop.forget(fd(&near));
    assert!(!registration.has_hung_up() && !event_loop.has_work());
}
