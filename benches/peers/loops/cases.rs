//! The cases for callbacks and timers, written once for every loop.
//!
//! A process measures one case on one loop, and prints one number: nanoseconds for each operation,
//! or bytes for each task. Every callback, task and timer is counted, so none can be optimised out.

use std::cell::Cell;
use std::hint::black_box;
use std::os::unix::net::UnixStream;
use std::process::{self, Command};
use std::thread;
use std::time::{Duration, Instant};

/// What a callback is. It is `Copy`, so that a C library can keep it beside its handle.
pub trait Action: Fn() + Copy + Send + 'static {}
impl<F: Fn() + Copy + Send + 'static> Action for F {}

/// An event loop. A method gives `None` if the loop has no such thing.
pub trait Subject {
    /// Whether another thread looks for I/O and fires the timers, where no clock of ours sees it.
    /// The cases that are mostly that work are then left out.
    const HAS_REACTOR_THREAD: bool = false;
    /// Makes a loop. It may set aside room for `most` callbacks or timers.
    fn new(most: usize) -> Self;
    /// Queues `count` callbacks, and runs them.
    fn callbacks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A);
    /// The same, for a loop whose caller owns the memory and can have it ready.
    fn callbacks_in_place<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) {
        self.callbacks(count, make);
    }
    /// Spawns `count` tasks that each call their action, and runs them.
    fn tasks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) -> Option<()>;
    /// Reads the clock, for the delays that follow to count from.
    fn reset_clock(&mut self);
    /// Sets timer number `slot`, which is not pending.
    fn set_timer(&mut self, slot: usize, delay: Duration, action: impl Action);
    /// Cancels timer number `slot`, which is pending.
    fn cancel_timer(&mut self, slot: usize);
    /// Runs until [`done`] is `target`.
    fn run_until(&mut self, target: usize);
    /// Spawns a task that calls [`tick`] and then reads `socket`, or without one sleeps an hour.
    fn park_task(&mut self, socket: Option<UnixStream>) -> Option<()>;
}

/// How the names of these cases begin.
pub const NAMES: [&str; 7] =
    ["callback-", "in-place", "task", "cancel-", "fire", "sleeping", "reading"];
pub const HOUR: Duration = Duration::from_secs(3600);
/// Timers that fire are spread over this.
const WINDOW: Duration = Duration::from_millis(50);
pub const TIME_TO_MEASURE: Duration = Duration::from_millis(20);

thread_local!(static DONE: Cell<usize> = const { Cell::new(0) });

#[inline]
pub fn tick() {
    DONE.set(DONE.get() + 1);
}

pub fn done() -> usize {
    DONE.get()
}

/// An action that captures `WORDS` words, and looks at each of them.
#[inline]
fn capturing<const WORDS: usize>(number: usize) -> impl Action {
    let words: [usize; WORDS] = std::array::from_fn(|place| number + place);
    move || {
        words.iter().for_each(|&word| _ = black_box(word));
        tick();
    }
}

/// Measures `case` at `size`, and prints the figure if the loop has one.
pub fn report<S: Subject>(case: &str, size: usize) {
    let mut subject = S::new(size + 1);
    let figure = match case {
        _ if S::HAS_REACTOR_THREAD && (case == "fire" || size == 1) => None,
        "callback-0" => callbacks(size, || subject.callbacks(size, capturing::<0>)),
        "callback-3" => callbacks(size, || subject.callbacks(size, capturing::<3>)),
        "callback-8" => callbacks(size, || subject.callbacks(size, capturing::<8>)),
        "callback-32" => callbacks(size, || subject.callbacks(size, capturing::<32>)),
        "in-place" => callbacks(size, || subject.callbacks_in_place(size, capturing::<3>)),
        "task" => batches(size, || subject.tasks(size, capturing::<3>)),
        "cancel-newest" => cancel(&mut subject, size, |_| size),
        "cancel-any" => cancel(&mut subject, size, |random| random.usize(..=size)),
        "fire" => fire(&mut subject, size),
        "sleeping" => idle(&mut subject, (0..size).map(|_| None).collect()),
        "reading" => {
            let pairs = (0..size / 2).flat_map(|_| <[_; 2]>::from(UnixStream::pair().unwrap()));
            let sockets = pairs.inspect(|socket| socket.set_nonblocking(true).unwrap());
            idle(&mut subject, sockets.map(Some).collect())
        }
        _ => panic!("no case is called {case}"),
    };
    figure.inspect(|figure| println!("{figure}"));
    // Taking a million timers down is not part of the case.
    process::exit(0)
}

