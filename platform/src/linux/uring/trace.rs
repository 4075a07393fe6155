//! io_uring as `--trace` shows it. strace sees only the calls; here the rings' entries show too.

use core::fmt::{self, Display, Formatter, from_fn};
use core::ptr::with_exposed_provenance;

use linux_raw_sys::io_uring::{io_uring_op as Opcode, io_uring_register_op as Register};

use super::queues::{Cqe, Sqe};
use super::user_data::Operation;
use super::{CompletionKind, abi};
use crate::os::trace::SEND_FLAGS;
use crate::poll::PollFlags;
use crate::timeout::Timespec;
use crate::trace::show::{Call, Names, data, flags, named, timeout, typed_flags};

/// Constants of io_uring's, each with its name less the common beginning.
macro_rules! short_names {
    ($prefix:literal: $($constant:path),* $(,)?) => {
        &[$(($constant as u32, stringify!($constant).split_at($prefix.len()).1)),*]
    };
}

const SETUP_FLAGS: Names = short_names!("abi::IORING_SETUP_":
    abi::IORING_SETUP_CQSIZE,
    abi::IORING_SETUP_SUBMIT_ALL,
    abi::IORING_SETUP_TASKRUN_FLAG,
    abi::IORING_SETUP_SINGLE_ISSUER,
    abi::IORING_SETUP_DEFER_TASKRUN,
);
const REGISTRATIONS: Names = short_names!("Register::IORING_":
    Register::IORING_REGISTER_RING_FDS,
    Register::IORING_UNREGISTER_RING_FDS,
    Register::IORING_REGISTER_PBUF_RING,
    Register::IORING_REGISTER_SYNC_CANCEL,
);
const OPCODES: Names = short_names!("Opcode::IORING_OP_":
    Opcode::IORING_OP_ACCEPT,
    Opcode::IORING_OP_RECV,
    Opcode::IORING_OP_SEND,
    Opcode::IORING_OP_POLL_ADD,
    Opcode::IORING_OP_ASYNC_CANCEL,
    Opcode::IORING_OP_CLOSE,
);

pub(crate) fn arguments(call: &Call, out: &mut Formatter<'_>) -> Option<fmt::Result> {
    // SAFETY: each arm reads the arguments as the types that its call takes.
    Some(unsafe {
        match call.name {
            "io_uring_setup" => {
                let asked = call.array::<abi::io_uring_params>(1, 1)[0].flags;
                write!(out, "{} entries, {}", call.int(0), flags(asked, SETUP_FLAGS))
            }
            "io_uring_register" => {
                write!(out, "{}, {}", call.int(0), named(call.bits(1), REGISTRATIONS))
            }
            "io_uring_enter" => {
                let extra = call.value::<abi::io_uring_getevents_arg>(4);
                let limit = extra.map(|extra| {
                    (*with_exposed_provenance::<Timespec>(extra.ts as usize)).duration()
                });
                let limit = limit.or((call.int(2) == 0).then_some(core::time::Duration::ZERO));
                write!(out, "submit {}, wait for {}, {}", call.int(1), call.int(2), timeout(limit))
            }
            _ => return None,
        }
    })
}

/// An entry whose `user_data` is the caller's own, and so says nothing to us.
pub(super) fn raw_submission(entry: Sqe) -> impl Display {
    from_fn(move |out| {
        let Sqe { opcode, fd, len, user_data, .. } = entry;
        let opcode = named(opcode.into(), OPCODES);
        write!(out, "  submit {opcode} fd {fd}, len {len}, user_data {user_data}")
    })
}

pub(super) fn raw_completion(cqe: Cqe) -> impl Display {
    from_fn(move |out| {
        write!(out, "  complete user_data {} = ", cqe.user_data)?;
        match crate::os::decode(cqe.res as usize) {
            Ok(result) => write!(out, "{result}"),
            Err(error) => write!(out, "{error:?}"),
        }
    })
}

/// `sent` is the bytes of a send.
pub(super) fn submission(entry: Sqe, sent: &[u8]) -> impl Display {
    from_fn(move |out| {
        write!(out, "  submit {}", named(entry.opcode.into(), OPCODES))?;
        let multishot = if entry.ioprio == 0 { "" } else { ", multishot" };
        match Operation::decode(entry.user_data).0 {
            Operation::Accept => write!(out, " fd {}{multishot}", entry.fd),
            Operation::Recv => {
                write!(out, " fd {}{multishot}, into a provided buffer", entry.fd)
            }
            Operation::Poll => write!(
                out,
                " fd {}, {}",
                entry.fd,
                typed_flags(PollFlags::from_bits_retain(entry.op_flags as u16))
            ),
            Operation::Send => {
                let flags = flags(entry.op_flags, SEND_FLAGS);
                write!(
                    out,
                    " fd {}, {}, {}, {flags}, silent on success",
                    entry.fd,
                    data(sent),
                    sent.len()
                )
            }
            Operation::Ignored if entry.fd >= 0 => write!(out, " fd {}", entry.fd),
            Operation::Ignored => {
                let (operation, tag) = Operation::decode(entry.addr);
                write!(out, " the {operation:?} of fd {}", tag.fd)
            }
        }
    })
}

pub(super) fn completion(completion: &super::Completion<'_>, cqe: Option<Cqe>) -> impl Display {
    from_fn(move |out| {
        let fd = completion.tag.fd;
        match &completion.kind {
            CompletionKind::Accepted(Ok(client)) => {
                write!(out, "  complete ACCEPT fd {fd} = {}", client.fd())
            }
            CompletionKind::Accepted(Err(error)) => {
                write!(out, "  complete ACCEPT fd {fd} = {error:?}")
            }
            CompletionKind::Received(Ok([])) => {
                write!(out, "  complete RECV fd {fd} = 0: end of input")
            }
            CompletionKind::Received(Ok(bytes)) => {
                write!(out, "  complete RECV fd {fd} = {}: {}", bytes.len(), data(bytes))
            }
            CompletionKind::Received(Err(error)) => {
                write!(out, "  complete RECV fd {fd} = {error:?}")
            }
            CompletionKind::Ready => write!(out, "  complete POLL_ADD fd {fd}"),
            CompletionKind::Unsent(Ok(rest)) => {
                write!(out, "  complete SEND fd {fd}: no room for {} bytes", rest.len())
            }
            CompletionKind::Unsent(Err(error)) => {
                write!(out, "  complete SEND fd {fd} = {error:?}")
            }
        }?;
        if let Some(id) = cqe.and_then(|cqe| cqe.buffer()) {
            write!(out, " in buffer {id}")?;
        }
        out.write_str(if completion.more { ", more to come" } else { "" })
    })
}
