//! Sleeping on a word of memory. "Private" tells the kernel that no other process shares it.

use core::sync::atomic::AtomicU32;

use super::abi;

/// Sleeps if `word` still holds `expected`.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    // SAFETY: the kernel reads the word, and the timeout is null.
    let _ = unsafe { syscall!(futex, word, abi::FUTEX_WAIT_PRIVATE, expected) };
}

pub(crate) fn wake_one(word: &AtomicU32) {
    wake(word, 1);
}

pub(crate) fn wake_all(word: &AtomicU32) {
    wake(word, i32::MAX);
}

fn wake(word: &AtomicU32, most: i32) {
    // SAFETY: the address only names a queue.
    let _ = unsafe { syscall!(futex, word, abi::FUTEX_WAKE_PRIVATE, most) };
}
