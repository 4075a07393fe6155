//! Processes: their ids, their signals and their ends.

use core::fmt;
use core::time::Duration;

use crate::Result;
use crate::os::{self, abi};
use crate::signal::Signal;
use crate::time::Timeval;

/// A process id. Once its process has been reaped, the kernel may give it to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(pub(crate) i32);

/// What a process tells its parent when it exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitCode(pub u8);

impl ExitCode {
    /// All went well.
    pub const SUCCESS: Self = Self(0);
    /// The work could not be done.
    pub const FAILURE: Self = Self(1);
    /// The command line was wrong.
    pub const USAGE: Self = Self(2);
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It called `_exit`.
    Exited(ExitCode),
    /// A signal ended it.
    Killed(Signal),
}

impl Ending {
    /// A wait status has the signal in its low seven bits, or else the exit code in the next byte.
    pub(crate) fn from_status(status: u32) -> Self {
        match status & 0x7f {
            0 => Self::Exited(ExitCode((status >> 8) as u8)),
            signal => Self::Killed(Signal(signal)),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(ExitCode(code)) => write!(out, "exited with status {code}"),
            Self::Killed(signal) => write!(out, "was killed by {signal:?}"),
        }
    }
}

impl Pid {
    /// The calling process.
    pub fn own() -> Self {
        // SAFETY: no memory is passed.
        Self(unsafe { syscall!(getpid) }.unwrap_or_default() as i32)
    }

    /// Names a process started elsewhere, such as by `id()` of a `std` child. Zero and numbers that
    /// would be negative are refused, since `kill` takes those to mean whole groups.
    pub fn from_raw(number: u32) -> Option<Self> {
        i32::try_from(number).ok().filter(|&number| number > 0).map(Self)
    }

    /// Sends the process a signal: `kill`.
    pub fn signal(self, signal: Signal) -> Result<()> {
        kill(self.0, signal)
    }

    /// Sends a signal to the whole process group that this process leads.
    pub fn signal_group(self, signal: Signal) -> Result<()> {
        kill(-self.0, signal)
    }
}

fn kill(target: i32, signal: Signal) -> Result<()> {
    // Darwin's call has a third argument, which asks for POSIX's rules. Linux ignores it.
    // SAFETY: no memory is passed.
    unsafe { syscall!(kill, target, signal.0, 1) }.map(drop)
}

impl fmt::Display for Pid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// `_exit`: ends every thread at once. No destructor runs and no buffer is flushed, so a child
/// cannot repeat output that its parent had buffered before the fork.
pub fn exit(code: ExitCode) -> ! {
    loop {
        os::process::exit(code.0.into());
    }
}

/// Lets another thread that is ready have this CPU.
pub fn yield_cpu() {
    os::process::yield_cpu();
}

/// What processes have used.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Time on a CPU, in the program and in the kernel.
    pub cpu: Duration,
    /// How often they went to sleep, and so how often they were woken. macOS cannot tell a sleep in
    /// `kevent` from being preempted, so there this counts both.
    pub sleeps: u64,
}

/// `struct rusage`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct RawUsage {
    pub(crate) user: Timeval,
    pub(crate) system: Timeval,
    unused: [u64; 12],
    pub(crate) voluntary_switches: u64,
    forced_switches: u64,
}

impl Usage {
    /// This process's, over all its threads.
    pub fn own() -> Result<Self> {
        Self::of(abi::RUSAGE_SELF as i32)
    }

    /// The sum over the children that have been reaped, and those that they reaped.
    pub fn of_reaped_children() -> Result<Self> {
        Self::of(abi::RUSAGE_CHILDREN)
    }

    fn of(whom: i32) -> Result<Self> {
        let mut raw = RawUsage::default();
        // SAFETY: the kernel writes one `struct rusage`.
        unsafe { syscall!(getrusage, whom, &mut raw) }?;
        Ok(Self {
            cpu: raw.user.duration() + raw.system.duration(),
            sleeps: os::process::sleeps(raw.voluntary_switches, raw.forced_switches),
        })
    }
}
