//! What a model is given to work with, and the duties that all event loops share.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::children::{self, Forks};
use rawloop_platform::process::ExitCode;
use rawloop_platform::select::FD_SETSIZE;
use rawloop_platform::socket::{Listener, Stream};
use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Fd, Result};

use super::acceptor::Acceptor;
use super::blocking;
use super::control::Control;
use super::counters::{Counter, Counters};
use super::job::Job;
use super::protocol::Protocol;
use super::settings::Settings;
use super::thread_context::ThreadContext;
use crate::selector::Spin;
use crate::stop;

/// One process's share of a server.
pub struct Instance<'a, P> {
    pub settings: &'a Settings,
    pub acceptor: Acceptor,
    pub context: ThreadContext<P>,
    pub control: Option<Control>,
    pub counters: Counters,
    pub spin: Spin,
    has_sigchld_handler: bool,
}

impl<'a, P: Protocol> Instance<'a, P> {
    pub fn new(
        settings: &'a Settings,
        spin: Duration,
        protocol: P,
        listener: Listener,
        control: Option<Control>,
        counters: Counters,
    ) -> Result<Self> {
        Ok(Self {
            settings,
            acceptor: Acceptor::new(listener, settings, counters),
            context: ThreadContext::new(
                protocol,
                counters,
                settings.idle_timeout,
                settings.reporter,
            )?,
            control,
            counters,
            spin: Spin::new(spin),
            has_sigchld_handler: false,
        })
    }

    /// Whether an event loop should end.
    pub fn is_done(&self) -> bool {
        stop::is_requested() || (self.acceptor.is_finished() && self.counters.connected() == 0)
    }

    /// How long an event loop may sleep, given the next time that a client may be idle.
    pub fn timeout(&self, next_idle_check: Option<Instant>) -> Option<Duration> {
        let deadlines = [self.acceptor.paused_until(), next_idle_check];
        deadlines.into_iter().flatten().min().map(Instant::remaining)
    }

    /// Call it when a client's socket is being closed.
    pub fn on_client_closed(&mut self) {
        self.counters.add(Counter::Closed, 1);
        // A descriptor has come free, which may be what accepting was waiting for.
        self.acceptor.resume();
        self.spin.cool_down();
    }

    /// Counts and reports a new client that the event loop had no room for.
    #[cold]
    pub fn on_cannot_watch(&mut self, socket: Fd, error: Errno) {
        if error == Errno::ERANGE {
            let cause = format_args!(
                "fd {socket} is more than this model can watch (FD_SETSIZE, for select, is \
                 {FD_SETSIZE})"
            );
            self.acceptor.reject(cause, "--model epoll or kqueue has no such limit");
        } else {
            self.acceptor.reject(format_args!("cannot watch fd {socket}: {error}"), "");
        }
    }

    /// The right to fork. From now on children are reaped as they end.
    pub fn prepare_to_fork(&mut self) -> Result<Forks> {
        let forks = self.settings.runtime.forks.ok_or(Errno::EPERM)?;
        if !self.has_sigchld_handler {
            children::reap_on_sigchld()?;
            self.has_sigchld_handler = true;
        }
        Ok(forks)
    }

    /// Runs `job` in a child process, so that the loop goes on. The socket must be out of the wait
    /// set: an epoll registration would last as long as the child's copy of it.
    #[cold]
    pub fn hand_off(&mut self, socket: Stream, job: Job, input: Vec<u8>) {
        // The lines so far must come before the job's, and must not be written by both processes.
        self.context.scratch.log.flush();
        let Job { permit, keep, work } = job;
        let forked = self.prepare_to_fork().and_then(|forks| {
            forks.spawn_child([socket.keep(), keep.unwrap_or(socket.keep())], || {
                blocking::run_job(&socket, work, None, &input, &mut self.context);
                // Only now, so that the limit on jobs is one on processes too.
                permit.release();
                ExitCode::SUCCESS
            })
        });
        let can_fork = self.settings.runtime.forks.is_some();
        let advice = if can_fork { "" } else { "a job takes Runtime::with_forks" };
        match forked {
            Ok(child) => {
                permit.pass_to(child);
                self.on_client_closed();
            }
            Err(error) => self.acceptor.reject(format_args!("cannot fork: {error}"), advice),
        }
    }
}
