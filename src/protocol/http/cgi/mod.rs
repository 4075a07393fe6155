//! CGI (RFC 3875): a request is answered by a program, started for the purpose.
//!
//! All of this blocks, and owns the connection to its end. The [`wire`] takes the whole body first,
//! since a script must be told its length. Then the [`child`] is started with its [`environment`],
//! the [`head`] of its output becomes ours, and the rest is passed on as it comes.
//!
//! Every wait has a deadline, and no script outlives its request's job.

mod child;
mod environment;
mod head;
mod wire;

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::fmt::{Display, Write};
use core::net::SocketAddr;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;

use rawloop_platform::limits::DescriptorLimit;
use rawloop_platform::{Errno, memory};

use self::child::Child;
use self::head::Head;
use self::wire::Wire;
use super::Http;
use super::request::{self, Body, Method, Request, Version};
use super::site::Script;
use super::status::{Refusal, Result, Status};
use super::tree::c_string;
use crate::log::{Escaped, Log};
use crate::protocol::Job;

const MOST_SCRIPTS: u64 = 64;
const MOST_REDIRECTS: usize = 10;
const CRASHED: Refusal =
    Status::INTERNAL_ERROR.because("The script was killed before it finished.");

/// What all the scripts of a server share.
pub struct Gateway {
    time_limit: Duration,
    /// The part of our environment that they get.
    inherited: Vec<CString>,
    descriptor_limit: DescriptorLimit,
    /// How many places are taken, over all threads and processes.
    running: &'static AtomicU64,
}

impl Gateway {
    /// Call it before the limit on descriptors is raised.
    pub fn new(time_limit: Duration, environment: &[&CStr]) -> rawloop_platform::Result<Self> {
        Ok(Self {
            time_limit,
            inherited: environment::inherited(environment),
            descriptor_limit: DescriptorLimit::in_force()?,
            running: &memory::shared_counters(1)?[0],
        })
    }

    fn take_place(&self) -> Result<Place> {
        let one_more = |count| (count < MOST_SCRIPTS).then_some(count + 1);
        match self.running.fetch_update(Relaxed, Relaxed, one_more) {
            Ok(_) => Ok(Place(self.running)),
            Err(_) => Err(Status::UNAVAILABLE.because("64 scripts are running already.")),
        }
    }
}

/// The right to hold a body and run a script.
struct Place(&'static AtomicU64);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Serves the request that its input begins with.
pub fn job(http: Http) -> Job {
    Box::new(move |socket, input, log| {
        let mut room = request::room();
        let Ok(Some(request)) = Request::parse(input, &mut room) else { return };
        let wire = Wire::new(socket, &input[request.length..], http.gateway.time_limit);
        let mut exchange = Exchange { http, wire, log, has_responded: false };
        exchange.http.reply.begin(request.method, None);
        // By the time of the log line, the client may have had its response and closed.
        let peer = socket.peer_address().ok();
        let served = exchange.serve(request);
        exchange.finish(served, input, peer);
    })
}

/// One request and its response.
struct Exchange<'a> {
    http: Http,
    wire: Wire<'a>,
    log: &'a mut Log,
    /// Whether a status has been sent, so that no other can be.
    has_responded: bool,
}

