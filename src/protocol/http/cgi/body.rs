//! Receiving a request's body, by its length or in chunks.

use alloc::vec::Vec;

use httparse::Status::{Complete, Partial};
use rawloop_platform::memory;

use super::client_io::{ClientIo, TIMED_OUT};
use crate::protocol::http::request::{
    Body, LARGE_BODY, MAX_BODY_BYTES, MAX_FIELDS, MAX_HEAD_BYTES, Request, Version,
};
use crate::protocol::http::status::{HttpError, Result, Status};

const BAD_BODY: HttpError = Status::BAD_REQUEST.because("The body is cut short or badly chunked.");

pub async fn receive(client: &mut ClientIo<'_>, request: &Request<'_>) -> Result<Vec<u8>> {
    // A client that has sent `Expect` holds its body back until it is told to go on.
    if request.body != Body::Absent && request.version == Version::Http11 && request.has("expect") {
        client.send(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
    }
    let mut body = Vec::new();
    let result = match request.body {
        Body::Absent => Ok(()),
        Body::Length(length) => take_bytes(client, length, &mut body).await,
        Body::Chunked => take_chunks(client, &mut body).await,
    };
    match result {
        Ok(()) => Ok(body),
        Err(TIMED_OUT) => Err(Status::REQUEST_TIMEOUT.because("The body took too long to come.")),
        Err(error) => Err(error),
    }
}

/// Moves the next `count` bytes of input to `body`.
async fn take_bytes(client: &mut ClientIo<'_>, count: usize, body: &mut Vec<u8>) -> Result<()> {
    let end = body.len() + count;
    memory::try_reserve(body, count)?;
    loop {
        let available = client.input().len().min(end - body.len());
        body.extend_from_slice(&client.input()[..available]);
        client.consume(available);
        if body.len() == end {
            return Ok(());
        }
        if !client.recv().await? {
            return Err(BAD_BODY);
        }
    }
}

/// RFC 9112, section 7.1. Extensions and trailers are passed over.
async fn take_chunks(client: &mut ClientIo<'_>, body: &mut Vec<u8>) -> Result<()> {
    loop {
        let size = take_parsed(client, parse_chunk_size).await?;
        if size == 0 {
            return take_parsed(client, parse_trailers).await;
        }
        if size > (MAX_BODY_BYTES - body.len()) as u64 {
            return Err(LARGE_BODY);
        }
        take_bytes(client, size as usize, body).await?;
        take_parsed(client, parse_chunk_end).await?;
    }
}

/// How many bytes were parsed and what they meant, or `None` if more of them have to come.
type Parsed<T> = Result<Option<(usize, T)>>;

/// Shows `parse` more and more input, until it has found what it looks for.
async fn take_parsed<T>(client: &mut ClientIo<'_>, parse: fn(&[u8]) -> Parsed<T>) -> Result<T> {
    loop {
        if let Some((length, found)) = parse(client.input())? {
            client.consume(length);
            return Ok(found);
        }
        if client.input().len() >= MAX_HEAD_BYTES || !client.recv().await? {
            return Err(BAD_BODY);
        }
    }
}

fn parse_chunk_size(input: &[u8]) -> Parsed<u64> {
    match httparse::parse_chunk_size(input) {
        // httparse would take a line with no digits for a zero.
        Ok(Complete(found)) if input[0].is_ascii_hexdigit() => Ok(Some(found)),
        Ok(Partial) => Ok(None),
        _ => Err(BAD_BODY),
    }
}

fn parse_chunk_end(input: &[u8]) -> Parsed<()> {
    match input {
        [b'\r', b'\n', ..] => Ok(Some((2, ()))),
        [] | [b'\r'] => Ok(None),
        _ => Err(BAD_BODY),
    }
}

fn parse_trailers(input: &[u8]) -> Parsed<()> {
    match httparse::parse_headers(input, &mut [httparse::EMPTY_HEADER; MAX_FIELDS]) {
        Ok(Complete((length, _))) => Ok(Some((length, ()))),
        Ok(Partial) => Ok(None),
        Err(_) => Err(BAD_BODY),
    }
}
