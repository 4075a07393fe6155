//! From a host's name to its addresses, without `getaddrinfo`: a literal, `/etc/hosts`, then DNS.
//!
//! What a C library would load as plug-ins is left out: nsswitch, mDNS, and the scoped resolvers
//! that macOS keeps outside `/etc/resolv.conf`.

mod config;
mod dns;
mod exchange;
mod hosts;

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::net::{IpAddr, SocketAddr};

use rawloop_platform::{Errno, file};

use self::config::Config;
pub use self::config::server_address;
use crate::failure::{Context, Result};
use crate::log::Escaped;

/// Finds addresses.
pub struct Resolver<'a> {
    /// The name server to ask in place of those in `/etc/resolv.conf`.
    pub server: Option<SocketAddr>,
    /// `LOCALDOMAIN` and `RES_OPTIONS` amend that file, as they do for a C library.
    pub environment: &'a [&'a CStr],
}

impl Resolver<'_> {
    /// The addresses of `host`, of which there is at least one.
    pub fn addresses(&self, host: &str) -> Result<Vec<IpAddr>> {
        if let Some(address) = literal(host) {
            return Ok(vec![address]);
        }
        let listed = hosts::find(&read_if_present(c"/etc/hosts")?, host);
        if !listed.is_empty() {
            return Ok(without_repeats(listed));
        }
        let mut config = Config::parse(&read_if_present(c"/etc/resolv.conf")?);
        self.environment.iter().for_each(|entry| config.amend(&entry.to_string_lossy()));
        if let Some(server) = self.server {
            config.servers = vec![server];
        }
        let found = dns::find(&config, host).map(without_repeats);
        found.cannot(format_args!("find '{}'", Escaped(host.as_bytes())))
    }
}

/// An address written out. One in IPv6 may have the brackets that a URL would give it.
pub fn literal(text: &str) -> Option<IpAddr> {
    let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    unbracketed.unwrap_or(text).parse().ok()
}

fn read_if_present(path: &CStr) -> Result<String> {
    let contents = match file::read(path) {
        Err(Errno::ENOENT) => Vec::new(),
        contents => contents.cannot(format_args!("read {}", path.to_string_lossy()))?,
    };
    Ok(String::from_utf8_lossy(&contents).into())
}

/// The words of each line of one of the two files, without comments.
fn lines_of_words(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    // Some editors begin a file with a byte order mark.
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    lines.filter_map(|line| Some(line.split(['#', ';']).next()?.split_whitespace()))
}

fn without_repeats(mut addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    let mut seen = alloc::collections::BTreeSet::new();
    addresses.retain(|&address| seen.insert(address));
    addresses
}
