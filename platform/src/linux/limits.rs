//! Limits on Linux.

use crate::Result;

/// The hard limit is the truth here: the kernel never lets it exceed `fs.nr_open`.
pub(crate) fn descriptor_ceiling() -> Result<u64> {
    Ok(u64::MAX)
}

/// The CPUs in the affinity mask, so that `taskset` is respected.
pub(crate) fn cpu_count() -> Result<usize> {
    let mut mask = [0u64; 128];
    // SAFETY: the kernel writes at most the size of `mask`.
    unsafe { syscall!(sched_getaffinity, 0, size_of_val(&mask), &mut mask) }?;
    Ok(mask.iter().map(|word| word.count_ones() as usize).sum())
}
