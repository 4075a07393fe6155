//! Why a command gave up, as one line for a person.

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display};

use rawloop_platform::process::ExitCode;

/// What a command gives.
pub type Result<T> = core::result::Result<T, Failure>;

/// A message that names the cause and, where there is one, the way out.
#[derive(Debug)]
pub struct Failure {
    message: String,
    code: ExitCode,
}

impl Failure {
    /// The work could not be done.
    pub fn new(message: impl Display) -> Self {
        Self { message: format!("{message}"), code: ExitCode::FAILURE }
    }

    /// The command line was wrong.
    pub fn usage(message: impl Display) -> Self {
        Self { code: ExitCode::USAGE, ..Self::new(message) }
    }

    /// What the process should exit with.
    pub fn code(&self) -> ExitCode {
        self.code
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// Turns an error into a [`Failure`] by saying what it prevented.
pub trait Context<T> {
    /// The message reads `cannot {action}: {error}`.
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for core::result::Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Failure::new(format_args!("cannot {action}: {error}")))
    }
}
