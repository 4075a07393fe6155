//! The load generator, and what `rawloop bench` builds on it. Each part uses only those above it.
//!
//! | Part | Its job |
//! |---|---|
//! | `generator` | load one server from one process, and check every byte |
//! | `harness` | start servers and generators, measure them, and repeat over targets and loads |
//! | `check` | play awkward clients, to tell whether an echo server is right |
//! | `report` | show the results as a table, as JSON or as a page of charts |
//!
//! The generator is public, for benchmarks against other servers:
//!
//! ```no_run
//! use core::time::Duration;
//! use rawloop::load::{Address, Clients, Exchange, RunLimit, Workload};
//!
//! let workload = Workload { active: 10, ..Workload::new(1000) };
//! let server = Address::Ip("127.0.0.1:15213".parse()?);
//! let mut clients = Clients::open(server, &Exchange::Echo, workload)?;
//! for _ in 0..15 {
//!     let slice = clients.run(RunLimit::slice(Duration::from_millis(100)))?;
//!     assert_eq!(slice.first_failure, None);
//!     println!("{} lines, p99 {:?}", slice.replies, slice.latencies.percentile(99.0));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod check;
pub(crate) mod generator;
pub(crate) mod harness;
pub(crate) mod report;

pub use rawloop_platform::inspect::{Footprint, family_cpu, family_footprint};
pub use rawloop_platform::limits::raise_descriptor_limit;
pub use rawloop_platform::process::Pid;
pub use rawloop_platform::socket::Address;

pub use self::generator::{
    Clients, Disconnect, ErrorKind, Exchange, Failure, FailureKind, Histogram, HttpRequest,
    LoadError, Measurement, RunLimit, Workload,
};
pub(crate) use self::harness::server_event::ServerEvent;
