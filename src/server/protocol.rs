//! What a server says: bytes in, things to send out.

use super::job::Job;
use super::session::Session;

/// What a server says to its clients, with no I/O of its own.
///
/// Each thread or process that serves clients has its own clone, so a change to `self` is seen by
/// some clients and not by others. What belongs to one client goes in its [`State`](Self::State).
/// Under most models all clients share a thread, so these methods must not block.
pub trait Protocol: Clone + Send + 'static {
    /// What is kept for each client, from its connecting to its end.
    type State: Default + 'static;

    /// Called once for each client, before any input, for a protocol that speaks first.
    fn on_connect(&mut self, _state: &mut Self::State, _session: &mut Session<'_>) -> NextAction {
        NextAction::Continue
    }

    /// Called when input has come, and once more at its end. It should consume one request and
    /// write its reply, or consume nothing if the request is not whole yet.
    ///
    /// It is called again for as long as it consumes something. What it leaves is shown again when
    /// more has come behind it.
    fn on_input(&mut self, state: &mut Self::State, session: &mut Session<'_>) -> NextAction;

    /// Called just before a client's socket is closed, in good order or not. Nothing that is
    /// written here is sent. It is not called for a client that was handed to a [`Job`], and may
    /// not be for those that are still connected when the server stops.
    fn on_close(&mut self, _state: &mut Self::State, _session: &mut Session<'_>) {}
}

/// What happens to a connection once what has been written to it is sent.
#[derive(Debug)]
#[non_exhaustive]
pub enum NextAction {
    /// Go on. If the client's input has ended and nothing more can be consumed, close.
    Continue,
    /// Call [`on_input`](Protocol::on_input) again without waiting for input, after others have had
    /// their turn. This is how a long reply is made in parts, at the pace that the client reads.
    Resume,
    /// End the connection in good order: send a FIN, and discard input until the client closes.
    Close,
    /// Close without waiting. If input is unread or still on its way, the kernel answers it with a
    /// reset, which can destroy the reply before the client has read it.
    CloseNow,
    /// Give the connection to work that may block.
    HandOff(Job),
    /// As `Continue`, for a protocol whose reply is its input. On Linux the next input may be sent
    /// back by `splice`, without being copied; [`Session::spliced_bytes`] then tells of it.
    Splice,
}
