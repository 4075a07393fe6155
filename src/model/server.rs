//! What a model is given to work with, and the duties that all event loops share.

use alloc::vec::Vec;
use core::num::NonZeroUsize;
use core::time::Duration;

use rawloop_platform::process::ExitCode;
use rawloop_platform::runtime::Threads;
use rawloop_platform::select::FD_SETSIZE;
use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Errno, Fd, children, stop};

use super::console::Console;
use super::door::Door;
use super::handler::Handler;
use crate::log::Log;
use crate::protocol::Job;
use crate::selector::{Spin, Trigger};
use crate::tally::Count;

/// One process's share of a server.
pub struct Server {
    pub door: Door,
    /// How the listener is to be watched.
    pub door_trigger: Trigger,
    /// Whether other processes accept from the same listener.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub shares_listener: bool,
    pub handler: Handler,
    pub console: Option<Console>,
    pub idle_timeout: Option<Duration>,
    pub spin: Spin,
    pub pool_size: NonZeroUsize,
    pub threads: Threads,
    /// Whether the SIGCHLD handler is in place.
    pub is_reaping: bool,
}

impl Server {
    /// Whether an event loop should end.
    pub fn is_done(&self) -> bool {
        stop::is_requested() || self.door.is_shut() && self.handler.tally.connected() == 0
    }

    /// How long an event loop may sleep, given the next time that a client may be idle.
    pub fn timeout(&self, idle_check: Option<Instant>) -> Option<Duration> {
        let deadlines = [self.door.reopens_at(), idle_check];
        deadlines.into_iter().flatten().min().map(Instant::remaining)
    }

    /// Counts a client whose socket is being closed.
    pub fn client_left(&mut self) {
        self.handler.tally.add(Count::Departures, 1);
        self.door.wake();
        self.spin.cool_down();
    }

    /// Counts and reports a client whose socket could not be added to the wait set.
    pub fn cannot_watch(&mut self, socket: Fd, error: Errno) {
        match error {
            Errno::ERANGE => self.door.turn_away(format_args!(
                "fd {socket} is more than this model can watch (FD_SETSIZE, for select, is \
                 {FD_SETSIZE}); --model epoll or kqueue has no such limit"
            )),
            _ => self.door.turn_away(format_args!("cannot watch fd {socket}: {error}")),
        }
    }

    /// From now on children are reaped as they end.
    pub fn reap_children(&mut self) -> rawloop_platform::Result<()> {
        if !self.is_reaping {
            children::reap_on_sigchld()?;
            self.is_reaping = true;
        }
        Ok(())
    }

    /// Runs `job` in a child process, so that the loop goes on. The socket must be out of the wait
    /// set: an epoll registration would last as long as the child's copy of it.
    pub fn hand_off(&mut self, socket: Stream, job: Job, input: Vec<u8>) {
        // The lines so far must come before the job's.
        self.handler.log.flush();
        let forked = self.reap_children().and_then(|()| {
            children::fork_apart(&[socket.fd()], || {
                let mut log = Log::default();
                job(&socket, &input, &mut log);
                log.flush();
                ExitCode::SUCCESS
            })
        });
        match forked {
            Ok(_) => self.client_left(),
            Err(error) => self.door.turn_away(format_args!("cannot fork: {error}")),
        }
    }
}
