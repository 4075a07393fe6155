//! Descriptors: who owns one, and the calls that work on any of them.
//!
//! Everything this crate opens is closed on exec. Nothing here allocates or takes a lock, so all
//! of it may be called in a signal handler.

use core::fmt;
use core::ops::Deref;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::os::{self, abi};
use crate::poll::Interest;
use crate::{Errno, Result, select, stop};

/// A write to a pipe of at most this many bytes is never mixed with another writer's.
pub const PIPE_BUF: usize = os::fd::PIPE_BUF;

/// A descriptor that somebody else owns: an index into the process's table of open files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Fd(i32);

/// A descriptor that is closed when this is dropped.
#[derive(Debug)]
pub struct OwnedFd(Fd);

/// What a call does when it cannot go on yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The kernel puts the thread to sleep.
    Blocking,
    /// The call fails with `EAGAIN`.
    NonBlocking,
}

impl Fd {
    /// Standard input.
    pub const STDIN: Self = Self(0);
    /// Standard output.
    pub const STDOUT: Self = Self(1);
    /// Standard error.
    pub const STDERR: Self = Self(2);

    /// Names a descriptor opened elsewhere, such as `as_raw_fd()` of a `std` socket.
    #[inline]
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// The number that strace and lsof show.
    #[inline]
    pub const fn raw(self) -> i32 {
        self.0
    }

    /// The kernel always hands out the lowest free number, so descriptors index a dense table.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// Takes what is there, which may be less than `buffer` holds. Zero means end of input.
    pub fn read(self, buffer: &mut [u8]) -> Result<usize> {
        let length = buffer.len().min(LARGEST_TRANSFER);
        // SAFETY: the kernel writes at most `length` bytes of `buffer`.
        unsafe { syscall!(read, self, buffer, length) }
    }

    /// Gives the kernel as much of `bytes` as it has room for, and says how much that was.
    pub fn write(self, bytes: &[u8]) -> Result<usize> {
        // SAFETY: the kernel reads at most `bytes.len()` bytes of `bytes`.
        unsafe { syscall!(write, self, bytes, bytes.len().min(LARGEST_TRANSFER)) }
    }

    /// Like [`read`](Self::read), but waits whatever the descriptor's [`Mode`] is.
    pub fn read_waiting(self, buffer: &mut [u8]) -> Result<usize> {
        self.patiently(Interest::READ, || self.read(buffer))
    }

    /// Like [`write`](Self::write), but waits for room whatever the descriptor's [`Mode`] is.
    pub fn write_waiting(self, bytes: &[u8]) -> Result<usize> {
        self.patiently(Interest::WRITE, || self.write(bytes))
    }

    /// Writes all of `bytes`, waiting whatever the descriptor's [`Mode`] is.
    pub fn write_all(self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write_waiting(bytes)?..];
        }
        Ok(())
    }

    /// The mode belongs to the open file, so any program that shares our terminal or pipe can
    /// make it non-blocking. Only a stop that is overdue ends the wait.
    fn patiently(self, until: Interest, mut call: impl FnMut() -> Result<usize>) -> Result<usize> {
        loop {
            match call() {
                Err(Errno::EAGAIN | Errno::EINTR) if stop::is_overdue() => {
                    return Err(Errno::EINTR);
                }
                Err(Errno::EAGAIN) => select::wait_for(self, until)?,
                Err(Errno::EINTR) => {}
                done => return done,
            }
        }
    }

    /// Sets the mode of the open file, and so of every duplicate of this descriptor.
    pub fn set_mode(self, mode: Mode) -> Result<()> {
        let on = i32::from(mode == Mode::NonBlocking);
        // SAFETY: FIONBIO reads one `int`.
        unsafe { syscall!(ioctl, self, abi::FIONBIO, &on) }.map(drop)
    }

    /// Whether this is a terminal: only those have line settings to ask for.
    pub fn is_terminal(self) -> bool {
        let mut settings = [0u64; 16];
        // SAFETY: a `termios` is at most 72 bytes on these systems, and `settings` has 128.
        unsafe { syscall!(ioctl, self, os::fd::GET_TERMINAL_SETTINGS, &mut settings) }.is_ok()
    }

    /// Whether epoll, kqueue and poll can wait for this. They cannot for a regular file or
    /// `/dev/null`, which are always ready, nor on macOS for `/dev/tty`.
    pub fn is_watchable(self) -> bool {
        os::fd::is_watchable(self)
    }

    /// Whether only `select` reports this descriptor's end of input. That is so for a named FIFO on
    /// macOS, where kqueue and `poll` tell of bytes to read but never of the last writer's leaving.
    pub fn hides_end_of_input(self) -> bool {
        os::fd::hides_end_of_input(self)
    }

    /// The number is free again even if `close` reports an error, so it is never retried.
    ///
    /// # Safety
    ///
    /// Nothing may use or close this descriptor afterwards.
    pub(crate) unsafe fn close(self) {
        // SAFETY: no memory is passed, and the caller gives the descriptor up.
        let _ = unsafe { syscall!(close, self) };
    }
}

/// Darwin refuses a longer read or write with `EINVAL`.
pub(crate) const LARGEST_TRANSFER: usize = i32::MAX as usize;

impl fmt::Display for Fd {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// No descriptor above this is open, given that a parent passes on only low ones.
pub(crate) static HIGHEST: AtomicI32 = AtomicI32::new(1023);

impl OwnedFd {
    /// Takes charge of the descriptor that a syscall has just returned.
    pub(crate) fn adopt(number: usize) -> Self {
        let fd = Fd(number as i32);
        if fd.0 > HIGHEST.load(Relaxed) {
            HIGHEST.fetch_max(fd.0, Relaxed);
        }
        Self(fd)
    }

    /// The descriptor, lent.
    #[inline]
    pub fn fd(&self) -> Fd {
        self.0
    }

    /// Gives up the duty to close.
    pub(crate) fn release(self) -> Fd {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl Deref for OwnedFd {
    type Target = Fd;

    #[inline]
    fn deref(&self) -> &Fd {
        &self.0
    }
}

impl Drop for OwnedFd {
    fn drop(&mut self) {
        // SAFETY: this was the only owner.
        unsafe { self.0.close() }
    }
}

/// Makes a pipe, and gives its reading end and its writing end.
pub fn pipe(mode: Mode) -> Result<(OwnedFd, OwnedFd)> {
    os::fd::pipe(mode)
}

/// Closes every descriptor above standard error but those to `keep`.
///
/// # Safety
///
/// Only for the child of a fork, where the owners of those descriptors will never run again.
pub(crate) unsafe fn close_all_except(keep: &[Fd]) {
    // SAFETY: the caller vouches for every descriptor that is not kept.
    unsafe { os::fd::close_all_except(keep) }
}
