//! Writing responses, one after another, into the bytes of one send.

use alloc::vec::Vec;

use super::clock::Clock;
use super::request::{Method, Version};
use super::status::{Refusal, Status};
use crate::protocol::FilePart;

/// The buffer that a long listing needed is not kept.
const KEPT_BYTES: usize = 256 * 1024;

/// The responses so far. One that ends with a `file` is the last.
#[derive(Default)]
pub struct Reply {
    pub bytes: Vec<u8>,
    pub file: Option<FilePart>,
    pub clock: Clock,
    /// The last response's status code, for the log.
    pub code: u16,
    /// The length of its body, likewise.
    pub body_bytes: u64,
    method: Method,
    persists_in: Option<Version>,
}

impl Reply {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.clock.tick();
    }

    /// Turns to the next request. `persists_in` is its version, if the connection stays open.
    pub fn begin(&mut self, method: Method, persists_in: Option<Version>) {
        (self.method, self.persists_in, self.body_bytes) = (method, persists_in, 0);
    }

    /// Whether a body is to be sent, and not just described.
    pub fn wants_body(&self) -> bool {
        self.method != Method::Head
    }

    pub fn push(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.extend_from_slice(bytes.as_ref());
        self
    }

    /// The status line, and the fields that every response has.
    pub fn status(&mut self, Status(code, reason): Status<'_>) -> &mut Self {
        self.code = code;
        self.push("HTTP/1.1 ").push(itoa::Buffer::new().format(code)).push(" ").push(reason);
        self.push("\r\nDate: ");
        self.bytes.extend_from_slice(self.clock.for_header().as_bytes());
        self.push(match self.persists_in {
            Some(Version::Http11) => "\r\n",
            Some(Version::Http10) => "\r\nConnection: keep-alive\r\n",
            None => "\r\nConnection: close\r\n",
        })
    }

    /// `value` must have no line end in it.
    pub fn field(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        self.push(name).push(": ").push(value).push("\r\n")
    }

    /// Without this a browser guesses how long its copy stays good, and shows it without asking.
    pub fn forbid_stale_copies(&mut self) -> &mut Self {
        self.field("Cache-Control", "no-cache")
    }

    pub fn end_head(&mut self) {
        self.push("\r\n");
    }

    /// Describes the body and ends the head. True if the body is to follow.
    pub fn announce(&mut self, media_type: &str, length: u64) -> bool {
        self.field("Content-Type", media_type);
        self.field("Content-Length", itoa::Buffer::new().format(length)).end_head();
        self.body_bytes = if self.wants_body() { length } else { 0 };
        self.body_bytes > 0
    }

    /// Ends the response with a page of our own.
    pub fn page(&mut self, media_type: &str, text: &[u8]) {
        if self.forbid_stale_copies().announce(media_type, text.len() as u64) {
            self.push(text);
        }
    }

    /// Ends the response with a sentence.
    pub fn explain(&mut self, sentence: &str) {
        self.page("text/plain", [sentence, "\n"].concat().as_bytes());
    }

    pub fn refuse(&mut self, Refusal { status, why }: Refusal) {
        self.status(status).explain(why);
    }
}
