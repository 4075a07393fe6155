//! A table whose slots are used again, and whose keys never are.

use alloc::vec::Vec;
use core::mem::replace;

/// Names one value for ever. Keys compare in the order that they were made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub struct Key {
    /// With 32 bits, a busy slot could come round to a stale key within an hour.
    pub serial: u64,
    pub index: u32,
}

pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    /// The head of the list of vacant slots, which ends at `slots.len()`.
    vacant: u32,
    len: usize,
    next_serial: u64,
}

enum Slot<T> {
    Taken { serial: u64, value: T },
    Vacant { next: u32 },
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: 0, len: 0, next_serial: 0 }
    }
}

impl<T> Slab<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The key that the next value will get.
    pub fn next_key(&self) -> Key {
        Key { serial: self.next_serial, index: self.vacant }
    }

    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        let key = self.next_key();
        if key.index as usize == self.slots.len() {
            self.slots.push(Slot::Vacant { next: key.index.strict_add(1) });
        }
        let slot = &mut self.slots[key.index as usize];
        let Slot::Vacant { next } = *slot else { unreachable!("a taken slot is listed as vacant") };
        *slot = Slot::Taken { serial: key.serial, value };
        (self.vacant, self.len, self.next_serial) = (next, self.len + 1, key.serial + 1);
        key
    }

    #[inline]
    pub fn contains(&self, key: Key) -> bool {
        let slot = self.slots.get(key.index as usize);
        matches!(slot, Some(&Slot::Taken { serial, .. }) if serial == key.serial)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self.slots.get_mut(key.index as usize)? {
            Slot::Taken { serial, value } if *serial == key.serial => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get_mut(key)?;
        let next = replace(&mut self.vacant, key.index);
        self.len -= 1;
        match replace(&mut self.slots[key.index as usize], Slot::Vacant { next }) {
            Slot::Taken { value, .. } => Some(value),
            Slot::Vacant { .. } => None,
        }
    }

    pub fn keys(&self) -> Vec<Key> {
        let key = |(slot, index): (&Slot<T>, u32)| match *slot {
            Slot::Taken { serial, .. } => Some(Key { serial, index }),
            Slot::Vacant { .. } => None,
        };
        self.slots.iter().zip(0..).filter_map(key).collect()
    }
}
