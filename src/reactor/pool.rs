//! Threads for work that blocks, so that the loop does not.
//!
//! A job has two halves under one key. The work crosses to a thread through the pool's queue, and
//! its output comes back through the inbox. The continuation never leaves the loop, so it need not
//! be `Send`.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::rc::Rc;
use alloc::sync::Arc;
use core::any::Any;
use core::cell::Cell;
use core::future::poll_fn;
use core::task::Poll;
use core::time::Duration;

use rawloop_platform::sync::{Condvar, Mutex};
use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Result};

use super::handle::WorkKind;
use super::inbox::{Finished, Inbox, Message};
use super::slab::Key;
use super::{Handle, Origin, Outcome, Reactor};

/// The whole life of one of a pool's threads.
pub type Work = Box<dyn FnOnce() + Send>;

type Output = Box<dyn Any + Send>;
type Blocking = Box<dyn FnOnce() -> Output + Send>;
/// It gets no output if the work panicked.
type Continuation = Box<dyn FnOnce(&Reactor, Option<Output>)>;

/// A bounded number of threads, which take jobs in the order that they came.
///
/// Threads start as they are needed. They end when the last clone of the pool has been dropped and
/// its last job is over.
#[derive(Clone)]
pub struct Pool(Rc<Owner>);

struct Owner {
    reactor: Reactor,
    max_threads: usize,
    spawner: Box<dyn Fn(Work) -> Result<()>>,
    shared: Arc<Shared>,
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct Queue {
    /// Keys compare by age, so this is a queue from which any job can be taken out.
    waiting: BTreeMap<Key, (Instant, Blocking)>,
    threads: usize,
    busy: usize,
    is_closed: bool,
}

/// The half of a job that stays on the loop.
pub(super) struct Job {
    pool: Pool,
    then: Continuation,
}

impl Pool {
    /// Runs `work` on a thread, and then gives its output to `then` on the loop. It fails only if
    /// the pool has no thread and cannot start one.
    ///
    /// Cancelling takes the work out of the queue. Work that has begun runs to its end, but `then`
    /// is not called. Nor is it if the work panics, which is listed as a failure.
    #[doc(alias = "spawn_blocking")]
    pub fn submit<T: Send + 'static, R: Outcome>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&Reactor, T) -> R + 'static,
    ) -> Result<Handle> {
        let key = self.enqueue(work, |reactor, output| match output {
            Some(output) => reactor.record_result(Origin::Pool, then(reactor, output)),
            None => reactor.record_result(Origin::Pool, Err("the pool's work panicked")),
        })?;
        Ok(Handle::new(&self.0.reactor, WorkKind::Job, key))
    }

    /// Runs `work` on a thread while the task is parked. Dropping the future cancels the job.
    ///
    /// It fails as [`submit`](Self::submit) does, and with `ECANCELED` if the work panics.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        // The job's result, and the task that waits for it.
        let oneshot = Rc::new((Cell::new(None), Cell::new(None)));
        let shared_clone = oneshot.clone();
        let reactor = &self.0.reactor;
        let key = self.enqueue(work, move |reactor, output| {
            let (result, parked) = &*shared_clone;
            result.set(Some(output.ok_or(Errno::ECANCELED)));
            if let Some(parked) = parked.take() {
                reactor.wake(parked);
            }
        })?;
        let _cancel = CancelOnDrop(reactor, key);
        let (result, parked) = &*oneshot;
        poll_fn(|context| {
            parked.set(Some(reactor.park(context)));
            result.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn enqueue<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&Reactor, Option<T>) + 'static,
    ) -> Result<Key> {
        let Owner { reactor, shared, .. } = &*self.0;
        let then: Continuation = Box::new(|reactor, output| {
            then(reactor, output.and_then(|output| output.downcast().ok()).map(|output| *output))
        });
        let key = reactor.0.jobs.borrow_mut().insert(|| Job { pool: self.clone(), then });
        let work = Box::new(|| Box::new(work()) as Output);
        shared.queue.lock().waiting.insert(key, (Instant::now(), work));
        shared.changed.notify_one();
        if let Err(error) = self.spawn_worker() {
            reactor.cancel_job(key);
            return Err(error);
        }
        Ok(key)
    }

