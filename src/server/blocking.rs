//! Serving one client to its end, asleep in the kernel whenever it has nothing to say.
//!
//! This is all that the iterative, process and thread models do. They differ only in who calls it.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::Mode;
use rawloop_platform::signal::Signal;
use rawloop_platform::socket::Stream;

use super::connection::{Connection, Step};
use super::counters::Counter;
use super::idle::IdleDeadline;
use super::job::{AfterJob, Job, JobContext, JobPermit, Work};
use super::protocol::Protocol;
use super::thread_context::ThreadContext;
use crate::stop;

// The end of a job's connection holds a whole thread or process, so it is always limited.
/// Its idle timeout, if the server has none.
const TIMEOUT_AFTER_JOB: Duration = Duration::from_secs(30);
/// How long a silent client has to close its side after we have closed ours.
const LINGER_AFTER_JOB: Duration = Duration::from_secs(2);

pub fn serve<P: Protocol>(socket: Stream, context: &mut ThreadContext<P>) {
    context.scratch.flushes_log_first = true;
    match Connection::open(&socket, context) {
        Ok(mut connection) => match drive(&mut connection, &socket, context, None) {
            // A stop is not the client leaving, and no event loop tells the protocol of one.
            None if stop::is_requested() => {}
            None => connection.on_close(&socket, context),
            Some((job, input)) => run_job(&socket, job.work, Some(job.permit), &input, context),
        },
        Err(error) => context.report_client_error(error),
    }
    context.scratch.log.flush();
    context.scratch.counters.add(Counter::Closed, 1);
}

/// Steps `connection` until it is over, or goes to a job with the input that is left. A lingering
/// close ends after a silence of `max_linger`.
fn drive<P: Protocol>(
    connection: &mut Connection<P>,
    socket: &Stream,
    context: &mut ThreadContext<P>,
    max_linger: Option<Duration>,
) -> Option<(Job, Vec<u8>)> {
    // A blocking call has no deadline, so with a timeout the sleeping is done in `poll` instead.
    let has_timeout = context.idle_timeout.is_some();
    if has_timeout && socket.set_mode(Mode::NonBlocking).is_err() {
        return None;
    }
    let mut deadline = IdleDeadline::after(context.idle_timeout);
    while !stop::is_requested() {
        // Without a timeout, this sleeps in `recv` or `send`.
        let step = connection.step(socket, context, &mut deadline);
        context.scratch.log.flush();
        match step {
            Step::Finished => break,
            Step::HandOff(job, input) => return Some((job, input)),
            Step::Again if !has_timeout => continue,
            Step::Again | Step::Blocked => {}
        }

        // With one, sleep here. However the wait ends, the next step finds out why.
        let linger = max_linger.filter(|_| connection.is_lingering());
        let timeout = deadline.remaining().into_iter().chain(linger).min();
        let is_ready = socket.wait_for(connection.interest(), timeout) == Ok(true);
        if linger.is_some() && !is_ready {
            break;
        }
    }
    None
}

/// Does a job's `work` on this thread, releases `permit`, and ends the connection as the work says.
#[cold]
pub fn run_job<P: Protocol>(
    socket: &Stream,
    work: Work,
    permit: Option<JobPermit>,
    input: &[u8],
    context: &mut ThreadContext<P>,
) {
    // A job that starts a program waits for it by its pid, so no handler may reap it first.
    let _ = Signal::SIGCHLD.reset();
    let counters = context.scratch.counters;
    let after = work(JobContext { socket, input, log: &mut context.scratch.log, counters });
    drop(permit);
    context.scratch.log.flush();
    let file = match after {
        AfterJob::CloseNow => return,
        AfterJob::Close => None,
        AfterJob::SendFile(part) => Some(part),
    };
    let idle_timeout = context.idle_timeout;
    context.idle_timeout = idle_timeout.or(Some(TIMEOUT_AFTER_JOB));
    drive(&mut Connection::closing(file), socket, context, Some(LINGER_AFTER_JOB));
    context.idle_timeout = idle_timeout;
}
