//! HTTP/1.0 and 1.1 (RFC 9110 and 9112): the files in a folder, and CGI scripts.
//!
//! A [`request`] names a [`target`], which the [`site`] looks for in a [`tree`] of folders. The
//! [`reply`] is a [`document`], a [`listing`] or an error. A script may block, so it is left to a
//! [`cgi`] job, which gets the connection to itself.
//!
//! Only a script reads a request's body. Any other request that has one is the connection's last.

mod access_log;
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

use alloc::sync::Arc;

pub use self::cgi::CgiConfig;
use self::clock::Clock;
use self::reply::Reply;
use self::request::{Body, Request};
use self::site::Site;
use self::status::{Result, Status};
use crate::server::{NextAction, Protocol, Session};

/// The HTTP protocol.
pub struct Http {
    site: Site,
    cgi: Arc<CgiConfig>,
    is_quiet: bool,
    clock: Clock,
    /// The [`Session::read_id`] under which the clock was read and the site's cache was filled.
    read_id: Option<u64>,
}

impl Http {
    /// `root` is the absolute path of the folder to serve.
    pub fn new(root: &[u8], cgi: Arc<CgiConfig>, is_quiet: bool) -> Self {
        Self { site: Site::new(root), cgi, is_quiet, clock: Clock::default(), read_id: None }
    }

    /// Responds to the request that the input begins with, or to the reason why there is none.
    fn respond(&mut self, request: Result<&Request<'_>>, session: &mut Session<'_>) -> NextAction {
        let input = session.input();
        let mut reply = Reply::new(session.output(), &self.clock);
        let (length, action) = match request {
            Ok(request) => {
                let keeps_alive = request.keep_alive && request.body == Body::Absent;
                reply.begin(request.method, keeps_alive.then_some(request.version));
                if self.site.respond(request, &mut reply).is_some() {
                    let head = session.consume(request.length);
                    let job = cgi::job(self.site.root(), self.cgi.clone(), self.is_quiet, head);
                    return NextAction::HandOff(job);
                }
                let is_all_read = request.body == Body::Absent && request.length == input.len();
                let closing = if is_all_read { NextAction::CloseNow } else { NextAction::Close };
                (request.length, if keeps_alive { NextAction::Continue } else { closing })
            }
            // Where the next request begins is unknown, so this one is the last.
            Err(error) => {
                reply.begin(request::guess_method(input), None);
                reply.refuse(error);
                (input.len(), NextAction::Close)
            }
        };
        let sent = reply.sent;
        if let Some(part) = reply.file {
            session.send_file(part);
        }
        session.consume(length);
        if !self.is_quiet {
            let peer = session.peer_address().ok();
            access_log::write(session.log(), &self.clock, peer, input, sent);
        }
        action
    }
}

/// The clone starts with an empty cache.
impl Clone for Http {
    fn clone(&self) -> Self {
        Self::new(self.site.root(), self.cgi.clone(), self.is_quiet)
    }
}

impl Protocol for Http {
    type State = ();

    fn on_input(&mut self, (): &mut (), session: &mut Session<'_>) -> NextAction {
        // A request that has just arrived may have been sent after a file was changed.
        if self.read_id != Some(session.read_id()) {
            self.read_id = Some(session.read_id());
            self.site.clear_cache();
            self.clock.tick();
        }
        let input = session.input();
        let mut fields = request::field_storage();
        match Request::parse(input, &mut fields) {
            Ok(Some(request)) => self.respond(Ok(&request), session),
            Ok(None) if !session.has_input_ended() || input.trim_ascii().is_empty() => {
                NextAction::Continue
            }
            Ok(None) => {
                let error = Status::BAD_REQUEST.because("The request ends before its blank line.");
                self.respond(Err(error), session)
            }
            Err(error) => self.respond(Err(error), session),
        }
    }
}
