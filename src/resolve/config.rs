//! `/etc/resolv.conf`: whom to ask, how patiently, and which domains to try.
//!
//! Defaults and limits are those of resolv.conf(5). What is not understood is passed over.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::net::{Ipv4Addr, SocketAddr};
use core::time::Duration;

use super::{lines_of_words, literal};

const DNS_PORT: u16 = 53;
const MOST_SERVERS: usize = 3;

#[derive(Debug, PartialEq)]
pub struct Config {
    pub servers: Vec<SocketAddr>,
    /// How long to wait for one server, once.
    pub timeout: Duration,
    /// How often to go through the servers.
    pub attempts: u8,
    search: Vec<String>,
    /// A name with this many dots is tried as it stands before the search list is.
    ndots: usize,
}

/// A name server: an address, with or without a port.
pub fn server_address(text: &str) -> Option<SocketAddr> {
    let with_default_port = || literal(text).map(|address| SocketAddr::new(address, DNS_PORT));
    text.parse().ok().or_else(with_default_port).filter(|address| address.port() != 0)
}

impl Config {
    pub fn parse(text: &str) -> Self {
        let mut config = Self {
            servers: Vec::new(),
            timeout: Duration::from_secs(5),
            attempts: 2,
            search: Vec::new(),
            ndots: 1,
        };
        for mut words in lines_of_words(text) {
            config.obey(words.next().unwrap_or(""), words);
        }
        config.servers.truncate(MOST_SERVERS);
        if config.servers.is_empty() {
            config.servers = vec![(Ipv4Addr::LOCALHOST, DNS_PORT).into()];
        }
        config
    }

    /// Takes one `NAME=value` of the environment into account.
    pub fn amend(&mut self, variable: &str) {
        match variable.split_once('=') {
            Some(("LOCALDOMAIN", domains)) => self.obey("search", domains.split_whitespace()),
            Some(("RES_OPTIONS", options)) => self.obey("options", options.split_whitespace()),
            _ => {}
        }
    }

    fn obey<'a>(&mut self, keyword: &str, mut words: impl Iterator<Item = &'a str>) {
        match &*keyword.to_ascii_lowercase() {
            "nameserver" => self.servers.extend(words.next().and_then(server_address)),
            // The last of these lines wins. The root, written as a dot, adds nothing to a name.
            "search" | "domain" => {
                let domains = words.map(|domain| domain.trim_matches('.'));
                self.search = domains.filter(|it| !it.is_empty()).map(String::from).collect();
            }
            "options" => {
                for (name, value) in words.filter_map(|option| option.split_once(':')) {
                    match (&*name.to_ascii_lowercase(), value.parse::<u64>()) {
                        ("ndots", Ok(dots)) => self.ndots = dots.min(15) as usize,
                        ("timeout", Ok(seconds)) => {
                            self.timeout = Duration::from_secs(seconds.clamp(1, 30))
                        }
                        ("attempts", Ok(times)) => self.attempts = times.clamp(1, 5) as u8,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// The full names that `host` may stand for, in the order to try them.
    pub fn candidates(&self, host: &str) -> Vec<String> {
        if let Some(absolute) = host.strip_suffix('.') {
            return vec![absolute.into()];
        }
        let mut names: Vec<_> =
            self.search.iter().map(|domain| format!("{host}.{domain}")).collect();
        let looks_full = host.matches('.').count() >= self.ndots;
        names.insert(if looks_full { 0 } else { names.len() }, host.into());
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let config = Config::parse(
            "\u{feff}NameServer 127.0.0.2 # first\r\n\r\n; nameserver 127.0.0.9\n\
             nameserver fe80::1%en0\n  nameserver\t::1\ndomain old\nsearch a.test. b.test .\n\
             options edns0 NDOTS:2 timeout:99 attempts:0",
        );
        assert_eq!(config.servers, ["127.0.0.2:53", "[::1]:53"].map(|it| it.parse().unwrap()));
        assert_eq!((config.timeout.as_secs(), config.attempts), (30, 1));
        assert_eq!(config.candidates("x.y"), ["x.y.a.test", "x.y.b.test", "x.y"]);
        assert_eq!(config.candidates("x.y.z"), ["x.y.z", "x.y.z.a.test", "x.y.z.b.test"]);
        assert_eq!(config.candidates("x."), ["x"]);
    }

    #[test]
    fn any_file_gives_a_bounded_wait() {
        let mut random = fastrand::Rng::with_seed(2);
        let scraps = [
            "\nnameserver ::1",
            "\noptions ",
            "\nsearch ",
            " timeout:",
            " attempts:",
            "0",
            "9",
            "-",
            "é",
            ".",
        ];
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(..60)).map(|_| scraps[random.usize(..scraps.len())]).collect();
            let Config { servers, timeout, attempts, .. } = Config::parse(&text);
            assert!(
                (1..=450)
                    .contains(&(servers.len() as u64 * timeout.as_secs() * u64::from(attempts)))
            );
        }
    }
}
