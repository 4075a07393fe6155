//! Serving one client to its end, asleep in the kernel whenever it has nothing to say.
//!
//! This is all that the iterative, process and thread models do. They differ only in who calls it.

use core::time::Duration;

use rawloop_platform::signal::Signal;
use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Mode, stop};

use super::connection::{Connection, Step};
use super::handler::Handler;
use crate::tally::Count;

pub fn serve(socket: Stream, handler: &mut Handler, idle_timeout: Option<Duration>) {
    // A blocking call has no deadline, so with a timeout the sleeping is done in `poll` instead.
    if idle_timeout.is_none() || socket.set_mode(Mode::NonBlocking).is_ok() {
        converse(&socket, handler, idle_timeout);
    }
    handler.log.flush();
    handler.tally.add(Count::Departures, 1);
}

fn converse(socket: &Stream, handler: &mut Handler, idle_timeout: Option<Duration>) {
    let fresh_deadline = || idle_timeout.map(|timeout| Instant::now() + timeout);
    let (mut connection, mut deadline) = (Connection::blocking(), fresh_deadline());
    while !stop::is_requested() {
        let step = if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            connection.last_step(socket, handler)
        } else {
            connection.step(socket, handler)
        };
        handler.log.flush();
        if connection.take_progress() {
            deadline = fresh_deadline();
        }
        let time_left = deadline.map(Instant::remaining);
        match step {
            Step::Finished => return,
            Step::HandOff(job, input) => {
                // A job that starts a program waits for it by name, so no handler may reap it.
                let _ = Signal::SIGCHLD.reset();
                return job(socket, &input, &mut handler.log);
            }

            Step::Again if time_left.is_none() => {}
            // However the wait ends, the next step finds out why.
            Step::Again | Step::Blocked => drop(socket.wait_for(connection.wants(), time_left)),
        }
    }
}
