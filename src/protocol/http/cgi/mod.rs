//! CGI (RFC 3875): a request is answered by a program, started for the purpose.
//!
//! It is a [`Job`], so it owns the connection to its end, and has an event loop of its own for the
//! socket and the script's two pipes. The whole [`body`] is taken first, since a script must be
//! told its length. Then the [`child`] is started with its [`environment`], the [`head`] of its
//! output becomes ours, and the rest is passed on as it comes.
//!
//! Every wait has a deadline, and no script outlives its request's job.

mod body;
mod child;
mod client_io;
mod config;
mod environment;
mod head;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::Display;

use rawloop_platform::Errno;
use rawloop_platform::socket::Stream;

use self::child::Child;
use self::client_io::{CLIENT_GONE, ClientIo};
pub use self::config::CgiConfig;
use self::head::Head;
use super::access_log;
use super::clock::Clock;
use super::reply::{Reply, Sent};
use super::request::{self, Body, Method, Request, Version};
use super::site::{Script, Site};
use super::status::{HttpError, Result, Status};
use super::tree::c_string;
use crate::log::Escaped;
use crate::reactor::EventLoop;
use crate::server::{AfterJob, FilePart, Job, Log};

const MAX_REDIRECTS: usize = 10;
const CRASHED: HttpError =
    Status::INTERNAL_ERROR.because("The script was killed before it finished.");

/// Serves the request whose head is `head`, from the folder `root`.
pub fn job(root: &[u8], config: Arc<CgiConfig>, is_quiet: bool, head: &[u8]) -> Job {
    let site = Site::new(root);
    let head = head.to_vec();
    Box::new(move |socket, input, log| {
        let mut fields = request::field_storage();
        let Ok(Some(request)) = Request::parse(&head, &mut fields) else {
            return AfterJob::CloseNow;
        };
        // By the time of the log line, the client may have had its response and closed.
        let peer = socket.peer_address().ok();
        let mut exchange = Exchange {
            site,
            config,
            log,
            clock: Clock::default(),
            method: request.method,
            sent: None,
            file: None,
        };
        let after = exchange
            .run(socket, input, request)
            .unwrap_or_else(|error| exchange.refuse_without_waiting(socket, error.into()));
        if !is_quiet {
            let sent = exchange.sent.unwrap_or_default();
            access_log::write(exchange.log, &exchange.clock, peer, &head, sent);
        }
        after
    })
}

/// One request and its response.
struct Exchange<'a> {
    site: Site,
    config: Arc<CgiConfig>,
    log: &'a mut Log,
    clock: Clock,
    /// The client's, which a script's redirect does not change.
    method: Method,
    /// It is there once a status has been sent, so that no other can be.
    sent: Option<Sent>,
    /// The body, if a script has redirected to a large file. The server sends that.
    file: Option<FilePart>,
}

