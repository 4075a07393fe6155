//! From a host's name to its addresses, without `getaddrinfo`: a literal, `/etc/hosts`, then DNS.
//!
//! Where glibc finds an address, so should this. What a C library would load as plug-ins is left
//! out: nsswitch, mDNS, and the scoped resolvers that macOS keeps outside `/etc/resolv.conf`.

mod config;
mod connect;
mod dns;
mod exchange;
mod hosts;
mod syntax;

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rawloop_platform::{file, host};

use self::config::Config;
pub use self::config::server_address;
pub use self::connect::connect;
pub use self::syntax::{ip_literal, literal};
use crate::error::{Context, Result};
use crate::log::Escaped;
use crate::reactor::Reactor;

/// Finds addresses.
pub struct Resolver<'a> {
    /// The name server to ask in place of those in `/etc/resolv.conf`.
    pub server: Option<SocketAddr>,
    /// `LOCALDOMAIN` and `RES_OPTIONS` override that file, as they do for a C library.
    pub environment: &'a [&'a CStr],
}

impl Resolver<'_> {
    /// The addresses of `host`, each with `port`. There is at least one.
    pub async fn lookup(
        &self,
        reactor: &Reactor,
        host: &str,
        port: u16,
    ) -> Result<Vec<SocketAddr>> {
        if let Some(address) = literal(host, port) {
            return Ok(vec![address]);
        }
        let mut addresses = hosts::find(&read_or_empty(c"/etc/hosts"), host);
        if addresses.is_empty() && is_localhost(host) {
            addresses = vec![IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
        }
        if addresses.is_empty() {
            let found = dns::find(reactor, &self.config(), host).await;
            addresses = found.cannot(format_args!("find '{}'", Escaped(host.as_bytes())))?;
        }
        let mut seen = BTreeSet::new();
        addresses.retain(|&address| seen.insert(address));
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
    }

    fn config(&self) -> Config {
        let own_name = host::gethostname().unwrap_or_default();
        let mut config = Config::parse(&read_or_empty(c"/etc/resolv.conf"), &own_name);
        for variable in self.environment {
            config.apply_env(&variable.to_string_lossy());
        }
        if let Some(server) = self.server {
            config.servers = vec![server];
        }
        config
    }
}

/// `localhost` and the names below it are this machine, and never DNS's to answer (RFC 6761, 6.3).
fn is_localhost(host: &str) -> bool {
    let last_label = host.strip_suffix('.').unwrap_or(host).rsplit('.').next();
    last_label.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
}

/// A file that cannot be read counts as empty, since the next source may still have the name.
fn read_or_empty(path: &CStr) -> String {
    String::from_utf8_lossy(&file::read(path).unwrap_or_default()).into()
}
