//! Files on Linux.

use core::ffi::CStr;

use super::abi;
use crate::file::{FileId, Metadata, timestamp};
use crate::{Fd, Result};

pub(crate) fn metadata(fd: Fd) -> Result<Metadata> {
    // SAFETY: the kernel writes one `struct stat`.
    stat(|raw| unsafe { syscall!(fstat, fd, raw) })
}

pub(crate) fn metadata_at(dir: Fd, path: &CStr, flags: u32) -> Result<Metadata> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the kernel reads `path` up to its NUL, and writes one `struct stat`.
    let call = |raw: &mut _| unsafe { syscall!(newfstatat, dir, path, raw, flags) };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the same call, under this CPU's name for it.
    let call = |raw: &mut _| unsafe { syscall!(fstatat, dir, path, raw, flags) };
    stat(call)
}

fn stat(call: impl FnOnce(&mut abi::stat) -> Result<usize>) -> Result<Metadata> {
    // SAFETY: the struct is all integers.
    let mut raw: abi::stat = unsafe { core::mem::zeroed() };
    call(&mut raw)?;
    Ok(Metadata {
        mode: raw.st_mode,
        size: raw.st_size as u64,
        modified: timestamp(raw.st_mtime as _, raw.st_mtime_nsec as u32),
        changed: timestamp(raw.st_ctime as _, raw.st_ctime_nsec as u32),
        identity: FileId { device: raw.st_dev, inode: raw.st_ino },
    })
}

pub(crate) fn pread(fd: Fd, buffer: &mut [u8], offset: u64) -> Result<usize> {
    let length = buffer.len();
    // SAFETY: the kernel writes at most `length` bytes of `buffer`.
    unsafe { syscall!(pread64, fd, buffer, length, offset) }
}

pub(crate) fn pwrite(fd: Fd, bytes: &[u8], offset: u64) -> Result<usize> {
    // SAFETY: the kernel reads at most that many bytes of `bytes`.
    unsafe { syscall!(pwrite64, fd, bytes, bytes.len(), offset) }
}
