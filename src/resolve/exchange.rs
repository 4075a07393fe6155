//! Getting replies out of name servers: over UDP, with retries, and over TCP when one is too long.
//!
//! Anyone can send a datagram, so a reply counts only if it comes from the server, to our random
//! port, with our random id, and repeats the question. Anything else is passed over in silence.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::net::SocketAddr;

use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Fd, Result, datagram, random};
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE, header_buffer};

use super::config::Config;
use crate::selector::Interest;

/// One question.
pub struct Query<'a> {
    pub name: &'a Name<'a>,
    pub kind: TYPE,
}

/// Why a question has no usable reply.
#[derive(Clone, Default)]
pub struct Trouble {
    pub why: String,
    /// Whether some server replied at all, if only to refuse.
    pub was_answered: bool,
}

/// A message that says what the addresses are, or that there are none.
pub type Reply = core::result::Result<Vec<u8>, Trouble>;

/// A question on its way, and where its reply goes.
struct Pending<'a> {
    query: &'a Query<'a>,
    id: u16,
    message: Vec<u8>,
    reply: &'a mut Reply,
}

pub fn same_name(one: &Name<'_>, other: &Name<'_>) -> bool {
    one.as_bytes()
        .map(<[u8]>::to_ascii_lowercase)
        .eq(other.as_bytes().map(<[u8]>::to_ascii_lowercase))
}

/// Asks all the questions at once, of each server in turn, until each has its reply.
pub fn ask(config: &Config, queries: &[Query<'_>]) -> Vec<Reply> {
    let mut replies = vec![Err(Trouble::default()); queries.len()];
    for &server in (0..config.attempts).flat_map(|_| &config.servers) {
        let open = queries.iter().zip(&mut replies).filter(|(_, reply)| reply.is_err());
        let mut pending: Vec<_> = open
            .map(|(query, reply)| Pending { query, id: 0, message: Vec::new(), reply })
            .collect();
        if pending.is_empty() {
            break;
        }
        if let Err(error) = over_udp(server, &mut pending, config) {
            pending
                .into_iter()
                .for_each(|it| it.fail(format!("{server} did not answer: {error}"), false));
        }
    }
    replies
}

/// Takes each question out of `pending` as it is answered.
fn over_udp(server: SocketAddr, pending: &mut Vec<Pending<'_>>, config: &Config) -> Result<()> {
    let (socket, deadline) = (datagram::connect(server)?, Instant::now() + config.timeout);
    for question in pending.iter_mut() {
        question.compose()?;
        socket.write(&question.message)?;
    }
    // A server may send 512 bytes to a client like us, and a careless one sends more.
    let mut buffer = [0; 4096];
    while !pending.is_empty() {
        let length = by(deadline, socket.fd(), Interest::READ, || socket.read(&mut buffer))?;
        let message = &buffer[..length];
        // A truncated message may be cut anywhere, so only its header can be read.
        let is_truncated =
            header_buffer::has_flags(message, PacketFlag::RESPONSE | PacketFlag::TRUNCATION)
                == Ok(true);
        let is_for = |it: &Pending<'_>| {
            if is_truncated {
                header_buffer::id(message) == Ok(it.id)
            } else {
                it.verdict(message).is_some()
            }
        };
        if let Some(index) = pending.iter().position(is_for) {
            let question = pending.remove(index);
            let whole = if is_truncated {
                over_tcp(server, &question.message, config)
            } else {
                Ok(message.into())
            };
            question.conclude(server, whole);
        }
    }
    Ok(())
}

/// On a stream each message has its length in front.
fn over_tcp(server: SocketAddr, message: &[u8], config: &Config) -> Result<Vec<u8>> {
    let (stream, deadline) =
        (Stream::start_connect(server, None)?, Instant::now() + config.timeout);
    by(deadline, stream.fd(), Interest::WRITE, || stream.take_error())?;
    let mut unsent = &[&(message.len() as u16).to_be_bytes(), message].concat()[..];
    while !unsent.is_empty() {
        unsent = &unsent[by(deadline, stream.fd(), Interest::WRITE, || stream.send(unsent))?..];
    }
    let receive = |length: usize| {
        let (mut bytes, mut filled) = (vec![0; length], 0);
        while filled < length {
            match by(deadline, stream.fd(), Interest::READ, || {
                stream.receive(&mut bytes[filled..])
            })? {
                0 => return Err(Errno::ECONNABORTED),
                count => filled += count,
            }
        }
        Ok(bytes)
    };
    let length = receive(2)?;
    receive(u16::from_be_bytes([length[0], length[1]]).into())
}

/// Makes `call` once `socket` is ready for it, or fails with `ETIMEDOUT`.
fn by<T>(
    deadline: Instant,
    socket: Fd,
    interest: Interest,
    mut call: impl FnMut() -> Result<T>,
) -> Result<T> {
    while Instant::now() < deadline {
        match socket.wait_for(interest, Some(deadline.remaining())) {
            Ok(true) => match call() {
                Err(Errno::EAGAIN) => {}
                done => return done,
            },
            Ok(false) => {}
            Err(error) => return Err(error),
        }
    }
    Err(Errno::ETIMEDOUT)
}

impl Pending<'_> {
    fn compose(&mut self) -> Result<()> {
        self.id = u16::from_ne_bytes(random::bytes()?);
        let mut packet = Packet::new_query(self.id);
        packet.set_flags(PacketFlag::RECURSION_DESIRED);
        let Query { name, kind } = *self.query;
        packet.questions.push(Question::new(name.clone(), kind.into(), CLASS::IN.into(), false));
        self.message = packet.build_bytes_vec().or(Err(Errno::EINVAL))?;
        Ok(())
    }

    /// The response code of `message`, if it is the reply to this question.
    fn verdict(&self, message: &[u8]) -> Option<RCODE> {
        let reply = Packet::parse(message).ok()?;
        let is_ours = match &reply.questions[..] {
            [it] => {
                same_name(&it.qname, self.query.name)
                    && it.qtype == self.query.kind.into()
                    && it.qclass == CLASS::IN.into()
            }
            _ => false,
        };
        (is_ours && reply.id() == self.id && reply.has_flags(PacketFlag::RESPONSE))
            .then(|| reply.rcode())
    }

    fn conclude(self, server: SocketAddr, message: Result<Vec<u8>>) {
        match message.map(|message| (self.verdict(&message), message)) {
            Ok((Some(RCODE::NoError | RCODE::NameError), message)) => *self.reply = Ok(message),
            Ok((Some(code), _)) => self.fail(format!("{server} answered {code:?}"), true),
            Ok((None, _)) => {
                self.fail(format!("{server} answered another question over TCP"), true)
            }
            Err(error) => self.fail(format!("{server} did not answer over TCP: {error}"), true),
        }
    }

    fn fail(self, why: String, was_answered: bool) {
        let was_answered =
            was_answered || self.reply.as_ref().is_err_and(|earlier| earlier.was_answered);
        *self.reply = Err(Trouble { why, was_answered });
    }
}
