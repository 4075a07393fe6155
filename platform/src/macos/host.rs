//! The machine's name and interfaces on macOS.

use alloc::vec;

use super::sysctl::{self, CTL_KERN};
use crate::{Errno, Result};

constants! { i32:
    KERN_HOSTNAME = 10, CTL_NET = 4, PF_ROUTE = 17, AF_LINK = 18, NET_RT_IFLIST = 3,
}
constants! { u8: RTM_IFINFO = 0xe }

// An interface is described by a `struct if_msghdr`, with a `struct sockaddr_dl` behind it.
const IFM_TYPE_AT: usize = 3;
const IF_MSGHDR_BYTES: usize = 112;
const SDL_INDEX_AT: usize = 2;
const SDL_NLEN_AT: usize = 5;
const SDL_DATA_AT: usize = 8;

#[cfg(test)]
const _: () = {
    use core::mem::offset_of;
    assert!(IFM_TYPE_AT == offset_of!(libc::if_msghdr, ifm_type));
    assert!(IF_MSGHDR_BYTES == size_of::<libc::if_msghdr>());
    assert!(SDL_INDEX_AT == offset_of!(libc::sockaddr_dl, sdl_index));
    assert!(SDL_NLEN_AT == offset_of!(libc::sockaddr_dl, sdl_nlen));
    assert!(SDL_DATA_AT == offset_of!(libc::sockaddr_dl, sdl_data));
};

pub(crate) fn gethostname(name: &mut [u8; 256]) -> Result<()> {
    sysctl::read(&[CTL_KERN, KERN_HOSTNAME], Some(name)).map(drop)
}

/// There is no call that takes a name, so the list of all interfaces is searched.
pub(crate) fn if_nametoindex(name: &str) -> Result<u32> {
    let mib = [CTL_NET, PF_ROUTE, 0, AF_LINK, NET_RT_IFLIST, 0];
    // The list may grow between the two calls.
    let mut list = vec![0; 2 * sysctl::read(&mib, None)?];
    let length = sysctl::read(&mib, Some(&mut list))?;

    // Each message begins with its own length.
    let mut rest = &list[..length];
    while let Some(&length) = rest.first_chunk()
        && let Some((message @ [_, ..], after)) =
            rest.split_at_checked(u16::from_ne_bytes(length).into())
    {
        if let Some(index) = index_if_named(message, name) {
            return Ok(index.into());
        }
        rest = after;
    }
    Err(Errno::ENXIO)
}

fn index_if_named(message: &[u8], name: &str) -> Option<u16> {
    let link = message.get(IF_MSGHDR_BYTES..)?;
    let name_length = usize::from(*link.get(SDL_NLEN_AT)?);
    let its_name = link.get(SDL_DATA_AT..SDL_DATA_AT + name_length)?;
    let is_match = message[IFM_TYPE_AT] == RTM_IFINFO && its_name == name.as_bytes();
    is_match.then(|| u16::from_ne_bytes([link[SDL_INDEX_AT], link[SDL_INDEX_AT + 1]]))
}
