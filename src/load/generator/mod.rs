//! Loading one echo server from one process, and checking every byte that comes back.
//!
//! A [`Workload`] says who connects and how they talk. [`Clients`] holds their connections, and a
//! [`run`] drives them for a while.

mod client;
mod clients;
mod connect;
mod error;
mod histogram;
mod payload;
mod run;
mod workload;

pub use self::clients::Clients;
pub(super) use self::error::cannot;
pub use self::error::{ErrorKind, LoadError};
pub use self::histogram::Histogram;
pub use self::run::Measurement;
pub use self::workload::{Disconnect, RunLimit, Workload};
