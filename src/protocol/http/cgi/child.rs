//! A running script: feeding it, reading it, and making sure that it ends.
//!
//! Its input is written only as far as there is room, between reads of its output. A script may
//! therefore write before it reads, or never read at all.

use alloc::ffi::CString;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::time::Duration;

use rawloop_platform::command::Command;
use rawloop_platform::limits::DescriptorLimit;
use rawloop_platform::poll::{Interest, PollFd};
use rawloop_platform::process::{Ending, Pid};
use rawloop_platform::signal::Signal;
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{Errno, Fd, Mode, OwnedFd, children, pipe};

use super::wire::{PIECE_BYTES, Wire};
use crate::protocol::http::status::Result;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// Between a process closing its descriptors and its end.
const DYING: Duration = Duration::from_millis(200);
const FIRST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// Unless it has [finished](Self::finish), dropping this ends the script and all that it started.
pub struct Child<'a> {
    /// Until it has been reaped.
    pid: Option<Pid>,
    was_killed: bool,
    /// Until all of the body has been written, or the script has closed its end.
    stdin: Option<OwnedFd>,
    unwritten: &'a [u8],
    stdout: OwnedFd,
}

impl<'a> Child<'a> {
    /// `program` is an absolute path. It starts in its own folder, and shares our standard error.
    pub fn start(
        program: &CStr,
        environment: &[CString],
        limit: DescriptorLimit,
        body: &'a [u8],
    ) -> rawloop_platform::Result<Self> {
        let path = program.to_bytes();
        let folder = &path[..memchr::memrchr(b'/', path).unwrap_or_default()];
        let folder = CString::new(folder).or(Err(Errno::EINVAL))?;
        let ((its_input, stdin), (stdout, its_output)) =
            (pipe(Mode::Blocking)?, pipe(Mode::Blocking)?);
        // Each end of a pipe has a mode of its own, so the script's still block.
        stdin.set_mode(Mode::NonBlocking)?;
        stdout.set_mode(Mode::NonBlocking)?;
        let command = Command {
            program,
            arguments: &[program.into()],
            environment,
            directory: Some(&folder),
            standard: [its_input.fd(), its_output.fd(), Fd::STDERR],
            own_group: true,
        };
        let pid = Some(command.spawn_under(limit)?);
        Ok(Self { pid, was_killed: false, stdin: Some(stdin), unwritten: body, stdout })
    }

    /// Waits for more output and adds it to `output`. False at its end.
    pub fn read(&mut self, output: &mut Vec<u8>, wire: &mut Wire<'_>) -> Result<bool> {
        let mut piece = [0; PIECE_BYTES];
        loop {
            wire.time_left()?;
            self.feed();
            match self.stdout.read(&mut piece) {
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                count => {
                    output.extend_from_slice(&piece[..count?]);
                    return Ok(count != Ok(0));
                }
            }
            let mut pipes = vec![PollFd::new(self.stdout.fd(), Interest::READ)];
            pipes.extend(self.stdin.as_ref().map(|it| PollFd::new(it.fd(), Interest::WRITE)));
            wire.wait_beside(pipes)?;
        }
    }

    fn feed(&mut self) {
        if let Some(stdin) = self.stdin.as_ref().filter(|_| !self.unwritten.is_empty()) {
            match stdin.write(self.unwritten) {
                Ok(count) => self.unwritten = &self.unwritten[count..],
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                Err(_) => self.unwritten = &[],
            }
        }
        self.stdin.take_if(|_| self.unwritten.is_empty());
    }

    /// Whether its output ended because it died. A dying process closes its pipes just before it can
    /// be reaped, so one that is still running a moment later has closed its output by choice.
    pub fn has_crashed(&mut self) -> bool {
        self.reap_within(DYING);
        self.was_killed
    }

    /// Discards the rest of its output, and waits for it to exit.
    pub fn finish(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        while self.read(&mut Vec::new(), wire)? {}
        let mut nap = FIRST_NAP;
        while !self.reap(&mut nap) {
            wire.time_left()?;
            self.feed();
        }
        Ok(())
    }

    fn reap_within(&mut self, time: Duration) {
        let (deadline, mut nap) = (Instant::now() + time, FIRST_NAP);
        while !self.reap(&mut nap) && Instant::now() < deadline {}
    }

    /// Reaps it, or else sleeps a little longer than last time. `wait4` has no timeout, and on a
    /// thread no signal would interrupt it.
    fn reap(&mut self, nap: &mut Duration) -> bool {
        self.pid.take_if(|pid| {
            let ending = children::try_wait(*pid);
            self.was_killed = matches!(ending, Ok(Some(Ending::Killed(_))));
            ending != Ok(None)
        });
        if self.pid.is_some() {
            let _ = time::sleep(*nap);
            *nap = LONGEST_NAP.min(*nap * 2);
        }
        self.pid.is_none()
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        let Some(pid) = self.pid else { return };
        let _ = pid.signal_group(Signal::SIGTERM);
        self.reap_within(GRACE);
        // A group's number stays taken while it has members, even if its leader has been reaped.
        let _ = pid.signal_group(Signal::SIGKILL);
        if self.pid.is_some() {
            // It may have left its group.
            let _ = pid.signal(Signal::SIGKILL);
            let _ = children::wait(pid);
        }
    }
}
