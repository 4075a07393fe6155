//! The requests gathered during a turn. The kernel starts them in the order they were made.

use alloc::vec::Vec;
use core::ops::Range;

use linux_raw_sys::io_uring::io_uring_op as Opcode;

use super::queues::Sqe;
use super::{abi, buffers};
use crate::kernel::Argument;
use crate::os::abi::{MSG_DONTWAIT, MSG_NOSIGNAL, MSG_WAITALL};
use crate::os::fd::creation_flags;
use crate::poll::{Interest, PollFd};
use crate::{Errno, Fd, Mode, OwnedFd, Result};

/// Whose request it is. A completion can arrive after its descriptor has been closed and the number
/// given to another; the generation tells the two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    /// The descriptor that the request works on.
    pub fd: Fd,
    /// Any number that the descriptor's earlier owners did not use.
    pub generation: u16,
}

/// What a completion answers. It travels with the tag in `user_data`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    /// A cancel or a close, whose failure leaves nothing to do.
    Unheeded,
    Accept,
    Receive,
    Poll,
    /// Its tag's `fd` is an index into [`Requests::sends`].
    Send,
}

impl Operation {
    fn encode(self, tag: Tag) -> u64 {
        (self as u64) << 48 | u64::from(tag.generation) << 32 | tag.fd.raw() as u64
    }

    pub(crate) fn decode(user_data: u64) -> (Self, Tag) {
        let all = [Self::Unheeded, Self::Accept, Self::Receive, Self::Poll, Self::Send];
        let tag = Tag { fd: Fd::from_raw(user_data as i32), generation: (user_data >> 32) as u16 };
        (all[(user_data >> 48) as usize], tag)
    }
}

/// What to submit in the next [`Ring::turn`](super::Ring::turn).
#[derive(Default)]
pub struct Requests {
    entries: Vec<Sqe>,
    /// The bytes of every send. Until they are submitted, entries hold offsets into this.
    outgoing: Vec<u8>,
    sends: Vec<(Tag, Range<usize>)>,
}

/// What one turn's sends needed beyond this goes back to the allocator.
const MAX_KEPT_BYTES: usize = 4 * 1024 * 1024;

const SILENT_SUCCESS: u8 = 1 << abi::io_uring_sqe_flags_bit::IOSQE_CQE_SKIP_SUCCESS_BIT as u8;
const PICK_BUFFER: u8 = 1 << abi::io_uring_sqe_flags_bit::IOSQE_BUFFER_SELECT_BIT as u8;

impl Requests {
    fn push(&mut self, opcode: Opcode, fd: Fd, user_data: u64) -> &mut Sqe {
        let index = self.entries.len();
        self.entries.push(Sqe { opcode: opcode as u8, fd: fd.raw(), user_data, ..Sqe::default() });
        &mut self.entries[index]
    }

    /// Accepts one connection or, as a multishot request, every one that comes.
    pub fn accept(&mut self, listener: Tag, multishot: bool) {
        let name = Operation::Accept.encode(listener);
        let entry = self.push(Opcode::IORING_OP_ACCEPT, listener.fd, name);
        entry.call_flags = creation_flags(Mode::NonBlocking);
        entry.variant = if multishot { abi::IORING_ACCEPT_MULTISHOT as u16 } else { 0 };
    }

    /// Receives whatever comes, into the ring's buffers, until it is cancelled or input ends.
    pub fn receive(&mut self, socket: Tag) {
        let entry = self.push(Opcode::IORING_OP_RECV, socket.fd, Operation::Receive.encode(socket));
        (entry.flags, entry.buffer_group) = (PICK_BUFFER, buffers::GROUP);
        entry.variant = abi::IORING_RECV_MULTISHOT as u16;
    }

    /// Sends a copy of `bytes`. Make at most one send per socket and turn: were the first cut
    /// short, a second could still find room and overtake the rest of it.
    pub fn send(&mut self, socket: Tag, bytes: &[u8]) -> Result<()> {
        let (start, fd) = (self.outgoing.len(), Fd::from_raw(self.sends.len() as i32));
        crate::memory::try_extend(&mut self.outgoing, bytes)?;
        self.sends.push((socket, start..self.outgoing.len()));
        let name = Operation::Send.encode(Tag { fd, generation: 0 });
        let entry = self.push(Opcode::IORING_OP_SEND, socket.fd, name);
        (entry.address, entry.length) = (start as u64, bytes.len() as u32);
        // DONTWAIT ends the send within the submitting call. WAITALL makes a short one count as a
        // failure, so that it is reported although successes are not.
        (entry.flags, entry.call_flags) =
            (SILENT_SUCCESS, MSG_DONTWAIT | MSG_WAITALL | MSG_NOSIGNAL);
        Ok(())
    }

    /// Reports once when the descriptor is ready.
    pub fn poll(&mut self, target: Tag, interest: Interest) {
        let entry =
            self.push(Opcode::IORING_OP_POLL_ADD, target.fd, Operation::Poll.encode(target));
        entry.call_flags = PollFd::new(target.fd, interest).events.bits().into();
    }

    /// Ends the socket's receive, which then completes one last time.
    pub fn cancel_receive(&mut self, socket: Tag) {
        self.cancel(Operation::Receive.encode(socket));
    }

    /// Ends the descriptor's poll, which then completes.
    pub fn cancel_poll(&mut self, target: Tag) {
        self.cancel(Operation::Poll.encode(target));
    }

    fn cancel(&mut self, name: u64) {
        let entry = self.push(Opcode::IORING_OP_ASYNC_CANCEL, Fd::from_raw(-1), 0);
        (entry.flags, entry.address) = (SILENT_SUCCESS, name);
    }

    /// Closes a descriptor after the requests made so far. This cancels none of them: an active one
    /// keeps the socket itself open.
    pub fn close(&mut self, fd: OwnedFd) {
        self.push(Opcode::IORING_OP_CLOSE, fd.release(), 0).flags = SILENT_SUCCESS;
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Sqe> {
        self.entries.iter().copied().map(|mut entry| {
            let mut sent = &[][..];
            if entry.opcode == Opcode::IORING_OP_SEND as u8 {
                sent = &self.outgoing[entry.address as usize..][..entry.length as usize];
                entry.address = sent.word() as u64;
            }
            crate::trace::note(super::trace::submission(entry, sent));
            entry
        })
    }

    /// The owner of the send at `index`, and what is left of it.
    pub(super) fn unsent(&self, index: Tag, sent: Result<usize>) -> (Tag, Result<Vec<u8>>) {
        let (tag, range) = self.sends[index.fd.index()].clone();
        let sent = if sent == Err(Errno::EAGAIN) { Ok(0) } else { sent };
        (tag, sent.and_then(|sent| crate::memory::try_copy(&self.outgoing[range][sent..])))
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.outgoing.clear();
        self.outgoing.shrink_to(MAX_KEPT_BYTES);
        self.sends.clear();
    }
}
