//! Random bytes that nobody else can predict.

use crate::Result;

/// Asks the kernel's generator. Up to 256 bytes always come whole, on both systems.
///
/// <https://man7.org/linux/man-pages/man2/getrandom.2.html>
pub fn bytes<const COUNT: usize>() -> Result<[u8; COUNT]> {
    const { assert!(COUNT <= 256) };
    let mut bytes = [0; COUNT];
    let arguments = crate::kernel::registers([(&raw mut bytes).expose_provenance(), COUNT]);
    // SAFETY: `getrandom` and `getentropy` both write `COUNT` bytes.
    unsafe { crate::kernel::call(crate::os::RANDOM_BYTES, arguments) }.map(|_| bytes)
}
