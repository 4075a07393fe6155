//! Limits on macOS, which come from `sysctl`.

use crate::Result;

constants! { i32: CTL_KERN = 1, KERN_MAXFILESPERPROC = 29, CTL_HW = 6, HW_AVAILCPU = 25 }

/// The hard limit reads as infinite, and `setrlimit` accepts anything, but this is what holds.
pub(crate) fn descriptor_ceiling() -> Result<u64> {
    sysctl([CTL_KERN, KERN_MAXFILESPERPROC]).map(u64::from)
}

pub(crate) fn cpu_count() -> Result<usize> {
    sysctl([CTL_HW, HW_AVAILCPU]).map(|count| count as usize)
}

fn sysctl(name: [i32; 2]) -> Result<u32> {
    let (mut value, mut length) = (0u32, size_of::<u32>());
    // SAFETY: the kernel reads the name, and writes at most `length` bytes and `length` itself.
    unsafe { syscall!(sysctl, &name, name.len(), &mut value, &mut length) }?;
    Ok(value)
}
