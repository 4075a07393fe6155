//! A closure that is called once, kept without a box if it is small.
//!
//! `Box<dyn FnOnce>` costs an allocation, which is several times what the rest of queueing and
//! running a callback costs. Most closures capture a pointer or two, and those fit here.

use alloc::boxed::Box;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};

type Storage = MaybeUninit<[usize; 3]>;

/// Stands in for `Box<dyn FnOnce(&A)>`. It allocates only for captures of more than three words.
pub struct Callback<A> {
    storage: Storage,
    /// Moves the closure out of the room, and calls it if there is an argument.
    consume: unsafe fn(&mut Storage, Option<&A>),
    /// The closure may be neither `Send` nor `Sync`.
    closure: PhantomData<Box<dyn FnOnce()>>,
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
}

impl<A> Callback<A> {
    /// Keeps `closure` until it is called or dropped.
    #[inline]
    pub fn new<F: FnOnce(&A) + 'static>(closure: F) -> Self {
        if fits::<F>() { Self::in_place(closure) } else { Self::in_place(Box::new(closure)) }
    }

    #[inline]
    fn in_place<F: FnOnce(&A) + 'static>(closure: F) -> Self {
        assert!(fits::<F>());
        let mut storage = Storage::uninit();
        // SAFETY: the room has the size and the alignment for an `F`.
        unsafe { storage.as_mut_ptr().cast::<F>().write(closure) };
        Self { storage, consume: consume::<A, F>, closure: PhantomData }
    }

    /// Calls the closure.
    #[inline]
    pub fn call(self, argument: &A) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `consume` was chosen for what is in the room, and `drop` will not run.
        unsafe { (this.consume)(&mut this.storage, Some(argument)) }
    }
}

impl<A> Drop for Callback<A> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `consume` was chosen for what is in the room, and `call` has not run.
        unsafe { (self.consume)(&mut self.storage, None) }
    }
}

/// # Safety
///
/// The room must hold an `F`, which nothing may use afterwards.
unsafe fn consume<A, F: FnOnce(&A)>(storage: &mut Storage, argument: Option<&A>) {
    // SAFETY: the caller vouches for the room.
    let closure = unsafe { storage.as_ptr().cast::<F>().read() };
    if let Some(argument) = argument {
        closure(argument);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(16))]
    struct Aligned(u8);

    fn check<T: Copy + PartialEq + core::fmt::Debug + 'static>(captured: T) {
        let seen = Cell::new(None);
        let owner = Rc::new(());
        let make = || {
            let owner = owner.clone();
            Callback::new(move |seen: &Cell<_>| {
                seen.set(Some((captured, Rc::strong_count(&owner))))
            })
        };
        drop(make());
        assert_eq!(Rc::strong_count(&owner), 1);
        make().call(&seen);
        assert_eq!((seen.get(), Rc::strong_count(&owner)), (Some((captured, 2)), 1));
    }

    #[test]
    fn captures_of_any_shape_arrive_whole_and_are_dropped_once() {
        check(());
        check([1usize, 2]);
        check([1usize, 2, 3]);
        check([7u8; 1000]);
        check(Aligned(9));
    }
}
