//! Files on Linux.

use super::abi;
use crate::file::Metadata;
use crate::{Fd, Result};

pub(crate) fn metadata(fd: Fd) -> Result<Metadata> {
    // SAFETY: the struct is all integers.
    let mut raw: abi::stat = unsafe { core::mem::zeroed() };
    // SAFETY: the kernel writes one `struct stat`.
    unsafe { syscall!(fstat, fd, &mut raw) }?;
    let (seconds, nanoseconds) = (raw.st_mtime as _, raw.st_mtime_nsec as u32);
    Ok(Metadata::new(raw.st_mode, raw.st_size, seconds, nanoseconds))
}

pub(crate) fn read_at(fd: Fd, buffer: &mut [u8], offset: u64) -> Result<usize> {
    let length = buffer.len();
    // SAFETY: the kernel writes at most `length` bytes of `buffer`.
    unsafe { syscall!(pread64, fd, buffer, length, offset) }
}
