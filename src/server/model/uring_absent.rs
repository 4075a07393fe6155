//! io_uring, on a system that has none.

use alloc::string::String;

use super::Model;
use crate::server::instance::Instance;

pub const FASTEST_MODEL: Model = Model::EpollLt;

/// It has no values, so [`run`] can never be called.
pub enum Ring {}

pub fn open() -> Result<Ring, String> {
    Err("io_uring exists only on Linux".into())
}

pub fn run<P>(_: &mut Instance<'_, P>, ring: Ring) -> rawloop_platform::Result<()> {
    match ring {}
}
