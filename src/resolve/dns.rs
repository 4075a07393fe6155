//! Which questions to ask, and what the answers mean.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, RCODE, TYPE};

use super::config::Config;
use super::exchange::{Query, Trouble, ask, same_name};
use crate::log::say;

/// More aliases in a row than this is taken for a loop.
const MOST_ALIASES: usize = 16;

/// The search for one kind of address of one name.
struct Chain {
    /// The name, or the last alias that it has led to.
    name: Name<'static>,
    kind: TYPE,
    aliases: usize,
}

/// Why a name gave no address. Of several reasons, the later in this list says more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    NoSuchName,
    NoAddress,
    Failed(String),
}

/// The addresses of the first of `host`'s full names that has any: IPv4, then IPv6.
pub fn find(config: &Config, host: &str) -> Result<Vec<IpAddr>, String> {
    let labels = host.strip_suffix('.').unwrap_or(host).split('.');
    let is_plain = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    if !labels.into_iter().all(is_plain) || Name::new(host).is_err() {
        return Err("a name is labels of up to 63 letters, digits and hyphens, joined by dots \
                    (write other scripts in their xn-- form)"
            .into());
    }
    let mut lack = Lack::NoSuchName;
    // A search domain can make a name too long to exist.
    for name in config.candidates(host).iter().filter_map(|name| Name::new(name).ok()) {
        let (mut addresses, this_lack, gives_up) = look_up(config, name.into_owned());
        if !addresses.is_empty() {
            if let Lack::Failed(why) = this_lack {
                say(format_args!("rawloop: there may be more addresses, but {why}"));
            }
            addresses.sort_by_key(IpAddr::is_ipv6);
            return Ok(addresses);
        }
        lack = lack.max(this_lack);
        if gives_up {
            break;
        }
    }
    Err(match lack {
        Lack::NoSuchName => "no such name in /etc/hosts or DNS".into(),
        Lack::NoAddress => "the name exists but has no address".into(),
        Lack::Failed(why) => why,
    })
}

/// One name's addresses, why there are no more, and whether other names would be as hopeless.
fn look_up(config: &Config, name: Name<'static>) -> (Vec<IpAddr>, Lack, bool) {
    let mut chains =
        Vec::from([TYPE::A, TYPE::AAAA].map(|kind| Chain { name: name.clone(), kind, aliases: 0 }));
    let (mut addresses, mut lack, mut gives_up) = (Vec::new(), Lack::NoSuchName, false);
    while !chains.is_empty() {
        let queries: Vec<_> =
            chains.iter().map(|it| Query { name: &it.name, kind: it.kind }).collect();
        let mut replies = ask(config, &queries).into_iter();
        chains.retain_mut(|chain| {
            let followed = match replies.next().expect("a reply for each query") {
                Ok(reply) => chain.follow(&reply),
                Err(Trouble { why, was_answered }) => {
                    gives_up |= !was_answered;
                    Err(Lack::Failed(why))
                }
            };
            match followed {
                Ok(None) => return true,
                Ok(Some(found)) => addresses.extend(found),
                Err(this) => lack = this.max(core::mem::replace(&mut lack, Lack::NoSuchName)),
            }
            false
        });
    }
    (addresses, lack, gives_up)
}

impl Chain {
    /// Follows the aliases in a reply to the addresses at their end. Records for any other name are
    /// not what was asked for, and are ignored. `None` if the last alias needs a question of its own.
    fn follow(&mut self, reply: &[u8]) -> Result<Option<Vec<IpAddr>>, Lack> {
        let reply = Packet::parse(reply).map_err(|error| Lack::Failed(error.to_string()))?;
        if reply.rcode() == RCODE::NameError {
            return Err(Lack::NoSuchName);
        }
        let aliases_before = self.aliases;
        while self.aliases <= MOST_ALIASES {
            let records = reply
                .answers
                .iter()
                .filter(|it| it.class == CLASS::IN && same_name(&it.name, &self.name));
            let (mut addresses, mut alias) = (Vec::<IpAddr>::new(), None);
            for record in records {
                match (&record.rdata, self.kind) {
                    (RData::A(it), TYPE::A) => addresses.push(Ipv4Addr::from(it.address).into()),
                    (RData::AAAA(it), TYPE::AAAA) => {
                        addresses.push(Ipv6Addr::from(it.address).into())
                    }
                    (RData::CNAME(it), _) => alias = Some(it.0.clone().into_owned()),
                    _ => {}
                }
            }
            match alias {
                _ if !addresses.is_empty() => return Ok(Some(addresses)),
                Some(alias) => (self.name, self.aliases) = (alias, self.aliases + 1),
                None if self.aliases > aliases_before => return Ok(None),
                None => return Err(Lack::NoAddress),
            }
        }
        Err(Lack::Failed("its aliases (CNAME records) go round in a loop".into()))
    }
}
