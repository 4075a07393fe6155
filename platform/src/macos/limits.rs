//! Limits on macOS, which come from `sysctl`.

use super::sysctl::{self, CTL_HW, CTL_KERN};
use crate::Result;

constants! { i32: KERN_MAXFILESPERPROC = 29, HW_AVAILCPU = 25 }

/// The hard limit reads as infinite, and `setrlimit` accepts anything, but this is what holds.
pub(crate) fn descriptor_ceiling() -> Result<u64> {
    sysctl::number([CTL_KERN, KERN_MAXFILESPERPROC])
}

pub(crate) fn cpu_count() -> Result<usize> {
    sysctl::number([CTL_HW, HW_AVAILCPU]).map(|count| count as usize)
}
