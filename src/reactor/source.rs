//! What the loop keeps for one watched descriptor: who hears of its events, and what is known.

use alloc::vec::Vec;

use super::Repeating;
use super::park::Parked;
use crate::selector::{Interest, Trigger};

/// One watched descriptor.
pub struct Source {
    /// Tells this from the sources that had the same descriptor before it.
    pub serial: u64,
    /// `None` if it is always ready.
    pub trigger: Option<Trigger>,
    /// What the selector is watching it for now.
    pub registered: Interest,
    pub subscriber: Subscriber,
}

/// Who hears of a descriptor's events.
pub enum Subscriber {
    Callbacks(Watchers),
    Tasks(Waiters),
}

/// A descriptor's callbacks.
#[derive(Default)]
pub struct Watchers {
    read: Option<Repeating>,
    write: Option<Repeating>,
}

/// What is known of a descriptor, and the tasks that are parked on it.
#[derive(Default)]
pub struct Waiters {
    /// The directions that have been reported, and not tried since.
    pub ready: Interest,
    pub has_hung_up: bool,
    /// In the order of their ids.
    pub parked: Vec<Waiter>,
    last_id: WaiterId,
}

pub type WaiterId = u64;

pub struct Waiter {
    id: WaiterId,
    pub interest: Interest,
    pub parked: Parked,
}

impl Source {
    pub fn watchers(&mut self) -> Option<&mut Watchers> {
        match &mut self.subscriber {
            Subscriber::Callbacks(watchers) => Some(watchers),
            Subscriber::Tasks(_) => None,
        }
    }

    pub fn waiters(&mut self) -> Option<&mut Waiters> {
        match &mut self.subscriber {
            Subscriber::Tasks(waiters) => Some(waiters),
            Subscriber::Callbacks(_) => None,
        }
    }
}

impl Watchers {
    pub fn callback(&mut self, direction: Interest) -> &mut Option<Repeating> {
        if direction == Interest::READ { &mut self.read } else { &mut self.write }
    }

    /// The directions that have a callback.
    pub fn interest(&self) -> Interest {
        let mut interest = Interest::empty();
        interest.set(Interest::READ, self.read.is_some());
        interest.set(Interest::WRITE, self.write.is_some());
        interest
    }
}

impl Waiters {
    pub fn push(&mut self, interest: Interest, parked: Parked) -> WaiterId {
        // Most descriptors only ever have one, where a `Vec` would make room for four.
        if self.parked.is_empty() {
            self.parked.reserve_exact(1);
        }
        self.last_id += 1;
        self.parked.push(Waiter { id: self.last_id, interest, parked });
        self.last_id
    }

    /// Where that waiter is in `parked`, unless an event has taken it out.
    pub fn position(&self, id: WaiterId) -> Option<usize> {
        self.parked.binary_search_by_key(&id, |waiter| waiter.id).ok()
    }

    /// The directions that some task is parked on.
    pub fn interest(&self) -> Interest {
        self.parked.iter().map(|waiter| waiter.interest).collect()
    }
}
