//! A task's `Waker`: one word that names a loop and a task on it.
//!
//! With `std`, a waker can tell that its loop is turning on this thread, and then queues the task
//! itself. Otherwise it finds the loop's inbox in a table. It keeps nothing alive, and one that
//! outlives its task or its loop does nothing, or at worst costs some other task a poll.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};
use core::task::Waker;

use rawloop_platform::sync::Mutex;
use rawloop_platform::waker::{NumberedWakers, WakeByNumber};
use rawloop_platform::{Errno, Result};

use super::inbox::Inbox;
use super::slab::ShortKey;

/// Tells a loop from all the others that exist at the same time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LoopId(u16);

type Inboxes = Mutex<Vec<(LoopId, Arc<Inbox>)>>;

/// Every loop's inbox. There are several lists, so that loops seldom share a lock.
static INBOXES: [Inboxes; 16] = [const { Mutex::new(Vec::new()) }; 16];
static NEXT_ID: AtomicU16 = AtomicU16::new(0);
static WAKERS: NumberedWakers = NumberedWakers::new::<TaskWaker>();

impl LoopId {
    /// Lets wakers reach `inbox`. It fails with `EMFILE` if there are 65,536 loops.
    pub fn register(inbox: &Arc<Inbox>) -> Result<Self> {
        for _ in 0..=u16::MAX {
            let id = Self(NEXT_ID.fetch_add(1, Relaxed));
            let mut inboxes = id.inboxes().lock();
            if inboxes.iter().all(|&(other, _)| other != id) {
                inboxes.push((id, inbox.clone()));
                return Ok(id);
            }
        }
        Err(Errno::EMFILE)
    }

    pub fn unregister(self) {
        self.inboxes().lock().retain(|&(id, _)| id != self);
    }

    #[inline]
    pub fn waker(self, task: ShortKey) -> Waker {
        WAKERS.waker(u64::from(self.0) << ShortKey::BITS | task.bits())
    }

    /// The task that `waker` is for, if that is one of this loop's.
    #[inline]
    pub fn task_of(self, waker: &Waker) -> Option<ShortKey> {
        let (id, task) = split(WAKERS.number_of(waker)?);
        (id == self).then_some(task)
    }

    fn inboxes(self) -> &'static Inboxes {
        &INBOXES[usize::from(self.0) % INBOXES.len()]
    }

    #[inline(never)]
    fn wake_through_inbox(self, task: ShortKey) {
        if let Some((_, inbox)) = self.inboxes().lock().iter().find(|&&(id, _)| id == self) {
            inbox.wake_task(task);
        }
    }
}

#[inline]
fn split(number: u64) -> (LoopId, ShortKey) {
    (LoopId((number >> ShortKey::BITS) as u16), ShortKey::from_bits(number))
}

struct TaskWaker;

impl WakeByNumber for TaskWaker {
    #[inline]
    fn wakers() -> &'static NumberedWakers {
        &WAKERS
    }

    #[inline]
    fn wake(number: u64) {
        let (id, task) = split(number);
        #[cfg(feature = "std")]
        if super::current::queue_task_if_current(id, task) {
            return;
        }
        id.wake_through_inbox(task);
    }
}
