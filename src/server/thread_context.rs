//! What a thread lends to whichever connection it is serving, so that none needs its own.

use core::time::Duration;

use rawloop_platform::memory::Pages;
use rawloop_platform::splice::SplicePipe;
use rawloop_platform::{Errno, Fd, Result};

use super::counters::Counters;
use super::notice::{RateLimitedLog, Reporter};
use super::response::MAX_UNCONSUMED_BYTES;
use super::session::Scratch;
use crate::selector::Spin;

/// Bulk transfers stop getting faster at this size.
const BUFFER_BYTES: usize = 256 * 1024;
/// From this size on, a read costs more in copying than in calls.
pub const BULK_BYTES: usize = 32 * 1024;

const _: () = assert!(MAX_UNCONSUMED_BYTES + BULK_BYTES <= BUFFER_BYTES);

pub struct ThreadContext<P> {
    pub protocol: P,
    pub scratch: Scratch,
    /// What every read goes into.
    pub buffer: Pages,
    /// Made when it is first needed, and not tried again if that fails.
    pub splice_pipe: Option<Result<SplicePipe>>,
    pub idle_timeout: Option<Duration>,
    closed_clients: RateLimitedLog,
    /// The last client whose read was of [`BULK_BYTES`] or more.
    last_bulk_client: Option<Fd>,
    has_several_bulk_clients: bool,
}

impl<P: Clone> ThreadContext<P> {
    pub fn new(
        protocol: P,
        counters: Counters,
        idle_timeout: Option<Duration>,
        reporter: Reporter,
    ) -> Result<Self> {
        Ok(Self {
            protocol,
            scratch: Scratch::new(counters),
            buffer: Pages::new(BUFFER_BYTES)?,
            splice_pipe: None,
            idle_timeout,
            closed_clients: RateLimitedLog::new(reporter),
            last_bulk_client: None,
            has_several_bulk_clients: false,
        })
    }

    /// A context for another thread.
    pub fn try_clone(&self) -> Result<Self> {
        let reporter = self.closed_clients.reporter;
        Self::new(self.protocol.clone(), self.scratch.counters, self.idle_timeout, reporter)
    }

    /// Call it after taking `count` bytes of `client`'s from the kernel.
    #[inline]
    pub fn on_read(&mut self, client: Fd, count: usize) {
        self.scratch.read_id += 1;
        if count >= BULK_BYTES {
            let earlier = self.last_bulk_client.replace(client);
            self.has_several_bulk_clients |= earlier != Some(client);
        }
    }

    /// Reports why a client is being closed, if the cause is a limit of ours and not the network.
    #[cold]
    pub fn report_client_error(&mut self, error: Errno) {
        match error {
            Errno::ENOMEM => self.closed_clients.closed_client("out of memory", ""),
            Errno::E2BIG => self.closed_clients.closed_client(
                format_args!(
                    "its request is over {MAX_UNCONSUMED_BYTES} bytes and still not whole"
                ),
                "",
            ),
            _ => {}
        }
    }

    /// An event loop calls this before each wait.
    pub fn end_turn(&mut self, spin: &mut Spin) {
        self.scratch.shrink();
        // Several bulk streams keep their sender busy whether we spin or not. Staying awake would
        // only have us take each segment alone, where a sleep lets them gather.
        if core::mem::take(&mut self.has_several_bulk_clients) {
            spin.cool_down();
        }
    }
}
