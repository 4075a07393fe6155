//! Timers that are made while others fire: against a naive model, and beside one that is overdue.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use rawloop::{EventLoop, Handle, Instant, Reactor};

use crate::support::*;

for_mechanisms!(an_overdue_timer_starves_no_other);

fn an_overdue_timer_starves_no_other(mut event_loop: EventLoop) {
    let past = Instant::now();
    let reactor = event_loop.reactor();
    event_loop.spawn(async move {
        loop {
            reactor.sleep_until(past).await;
        }
    });
    let log = Log::new();
    event_loop.after(ms(10), log.says("fired"));
    event_loop.turn(None).unwrap();
    std::thread::sleep(ms(10));
    event_loop.turn(None).unwrap();
    assert_eq!(log.take(), ["fired"]);
}

/// What a timer does when it fires. Timers are numbered as they are made, and the number is the
/// seed.
enum Action {
    Make(Instant),
    Cancel(usize),
}

/// Deadlines are either past or an hour off, so that the clock decides nothing.
fn actions(seed: u64, timer: usize, origin: Instant) -> Vec<Action> {
    let mut random = fastrand::Rng::with_seed(seed << 32 | timer as u64);
    let count = random.usize(..4) + if timer == 0 { 20 } else { 0 };
    let action = |_| match random.u8(..10) {
        0..2 => Action::Cancel(random.usize(..timer + 10)),
        2 => Action::Make(origin + NEVER),
        _ => Action::Make(origin + Duration::from_micros(random.u64(..40) * 25)),
    };
    (0..count).map(action).collect()
}

struct World {
    seed: u64,
    origin: Instant,
    handles: RefCell<Vec<Handle>>,
    fired: Log<usize>,
}

fn make(world: &Rc<World>, reactor: &Reactor, deadline: Instant) {
    let timer = world.handles.borrow().len();
    let theirs = world.clone();
    let handle = reactor.at(deadline, move |reactor| {
        theirs.fired.push(timer);
        for action in actions(theirs.seed, timer, theirs.origin) {
            match action {
                Action::Make(deadline) => make(&theirs, reactor, deadline),
                Action::Cancel(other) => _ = theirs.handles.borrow().get(other).map(Handle::cancel),
            }
        }
    });
    world.handles.borrow_mut().push(handle);
}

#[test]
fn each_turn_fires_what_was_due_at_its_start_in_order() {
    for seed in 0..100 {
        let mut event_loop = EventLoop::new().unwrap();
        let origin = Instant::now();
        std::thread::sleep(ms(1));
        let world = Rc::new(World { seed, origin, handles: RefCell::default(), fired: Log::new() });
        make(&world, &event_loop, origin);
        // By number, the deadline of each timer that has neither fired nor been cancelled.
        let mut model = vec![Some(origin)];
        for turn in 0..15 {
            let is_due = |&timer: &usize| model[timer].is_some_and(|time| time < origin + NEVER);
            let mut due: Vec<_> = (0..model.len()).filter(is_due).collect();
            due.sort_by_key(|&timer| model[timer]);
            let mut expected = Vec::new();
            for timer in due {
                if model[timer].take().is_none() {
                    continue;
                }
                expected.push(timer);
                for action in actions(seed, timer, origin) {
                    match action {
                        Action::Make(deadline) => model.push(Some(deadline)),
                        Action::Cancel(other) => _ = model.get_mut(other).map(Option::take),
                    }
                }
            }
            event_loop.turn(Some(Duration::ZERO)).unwrap();
            assert_eq!(world.fired.take(), expected, "seed {seed}, turn {turn}");
        }
    }
}
