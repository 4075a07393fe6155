//! Timers: their order, their precision, and what they cost in turns.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use rawloop::{EventLoop, Handle, Instant, Mechanism, Reactor};

use crate::support::*;

for_mechanisms!(
    now_then_10_then_30,
    one_timer_takes_at_most_three_turns,
    cancelled_timers_wake_nobody,
    short_timers_are_never_early_and_take_a_turn_each,
    timers_are_finer_than_a_millisecond,
    a_delay_counts_from_the_call,
    the_longest_delay_is_waited_for,
    an_interval_skips_the_beats_that_it_missed,
    an_overdue_timer_that_renews_itself_does_not_starve_io,
    timers_behave_like_an_ordered_set,
);

fn now_then_10_then_30(mut event_loop: EventLoop) {
    let (log, start) = (Log::new(), Instant::now());
    event_loop.schedule(log.says(0)).unwrap();
    event_loop.after(ms(30), log.says(30));
    event_loop.after(ms(10), log.says(10));
    // If this thread was held up between those two lines, either order is right.
    let was_held_up = start.elapsed() >= ms(20);
    event_loop.run().unwrap();
    assert!(log.take() == [0, 10, 30] || was_held_up);
    assert!(start.elapsed() >= ms(30));
}

fn one_timer_takes_at_most_three_turns(mut event_loop: EventLoop) {
    let start = std::time::Instant::now();
    event_loop.after(ms(200), |_| ());
    event_loop.run().unwrap();
    let statistics = event_loop.statistics();
    assert!(start.elapsed() >= ms(200));
    assert!(statistics.timers == 1 && statistics.turns <= 3, "{statistics:?}");
}

fn cancelled_timers_wake_nobody(mut event_loop: EventLoop) {
    let timers: Vec<_> = (1..50).map(|delay| event_loop.after(ms(delay), |_| ())).collect();
    assert!(timers.iter().all(Handle::cancel) && !event_loop.has_work());
    assert_idle(&mut event_loop);
}

/// How late each of a chain of timers was.
fn lateness(event_loop: &mut EventLoop, delay: Duration, count: usize) -> Vec<Duration> {
    let one = |_| {
        let start = std::time::Instant::now();
        event_loop.after(delay, |_| ());
        event_loop.run().unwrap();
        start.elapsed().checked_sub(delay).expect("it was early")
    };
    (0..count).map(one).collect()
}

fn short_timers_are_never_early_and_take_a_turn_each(mut event_loop: EventLoop) {
    for microseconds in [0, 1, 900, 1000, 1500] {
        lateness(&mut event_loop, Duration::from_micros(microseconds), 20);
    }
    let turns = event_loop.statistics().turns;
    assert!(turns <= 120, "{turns} turns for 100 timers");
}

fn timers_are_finer_than_a_millisecond(mut event_loop: EventLoop) {
    let is_rounded = match event_loop.mechanism() {
        Mechanism::Poll => cfg!(target_os = "macos"),
        Mechanism::Native => cfg!(target_os = "linux") && !has_epoll_pwait2(),
        Mechanism::Select => false,
    };
    let mut is_fine = |_| lateness(&mut event_loop, ms(1) / 10, 1)[0] < ms(1) * 8 / 10;
    assert!(is_rounded || (0..2000).any(&mut is_fine));
}

fn has_epoll_pwait2() -> bool {
    let release = nix::sys::utsname::uname().unwrap().release().to_string_lossy().into_owned();
    let numbers = release.split('.').map_while(|number| number.parse::<u32>().ok());
    numbers.ge([5, 11])
}

fn a_delay_counts_from_the_call(mut event_loop: EventLoop) {
    let log = Log::new();
    let theirs = log.clone();
    event_loop.after(ms(0), |reactor| {
        thread::sleep(ms(20));
        let start = Instant::now();
        reactor.after(ms(10), move |_| theirs.push(start.elapsed()));
    });
    event_loop.run().unwrap();
    assert!(log.take()[0] >= ms(10));
}

