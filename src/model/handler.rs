//! What a thread lends to whichever connection it is serving, so that none needs its own.

use alloc::boxed::Box;

use rawloop_platform::memory::Pages;
use rawloop_platform::relay::Relay;
use rawloop_platform::{Fd, Result};

use crate::log::Log;
use crate::protocol::Protocol;
use crate::selector::Spin;
use crate::tally::Tally;

/// Bulk transfers stop getting faster at this size.
const READ_BYTES: usize = 256 * 1024;
/// From this size on, a read costs more in copying than in calls.
pub const BULK_BYTES: usize = 32 * 1024;

pub struct Handler {
    pub protocol: Box<dyn Protocol>,
    pub log: Log,
    pub tally: Tally,
    pub buffer: Pages,
    /// Made when it is first needed, and not tried again if that fails.
    pub relay: Option<Result<Relay>>,
    pub out_of_memory: crate::log::Complaint,
    last_in_bulk: Option<Fd>,
    has_several_in_bulk: bool,
}

impl Handler {
    pub fn new(protocol: Box<dyn Protocol>, tally: Tally) -> Result<Self> {
        Ok(Self {
            protocol,
            log: Log::default(),
            tally,
            buffer: Pages::new(READ_BYTES)?,
            relay: None,
            out_of_memory: Default::default(),
            last_in_bulk: None,
            has_several_in_bulk: false,
        })
    }

    /// A handler for another thread.
    pub fn duplicate(&self) -> Result<Self> {
        Self::new(self.protocol.duplicate(), self.tally)
    }

    pub fn note_read(&mut self, client: Fd, count: usize) {
        if count >= BULK_BYTES {
            let earlier = self.last_in_bulk.replace(client);
            self.has_several_in_bulk |= earlier != Some(client);
        }
    }

    /// An event loop calls this before each wait.
    ///
    /// Several bulk streams keep their sender busy whether we spin or not. Staying awake would only
    /// have us take each segment alone, where a sleep lets them gather.
    pub fn end_turn(&mut self, spin: &mut Spin) {
        self.log.flush();
        if core::mem::take(&mut self.has_several_in_bulk) {
            spin.cool_down();
        }
    }
}
