//! What a trial loads, with what, and why it may have no score.

use alloc::format;
use alloc::string::String;
use core::fmt::Display;
use core::net::SocketAddr;
use core::time::Duration;

use crate::load::generator::Workload;
use crate::server::Model;

/// What is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Model(Model),
    /// What `servers` runs when no model is named.
    Tuned,
    /// Somebody else's server.
    Remote(SocketAddr),
}

impl Target {
    pub fn model(self) -> Option<Model> {
        if let Self::Model(model) = self { Some(model) } else { None }
    }

    /// Whether a client that stays keeps others from being served.
    pub fn is_bounded(self) -> bool {
        matches!(self.model(), Some(Model::Iterative | Model::Pool))
    }

    pub fn name(self) -> String {
        match self {
            Self::Model(model) => format!("{model}"),
            Self::Tuned => "tuned".into(),
            Self::Remote(address) => format!("{address}"),
        }
    }
}

/// A workload, and when its clients stop.
#[derive(Clone, Copy)]
pub struct Load {
    pub workload: Workload,
    pub lines: Option<u64>,
    pub time: Option<Duration>,
}

/// Why there is no score.
///
/// A server that cannot take a load and says so, or whose design is the reason, has reached a
/// *limit*, and that is a result. Anything else without a score is a *fault*.
pub struct SkipReason {
    pub why: String,
    pub is_fault: bool,
}

impl SkipReason {
    pub fn limit(why: impl Display) -> Self {
        Self { why: format!("{why}"), is_fault: false }
    }

    pub fn fault(why: impl Display) -> Self {
        Self { is_fault: true, ..Self::limit(why) }
    }
}
