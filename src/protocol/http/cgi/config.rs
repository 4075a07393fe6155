//! What all the scripts of a server share: their limits, and our part of their environment.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;

use rawloop_platform::limits::DescriptorLimit;
use rawloop_platform::memory;

use super::environment;
use crate::protocol::http::status::{Result, Status};

const MAX_SCRIPTS: u64 = 64;

pub struct CgiConfig {
    pub(super) time_limit: Duration,
    /// The part of our environment that scripts get.
    pub(super) inherited: Vec<CString>,
    pub(super) descriptor_limit: DescriptorLimit,
    /// How many permits are out, over all threads and processes.
    permits: &'static AtomicU64,
}

/// The right to hold a body and run a script.
pub struct Permit(&'static AtomicU64);

impl CgiConfig {
    /// Call it before the limit on descriptors is raised.
    pub fn new(time_limit: Duration, environment: &[&CStr]) -> rawloop_platform::Result<Self> {
        Ok(Self {
            time_limit,
            inherited: environment::inherited(environment),
            descriptor_limit: DescriptorLimit::current()?,
            permits: &memory::shared_counters(1)?[0],
        })
    }

    pub(super) fn take_permit(&self) -> Result<Permit> {
        let one_more = |count| (count < MAX_SCRIPTS).then_some(count + 1);
        match self.permits.fetch_update(Relaxed, Relaxed, one_more) {
            Ok(_) => Ok(Permit(self.permits)),
            Err(_) => Err(Status::UNAVAILABLE.because("64 scripts are running already.")),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
