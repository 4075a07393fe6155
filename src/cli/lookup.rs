//! What the commands that take a host's name share.

use core::net::SocketAddr;

use super::arguments::Value;
use crate::error::{Context, Result};
use crate::reactor::{EventLoop, Reactor};
use crate::resolve;

pub const SERVER_HELP: &str =
    "  --server ADDR:PORT  the name server to ask; PORT is 53 unless given\n";

/// The value of `--server`.
pub fn server(value: &Value<'_>) -> Result<SocketAddr> {
    let expected = "a name server's address, such as 127.0.0.1:53 or [::1]:53";
    value.parse(expected, resolve::server_address)
}

/// Runs a look-up, or a connect, on an event loop of its own.
pub fn run<T>(work: impl AsyncFnOnce(&Reactor) -> Result<T>) -> Result<T> {
    let mut event_loop = EventLoop::new().cannot("make an event loop")?;
    let reactor = event_loop.reactor();
    event_loop.run_until_ready(work(&reactor)).cannot("wait for the network")?
}
