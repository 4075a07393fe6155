//! Writing a response.

use alloc::vec::Vec;

use super::clock::Clock;
use super::request::{Method, Version};
use super::status::{HttpError, Status};
use crate::server::FilePart;

/// One response, as it is appended to the bytes of a send.
pub struct Reply<'a> {
    pub bytes: &'a mut Vec<u8>,
    /// The body, if it is to be sent straight from a file.
    pub file: Option<FilePart>,
    pub clock: &'a Clock,
    pub sent: Sent,
    method: Method,
    keep_alive_version: Option<Version>,
}

/// What the log says of a response.
#[derive(Clone, Copy, Default)]
pub struct Sent {
    pub code: u16,
    pub body_bytes: u64,
}

impl<'a> Reply<'a> {
    pub fn new(bytes: &'a mut Vec<u8>, clock: &'a Clock) -> Self {
        let method = Method::default();
        Self { bytes, file: None, clock, sent: Sent::default(), method, keep_alive_version: None }
    }

    /// Says what this responds to: the request's method and, if the connection stays open, version.
    pub fn begin(&mut self, method: Method, keep_alive_version: Option<Version>) {
        self.method = method;
        self.keep_alive_version = keep_alive_version;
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
        self.sent.code = code;
        self.push("HTTP/1.1 ").push(itoa::Buffer::new().format(code)).push(" ").push(reason);
        self.push("\r\nDate: ");
        self.bytes.extend_from_slice(self.clock.for_header().as_bytes());
        self.push(match self.keep_alive_version {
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
    pub fn no_cache(&mut self) -> &mut Self {
        self.field("Cache-Control", "no-cache")
    }

    pub fn end_head(&mut self) {
        self.push("\r\n");
    }

    /// Describes the body and ends the head. True if the body is to follow.
    pub fn content_headers(&mut self, media_type: &str, length: u64) -> bool {
        self.field("Content-Type", media_type);
        self.field("Content-Length", itoa::Buffer::new().format(length)).end_head();
        self.sent.body_bytes = if self.wants_body() { length } else { 0 };
        self.sent.body_bytes > 0
    }

    /// Ends the response with a page of our own.
    pub fn page(&mut self, media_type: &str, text: &[u8]) {
        if self.no_cache().content_headers(media_type, text.len() as u64) {
            self.push(text);
        }
    }

    /// Ends the response with a sentence.
    pub fn text_body(&mut self, sentence: &str) {
        self.page("text/plain", [sentence, "\n"].concat().as_bytes());
    }

    pub fn refuse(&mut self, HttpError { status, why }: HttpError) {
        self.status(status).text_body(why);
    }
}
