//! A task for each client: code that reads as if it blocked, on one thread that never does.
//!
//! This is the edge-triggered loop again, with the library's [`EventLoop`] keeping the books that
//! [`readiness`](super::readiness) keeps by hand. A task cannot borrow the [`Server`], so whatever
//! concerns that is passed up as [`News`] and seen to between turns.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::mem::replace;
use core::time::Duration;

use rawloop_platform::socket::Stream;
use rawloop_platform::time::Instant;
use rawloop_platform::{Fd, Result};

use super::connection::{Connection, Step};
use super::console::Console;
use super::door::Batch;
use super::handler::Handler;
use super::server::Server;
use crate::protocol::Job;
use crate::reactor::{EventLoop, Reactor, TcpStream};
use crate::selector::{Interest, Trigger};

/// What the tasks share.
struct Shared {
    reactor: Reactor,
    handler: RefCell<Handler>,
    idle_timeout: Option<Duration>,
    news: RefCell<Vec<News>>,
}

enum News {
    Knock,
    Typed(Fd),
    Left,
    HandOff(Stream, Job, Vec<u8>),
}

/// One client, from its first byte to its last.
async fn serve(shared: &Shared, stream: TcpStream) -> News {
    let idle_deadline = || shared.idle_timeout.map(|timeout| Instant::now() + timeout);
    let (mut connection, mut deadline) = (Connection::default(), idle_deadline());
    loop {
        let step = if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            connection.last_step(stream.socket(), &mut shared.handler.borrow_mut())
        } else {
            connection.step(stream.socket(), &mut shared.handler.borrow_mut())
        };
        let is_blocked = match step {
            Step::Again => false,
            Step::Blocked => true,
            Step::Finished => return News::Left,
            Step::HandOff(job, input) => return News::HandOff(stream.into_socket(), job, input),
        };
        if connection.take_progress() {
            deadline = idle_deadline();
        }
        if !is_blocked {
            shared.reactor.cooperate().await;
            continue;
        }
        // However the wait ends, the next step finds out why.
        let ready = stream.registration().ready(connection.wants());
        match deadline {
            Some(deadline) => _ = shared.reactor.timeout(deadline.remaining(), ready).await,
            None => _ = ready.await,
        }
    }
}

pub fn run(server: &mut Server) -> Result<()> {
    let mut event_loop = EventLoop::new()?;
    let shared = Rc::new(Shared {
        reactor: event_loop.reactor(),
        handler: RefCell::new(server.handler.duplicate()?),
        idle_timeout: server.idle_timeout,
        news: RefCell::default(),
    });
    if let Some(fd) = server.console.as_ref().map(Console::fd) {
        announce(&shared, fd, Trigger::Level, move || News::Typed(fd))?;
    }
    let mut listener = None;
    while !server.is_done() {
        let open = server.door.open_listener();
        match (replace(&mut listener, open), open) {
            (None, Some(fd)) => {
                if let Err(error) = announce(&shared, fd, server.door_trigger, || News::Knock) {
                    server.door.rest(error);
                    listener = None;
                }
            }
            (Some(fd), None) => event_loop.forget(fd),
            _ => {}
        }
        server.door.close_if_shut();
        event_loop.turn_with(server.timeout(None), &mut server.spin)?;
        shared.handler.borrow_mut().end_turn(&mut server.spin);
        for news in shared.news.borrow_mut().drain(..) {
            match news {
                News::Knock => {
                    accept(server, &shared);
                    if let Some(fd) =
                        listener.take_if(|_| server.door_trigger == Trigger::Exclusive)
                    {
                        event_loop.forget(fd);
                    }
                }
                News::Typed(_) if server.console.as_mut().is_some_and(Console::attend) => {}
                News::Typed(fd) => event_loop.forget(fd),
                News::Left => server.client_left(),
                News::HandOff(socket, job, input) => server.hand_off(socket, job, input),
            }
        }
    }
    Ok(())
}

/// Has `news` passed up on each turn in which `fd` is readable.
fn announce(
    shared: &Rc<Shared>,
    fd: Fd,
    trigger: Trigger,
    news: impl Fn() -> News + 'static,
) -> Result<()> {
    let theirs = shared.clone();
    shared
        .reactor
        .watch(fd, Interest::READ, trigger, move |_| theirs.news.borrow_mut().push(news()))
}

fn accept(server: &mut Server, shared: &Rc<Shared>) {
    let mut batch = Batch::default();
    while let Some(socket) = batch.next_client(&mut server.door) {
        let (fd, theirs) = (socket.fd(), shared.clone());
        match TcpStream::from_socket(&shared.reactor, socket) {
            Ok(stream) => drop(shared.reactor.spawn(async move {
                let news = serve(&theirs, stream).await;
                theirs.news.borrow_mut().push(news);
            })),
            Err(error) => server.cannot_watch(fd, error),
        }
    }
}
