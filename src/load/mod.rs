//! The load generator, and what `rawloop bench` builds on it.
//!
//! | Modules | Their job |
//! |---|---|
//! | `clients`, `run`, `client`, `dial`, `tape` | load one server from one process, and check every byte |
//! | `trial`, `subject`, `crew`, `wards` | start a server and the generators, measure, and clean up |
//! | `series`, `tour`, `score` | repeat that over models, loads and rounds |
//! | `table`, `json`, `report`, `chart`, `progress` | show it |
//!
//! The first row is public, for benchmarks against other servers:
//!
//! ```no_run
//! use core::time::Duration;
//! use rawloop::load::{Clients, Extent, Shape};
//!
//! let shape = Shape { active: 10, ..Shape::new(1000) };
//! let mut clients = Clients::open("127.0.0.1:15213".parse()?, shape)?;
//! for _ in 0..15 {
//!     let slice = clients.run(Extent::slice(Duration::from_millis(100)))?;
//!     println!("{} lines, p99 {:?}", slice.lines, slice.latencies.percentile(99));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chart;
mod client;
mod clients;
mod crew;
mod dial;
mod histogram;
pub(crate) mod json;
mod progress;
pub(crate) mod report;
mod run;
pub(crate) mod score;
pub(crate) mod series;
mod shape;
pub(crate) mod subject;
pub(crate) mod table;
mod tape;
pub(crate) mod tour;
pub(crate) mod trial;
mod trouble;
mod wards;

pub use rawloop_platform::inspect::{Footprint, family_cpu, family_footprint};
pub use rawloop_platform::limits::raise_descriptor_limit;
pub use rawloop_platform::process::Pid;

pub use self::clients::{Clients, Outcome};
pub use self::histogram::Histogram;
pub use self::shape::{Extent, Leave, Shape};
pub use self::trouble::{Blame, Trouble};
