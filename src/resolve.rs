//! From a host's name to its addresses, without `getaddrinfo`.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::net::IpAddr;

use rawloop_platform::file;

use crate::failure::{Context, Failure, Result};
use crate::log::Escaped;

/// An address written out. One in IPv6 may have the brackets that a URL would give it.
pub fn literal(text: &str) -> Option<IpAddr> {
    let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    unbracketed.unwrap_or(text).parse().ok()
}

/// The addresses of `host`, which is a literal or a name in `/etc/hosts`. There is at least one.
pub fn addresses(host: &str) -> Result<Vec<IpAddr>> {
    if let Some(address) = literal(host) {
        return Ok(vec![address]);
    }
    let hosts = file::read(c"/etc/hosts").cannot("read /etc/hosts")?;
    let hosts = String::from_utf8_lossy(&hosts);
    let entries = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = literal(words.next()?)?;
        words.any(|name| name.eq_ignore_ascii_case(host)).then_some(address)
    });
    let found: Vec<_> = entries.collect();
    if found.is_empty() {
        let host = Escaped(host.as_bytes());
        return Err(Failure::new(format_args!("'{host}' is not in /etc/hosts; give an address")));
    }
    Ok(found)
}
