//! Sleeping on a word of memory: `ulock_wait`, which is to Darwin what `futex` is to Linux.

use core::sync::atomic::AtomicU32;

const UL_COMPARE_AND_WAIT: u32 = 1;
const ULF_WAKE_ALL: u32 = 0x100;

/// Sleeps if `word` still holds `expected`.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    // SAFETY: the kernel reads the word. A timeout of zero means none.
    let _ = unsafe { syscall!(ulock_wait, UL_COMPARE_AND_WAIT, word, expected) };
}

pub(crate) fn wake_one(word: &AtomicU32) {
    wake(word, UL_COMPARE_AND_WAIT);
}

pub(crate) fn wake_all(word: &AtomicU32) {
    wake(word, UL_COMPARE_AND_WAIT | ULF_WAKE_ALL);
}

/// With nobody asleep this fails with `ENOENT`, which is no trouble.
fn wake(word: &AtomicU32, operation: u32) {
    // SAFETY: the address only names a queue.
    let _ = unsafe { syscall!(ulock_wake, operation, word) };
}
