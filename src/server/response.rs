//! Calling a protocol on one batch of input, and collecting what it wants done.

use alloc::boxed::Box;

use rawloop_platform::{Errno, Result};

use super::job::Job;
use super::protocol::{NextAction, Protocol};
use super::session::{FilePart, Session};

/// The most input that a protocol may leave while it waits for more. A longer request has to be
/// consumed in parts.
pub const MAX_UNCONSUMED_BYTES: usize = 128 * 1024;

/// A pipeline is answered this much at a time, so that a few bytes cannot ask for unbounded memory.
const MAX_BATCH_BYTES: usize = 128 * 1024;

/// What a protocol has made of some input.
pub struct Response<'a> {
    pub reply: &'a [u8],
    /// To be sent after `reply`.
    pub file: Option<FilePart>,
    pub after: AfterSend,
    pub unconsumed: &'a [u8],
    /// Whether the idle timeout restarts.
    pub is_progress: bool,
    pub may_splice: bool,
    /// Whether the reply waits for a sleep that the model has yet to do.
    pub must_wait: bool,
}

/// What a connection does when it has nothing left to send.
#[derive(Default)]
pub enum AfterSend {
    /// Wait for more input.
    #[default]
    Read,
    /// Call the protocol again, on the input that is left.
    Resume,
    /// Send a FIN, and then [`Discard`](Self::Discard).
    ShutDown,
    /// Read and drop input until the client closes. This is the *lingering close*.
    Discard,
    Close,
    HandOff(Box<Job>),
}

impl<'a> Response<'a> {
    /// The protocol's opening move.
    #[inline]
    pub fn to_connect<P: Protocol>(
        protocol: &mut P,
        state: &mut P::State,
        mut session: Session<'a>,
    ) -> Result<Self> {
        let action = protocol.on_connect(state, &mut session);
        Self::new(session, action, false)
    }

    /// Calls the protocol until it needs more input, ends the connection, or has filled a batch.
    #[inline]
    pub fn to_input<P: Protocol>(
        protocol: &mut P,
        state: &mut P::State,
        mut session: Session<'a>,
    ) -> Result<Self> {
        loop {
            let bytes_before = session.input().len();
            let action = protocol.on_input(state, &mut session);
            let bytes_left = session.input().len();

            let has_consumed = bytes_left < bytes_before;
            let has_more_to_see = has_consumed && (bytes_left > 0 || session.has_input_ended);
            let continues = matches!(action, NextAction::Continue | NextAction::Splice);
            if !continues || !has_more_to_see || session.is_reply_full(MAX_BATCH_BYTES) {
                return Self::new(session, action, has_more_to_see);
            }
        }
    }

    #[inline(always)]
    fn new(session: Session<'a>, action: NextAction, has_more_to_see: bool) -> Result<Self> {
        let unconsumed = session.input();
        let is_progress = session.is_active;
        let may_splice = matches!(action, NextAction::Splice) && unconsumed.is_empty();
        let after = match action {
            NextAction::HandOff(job) => AfterSend::HandOff(Box::new(job)),
            NextAction::Resume => AfterSend::Resume,
            NextAction::CloseNow => AfterSend::Close,
            NextAction::Close if session.has_input_ended => AfterSend::Close,
            NextAction::Close => AfterSend::ShutDown,
            NextAction::Continue | NextAction::Splice => {
                if has_more_to_see {
                    AfterSend::Resume
                } else if session.has_input_ended {
                    AfterSend::Close
                } else if unconsumed.len() <= MAX_UNCONSUMED_BYTES {
                    AfterSend::Read
                } else {
                    return Err(Errno::E2BIG);
                }
            }
        };
        // Nobody will look at the input of a connection that is ending.
        let is_ending = matches!(after, AfterSend::Close | AfterSend::ShutDown);
        let unconsumed = if is_ending { &[] } else { unconsumed };
        let must_wait = session.owes_sleep();
        let (reply, file) = session.into_reply()?;
        Ok(Self { reply, file, after, unconsumed, is_progress, may_splice, must_wait })
    }
}
