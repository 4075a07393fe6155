//! Moving bytes from one descriptor to another without bringing them into this process.
//!
//! Linux's `splice` passes references to pages instead of copying them, but one side of each call
//! must be a pipe. So the bytes go through a pipe of ours, filled and then drained. macOS has
//! nothing like it.

use alloc::vec::Vec;

use crate::{Errno, OwnedFd, Result, os};

/// A pipe that bytes pass through. It must be drained before it is filled again.
#[derive(Debug)]
pub struct SplicePipe {
    read_end: OwnedFd,
    write_end: OwnedFd,
    held: usize,
}

/// What the pipe is asked to hold. An unprivileged process may ask for up to 1 MiB.
const CAPACITY: usize = 256 * 1024;

impl SplicePipe {
    /// Fails with `ENOSYS` on macOS.
    pub fn new() -> Result<Self> {
        let (read_end, write_end) = os::io::splice_pipe(CAPACITY)?;
        Ok(Self { read_end, write_end, held: 0 })
    }

    /// Takes what `source` has, waiting as a read of it would. Like [`drain`](Self::drain), it
    /// does not lock a file's position, so it is not for a file that another process may share.
    ///
    /// Zero does not prove the end of input: on a socket, `splice` also stops at TCP's urgent
    /// mark, which only an ordinary read steps over.
    ///
    /// <https://man7.org/linux/man-pages/man2/splice.2.html>
    pub fn fill(&mut self, source: &OwnedFd) -> Result<usize> {
        self.held = os::io::splice(source.fd(), self.write_end.fd(), CAPACITY)?;
        Ok(self.held)
    }

    /// Gives `sink` as much as it takes in one call. True if that was everything.
    ///
    /// <https://man7.org/linux/man-pages/man2/splice.2.html>
    pub fn drain(&mut self, sink: &OwnedFd) -> Result<bool> {
        self.held -= os::io::splice(self.read_end.fd(), sink.fd(), self.held)?;
        Ok(self.held == 0)
    }

    /// Gives `sink` everything, waiting if need be. One that takes no splice, as a file open for
    /// appending does not, gets a copy.
    pub fn drain_all(&mut self, sink: &OwnedFd) -> Result<()> {
        loop {
            match self.drain(sink) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(Errno::EINVAL | Errno::EINTR | Errno::EAGAIN) => {
                    return sink.write_all(&self.take_rest()?);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Empties the pipe into memory. If that fails, bytes are left in it and it must be dropped.
    pub fn take_rest(&mut self) -> Result<Vec<u8>> {
        let mut rest = Vec::new();
        crate::memory::try_reserve(&mut rest, self.held)?;
        rest.resize(self.held, 0);
        while self.held > 0 {
            let filled = rest.len() - self.held;
            self.held -= self.read_end.read_waiting(&mut rest[filled..])?;
        }
        Ok(rest)
    }
}
