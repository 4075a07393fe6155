//! io_uring, on a system that has none.

use alloc::string::String;

use super::Model;
use super::server::Server;

pub const BEST_MODEL: Model = Model::Level;

/// There is no such thing.
pub enum Ring {}

pub fn open() -> Result<Ring, String> {
    Err("io_uring exists only on Linux".into())
}

pub fn run(_: &mut Server, ring: Ring) -> rawloop_platform::Result<()> {
    match ring {}
}
