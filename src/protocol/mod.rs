//! What a server says: bytes in, things to send out.
//!
//! A protocol never touches the socket and keeps nothing per client. It is shown the bytes that it
//! has not consumed yet, and whatever it leaves is shown again with more behind it. That is why
//! every model can serve every protocol, and why an idle client costs no buffer.

pub mod echo;
pub mod http;

use alloc::boxed::Box;
use core::ops::Range;

use rawloop_platform::file::File;
use rawloop_platform::socket::Stream;

use crate::log::Log;
use crate::tally::Tally;

/// One loop's, thread's or process's copy of a protocol.
pub trait Protocol: Send {
    /// Answers as much of the input as it can in one go. What it leaves must stay bounded.
    fn serve<'a>(&'a mut self, input: Input<'a>, log: &mut Log) -> Answer<'a>;

    /// A copy for another thread.
    fn duplicate(&self) -> Box<dyn Protocol>;

    /// Told when bytes have been taken from the kernel. Whatever `serve` is shown until the next
    /// call was sent before this one.
    fn input_arrived(&mut self) {}

    /// Told that each client will be served by a fork of this.
    fn will_be_forked(&mut self) {}

    /// Whether bytes that complete nothing restart the idle timeout. If not, the timeout also ends
    /// a client that dribbles.
    fn is_patient(&self) -> bool {
        false
    }

    /// Whether every reply is just the input, so that the kernel may return it unseen.
    fn is_verbatim(&self) -> bool {
        false
    }

    /// Told that `count` bytes went back unseen.
    fn returned_unseen(&mut self, _count: usize, _client: Client<'_>, _log: &mut Log) {}
}

/// Who is being served.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    /// Only to be asked for its number and addresses.
    pub socket: &'a Stream,
    /// Where the bytes served are counted.
    pub tally: Tally,
}

/// What a client has sent that has not been consumed.
pub struct Input<'a> {
    pub client: Client<'a>,
    pub bytes: &'a [u8],
    /// The client will send no more, so the answer must not be [`Then::Read`].
    pub ended: bool,
}

/// What to do about some input, in this order.
pub struct Answer<'a> {
    /// How many bytes of the input have been dealt with.
    pub consumed: usize,
    /// Bytes to send, from the input or from the protocol's own buffer.
    pub reply: &'a [u8],
    /// A stretch of a file to send after them.
    pub file: Option<FilePart>,
    pub then: Then,
}

/// Bytes that the kernel sends straight from a file.
pub struct FilePart {
    pub file: File,
    pub range: Range<u64>,
}

/// What follows once an answer has been sent whole.
#[derive(Default)]
pub enum Then {
    /// Wait for more input.
    #[default]
    Read,
    /// Serve again: the input that is left may be enough.
    Serve,
    /// Close. The client must have no input on its way.
    Close,
    /// Send a FIN, and discard input until the client closes. Closing with input unread would send
    /// a reset, which can destroy the reply before the client has read it.
    Linger,
    /// Give the connection away.
    HandOff(Job),
}

/// Work that may block, and so gets a client to itself: on the spot in a blocking model, and in a
/// child process otherwise. It must use no descriptor that was open before, but the client's, which
/// may be in either mode. It is passed that and the unconsumed input.
pub type Job = Box<dyn FnOnce(&Stream, &[u8], &mut Log) + Send>;
