//! Why a run has no score.

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display};

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The server sent bytes that it was not sent.
    Wrong,
    /// It refused a connection, or closed one.
    Dropped,
    /// It kept a client waiting for longer than [`Shape::patience`](super::Shape::patience).
    Stalled,
    /// The generator itself ran out of something.
    Ours,
}

/// Why a run has no score, as one line for a person.
#[derive(Clone, Debug)]
pub struct Trouble {
    /// What kind of thing it was.
    pub blame: Blame,
    /// What was seen.
    pub message: String,
}

impl Blame {
    #[cold]
    pub(super) fn because(self, message: impl Display) -> Trouble {
        Trouble { blame: self, message: format!("{message}") }
    }
}

/// For a call of the generator's own that failed.
pub(super) fn cannot<E: Display>(action: &str) -> impl FnOnce(E) -> Trouble {
    move |error| Blame::Ours.because(format_args!("cannot {action}: {error}"))
}

impl Display for Trouble {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl core::error::Error for Trouble {}
