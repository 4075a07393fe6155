//! Which questions to ask, and what the answers mean.

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rawloop_platform::Errno;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, RCODE, TYPE};

use super::config::{Config, Switches};
use super::exchange::{Query, ask, same_name};

use crate::reactor::Reactor;

/// More aliases in a row than this is taken for a loop.
const MAX_ALIASES: usize = 16;

/// The search for one kind of address of one name.
struct Chain {
    /// Its name is the one asked for, or the last alias that this has led to.
    query: Query,
    aliases: usize,
}

/// Why a name gave no address. Of several reasons, the later in this list says more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LookupError {
    NoSuchName,
    NoAddress,
    /// A server replied, but with nothing usable.
    Failed(String),
    /// No server replied at all.
    NoReply(String),
}

/// The addresses of the first of `host`'s full names that has any: IPv4, then IPv6.
pub async fn find(
    reactor: &Reactor,
    config: &Config,
    host: &str,
    on_incomplete: Option<fn(&str)>,
) -> Result<Vec<IpAddr>, (Errno, String)> {
    check_spelling(host).map_err(|why| (Errno::EINVAL, why))?;
    let mut worst = LookupError::NoSuchName;
    let mut is_search_over = false;
    for candidate in config.candidates(host) {
        let is_as_given = candidate == host.trim_end_matches('.');
        // A search domain can make a name too long to exist.
        let Ok(name) = Name::new(&candidate) else { continue };
        if is_search_over && !is_as_given {
            continue;
        }
        let (mut addresses, error) = look_up(reactor, config, name.into_owned()).await;
        if !addresses.is_empty() {
            if let LookupError::Failed(why) | LookupError::NoReply(why) = error
                && let Some(tell) = on_incomplete
            {
                tell(&why);
            }
            addresses.sort_by_key(IpAddr::is_ipv6);
            return Ok(addresses);
        }
        // As in glibc, silence about a search domain ends the list, since each further domain could
        // take as long. The name as it was given is still tried.
        is_search_over |= !is_as_given && matches!(error, LookupError::NoReply(_));
        worst = worst.max(error);
    }
    Err(match worst {
        LookupError::NoSuchName => (Errno::ENOENT, "no such name in /etc/hosts or DNS".into()),
        LookupError::NoAddress => (Errno::ENOENT, "the name exists but has no address".into()),
        LookupError::Failed(why) => (Errno::EIO, why),
        LookupError::NoReply(why) => (Errno::ETIMEDOUT, why),
    })
}

fn check_spelling(host: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let mut labels = host.strip_suffix('.').unwrap_or(host).split('.');
    let is_plain = labels.all(|label| !label.is_empty() && label.bytes().all(is_allowed));
    if is_plain && Name::new(host).is_ok() {
        return Ok(());
    }
    Err("a name is labels of up to 63 letters, digits and hyphens, joined by dots (write other \
         scripts in their xn-- form)"
        .into())
}

/// One name's addresses, and why there are no more.
async fn look_up(
    reactor: &Reactor,
    config: &Config,
    name: Name<'static>,
) -> (Vec<IpAddr>, LookupError) {
    let chain = |kind| Chain { query: Query { name: name.clone(), kind }, aliases: 0 };
    let mut chains = vec![chain(TYPE::A)];
    if !config.switches.contains(Switches::NO_AAAA) {
        chains.push(chain(TYPE::AAAA));
    }
    let mut addresses = Vec::new();
    let mut worst = LookupError::NoSuchName;
    // Each round asks for every chain that has ended in an alias whose addresses were not given.
    while !chains.is_empty() {
        let queries: Vec<_> = chains.iter().map(|chain| chain.query.clone()).collect();
        let replies = ask(reactor, config, &queries).await;
        for (mut chain, reply) in core::mem::take(&mut chains).into_iter().zip(replies) {
            let followed = match reply {
                Ok(message) => chain.follow(&message),
                Err(error) if error.was_answered => Err(LookupError::Failed(error.why)),
                Err(error) => Err(LookupError::NoReply(error.why)),
            };
            match followed {
                Ok(Some(found)) => addresses.extend(found),
                Ok(None) => chains.push(chain),
                Err(error) => worst = worst.max(error),
            }
        }
    }
    (addresses, worst)
}

impl Chain {
    /// Follows the aliases in a reply to the addresses at their end. Records for any other name are
    /// ignored, as they were not asked for. `None` if the last alias needs a question of its own.
    fn follow(&mut self, reply: &[u8]) -> Result<Option<Vec<IpAddr>>, LookupError> {
        let reply = Packet::parse(reply).map_err(|error| LookupError::Failed(error.to_string()))?;
        if reply.rcode() == RCODE::NameError {
            return Err(LookupError::NoSuchName);
        }
        let aliases_before = self.aliases;
        while self.aliases <= MAX_ALIASES {
            let mut addresses = Vec::<IpAddr>::new();
            let mut alias = None;
            for record in &reply.answers {
                if record.class != CLASS::IN || !same_name(&record.name, &self.query.name) {
                    continue;
                }
                match (&record.rdata, self.query.kind) {
                    (RData::A(a), TYPE::A) => addresses.push(Ipv4Addr::from(a.address).into()),
                    (RData::AAAA(aaaa), TYPE::AAAA) => {
                        addresses.push(Ipv6Addr::from(aaaa.address).into());
                    }
                    (RData::CNAME(cname), _) => alias = Some(cname.0.clone().into_owned()),
                    _ => {}
                }
            }
            if !addresses.is_empty() {
                return Ok(Some(addresses));
            }
            match alias {
                Some(alias) => self.query.name = alias,
                None if self.aliases > aliases_before => return Ok(None),
                None => return Err(LookupError::NoAddress),
            }
            self.aliases += 1;
        }
        Err(LookupError::Failed("its aliases (CNAME records) go round in a loop".into()))
    }
}
