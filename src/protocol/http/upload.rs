//! Receiving a request's body, by its length or in chunks.
//!
//! A script must be told its input's length, so the whole body is taken first. All but a short one
//! goes to a file with no name, so that a client costs little memory however much it sends.

use alloc::vec::Vec;

use httparse::Status::{Complete, Partial};
use rawloop_platform::file::File;
use rawloop_platform::memory;

use super::config::HttpConfig;
use super::request::{Body, MAX_FIELDS, MAX_HEAD_BYTES};
use super::status::{HttpError, Result, Status};
use crate::server::Session;

/// This much fits any empty pipe, so it can be written for the script without waiting.
const MAX_BUFFERED_BYTES: usize = 4096;

pub const LARGE_BODY: HttpError =
    Status::CONTENT_TOO_LARGE.because("The body is over the limit (--max-body).");
const BAD_BODY: HttpError = Status::BAD_REQUEST.because("The body is cut short or badly chunked.");
const CANNOT_SPOOL: HttpError =
    Status::UNAVAILABLE.because("The server cannot write the body to its TMPDIR.");

/// A body on its way in.
pub struct Upload {
    pub body: StoredBody,
    expected: Expected,
}

/// What comes next on the connection (RFC 9112, sections 6 and 7.1).
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Data { bytes_left: u64, is_chunk: bool },
    ChunkSize,
    ChunkEnd,
    Trailers,
    Nothing,
}

/// The bytes of a body. Once it is whole, they are all in `file` or else all in `buffer`.
#[derive(Default)]
pub struct StoredBody {
    pub file: Option<File>,
    pub buffer: Vec<u8>,
    pub length: u64,
}

impl Upload {
    pub fn new(framing: Body) -> Self {
        let expected = match framing {
            Body::Absent => Expected::Nothing,
            Body::Length(bytes_left) => Expected::Data { bytes_left, is_chunk: false },
            Body::Chunked => Expected::ChunkSize,
        };
        Self { body: StoredBody::default(), expected }
    }

    /// Consumes what has come of the body. True once it is whole.
    pub fn receive(&mut self, session: &mut Session<'_>, config: &HttpConfig) -> Result<bool> {
        while self.expected != Expected::Nothing {
            let input = session.input();
            match self.take_piece(input, config)? {
                Some(length) => _ = session.consume(length),
                None if session.has_input_ended() || input.len() >= MAX_HEAD_BYTES => {
                    return Err(BAD_BODY);
                }
                None => return Ok(false),
            }
        }
        if self.body.file.is_some() {
            self.body.spool(&[], &config.cgi.temporary_dir)?;
        }
        Ok(true)
    }

    /// Takes what is expected from the start of `input`, and gives its length. `None` if more has
    /// to come. Extensions and trailers are passed over.
    fn take_piece(&mut self, input: &[u8], config: &HttpConfig) -> Result<Option<usize>> {
        let (length, next) = match (self.expected, input) {
            (_, []) | (Expected::Nothing, _) | (Expected::ChunkEnd, [b'\r']) => return Ok(None),
            (Expected::Data { bytes_left, is_chunk }, _) => {
                let length = bytes_left.min(input.len() as u64);
                self.body.append(&input[..length as usize], &config.cgi.temporary_dir)?;
                let next = match bytes_left - length {
                    0 if is_chunk => Expected::ChunkEnd,
                    0 => Expected::Nothing,
                    bytes_left => Expected::Data { bytes_left, is_chunk },
                };
                (length as usize, next)
            }
            (Expected::ChunkEnd, [b'\r', b'\n', ..]) => (2, Expected::ChunkSize),
            // httparse would take a line with no digits for a zero.
            (Expected::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(input).or(Err(BAD_BODY))? {
                    Partial => return Ok(None),
                    Complete((length, 0)) => (length, Expected::Trailers),
                    Complete((_, size)) if size > config.max_body_bytes - self.body.length => {
                        return Err(LARGE_BODY);
                    }
                    Complete((length, bytes_left)) => {
                        (length, Expected::Data { bytes_left, is_chunk: true })
                    }
                }
            }
            (Expected::ChunkEnd | Expected::ChunkSize, _) => return Err(BAD_BODY),
            (Expected::Trailers, _) => {
                let mut storage = [httparse::EMPTY_HEADER; MAX_FIELDS];
                match httparse::parse_headers(input, &mut storage).or(Err(BAD_BODY))? {
                    Partial => return Ok(None),
                    Complete((length, _)) => (length, Expected::Nothing),
                }
            }
        };
        self.expected = next;
        Ok(Some(length))
    }
}

impl StoredBody {
    /// Short pieces are gathered, so that tiny chunks do not cost a write each.
    fn append(&mut self, bytes: &[u8], dir: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > MAX_BUFFERED_BYTES {
            return self.spool(bytes, dir);
        }
        memory::try_extend(&mut self.buffer, bytes)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Moves the buffer to the file, and writes `bytes` behind it. The file's position stays at its
    /// start, where the script will begin to read.
    fn spool(&mut self, bytes: &[u8], dir: &[u8]) -> Result<()> {
        let file = self.file.take().map_or_else(|| File::temporary(dir), Ok);
        let file = self.file.insert(file.or(Err(CANNOT_SPOOL))?);
        let buffer_offset = self.length - self.buffer.len() as u64;
        file.pwrite_all(&self.buffer, buffer_offset).or(Err(CANNOT_SPOOL))?;
        file.pwrite_all(bytes, self.length).or(Err(CANNOT_SPOOL))?;
        self.buffer.clear();
        self.length += bytes.len() as u64;
        Ok(())
    }
}
