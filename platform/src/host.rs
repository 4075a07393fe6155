//! This machine's name, and the numbers of its network interfaces.

use alloc::string::String;
use core::ffi::CStr;

use crate::{Errno, Result, os};

/// [gethostname(2)](https://man7.org/linux/man-pages/man2/gethostname.2.html).
pub fn gethostname() -> Result<String> {
    let mut name = [0; 256];
    os::host::gethostname(&mut name)?;
    let name = CStr::from_bytes_until_nul(&name).or(Err(Errno::ENAMETOOLONG))?;
    Ok(name.to_string_lossy().into())
}

/// [if_nametoindex(3)](https://man7.org/linux/man-pages/man3/if_nametoindex.3.html): the number
/// that stands for an interface in a link-local address, such as the `en0` of `fe80::1%en0`.
pub fn if_nametoindex(name: &str) -> Result<u32> {
    os::host::if_nametoindex(name)
}
