//! The process's environment, for the programs that it starts and for its own settings.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::c_char;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// C's `environ`, in a program that [`main!`](crate::main) has started. Otherwise null.
static ENVIRON: AtomicPtr<*const c_char> = AtomicPtr::new(ptr::null_mut());

/// # Safety
///
/// `array` must end with a null pointer, and the rest must point to C strings that last for ever.
pub(crate) unsafe fn remember(array: *const *const c_char) {
    ENVIRON.store(array.cast_mut(), Relaxed);
}

/// Every variable, as `NAME=value`. They come from [`main!`](crate::main), or with the feature
/// `std` from `std::env`. A program that has neither gets none.
///
/// <https://man7.org/linux/man-pages/man7/environ.7.html>
pub fn variables() -> Vec<CString> {
    let array = ENVIRON.load(Relaxed);
    if !array.is_null() {
        // SAFETY: the caller of `remember` vouched for the array.
        return unsafe { crate::runtime::strings(array) }.into_iter().map(CString::from).collect();
    }
    #[cfg(feature = "std")]
    return crate::with_std::variables();
    #[cfg(not(feature = "std"))]
    Vec::new()
}
