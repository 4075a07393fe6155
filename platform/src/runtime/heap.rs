//! The binary's allocator: `talc`, fed by `mmap`.
//!
//! The first arena is part of the program's image, so starting up makes no call for memory.
//! Large blocks bypass the arenas, so that freeing one gives it back to the kernel.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use talc::TalcLock;
use talc::base::{Talc, binning::Binning};
use talc::source::Source;

use crate::memory::Mapping;
use crate::sync::RawMutex;

const FIRST_ARENA_BYTES: usize = 256 * 1024;
const ARENA_BYTES: usize = 4 * 1024 * 1024;
/// Above the largest backlog that a connection keeps, which is made and freed often.
const LARGE_BYTES: usize = 512 * 1024;
/// `mmap` aligns to a page, and no page is smaller.
const MAPPING_ALIGNMENT: usize = 4096;

static mut FIRST_ARENA: [u8; FIRST_ARENA_BYTES] = [0; FIRST_ARENA_BYTES];

/// The global allocator. There must be only one, as it claims the first arena.
pub struct Heap(TalcLock<RawMutex, Arenas>);

#[derive(Debug)]
struct Arenas;

// SAFETY: `acquire` makes one syscall and does not allocate.
unsafe impl Source for Arenas {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        let (start, length) = if talc.is_metadata_established() {
            let length = ARENA_BYTES.max(2 * (layout.size() + layout.align()));
            (Mapping::private(length).map_err(drop)?.leak().as_ptr(), length)
        } else {
            ((&raw mut FIRST_ARENA).cast(), FIRST_ARENA_BYTES)
        };
        // SAFETY: either region is claimed only here, once, and lasts as long as the process.
        unsafe { talc.claim(start, length) }.map(drop).ok_or(())
    }
}

impl Heap {
    /// # Safety
    ///
    /// A process may make only one.
    pub const unsafe fn new() -> Self {
        Self(TalcLock::new(Arenas))
    }
}

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE_BYTES && layout.align() <= MAPPING_ALIGNMENT
}

// SAFETY: a block's layout decides where it comes from, and so also where it goes back to.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout) {
            return Mapping::private(layout.size())
                .map_or(ptr::null_mut(), |it| it.leak().as_ptr());
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match NonNull::new(block) {
            Some(start) if is_large(layout) => drop(Mapping { start, length: layout.size() }),
            // SAFETY: a small block came from `talc`.
            _ => unsafe { self.0.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` suits this alignment, and that `block` is a live
        // block of layout `old`. A new block cannot overlap it.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            if !is_large(old) && !is_large(new) {
                return self.0.realloc(block, old, size);
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, old.size().min(size));
                self.dealloc(block, old);
            }
            moved
        }
    }
}
