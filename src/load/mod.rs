//! The load generator.

mod client;
mod clients;
mod dial;
mod histogram;
mod run;
mod shape;
mod tape;
mod trouble;

pub use rawloop_platform::inspect::{Footprint, family_cpu, family_footprint};
pub use rawloop_platform::limits::raise_descriptor_limit;
pub use rawloop_platform::process::Pid;

pub use self::clients::{Clients, Outcome};
pub use self::histogram::Histogram;
pub use self::shape::{Extent, Leave, Shape};
pub use self::trouble::{Blame, Trouble};
