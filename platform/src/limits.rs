//! How many descriptors a process may have, and how many CPUs it may use.

use core::num::NonZeroUsize;

use crate::Result;
use crate::os::{self, abi};

/// `struct rlimit`. A process may move its soft limit anywhere up to the hard one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Limit {
    pub(crate) soft: u64,
    pub(crate) hard: u64,
}

impl Limit {
    pub(crate) fn on(resource: u32) -> Result<Self> {
        let mut limit = Self::default();
        // SAFETY: the kernel writes one `struct rlimit`.
        unsafe { syscall!(getrlimit, resource, &mut limit) }.map(|_| limit)
    }
}

/// A limit on descriptors, which a program inherits. One that uses `select`, or closes every
/// possible descriptor, does badly under the limit that a server has raised for itself.
#[derive(Clone, Copy)]
pub struct DescriptorLimit(Limit);

impl DescriptorLimit {
    /// This process's, as it is now.
    pub fn in_force() -> Result<Self> {
        Limit::on(abi::RLIMIT_NOFILE).map(Self)
    }

    pub(crate) fn impose(self) -> Result<()> {
        // SAFETY: the kernel reads one `struct rlimit`.
        unsafe { syscall!(setrlimit, abi::RLIMIT_NOFILE, &self.0) }.map(drop)
    }
}

/// Raises the soft limit on descriptors as far as it goes, and gives the limit now in force.
///
/// It starts at 1024 on Linux, to protect programs that use `select`, and at 256 on macOS.
pub fn raise_descriptor_limit() -> Result<u64> {
    let DescriptorLimit(Limit { soft, hard }) = DescriptorLimit::in_force()?;
    let most = hard.min(os::limits::descriptor_ceiling()?);
    if soft < most {
        DescriptorLimit(Limit { soft: most, hard }).impose()?;
    }
    Ok(most)
}

/// The number of CPUs that this process may run on.
pub fn cpu_count() -> Result<NonZeroUsize> {
    Ok(NonZeroUsize::new(os::limits::cpu_count()?).unwrap_or(NonZeroUsize::MIN))
}
