//! What a connection has left to do, and the sending of it.

use alloc::vec::Vec;

use rawloop_platform::socket::Stream;
use rawloop_platform::{Errno, Result, memory};

use super::response::AfterSend;
use super::session::FilePart;

/// The most of a file to send in one step.
const MAX_SENDFILE_BYTES: u64 = 2 * 1024 * 1024;
/// The same, where it has to be copied.
const MAX_COPY_BYTES: u64 = 128 * 1024;

/// Unfinished work, in the order that it will be done.
#[derive(Default)]
pub struct Pending {
    pub output: Vec<u8>,
    /// How much of `output` has gone.
    pub sent: usize,
    pub file: Option<FilePart>,
    pub after: AfterSend,
    /// What the protocol has not consumed.
    pub input: Vec<u8>,
}

impl Pending {
    pub fn has_output(&self) -> bool {
        !self.output.is_empty() || self.file.is_some()
    }

    pub fn needs_input(&self) -> bool {
        !self.has_output() && matches!(self.after, AfterSend::Read | AfterSend::Discard)
    }

    pub fn is_empty(&self) -> bool {
        !self.has_output() && matches!(self.after, AfterSend::Read) && self.input.is_empty()
    }

    /// Makes one send of the queued bytes and then, if they have all gone, one of the file.
    /// `on_sent` is told how much each call took.
    pub fn flush(&mut self, socket: &Stream, mut on_sent: impl FnMut(usize)) -> Result<()> {
        if !self.output.is_empty() {
            let count = send(socket, &self.output[self.sent..], self.file.is_some())?;
            on_sent(count);
            self.sent += count;
            if self.sent < self.output.len() {
                return Ok(());
            }
            self.output = Vec::new();
            self.sent = 0;
        }
        let Some(FilePart { file, range }) = &mut self.file else { return Ok(()) };
        let bytes_left = range.end.saturating_sub(range.start);
        let wanted = bytes_left.min(MAX_SENDFILE_BYTES) as usize;
        let count = match socket.sendfile(file, range.start, wanted) {
            // Not every file system can lend its pages. The next flush sends this copy.
            Err(Errno::EINVAL | Errno::ENOSYS | Errno::EOPNOTSUPP) => {
                let wanted = bytes_left.min(MAX_COPY_BYTES) as usize;
                memory::try_reserve(&mut self.output, wanted)?;
                self.output.resize(wanted, 0);
                let count = file.pread(&mut self.output, range.start).or(Err(Errno::EIO))?;
                self.output.truncate(count);
                count
            }
            sent => sent.inspect(|&count| on_sent(count))?,
        };
        if count == 0 && wanted > 0 {
            // The file has shrunk below the length that was promised. Only closing can say so.
            return Err(Errno::EIO);
        }
        range.start += count as u64;
        self.file.take_if(|part| part.range.is_empty());
        Ok(())
    }
}

pub fn send(socket: &Stream, bytes: &[u8], file_follows: bool) -> Result<usize> {
    if file_follows { socket.send_more(bytes) } else { socket.send(bytes) }
}