fn the_longest_delay_is_waited_for(mut event_loop: EventLoop) {
    event_loop.after(Duration::MAX, |_| ());
    event_loop.after(ms(1 << 32), |_| ());
    event_loop.every(Duration::MAX, |_, _| ());
    let remote = event_loop.remote();
    thread::spawn(move || (thread::sleep(ms(30)), remote.stop()));
    event_loop.run().unwrap();
    let statistics = event_loop.statistics();
    assert!(statistics.timers == 0 && statistics.turns <= 3, "{statistics:?}");
}

fn an_interval_skips_the_beats_that_it_missed(mut event_loop: EventLoop) {
    let (log, start, mut beats) = (Log::new(), Instant::now(), 0);
    let theirs = log.clone();
    let interval = event_loop.every(ms(10), move |_, this| {
        theirs.push(start.elapsed());
        beats += 1;
        match beats {
            1 => thread::sleep(ms(45)),
            4 => assert!(!this.is_cancelled() && this.cancel() && this.is_cancelled()),
            _ => {}
        }
    });
    event_loop.run().unwrap();
    let times = log.take();
    assert!(interval.is_cancelled() && times.len() == 4);
    assert!(times.iter().zip([10, 60, 70, 80]).all(|(&time, due)| time >= ms(due)), "{times:?}");
}

fn an_overdue_timer_that_renews_itself_does_not_starve_io(mut event_loop: EventLoop) {
    fn again(reactor: &Reactor, deadline: Instant) {
        reactor.at(deadline, move |reactor| again(reactor, deadline));
    }
    again(&event_loop, Instant::now());
    let (near, mut far) = pair();
    event_loop.on_readable(fd(&near), Reactor::stop).unwrap();
    event_loop.turn(None).unwrap();
    far.write_all(b"x").unwrap();
    event_loop.run().unwrap();
    assert_eq!(event_loop.statistics().timers, 2);
}

/// Timers are made and cancelled at random, from outside the loop and from inside each other.
struct Model {
    random: fastrand::Rng,
    start: Instant,
    /// The deadline, and the place in `made`.
    pending: BTreeSet<(Instant, usize)>,
    /// With the turn in which each was made.
    made: Vec<(Instant, Handle, u64)>,
}

fn act(reactor: &Reactor, shared: &Rc<RefCell<Model>>) {
    let Model { random, start, pending, made } = &mut *shared.borrow_mut();
    if !made.is_empty() && random.u8(0..5) < 2 {
        let number = random.usize(..made.len());
        let (deadline, handle, _) = &made[number];
        assert_eq!(handle.cancel(), pending.remove(&(*deadline, number)));
    } else if made.len() < 3000 {
        // A coarse grain makes ties.
        let grain = [1, 1000, 1_000_000][random.usize(..3)];
        let deadline = *start + Duration::from_nanos(random.u64(..30_000_000) / grain * grain);
        let (entry, shared) = ((deadline, made.len()), shared.clone());
        let handle = reactor.at(deadline, move |reactor| {
            assert!(Instant::now() >= deadline);
            let mut model = shared.borrow_mut();
            // One that was made in this turn waits for the next, and holds no other back.
            let is_older =
                |&&(_, other): &&(Instant, usize)| model.made[other].2 < reactor.statistics().turns;
            assert_eq!(model.pending.iter().find(is_older), Some(&entry));
            model.pending.remove(&entry);
            drop(model);
            act(reactor, &shared);
            act(reactor, &shared);
        });
        pending.insert(entry);
        made.push((deadline, handle, reactor.statistics().turns));
    }
}

fn timers_behave_like_an_ordered_set(mut event_loop: EventLoop) {
    for seed in 0..10 {
        let (random, start) = (fastrand::Rng::with_seed(seed), Instant::now());
        let model = Model { random, start, pending: BTreeSet::new(), made: Vec::new() };
        let model = Rc::new(RefCell::new(model));
        (0..400 * seed + 10).for_each(|_| act(&event_loop, &model));
        event_loop.run().unwrap();
        assert!(model.borrow().pending.is_empty(), "seed {seed}");
    }
    assert!(event_loop.statistics().timers > 10_000);
}
