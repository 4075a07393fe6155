//! Files on macOS.

use crate::file::Metadata;
use crate::{Fd, Result};

/// `struct stat64`.
#[derive(Default)]
#[repr(C)]
struct Stat {
    device: i32,
    mode: u16,
    links_to_access_time: [u16; 21],
    modified_seconds: i64,
    modified_nanoseconds: i64,
    other_times: [i64; 4],
    size: i64,
    rest: [i64; 5],
}

#[cfg(test)]
assert_layout!(
    Stat = libc::stat {
        mode: st_mode,
        modified_seconds: st_mtime,
        modified_nanoseconds: st_mtime_nsec,
        size: st_size,
    }
);

pub(crate) fn metadata(fd: Fd) -> Result<Metadata> {
    let mut raw = Stat::default();
    // SAFETY: the kernel writes one `struct stat64`.
    unsafe { syscall!(fstat64, fd, &mut raw) }?;
    let (seconds, nanoseconds) = (raw.modified_seconds, raw.modified_nanoseconds as u32);
    Ok(Metadata::new(raw.mode.into(), raw.size, seconds, nanoseconds))
}

pub(crate) fn read_at(fd: Fd, buffer: &mut [u8], offset: u64) -> Result<usize> {
    let length = buffer.len().min(i32::MAX as usize);
    // SAFETY: the kernel writes at most `length` bytes of `buffer`.
    unsafe { syscall!(pread, fd, buffer, length, offset) }
}
