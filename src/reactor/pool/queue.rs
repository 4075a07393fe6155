//! The half of a pool that its threads share: the jobs that wait, and the life of a thread.
//!
//! Waking a thread costs far more than a short job. So at most one is woken at a time, and it
//! wakes the next if it leaves jobs behind when it takes its own. No job waits while a thread
//! sleeps, and a burst of short ones costs the loop one syscall. The last thread to run out of jobs
//! looks again for a moment before it sleeps, since one job's end so often brings the next.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::any::Any;
use core::time::Duration;

use rawloop_platform::process::sched_yield;
use rawloop_platform::sync::{Condvar, Mutex, MutexGuard};
use rawloop_platform::time::Instant;

use crate::reactor::failure::{Panic, catch_unwind};
use crate::reactor::inbox::{Finished, Inbox, Message};
use crate::reactor::slab::Key;

pub type Output = Box<dyn Any + Send>;
pub type Blocking = Box<dyn FnOnce() -> Output + Send>;

/// How often the last thread yields its CPU and looks again: some tens of microseconds in all.
const LOOKS_BEFORE_SLEEP: usize = 64;

pub struct Queue {
    state: Mutex<State>,
    job_came: Condvar,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct State {
    /// In the order of their keys, which is that of their age.
    jobs: VecDeque<Queued>,
    /// How many of them have not been cancelled.
    waiting: usize,
    threads: usize,
    busy: usize,
    /// Threads that sleep, and that nobody has begun to wake.
    asleep: usize,
    /// Wake-ups that no thread has claimed yet.
    wake_ups: usize,
    is_closed: bool,
}

struct Queued {
    key: Key,
    since: Instant,
    /// `None` once it has been cancelled.
    work: Option<Blocking>,
}

impl State {
    fn pop(&mut self) -> Option<(Key, Instant, Blocking)> {
        loop {
            if let Queued { key, since, work: Some(work) } = self.jobs.pop_front()? {
                self.waiting -= 1;
                return Some((key, since, work));
            }
        }
    }
}

impl Queue {
    pub fn new(inbox: Arc<Inbox>) -> Self {
        Self { state: Mutex::default(), job_came: Condvar::default(), inbox }
    }

    pub fn push(&self, key: Key, work: Blocking) {
        let job = Queued { key, since: Instant::now(), work: Some(work) };
        let mut state = self.state.lock();
        state.jobs.push_back(job);
        state.waiting += 1;
        self.unlock_and_wake(state);
    }

    /// Takes back the work of a job that has not begun.
    pub fn remove(&self, key: Key) -> Option<Blocking> {
        let mut state = self.state.lock();
        let position = state.jobs.binary_search_by_key(&key, |job| job.key).ok()?;
        let work = state.jobs[position].work.take()?;
        state.waiting -= 1;
        if state.jobs.len() > 2 * state.waiting {
            state.jobs.retain(|job| job.work.is_some());
        }
        Some(work)
    }

    /// The oldest job that has not begun.
    pub fn oldest(&self) -> Option<Key> {
        self.state.lock().jobs.iter().find(|job| job.work.is_some()).map(|job| job.key)
    }

    /// Counts one more thread, if a job would otherwise wait. The caller then starts it.
    pub fn add_thread(&self, max_threads: usize) -> bool {
        let mut state = self.state.lock();
        let is_needed = state.threads < (state.busy + state.waiting).min(max_threads);
        state.threads += usize::from(is_needed);
        is_needed
    }

    /// Takes back a thread that could not be started, and says how many are left.
    pub fn remove_thread(&self) -> usize {
        let mut state = self.state.lock();
        state.threads -= 1;
        let left = state.threads;
        // It was counted on to take a job.
        self.unlock_and_wake(state);
        left
    }

    /// Ends each thread when its job is over.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.job_came.notify_all();
    }

    /// Wakes a thread if a job waits, unless one is on its way to the queue already.
    fn unlock_and_wake(&self, mut state: MutexGuard<'_, State>) {
        let is_one_coming = state.threads > state.busy + state.asleep;
        if state.waiting > 0 && state.asleep > 0 && !is_one_coming {
            state.asleep -= 1;
            state.wake_ups += 1;
            drop(state);
            self.job_came.notify_one();
        }
    }

    /// The life of one thread: take the oldest job, run it without the lock, and sleep if none
    /// waits.
    pub fn serve(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while !state.is_closed {
            let Some((key, since, work)) = state.pop() else {
                self.wait_for_job(&mut state);
                continue;
            };
            state.busy += 1;
            self.unlock_and_wake(state);

            let waited = since.elapsed();
            let guard = ReportUnwinding { queue: self, key, waited };
            let output = catch_unwind(work).map_err(Panic::from_payload);
            core::mem::forget(guard);
            self.inbox.send(Message::Finished(Finished { key, waited, output }));

            state = self.state.lock();
            state.busy -= 1;
        }
    }

    fn wait_for_job(&self, state: &mut MutexGuard<'_, State>) {
        if state.threads == state.busy + state.asleep + 1 {
            for _ in 0..LOOKS_BEFORE_SLEEP {
                MutexGuard::unlocked(state, sched_yield);
                if state.waiting > 0 {
                    return;
                }
            }
        }
        state.asleep += 1;
        while state.wake_ups == 0 {
            if state.is_closed {
                return;
            }
            self.job_came.wait(state);
        }
        state.wake_ups -= 1;
    }
}

/// Without the feature `std` a panic cannot be caught, though in a program that has `std` it still
/// unwinds. The thread then ends, and this tells the loop.
struct ReportUnwinding<'a> {
    queue: &'a Arc<Queue>,
    key: Key,
    waited: Duration,
}

impl Drop for ReportUnwinding<'_> {
    fn drop(&mut self) {
        let Self { queue, key, waited } = *self;
        queue.state.lock().busy -= 1;
        queue.remove_thread();
        let output = Err(Panic::default());
        queue.inbox.send(Message::Finished(Finished { key, waited, output }));
        let shared = queue.clone();
        queue.inbox.send(Message::Post(Box::new(move |reactor| reactor.replace_thread(&shared))));
    }
}
