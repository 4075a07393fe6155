//! Why a server or a command gave up, as one line for a person.

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display};

pub type Result<T> = core::result::Result<T, Error>;

/// Why a server could not start, or could not go on. Its text names the cause and, where there is
/// one, the way out.
#[derive(Debug)]
pub struct Error {
    message: String,
    is_usage: bool,
}

impl Error {
    /// The work could not be done.
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: format!("{message}"), is_usage: false }
    }

    /// The command line or the settings were wrong.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { is_usage: true, ..Self::new(message) }
    }

    /// Whether what was asked for makes no sense, so that trying again cannot help.
    pub fn is_usage(&self) -> bool {
        self.is_usage
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl core::error::Error for Error {}

/// Turns any error into an [`Error`] by saying what it prevented.
pub trait Context<T> {
    /// The message reads `cannot {action}: {error}`.
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for core::result::Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format_args!("cannot {action}: {error}")))
    }
}
