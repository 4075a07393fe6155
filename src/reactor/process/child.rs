//! A child that is running, and the pipes to it.

use alloc::vec::Vec;
use core::task::{Context, Poll};
use core::time::Duration;

use futures_util::future::try_join;
use rawloop_platform::process::{Pid, WaitStatus};
use rawloop_platform::signal::Signal;
use rawloop_platform::{Errno, Mode, OwnedFd, Result, children};

use super::Stdio;
use crate::reactor::Reactor;
use crate::reactor::io::{Registered, read_methods, write_methods};
use crate::selector::Interest;

/// A process that a [`Command`](super::Command) has started.
///
/// If it is dropped, the process runs on, and the loop reaps it when it ends. That is not work, so
/// [`run`](crate::EventLoop::run) does not wait for it.
#[derive(Debug)]
pub struct Child {
    /// Its standard input, if that is [piped](Stdio::Piped). Dropping this ends the input.
    pub stdin: Option<PipeWriter>,
    /// Its standard output, if that is piped.
    pub stdout: Option<PipeReader>,
    /// Its standard error, if that is piped.
    pub stderr: Option<PipeReader>,
    pid: Pid,
    state: State,
    kills_on_drop: bool,
}

#[derive(Debug)]
enum State {
    /// The descriptor becomes readable when it ends.
    Running(Registered<OwnedFd>),
    /// Its pid may be another's by now. The error is `ECHILD`, if somebody else has reaped it.
    Reaped(Result<WaitStatus>),
}

/// How a child ended, and all that it wrote to its pipes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// How it ended.
    pub status: WaitStatus,
    /// Its standard output. Empty if that was not piped.
    pub stdout: Vec<u8>,
    /// Its standard error. Empty if that was not piped.
    pub stderr: Vec<u8>,
}

impl Child {
    /// If the child's end cannot be watched for, it is killed.
    pub(super) fn new(reactor: &Reactor, pid: Pid, kills_on_drop: bool) -> Result<Self> {
        let watch = || match pid.exit_fd() {
            Ok(Some(exit)) => Registered::new(reactor, exit.fd(), exit).map(State::Running),
            Ok(None) | Err(Errno::ESRCH) => Ok(State::Reaped(children::wait(pid))),
            Err(error) => Err(error),
        };
        let state = watch().inspect_err(|_| {
            let _ = pid.kill(Signal::SIGKILL);
            let _ = children::wait(pid);
        })?;
        Ok(Self { stdin: None, stdout: None, stderr: None, pid, state, kills_on_drop })
    }

    /// Its process id. Once it has been waited for, that may be another's.
    pub fn id(&self) -> Pid {
        self.pid
    }

    /// Sends it `signal`, unless it has been waited for.
    ///
    /// # Errors
    ///
    /// `EPERM` if it has become another user's.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        match self.state {
            // macOS does not find a zombie.
            State::Running(_) => self.pid.kill(signal).or_else(|error| match error {
                Errno::ESRCH => Ok(()),
                error => Err(error),
            }),
            State::Reaped(_) => Ok(()),
        }
    }

    /// Sends it SIGKILL, and does not wait for its end.
    ///
    /// # Errors
    ///
    /// As [`signal`](Self::signal).
    #[doc(alias = "start_kill")]
    pub fn kill(&self) -> Result<()> {
        self.signal(Signal::SIGKILL)
    }

    /// Closes its piped input, so that it does not wait for that, and waits for its end. It may be
    /// called again, as after a timeout.
    ///
    /// # Errors
    ///
    /// `ECHILD` if another part of the program has reaped it, or has SIGCHLD ignored.
    pub async fn wait(&mut self) -> Result<WaitStatus> {
        self.stdin = None;
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            if let State::Running(exit) = &self.state {
                exit.registration.ready(Interest::READ).await?;
            }
        }
    }

    /// How it ended, or `None` if it is still running.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    pub fn try_wait(&mut self) -> Result<Option<WaitStatus>> {
        if let State::Running(exit) = &self.state
            && has_ended(exit.io())?
        {
            self.state = State::Reaped(children::wait(self.pid));
        }
        match self.state {
            State::Running(_) => Ok(None),
            State::Reaped(status) => status.map(Some),
        }
    }

    /// Closes its piped input, reads both its other pipes to their ends, and waits for its end.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait), and `ENOMEM`.
    pub async fn wait_with_output(mut self) -> Result<Output> {
        async fn read_all(pipe: Option<PipeReader>) -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            if let Some(pipe) = pipe {
                pipe.read_to_end(&mut bytes).await?;
            }
            Ok(bytes)
        }
        self.stdin = None;
        // Both at once, or the child could be stuck on one while we wait on the other.
        let (stdout, stderr) =
            try_join(read_all(self.stdout.take()), read_all(self.stderr.take())).await?;
        Ok(Output { status: self.wait().await?, stdout, stderr })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.kills_on_drop {
            let _ = self.kill();
        }
        let _ = self.try_wait();
        let reaped = State::Reaped(Err(Errno::ECHILD));
        if let State::Running(exit) = core::mem::replace(&mut self.state, reaped) {
            let reactor = exit.registration.reactor.clone();
            reactor.reap_in_background(self.pid, exit.into_io());
        }
    }
}

/// An event is only a hint, and the call that reaps would wait for a child that is still running.
fn has_ended(exit: &OwnedFd) -> Result<bool> {
    exit.wait_for(Interest::READ, Some(Duration::ZERO))
}

impl Reactor {
    /// If the loop is gone, the child stays a zombie until this process ends.
    fn reap_in_background(&self, pid: Pid, exit: OwnedFd) {
        let watched = self.on_readable(exit.fd(), move |reactor| {
            if has_ended(&exit) == Ok(true) {
                let _ = children::wait(pid);
                reactor.forget(exit.fd());
                reactor.0.descriptors.borrow_mut().in_background -= 1;
            }
        });
        if watched.is_ok() {
            self.0.descriptors.borrow_mut().in_background += 1;
        }
    }
}

/// Our end of a pipe from a [`Child`].
#[derive(Debug)]
#[doc(alias = "ChildStdout", alias = "ChildStderr")]
pub struct PipeReader(pub(in crate::reactor) Registered<OwnedFd>);

/// Our end of a pipe to a [`Child`]. Dropping it ends the child's input.
#[derive(Debug)]
#[doc(alias = "ChildStdin")]
pub struct PipeWriter(pub(in crate::reactor) Registered<OwnedFd>);

impl PipeReader {
    pub(super) fn new(reactor: &Reactor, fd: OwnedFd) -> Result<Self> {
        Registered::new(reactor, fd.fd(), fd).map(Self)
    }

    read_methods!();

    fn read_now(&self, buffer: &mut [u8]) -> Result<usize> {
        self.0.io().read(buffer)
    }

    /// Makes it the input of another child, as a shell's `|` does.
    ///
    /// # Errors
    ///
    /// The kernel's, if the pipe cannot be made blocking again.
    pub fn into_stdio(self) -> Result<Stdio> {
        let fd = self.0.into_io();
        fd.set_mode(Mode::Blocking)?;
        Ok(Stdio::Fd(fd))
    }
}

impl PipeWriter {
    pub(super) fn new(reactor: &Reactor, fd: OwnedFd) -> Result<Self> {
        Registered::new(reactor, fd.fd(), fd).map(Self)
    }

    write_methods!(write);
}
