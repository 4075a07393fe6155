//! Files on macOS.

use core::ffi::CStr;

use crate::file::{FileId, Metadata, timestamp};
use crate::io::MAX_TRANSFER_BYTES;
use crate::{Fd, Result};

/// `struct stat64`.
#[derive(Default)]
#[repr(C)]
struct Stat {
    st_dev: u32,
    st_mode: u16,
    st_nlink: u16,
    st_ino: u64,
    /// From `st_uid` to `st_atimespec`.
    unused: [u64; 4],
    st_mtime: i64,
    st_mtime_nsec: i64,
    st_ctime: i64,
    st_ctime_nsec: i64,
    st_birthtimespec: [i64; 2],
    st_size: u64,
    /// From `st_blocks` on.
    rest: [i64; 5],
}

#[cfg(test)]
assert_layout!(
    Stat = libc::stat {
        st_dev,
        st_mode,
        st_ino,
        st_mtime,
        st_mtime_nsec,
        st_ctime,
        st_ctime_nsec,
        st_size
    }
);

pub(crate) fn metadata(fd: Fd) -> Result<Metadata> {
    // SAFETY: the kernel writes one `struct stat64`.
    stat(|raw| unsafe { syscall!(fstat64, fd, raw) })
}

pub(crate) fn metadata_at(dir: Fd, path: &CStr, flags: u32) -> Result<Metadata> {
    // SAFETY: the kernel reads `path` up to its NUL, and writes one `struct stat64`.
    stat(|raw| unsafe { syscall!(fstatat64, dir, path, raw, flags) })
}

fn stat(call: impl FnOnce(&mut Stat) -> Result<usize>) -> Result<Metadata> {
    let mut raw = Stat::default();
    call(&mut raw)?;
    Ok(Metadata {
        mode: raw.st_mode.into(),
        size: raw.st_size,
        modified: timestamp(raw.st_mtime, raw.st_mtime_nsec as u32),
        changed: timestamp(raw.st_ctime, raw.st_ctime_nsec as u32),
        identity: FileId { device: raw.st_dev.into(), inode: raw.st_ino },
    })
}

pub(crate) fn pread(fd: Fd, buffer: &mut [u8], offset: u64) -> Result<usize> {
    let length = buffer.len().min(MAX_TRANSFER_BYTES);
    // SAFETY: the kernel writes at most `length` bytes of `buffer`.
    unsafe { syscall!(pread, fd, buffer, length, offset) }
}

pub(crate) fn pwrite(fd: Fd, bytes: &[u8], offset: u64) -> Result<usize> {
    let length = bytes.len().min(MAX_TRANSFER_BYTES);
    // SAFETY: the kernel reads at most `length` bytes of `bytes`.
    unsafe { syscall!(pwrite, fd, bytes, length, offset) }
}
