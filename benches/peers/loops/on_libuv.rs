//! The system's libuv.
//!
//! It has no queue of callbacks. The nearest thing is an idle handle that is made, runs once and is
//! closed. A program that knows how many it needs can keep the handles and only start and stop
//! them; that is measured too, and timers are always kept so. Captures lie beside the handle.

use std::ffi::c_int;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::cases::{Action, Subject, done};

type Opaque = *mut u64;
type Callback = unsafe extern "C" fn(Opaque);

#[link(name = "uv")]
unsafe extern "C" {
    fn uv_default_loop() -> Opaque;
    fn malloc(bytes: usize) -> Opaque;
    fn free(block: Opaque);
    fn uv_handle_size(kind: c_int) -> usize;
    fn uv_run(event_loop: Opaque, mode: c_int) -> c_int;
    fn uv_update_time(event_loop: Opaque);
    fn uv_close(handle: Opaque, callback: Callback);
    fn uv_idle_init(event_loop: Opaque, idle: Opaque) -> c_int;
    fn uv_idle_start(idle: Opaque, callback: Callback) -> c_int;
    fn uv_idle_stop(idle: Opaque) -> c_int;
    fn uv_timer_init(event_loop: Opaque, timer: Opaque) -> c_int;
    fn uv_timer_start(timer: Opaque, callback: Callback, milliseconds: u64, repeat: u64) -> c_int;
    fn uv_timer_stop(timer: Opaque) -> c_int;
}

const UV_IDLE: c_int = 6;
const UV_TIMER: c_int = 13;
const UV_RUN_NOWAIT: c_int = 2;

/// Handles that never move, each after `room` words for its action.
struct Handles {
    first: Opaque,
    room: usize,
    stride: usize,
}

impl Handles {
    fn new(
        kind: c_int,
        init: unsafe extern "C" fn(Opaque, Opaque) -> c_int,
        room: usize,
        count: usize,
    ) -> Self {
        // SAFETY: each handle gets the memory that libuv asks for, which is never freed.
        unsafe {
            let stride = room + uv_handle_size(kind).div_ceil(8);
            let this = Self { first: vec![0; stride * count].leak().as_mut_ptr(), room, stride };
            (0..count).for_each(|slot| assert_eq!(init(uv_default_loop(), this.get(slot)), 0));
            this
        }
    }

    fn get(&self, slot: usize) -> Opaque {
        self.first.wrapping_add(slot * self.stride + self.room)
    }

    /// # Safety
    ///
    /// The slot must be one of those that were made.
    unsafe fn with<A: Action>(&self, slot: usize, action: A) -> Opaque {
        assert!(size_of::<A>() <= self.room * 8);
        // SAFETY: the action fits in the room before the handle.
        unsafe { self.get(slot).cast::<A>().sub(1).write(action) };
        self.get(slot)
    }
}

unsafe extern "C" fn on_timer<A: Action>(handle: Opaque) {
    // SAFETY: the handle was started with an `A` before it.
    unsafe { handle.cast::<A>().sub(1).read()() }
}

unsafe extern "C" fn on_idle<A: Action>(handle: Opaque) {
    // SAFETY: as for a timer.
    unsafe { (uv_idle_stop(handle), on_timer::<A>(handle)) };
}

unsafe extern "C" fn on_idle_once<A: Action>(handle: Opaque) {
    unsafe extern "C" fn on_closed<A>(handle: Opaque) {
        // SAFETY: the block began with the action.
        unsafe { free(handle.byte_sub(size_of::<A>())) }
    }
    // SAFETY: as for a timer. Closing also stops it.
    unsafe { (uv_close(handle, on_closed::<A>), on_timer::<A>(handle)) };
}

pub struct Libuv {
    event_loop: Opaque,
    idles: Handles,
    timers: Handles,
}

// SAFETY, throughout: the cases name no slot from `most` on, and one thread makes every call.
impl Subject for Libuv {
    fn new(most: usize) -> Self {
        Self {
            event_loop: unsafe { uv_default_loop() },
            idles: Handles::new(UV_IDLE, uv_idle_init, 3, most),
            timers: Handles::new(UV_TIMER, uv_timer_init, 2, most),
        }
    }

    fn callbacks<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) {
        let bytes = size_of::<A>() + unsafe { uv_handle_size(UV_IDLE) };
        for action in (0..count).map(make) {
            unsafe {
                let block = malloc(bytes);
                let handle = block.byte_add(size_of::<A>());
                block.cast::<A>().write(action);
                uv_idle_init(self.event_loop, handle);
                uv_idle_start(handle, on_idle_once::<A>);
            }
        }
        self.run_until(done() + count);
    }

    fn callbacks_in_place<A: Action>(&mut self, count: usize, make: impl Fn(usize) -> A) {
        for slot in 0..count {
            unsafe { uv_idle_start(self.idles.with(slot, make(slot)), on_idle::<A>) };
        }
        self.run_until(done() + count);
    }

    fn tasks<A: Action>(&mut self, _: usize, _: impl Fn(usize) -> A) -> Option<()> {
        None
    }

    fn reset_clock(&mut self) {
        unsafe { uv_update_time(self.event_loop) };
    }

    #[inline(always)]
    fn set_timer(&mut self, slot: usize, delay: Duration, action: impl Action) {
        fn callback<A: Action>(_: A) -> Callback {
            on_timer::<A>
        }
        let milliseconds = delay.as_millis() as u64;
        unsafe {
            uv_timer_start(self.timers.with(slot, action), callback(action), milliseconds, 0)
        };
    }

    fn cancel_timer(&mut self, slot: usize) {
        unsafe { uv_timer_stop(self.timers.get(slot)) };
    }

    fn run_until(&mut self, target: usize) {
        while done() < target {
            unsafe { uv_run(self.event_loop, UV_RUN_NOWAIT) };
        }
    }

    fn park_task(&mut self, _: Option<UnixStream>) -> Option<()> {
        None
    }
}