    /// Starts a thread if a job would otherwise wait. Failing to matters only if there is none.
    fn spawn_worker(&self) -> Result<()> {
        let Owner { max_threads, spawner, shared, .. } = &*self.0;
        let mut queue = shared.queue.lock();
        if queue.threads >= (queue.busy + queue.waiting.len()).min(*max_threads) {
            return Ok(());
        }
        queue.threads += 1;
        drop(queue);
        let shared_clone = shared.clone();
        spawner(Box::new(move || shared_clone.serve())).or_else(|error| {
            let mut queue = shared.queue.lock();
            queue.threads -= 1;
            if queue.threads == 0 { Err(error) } else { Ok(()) }
        })
    }

    /// Replaces a thread that a panic has ended. If there can be none, the jobs that wait fail too.
    fn recover(&self) {
        if self.spawn_worker().is_err() {
            let shared = &self.0.shared;
            let waiting = core::mem::take(&mut shared.queue.lock().waiting);
            for (key, (since, _)) in waiting {
                let waited = since.elapsed();
                shared.inbox.send(Message::Finished(Finished { key, waited, output: None }));
            }
        }
    }
}

struct CancelOnDrop<'a>(&'a Reactor, Key);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel_job(self.1);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    /// The life of one thread: take the oldest job, run it without the lock, and sleep if none
    /// waits.
    fn serve(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        while !queue.is_closed {
            let Some((key, (since, work))) = queue.waiting.pop_first() else {
                self.changed.wait(&mut queue);
                continue;
            };
            queue.busy += 1;
            drop(queue);
            let mut running = Running { shared: self, key, waited: since.elapsed(), output: None };
            running.output = Some(work());
            drop(running);
            queue = self.queue.lock();
        }
    }
}

/// Reports a job's end when it is dropped, and so also when a panic unwinds the thread.
struct Running<'a> {
    shared: &'a Arc<Shared>,
    key: Key,
    waited: Duration,
    output: Option<Output>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let key = self.key;
        let waited = self.waited;
        let output = self.output.take();
        let mut queue = self.shared.queue.lock();
        queue.busy -= 1;
        // With no output, the work has panicked and this thread is ending.
        let has_panicked = output.is_none();
        if has_panicked {
            queue.threads -= 1;
        }
        drop(queue);
        if has_panicked {
            let shared = self.shared.clone();
            self.shared
                .inbox
                .send(Message::Post(Box::new(move |reactor| reactor.recover_pool(&shared))));
        }
        self.shared.inbox.send(Message::Finished(Finished { key, waited, output }));
    }
}

impl Reactor {
    /// Makes a pool of at most `max_threads`, and at least one.
    ///
    /// The library cannot know how your program starts a thread, so `spawner` does that. With `std`
    /// it is `|work| { std::thread::spawn(work); Ok(()) }`.
    pub fn pool(&self, max_threads: usize, spawner: impl Fn(Work) -> Result<()> + 'static) -> Pool {
        Pool(Rc::new(Owner {
            reactor: self.clone(),
            max_threads: max_threads.max(1),
            spawner: Box::new(spawner),
            shared: Arc::new(Shared {
                queue: Mutex::default(),
                changed: Condvar::default(),
                inbox: self.0.inbox.clone(),
            }),
        }))
    }

    pub(super) fn cancel_job(&self, key: Key) -> bool {
        let job = self.0.jobs.borrow_mut().remove(key);
        let work = job.as_ref().map(|job| job.pool.0.shared.queue.lock().waiting.remove(&key));
        work.is_some()
    }

    pub(super) fn continue_job(&self, finished: Finished) {
        let Finished { key, waited, output } = finished;
        self.count(|statistics| {
            statistics.pool_jobs += 1;
            statistics.pool_wait += waited;
        });
        let job = self.0.jobs.borrow_mut().remove(key);
        if let Some(job) = job {
            (job.then)(self, output);
        }
    }

    /// The job that panicked may have been cancelled, so its pool is found through one that waits.
    fn recover_pool(&self, shared: &Shared) {
        let Some(&key) = shared.queue.lock().waiting.keys().next() else { return };
        let pool = self.0.jobs.borrow_mut().get_mut(key).map(|job| job.pool.clone());
        pool.inspect(Pool::recover);
    }
}
