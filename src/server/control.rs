//! The one descriptor that an event loop watches beside its listener and its clients.

use rawloop_platform::Fd;
use rawloop_platform::socket::Stream;

use super::console::Console;
use crate::stop;

/// Where a loop's orders come from. It must be watched level-triggered.
pub enum Control {
    /// The keyboard, for `--stdin`.
    Console(Console),
    /// A worker's end of a socket pair whose other end only its parent holds. Nothing is ever sent,
    /// so it becomes readable only when the parent has closed that end, or has died.
    ParentPipe(Stream),
}

impl Control {
    pub fn fd(&self) -> Fd {
        match self {
            Self::Console(console) => console.fd(),
            Self::ParentPipe(pipe) => pipe.fd(),
        }
    }

    /// False at end of input, after which the descriptor stays ready and must leave the wait set.
    pub fn on_readable(&mut self) -> bool {
        match self {
            Self::Console(console) => console.on_readable(),
            Self::ParentPipe(_) => {
                stop::request();
                false
            }
        }
    }
}
