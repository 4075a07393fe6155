//! Other processes on macOS, where one syscall, `proc_info`, is behind all of libproc.

use alloc::vec;
use alloc::vec::Vec;
use core::time::Duration;

use super::process::PID_LIMIT;
use super::time::ticks_to_nanoseconds;
use crate::Result;
use crate::inspect::Footprint;
use crate::process::Pid;

constants! { u32: RLIMIT_NPROC = 7, TIOCGWINSZ = 0x4008_7468, PROC_PIDTASKINFO = 4, RUSAGE_INFO_V1 = 1 }

// From `bsd/sys/proc_info.h` and `proc_info_private.h`. The `libc` crate has none of these.
const PROC_INFO_CALL_LISTPIDS: u32 = 1;
const PROC_INFO_CALL_PIDINFO: u32 = 2;
const PROC_INFO_CALL_PIDRUSAGE: u32 = 9;
const PROC_PPID_ONLY: u32 = 6;
const PROC_PIDPATHINFO: u32 = 11;

/// `struct rusage_info_v1`. Its times are in Mach ticks.
#[derive(Default)]
#[repr(C)]
struct Usage {
    uuid: [u8; 16],
    user: u64,
    system: u64,
    wake_ups_and_sizes: [u64; 5],
    footprint: u64,
    start_and_exit: [u64; 2],
    reaped_user: u64,
    reaped_system: u64,
    more_of_reaped: [u64; 4],
}

/// `struct proc_taskinfo`.
#[derive(Default)]
#[repr(C)]
struct Task {
    sizes_and_times: [u64; 6],
    counts: [u32; 9],
    threads: u32,
    running_and_priority: [u32; 2],
}

#[cfg(test)]
assert_layout!(
    Usage = libc::rusage_info_v1 {
        user: ri_user_time,
        system: ri_system_time,
        footprint: ri_phys_footprint,
        reaped_user: ri_child_user_time,
        reaped_system: ri_child_system_time,
    }
);
#[cfg(test)]
assert_layout!(Task = libc::proc_taskinfo { threads: pti_threadnum });

fn usage(pid: Pid) -> Result<Usage> {
    let mut usage = Usage::default();
    // SAFETY: the kernel writes one struct of the version asked for, and takes no size.
    unsafe { syscall!(proc_info, PROC_INFO_CALL_PIDRUSAGE, pid.0, RUSAGE_INFO_V1, 0, &mut usage) }?;
    Ok(usage)
}

pub(crate) fn children(pid: Pid) -> Result<Vec<Pid>> {
    let mut pids = vec![0i32; PID_LIMIT];
    let (call, room) = (PROC_INFO_CALL_LISTPIDS, size_of_val(&pids[..]));
    // SAFETY: the kernel writes at most `room` bytes, and says how many.
    let bytes =
        unsafe { syscall!(proc_info, call, PROC_PPID_ONLY, pid.0, 0, &mut pids[..], room) }?;
    Ok(pids[..bytes / size_of::<i32>()].iter().copied().map(Pid).collect())
}

pub(crate) fn cpu(pid: Pid) -> Result<Duration> {
    usage(pid).map(|it| Duration::from_nanos(ticks_to_nanoseconds(it.user + it.system)))
}

pub(crate) fn reaped_cpu(pid: Pid) -> Result<Duration> {
    let ticks = usage(pid).map(|it| it.reaped_user + it.reaped_system)?;
    Ok(Duration::from_nanos(ticks_to_nanoseconds(ticks)))
}

/// The physical footprint, which Activity Monitor shows, leaves out pages shared with files.
pub(crate) fn footprint(pid: Pid) -> Result<Footprint> {
    let (call, mut task) = (PROC_INFO_CALL_PIDINFO, Task::default());
    // SAFETY: the kernel writes at most the size of `task`.
    unsafe { syscall!(proc_info, call, pid.0, PROC_PIDTASKINFO, 0, &mut task, size_of::<Task>()) }?;
    Ok(Footprint { memory: usage(pid)?.footprint, threads: task.threads.into(), processes: 1 })
}

pub(crate) fn pid_count() -> u64 {
    PID_LIMIT as u64
}

pub(crate) fn own_executable(path: &mut [u8]) -> Result<()> {
    let (call, room) = (PROC_INFO_CALL_PIDINFO, path.len());
    // SAFETY: the kernel writes at most `room` bytes.
    unsafe { syscall!(proc_info, call, Pid::own().0, PROC_PIDPATHINFO, 0, path, room) }.map(drop)
}