impl Exchange<'_> {
    fn serve(&mut self, first: Request<'_>) -> Result<()> {
        let mut redirect: Option<String> = None;
        for _ in 0..=MOST_REDIRECTS {
            let request = match &redirect {
                None => first,
                Some(target) => {
                    Request { method: Method::Get, target, body: Body::Absent, ..first }
                }
            };
            self.http.reply.clear();
            self.http.site.forget();
            let Some(script) = self.http.site.answer(&request, &mut self.http.reply) else {
                return self.send_reply();
            };
            redirect = self.run(&script, &request)?;
            if redirect.is_none() {
                return Ok(());
            }
        }
        Err(Status::INTERNAL_ERROR.because("The script's redirects go round in a circle."))
    }

    /// Gives the target to serve instead, if the script names one.
    fn run(&mut self, script: &Script, request: &Request<'_>) -> Result<Option<String>> {
        let _place = self.http.gateway.take_place()?;
        let body = self.wire.receive_body(request)?;
        let Http { site, gateway, .. } = &self.http;
        let program = c_string(&[site.root(), &script.name])?;
        let mut variables =
            environment::of(request, script, site.root(), body.len(), self.wire.socket)?;
        variables.extend_from_slice(&gateway.inherited);

        self.wire.restart_clock();
        let started = Child::start(&program, &variables, gateway.descriptor_limit, &body);
        let mut child = started.map_err(|error| {
            let hint = match error {
                Errno::ENOENT | Errno::ENOEXEC => "; check its #! line, which must not end in CRLF",
                _ => "",
            };
            self.complain(script, format_args!("cannot start it: {error}{hint}"));
            Status::INTERNAL_ERROR.because("The script cannot be started; the log says why.")
        })?;
        let relayed = self.relay(&mut child, request.version);
        match relayed {
            Err(refusal) if refusal != wire::GONE => self.complain(script, refusal.why),
            _ => {}
        }
        relayed
    }

    fn relay(&mut self, child: &mut Child<'_>, version: Version) -> Result<Option<String>> {
        let mut output = Vec::new();
        let (head, length) = loop {
            let has_more = child.read(&mut output, &mut self.wire)?;
            match Head::parse(&output)? {
                Some(parsed) => break parsed,
                None if has_more => {}
                None => return Err(head::UNFINISHED),
            }
        };
        output.drain(..length);
        let redirect = match head {
            Head::LocalRedirect(target) => Some(target),
            Head::Response { code, reason, fields, length } => {
                let reply = &mut self.http.reply;
                let length = if reply.wants_body() { length } else { Some(0) };
                let is_chunked = length.is_none() && version == Version::Http11;
                reply.clear();
                reply.status(Status(code, &reason)).push(fields);
                if is_chunked {
                    reply.field("Transfer-Encoding", "chunked");
                }
                reply.end_head();
                self.relay_body(child, &mut output, length, is_chunked)?;
                self.wire.end_response();
                None
            }
        };
        // A script may have work left once it has answered.
        child.finish(&mut self.wire)?;
        Ok(redirect)
    }

    /// Sends the head, `output` and what follows it, up to `length` if that is known.
    fn relay_body(
        &mut self,
        child: &mut Child<'_>,
        output: &mut Vec<u8>,
        length: Option<u64>,
        is_chunked: bool,
    ) -> Result<()> {
        loop {
            let reply = &mut self.http.reply;
            let count = (output.len() as u64).min(length.unwrap_or(u64::MAX) - reply.body_bytes);
            let piece = &output[..count as usize];
            match is_chunked && count > 0 {
                true => reply.push(format!("{count:x}\r\n")).push(piece).push("\r\n"),
                false => reply.push(piece),
            };
            reply.body_bytes += count;
            let is_whole = Some(reply.body_bytes) == length;
            self.send_reply()?;
            output.clear();
            if is_whole || !child.read(output, &mut self.wire)? {
                if !is_whole && child.has_crashed() {
                    return Err(CRASHED);
                }
                return self.wire.send(if is_chunked { b"0\r\n\r\n" } else { b"" });
            }
        }
    }

    fn send_reply(&mut self) -> Result<()> {
        self.has_responded = true;
        self.wire.send(&self.http.reply.bytes)?;
        self.http.reply.clear();
        self.http.reply.file.take().map_or(Ok(()), |part| self.wire.send_file(part))
    }

    fn finish(mut self, mut served: Result<()>, head: &[u8], peer: Option<SocketAddr>) {
        if let Err(refusal) = served
            && !self.has_responded
        {
            served = self.refuse(refusal);
        }
        self.http.record(head, || peer, self.log);
        self.log.flush();
        self.wire.close(served.is_ok());
    }

    fn refuse(&mut self, refusal: Refusal) -> Result<()> {
        self.http.reply.clear();
        self.http.reply.refuse(refusal);
        self.wire.restart_clock();
        self.send_reply()
    }

    fn complain(&mut self, script: &Script, trouble: impl Display) {
        let _ = write!(self.log, "{}: {trouble}", Escaped(&script.name));
        self.log.end_line();
    }
}