/// Nanoseconds for each of the `operations` of a pass, which says how long it took. The first pass
/// is left out: it pays for the memory that the rest use again.
fn average(operations: usize, mut pass: impl FnMut() -> Option<Duration>) -> Option<f64> {
    pass()?;
    let (start, mut spent, mut passes) = (Instant::now(), Duration::ZERO, 0);
    while start.elapsed() < TIME_TO_MEASURE {
        (spent, passes) = (spent + pass()?, passes + 1);
    }
    Some(spent.as_nanos() as f64 / (passes * operations) as f64)
}

fn callbacks(size: usize, mut batch: impl FnMut()) -> Option<f64> {
    batches(size, || {
        batch();
        Some(())
    })
}

fn batches(size: usize, mut batch: impl FnMut() -> Option<()>) -> Option<f64> {
    let count = 10_000usize.div_ceil(size);
    average(count * size, || {
        let (before, start) = (done(), Instant::now());
        (0..count).try_for_each(|_| batch())?;
        assert_eq!(done() - before, count * size);
        Some(start.elapsed())
    })
}

/// With `size` timers pending for up to a minute, cancels the one that is picked and sets another.
/// A pass is long enough that a loop which puts the work of cancelling off has to do it.
fn cancel(
    subject: &mut impl Subject,
    size: usize,
    pick: impl Fn(&mut fastrand::Rng) -> usize,
) -> Option<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let delay =
        |random: &mut fastrand::Rng| Duration::from_micros(random.u64(1_000_000..60_000_000));
    subject.reset_clock();
    (0..=size).for_each(|slot| subject.set_timer(slot, delay(&mut random), capturing::<2>(slot)));
    let steps: Vec<_> = (0..size + 1000).map(|_| (pick(&mut random), delay(&mut random))).collect();
    average(steps.len(), || {
        let start = Instant::now();
        for &(slot, delay) in &steps {
            subject.cancel_timer(slot);
            subject.set_timer(slot, delay, capturing::<2>(slot));
        }
        Some(start.elapsed())
    })
}

/// Sets `size` timers and runs them. The sleep in between is not counted.
fn fire(subject: &mut impl Subject, size: usize) -> Option<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let delays: Vec<_> = (0..size).map(|_| WINDOW.mul_f64(random.f64())).collect();
    average(size, || {
        let (target, start) = (done() + size, Instant::now());
        subject.reset_clock();
        for (slot, &delay) in delays.iter().enumerate() {
            subject.set_timer(slot, delay, capturing::<2>(slot));
        }
        let setting = start.elapsed();
        thread::sleep((WINDOW + Duration::from_millis(2)).saturating_sub(setting));
        let start = Instant::now();
        subject.run_until(target);
        assert_eq!(done(), target);
        Some(setting + start.elapsed())
    })
}

/// The resident memory that each parked task adds.
fn idle(subject: &mut impl Subject, mut sockets: Vec<Option<UnixStream>>) -> Option<f64> {
    let resident_bytes = || {
        let ps = Command::new("ps").args(["-o", "rss=", "-p", &process::id().to_string()]).output();
        String::from_utf8_lossy(&ps.unwrap().stdout).trim().parse::<f64>().unwrap() * 1024.0
    };
    // The first task, and the first `ps`, page their code in.
    subject.park_task(sockets.pop()?)?;
    subject.run_until(1);
    resident_bytes();
    let (count, before) = (sockets.len(), resident_bytes());
    sockets.drain(..).try_for_each(|socket| subject.park_task(socket))?;
    subject.run_until(1 + count);
    Some((resident_bytes() - before) / count as f64)
}
