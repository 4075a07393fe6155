//! Files on macOS.

use core::ffi::CStr;

use crate::fd::LARGEST_TRANSFER;
use crate::file::{Identity, Metadata, timestamp};
use crate::{Fd, Result};

/// `struct stat64`.
#[derive(Default)]
#[repr(C)]
struct Stat {
    device: u32,
    mode: u16,
    links: u16,
    inode: u64,
    owner_to_access_time: [u64; 4],
    modified_seconds: i64,
    modified_nanoseconds: i64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
    birth_time: [i64; 2],
    size: u64,
    rest: [i64; 5],
}

#[cfg(test)]
assert_layout!(
    Stat = libc::stat {
        device: st_dev,
        mode: st_mode,
        inode: st_ino,
        modified_seconds: st_mtime,
        modified_nanoseconds: st_mtime_nsec,
        changed_seconds: st_ctime,
        changed_nanoseconds: st_ctime_nsec,
        size: st_size,
    }
);

pub(crate) fn metadata(fd: Fd) -> Result<Metadata> {
    // SAFETY: the kernel writes one `struct stat64`.
    stat(|raw| unsafe { syscall!(fstat64, fd, raw) })
}

pub(crate) fn metadata_at(folder: Fd, path: &CStr) -> Result<Metadata> {
    // SAFETY: the kernel reads `path` up to its NUL, and writes one `struct stat64`.
    stat(|raw| unsafe { syscall!(fstatat64, folder, path, raw) })
}

fn stat(call: impl FnOnce(&mut Stat) -> Result<usize>) -> Result<Metadata> {
    let mut raw = Stat::default();
    call(&mut raw)?;
    Ok(Metadata {
        mode: raw.mode.into(),
        size: raw.size,
        modified: timestamp(raw.modified_seconds, raw.modified_nanoseconds as u32),
        changed: timestamp(raw.changed_seconds, raw.changed_nanoseconds as u32),
        identity: Identity { device: raw.device.into(), inode: raw.inode },
    })
}

pub(crate) fn read_at(fd: Fd, buffer: &mut [u8], offset: u64) -> Result<usize> {
    let length = buffer.len().min(LARGEST_TRANSFER);
    // SAFETY: the kernel writes at most `length` bytes of `buffer`.
    unsafe { syscall!(pread, fd, buffer, length, offset) }
}
