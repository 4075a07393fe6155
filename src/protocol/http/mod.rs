//! HTTP/1.0 and 1.1 (RFC 9110 and 9112): the files in a folder, and CGI scripts.
//!
//! A [`request`] names a [`target`], which the [`site`] looks for in a [`tree`] of folders. The
//! [`reply`] is a [`document`], a [`listing`] or a refusal. A script may block, so it is left to a
//! [`cgi`] job, which gets the connection to itself.
//!
//! Only a script reads a request's body. Any other request that has one is the connection's last.

mod cgi;
mod clock;
mod document;
mod listing;
mod media;
mod range;
mod reply;
mod request;
mod site;
mod status;
mod target;
mod tree;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt::Write;
use core::net::SocketAddr;

pub use self::cgi::Gateway;
use self::reply::Reply;
use self::request::{Body, Request};
use self::site::Site;
use self::status::Status;
use super::{Answer, Input, Protocol, Then};
use crate::log::Log;
use crate::tally::Count;

/// A pipeline is answered this much at a time, so that a few bytes cannot ask for unbounded memory.
const BATCH_BYTES: usize = 128 * 1024;

/// The HTTP protocol.
pub struct Http {
    site: Site,
    gateway: Arc<Gateway>,
    quiet: bool,
    reply: Reply,
}

impl Http {
    /// `root` is the absolute path of the folder to serve.
    pub fn new(root: &[u8], gateway: Arc<Gateway>, quiet: bool) -> Self {
        Self { site: Site::new(root), gateway, quiet, reply: Reply::default() }
    }

    fn copy(&self) -> Self {
        Self::new(self.site.root(), self.gateway.clone(), self.quiet)
    }

    /// Answers the first request in the input. Gives the bytes consumed, and what is to follow.
    fn serve_one(&mut self, input: &Input<'_>, log: &mut Log) -> (usize, Then) {
        let mut room = request::room();
        let request = match Request::parse(input.bytes, &mut room) {
            Ok(Some(request)) => Ok(request),
            Ok(None) if !input.ended => return (0, Then::Read),
            Ok(None) if input.bytes.trim_ascii().is_empty() => return (0, Then::Close),
            Ok(None) => Err(Status::BAD_REQUEST.because("The request ends before its blank line.")),
            Err(refusal) => Err(refusal),
        };
        let next = match request {
            Ok(request) => {
                let persists = request.asks_to_persist && request.body == Body::Absent;
                self.reply.begin(request.method, persists.then_some(request.version));
                if self.site.answer(&request, &mut self.reply).is_some() {
                    // The job reads the head again, so it is counted but not consumed.
                    input.client.tally.add(Count::Bytes, request.length as u64);
                    return (0, Then::HandOff(cgi::job(self.copy())));
                }
                let is_all_read =
                    request.body == Body::Absent && request.length == input.bytes.len();
                let ending = if is_all_read { Then::Close } else { Then::Linger };
                (request.length, if persists { Then::Serve } else { ending })
            }
            Err(refusal) => {
                self.reply.begin(request::guess_method(input.bytes), None);
                self.reply.refuse(refusal);
                (input.bytes.len(), Then::Linger)
            }
        };
        self.record(input.bytes, || input.client.socket.peer_address().ok(), log);
        next
    }

    /// Logs the request that begins `head` and the last response, in the Common Log Format.
    fn record(&self, head: &[u8], peer: impl FnOnce() -> Option<SocketAddr>, log: &mut Log) {
        if self.quiet {
            return;
        }
        let _ = match peer() {
            Some(peer) => write!(log, "{}", peer.ip().to_canonical()),
            None => write!(log, "-"),
        };
        let (time, line) = (self.reply.clock.for_log(), request::first_line(head));
        let _ = write!(log, " - - [{time}] \"{}\" ", line.escape_ascii());
        log.number(self.reply.code).push(" ").number(self.reply.body_bytes).end_line();
    }
}

impl Protocol for Http {
    fn serve<'a>(&'a mut self, input: Input<'a>, log: &mut Log) -> Answer<'a> {
        self.reply.clear();
        let mut consumed = 0;
        let then = loop {
            let (length, then) =
                self.serve_one(&Input { bytes: &input.bytes[consumed..], ..input }, log);
            consumed += length;
            let is_full = self.reply.file.is_some() || self.reply.bytes.len() >= BATCH_BYTES;
            match then {
                Then::Serve if consumed == input.bytes.len() && !input.ended => break Then::Read,
                Then::Serve if !is_full => {}
                then => break then,
            }
        };
        input.client.tally.add(Count::Bytes, consumed as u64);
        Answer { consumed, file: self.reply.file.take(), reply: &self.reply.bytes, then }
    }

    fn duplicate(&self) -> Box<dyn Protocol> {
        Box::new(self.copy())
    }

    fn input_arrived(&mut self) {
        self.site.forget();
    }
}
