//! Why a run has no score.

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display};

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server sent bytes that it was not sent.
    WrongReply,
    /// It refused a connection, or closed one.
    Dropped,
    /// It kept a client waiting for longer than [`Workload::timeout`](super::Workload::timeout).
    Stalled,
    /// This machine has no more ports or sockets.
    Shortage,
    /// Something else failed in the generator itself.
    Internal,
}

/// Why a run has no score, as one line for a person.
#[derive(Clone, Debug)]
pub struct LoadError {
    /// What kind of thing it was.
    pub kind: ErrorKind,
    /// What was seen.
    pub message: String,
}

impl ErrorKind {
    #[cold]
    pub(crate) fn because(self, message: impl Display) -> LoadError {
        LoadError { kind: self, message: format!("{message}") }
    }
}

/// For a call of the generator's own that failed.
pub fn cannot<E: Display>(action: &str) -> impl FnOnce(E) -> LoadError {
    move |error| ErrorKind::Internal.because(format_args!("cannot {action}: {error}"))
}

impl Display for LoadError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl core::error::Error for LoadError {}
