//! How many descriptors a process may have, and how many CPUs it may use.

use core::num::NonZeroUsize;

use crate::Result;
use crate::os::{self, abi};

/// `struct rlimit`. A process may move its soft limit anywhere up to the hard one.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Limit {
    pub(crate) soft: u64,
    pub(crate) hard: u64,
}

/// Raises the soft limit on descriptors as far as it goes, and gives the limit now in force.
///
/// It starts at 1024 on Linux, to protect programs that use `select`, and at 256 on macOS.
pub fn raise_descriptor_limit() -> Result<u64> {
    let mut limit = Limit::default();
    // SAFETY: the kernel writes one `struct rlimit`.
    unsafe { syscall!(getrlimit, abi::RLIMIT_NOFILE, &mut limit) }?;
    let most = limit.hard.min(os::limits::descriptor_ceiling()?);
    if limit.soft < most {
        limit.soft = most;
        // SAFETY: the kernel reads one `struct rlimit`.
        unsafe { syscall!(setrlimit, abi::RLIMIT_NOFILE, &limit) }?;
    }
    Ok(most)
}

/// The number of CPUs that this process may run on.
pub fn cpu_count() -> Result<NonZeroUsize> {
    Ok(NonZeroUsize::new(os::limits::cpu_count()?).unwrap_or(NonZeroUsize::MIN))
}
