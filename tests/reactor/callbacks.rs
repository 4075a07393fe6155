//! The ready queue, handles, failures, and the life of a loop.

use std::cell::OnceCell;
use std::io::Write;
use std::rc::Rc;

use rawloop::{EventLoop, Handle, Options, Origin, Reactor, Refused};

use crate::support::*;

for_mechanisms!(
    callbacks_run_in_order,
    the_cap_hands_a_callback_back,
    a_callback_can_be_cancelled_until_it_runs,
    a_stale_handle_reaches_nothing,
    errors_land_in_a_bounded_list,
    stopping_keeps_the_work_that_is_left,
    rescheduling_starves_nothing,
    dropping_the_loop_drops_all_its_work,
);

fn callbacks_run_in_order(mut event_loop: EventLoop) {
    let log = Log::new();
    let third = log.says(3);
    event_loop.schedule(|reactor| reactor.schedule(third).map(drop)).unwrap();
    event_loop.schedule(log.says(1)).unwrap();
    event_loop.schedule(log.says(2)).unwrap();
    event_loop.run().unwrap();
    assert_eq!(log.take(), [1, 2, 3]);
    assert_eq!(event_loop.statistics().callbacks, 4);
}

fn the_cap_hands_a_callback_back(like: EventLoop) {
    let options = Options { mechanism: like.mechanism(), cap: Some(2) };
    let (mut event_loop, log) = (EventLoop::with(options).unwrap(), Log::new());
    let first = event_loop.schedule(log.says(1)).unwrap();
    event_loop.schedule(log.says(2)).unwrap();
    let Refused(third) = event_loop.schedule(log.says(3)).unwrap_err();
    first.cancel();
    event_loop.schedule(third).unwrap();
    event_loop.run().unwrap();
    assert_eq!(log.take(), [2, 3]);

    let remote = event_loop.remote();
    assert_eq!([(); 3].map(|()| remote.post(|_| ()).is_ok()), [true, true, false]);
    event_loop.turn(None).unwrap();
    assert!(remote.post(|_| ()).is_ok());
}

fn a_callback_can_be_cancelled_until_it_runs(mut event_loop: EventLoop) {
    let (log, handles) = (Log::new(), Rc::new(OnceCell::<[Handle; 2]>::new()));
    let (theirs, inner) = (handles.clone(), log.clone());
    let first = event_loop.schedule(move |_| {
        theirs.get().unwrap().iter().for_each(|handle| inner.push(handle.cancel()));
    });
    let (first, second) = (first.unwrap(), event_loop.schedule(log.says(false)).unwrap());
    handles.set([first.clone(), second.clone()]).unwrap();
    event_loop.run().unwrap();
    assert_eq!(log.take(), [false, true]);
    assert!(!first.is_cancelled() && second.is_cancelled() && !second.cancel());
}

fn a_stale_handle_reaches_nothing(mut event_loop: EventLoop) {
    let (log, pool) = (Log::new(), std_pool(&event_loop, 1));
    let one_of_each = |reactor: &Reactor| {
        let (for_task, for_job) = (log.clone(), log.says(()));
        [
            reactor.schedule(log.says(())).unwrap(),
            reactor.after(ms(0), log.says(())),
            reactor.spawn(async move { for_task.push(()) }).handle(),
            pool.submit(|| (), move |reactor, ()| for_job(reactor)).unwrap(),
        ]
    };
    let done = one_of_each(&event_loop);
    event_loop.run().unwrap();
    let cancelled = one_of_each(&event_loop);
    assert!(cancelled.iter().all(Handle::cancel));
    let fresh = one_of_each(&event_loop);
    assert!(!done.iter().chain(&cancelled).any(Handle::cancel));
    event_loop.run().unwrap();
    assert_eq!(log.take().len(), 8);
    assert!(cancelled.iter().all(Handle::is_cancelled));
    assert!(!done.iter().chain(&fresh).any(Handle::is_cancelled));
}

fn errors_land_in_a_bounded_list(mut event_loop: EventLoop) {
    for number in 0..1000 {
        event_loop.schedule(move |_| Err(number.to_string())).unwrap();
    }
    event_loop.after(ms(1), |_| Err("last"));
    event_loop.run().unwrap();
    let failures = event_loop.take_failures();
    assert_eq!((failures.len(), event_loop.statistics().errors), (64, 1001));
    assert_eq!((failures[0].origin, failures[0].error.to_string()), (Origin::Queue, "937".into()));
    assert_eq!(failures[63].to_string(), "Timer callback failed: last");
    assert!(event_loop.take_failures().is_empty());
}

fn stopping_keeps_the_work_that_is_left(mut event_loop: EventLoop) {
    let log = Log::new();
    let later = log.says(());
    let stop = |reactor: &Reactor| {
        reactor.stop();
        reactor.schedule(later).map(drop)
    };
    event_loop.schedule(stop).unwrap();
    event_loop.run().unwrap();
    assert!(log.take().is_empty() && event_loop.has_work());
    event_loop.run().unwrap();
    assert!(log.take().len() == 1 && !event_loop.has_work());
}

/// A timer makes a socket readable, and only that ends the rescheduling.
fn rescheduling_starves_nothing(mut event_loop: EventLoop) {
    fn again(reactor: &Reactor) {
        reactor.schedule(again).unwrap();
    }
    again(&event_loop);
    let (near, mut far) = pair();
    event_loop.after(ms(5), move |_| far.write_all(b"x"));
    event_loop.on_readable(fd(&near), Reactor::stop).unwrap();
    event_loop.run().unwrap();
    let statistics = event_loop.statistics();
    assert_eq!((statistics.timers, statistics.io_events), (1, 1));
    assert_eq!(statistics.callbacks, statistics.turns + 2);
}

fn dropping_the_loop_drops_all_its_work(event_loop: EventLoop) {
    let (owner, (near, _far)) = (Rc::new(()), pair());
    // Each holds the reactor, and its destructor gives the loop more to drop.
    let captive = || {
        let (owner, reactor) = (owner.clone(), event_loop.reactor());
        let guard = OnDrop(move || {
            let held = (owner.clone(), reactor.clone());
            reactor.after(NEVER, move |_| drop(held));
        });
        move |_: &Reactor| _ = &guard
    };
    let handle = event_loop.schedule(captive()).unwrap();
    event_loop.after(NEVER, captive());
    event_loop.on_readable(fd(&near), captive()).unwrap();
    let (for_task, for_job) = (captive(), captive());
    let task = event_loop.spawn(async move { drop(for_task) });
    std_pool(&event_loop, 1).submit(|| (), move |reactor, ()| for_job(reactor)).unwrap();
    let remote = event_loop.remote();
    drop(event_loop);
    assert_eq!(Rc::strong_count(&owner), 1);
    assert!(!handle.cancel() && task.is_finished() && remote.post(|_| ()).is_err());
}