impl Exchange<'_> {
    /// It fails only if there can be no event loop.
    fn run(
        &mut self,
        socket: &Stream,
        input: &[u8],
        request: Request<'_>,
    ) -> rawloop_platform::Result<AfterJob> {
        let mut event_loop = EventLoop::new()?;
        let reactor = event_loop.reactor();
        let mut client = ClientIo::new(&reactor, socket, input, self.config.time_limit)?;
        let result = event_loop.run_until_ready(async {
            match self.serve(&mut client, request).await {
                Err(error) if self.sent.is_none() => {
                    client.restart_clock();
                    client.send(&self.format_response(|reply| reply.refuse(error))).await
                }
                result => result,
            }
        })?;
        // A response that broke off ends with a reset, or HTTP/1.0 would take it for the whole.
        if result.is_err() && !client.has_response_ended() {
            let _ = socket.reset_on_close();
            return Ok(AfterJob::CloseNow);
        }
        Ok(self.file.take().map_or(AfterJob::Close, AfterJob::SendFile))
    }

    /// For when descriptors or memory have run out. So short a response fits any socket.
    fn refuse_without_waiting(&mut self, socket: &Stream, error: HttpError) -> AfterJob {
        if self.sent.is_none() {
            let _ = socket.send(&self.format_response(|reply| reply.refuse(error)));
        }
        AfterJob::Close
    }

    /// Serves `first`, and then each target that a script redirects to.
    async fn serve(&mut self, client: &mut ClientIo<'_>, first: Request<'_>) -> Result<()> {
        let mut redirect: Option<String> = None;
        for _ in 0..=MAX_REDIRECTS {
            let request = match &redirect {
                None => first,
                Some(target) => {
                    Request { method: Method::Get, target, body: Body::Absent, ..first }
                }
            };
            self.clock.tick();
            let mut bytes = Vec::new();
            let mut reply = Reply::new(&mut bytes, &self.clock);
            reply.begin(self.method, None);
            let Some(script) = self.site.respond(&request, &mut reply) else {
                self.sent = Some(reply.sent);
                self.file = reply.file;
                return client.send(&bytes).await;
            };
            redirect = self.run_script(client, &script, &request).await?;
            if redirect.is_none() {
                return Ok(());
            }
        }
        Err(Status::INTERNAL_ERROR.because("The script's redirects go round in a circle."))
    }

    /// Gives the target to serve instead, if the script names one.
    async fn run_script(
        &mut self,
        client: &mut ClientIo<'_>,
        script: &Script,
        request: &Request<'_>,
    ) -> Result<Option<String>> {
        let _permit = self.config.take_permit()?;
        let body = body::receive(client, request).await?;
        let root = self.site.root();
        let program = c_string(&[root, &script.name])?;
        let mut variables = environment::of(request, script, root, body.len(), client.socket)?;
        variables.extend_from_slice(&self.config.inherited);

        client.restart_clock();
        let limit = self.config.descriptor_limit;
        let started = Child::start(client.reactor, &program, &variables, limit, &body);
        let mut child = started.map_err(|error| {
            let hint = match error {
                Errno::ENOENT | Errno::ENOEXEC => "; check its #! line, which must not end in CRLF",
                _ => "",
            };
            self.log_error(script, format_args!("cannot start it: {error}{hint}"));
            Status::INTERNAL_ERROR.because("The script cannot be started; the log says why.")
        })?;
        let result = self.forward_output(client, &mut child, request.version).await;
        if let Err(error) = result
            && error != CLIENT_GONE
        {
            self.log_error(script, error.why);
        }
        result
    }

    async fn forward_output(
        &mut self,
        client: &mut ClientIo<'_>,
        child: &mut Child<'_>,
        version: Version,
    ) -> Result<Option<String>> {
        // Read until the script's head is whole.
        let mut output = Vec::new();
        let (head, head_bytes) = loop {
            let has_more = child.read(&mut output, client).await?;
            match Head::parse(&output)? {
                Some(parsed) => break parsed,
                None if has_more => {}
                None => return Err(head::UNFINISHED),
            }
        };
        output.drain(..head_bytes);

        let redirect = match head {
            Head::LocalRedirect(target) => Some(target),
            Head::Response { code, reason, fields, length } => {
                let length = if self.method == Method::Head { Some(0) } else { length };
                let is_chunked = length.is_none() && version == Version::Http11;
                let head = self.format_response(|reply| {
                    reply.status(Status(code, &reason)).push(fields);
                    if is_chunked {
                        reply.field("Transfer-Encoding", "chunked");
                    }
                    reply.end_head();
                });
                self.forward_body(client, child, head, output, length, is_chunked).await?;
                client.end_response();
                None
            }
        };
        // A script may have work left once it has answered.
        child.finish(client).await?;
        Ok(redirect)
    }

    /// Sends `unsent`, then `output` and what follows it, up to `length` if that is known.
    async fn forward_body(
        &mut self,
        client: &mut ClientIo<'_>,
        child: &mut Child<'_>,
        mut unsent: Vec<u8>,
        mut output: Vec<u8>,
        length: Option<u64>,
        is_chunked: bool,
    ) -> Result<()> {
        let sent = self.sent.get_or_insert_default();
        loop {
            let bytes_left = length.unwrap_or(u64::MAX) - sent.body_bytes;
            output.truncate(bytes_left.try_into().unwrap_or(usize::MAX));
            sent.body_bytes += output.len() as u64;
            // A chunk of no bytes would mean the end.
            if is_chunked && !output.is_empty() {
                unsent.extend_from_slice(format!("{:x}\r\n", output.len()).as_bytes());
                output.extend_from_slice(b"\r\n");
            }
            unsent.append(&mut output);
            client.send(&unsent).await?;
            unsent.clear();

            if Some(sent.body_bytes) == length {
                return Ok(());
            }
            if !child.read(&mut output, client).await? {
                break;
            }
        }
        if child.has_crashed().await {
            return Err(CRASHED);
        }
        client.send(if is_chunked { b"0\r\n\r\n" } else { b"" }).await
    }

    /// The bytes of the response that `write` makes, which counts as sent from now on.
    fn format_response(&mut self, write: impl FnOnce(&mut Reply<'_>)) -> Vec<u8> {
        self.clock.tick();
        let mut bytes = Vec::new();
        let mut reply = Reply::new(&mut bytes, &self.clock);
        reply.begin(self.method, None);
        write(&mut reply);
        self.sent = Some(reply.sent);
        bytes
    }

    fn log_error(&mut self, script: &Script, error: impl Display) {
        self.log.line(format_args!("{}: {error}", Escaped(&script.name)));
    }
}
