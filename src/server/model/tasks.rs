//! A task for each client, on one thread that never blocks.
//!
//! This is the edge-triggered loop again, with the library's [`EventLoop`] doing the bookkeeping
//! that [`readiness`](super::readiness) does by hand. A task cannot borrow the [`Instance`], so
//! whatever concerns that is passed up as a [`TaskEvent`] and handled between turns.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{OnceCell, RefCell};
use core::time::Duration;

use rawloop_platform::socket::Stream;
use rawloop_platform::{Fd, Result};

use crate::reactor::{EventLoop, Pool, Reactor, TcpStream};
use crate::selector::{Interest, Trigger};
use crate::server::acceptor::{AcceptBatch, ListenerChange};
use crate::server::connection::{Connection, Step};
use crate::server::control::Control;
use crate::server::idle::IdleDeadline;
use crate::server::instance::Instance;
use crate::server::job::Job;
use crate::server::protocol::Protocol;
use crate::server::runtime::Runtime;
use crate::server::thread_context::ThreadContext;

use crate::stop;

/// The most threads for calls that block, unless the settings say. They start as they are needed.
const DEFAULT_POOL_SIZE: usize = 512;

/// What the tasks share.
struct Shared<P> {
    reactor: Reactor,
    /// It is made when a protocol first sleeps.
    pool: OnceCell<Pool>,
    pool_size: usize,
    runtime: Runtime,
    context: RefCell<ThreadContext<P>>,
    events: RefCell<Vec<TaskEvent>>,
}

enum TaskEvent {
    ListenerReady,
    ControlReady(Fd),
    Closed,
    HandOff(Stream, Job, Vec<u8>),
}

/// One client, from its first byte to its last.
async fn serve<P: Protocol>(shared: &Shared<P>, stream: TcpStream) -> TaskEvent {
    let Ok(mut connection) = Connection::open(stream.socket(), &mut shared.context.borrow_mut())
    else {
        return TaskEvent::Closed;
    };
    let mut deadline = IdleDeadline::after(shared.context.borrow().idle_timeout);
    loop {
        let step =
            connection.step(stream.socket(), &mut shared.context.borrow_mut(), &mut deadline);
        let is_blocked = match step {
            Step::Again => false,
            Step::Blocked => true,
            Step::Finished => {
                connection.on_close(stream.socket(), &mut shared.context.borrow_mut());
                return TaskEvent::Closed;
            }
            Step::HandOff(job, input) => {
                return TaskEvent::HandOff(stream.into_socket(), job, input);
            }
        };
        let sleep = shared.context.borrow_mut().scratch.deferred_sleep.replace(Duration::ZERO);
        if let Some(span) = sleep.filter(|span| !span.is_zero()) {
            // It is boxed so that a task which never sleeps has no room for it.
            Box::pin(sleep_in_pool(shared, span)).await;
        }
        if !is_blocked {
            // Go straight on, unless this task has had its share of the turn.
            shared.reactor.cooperate().await;
            continue;
        }
        // Park until the socket is ready. However the wait ends, the next step finds out why.
        let ready = stream.registration().ready(connection.interest());
        match deadline.remaining() {
            Some(timeout) => _ = shared.reactor.timeout(timeout, ready).await,
            None => _ = ready.await,
        }
    }
}

/// Blocks a thread of the pool while this task is parked, so that the loop goes on.
async fn sleep_in_pool<P>(shared: &Shared<P>, span: Duration) {
    let runtime = shared.runtime;
    let make_pool =
        || shared.reactor.pool(shared.pool_size, move |work| runtime.spawn_thread(work));
    if shared.pool.get_or_init(make_pool).run(move || stop::sleep(span)).await.is_err() {
        // There is no thread to be had, so the loop has to wait.
        stop::sleep(span);
    }
}

#[inline(never)]
pub fn run<P: Protocol>(instance: &mut Instance<'_, P>) -> Result<()> {
    let mut event_loop = EventLoop::new()?;
    let mut context = instance.context.try_clone()?;
    context.scratch.deferred_sleep = Some(Duration::ZERO);
    let shared = Rc::new(Shared {
        reactor: event_loop.reactor(),
        pool: OnceCell::new(),
        pool_size: instance.settings.pool_size.map_or(DEFAULT_POOL_SIZE, usize::from),
        runtime: instance.settings.runtime,
        context: RefCell::new(context),
        events: RefCell::default(),
    });
    if let Some(fd) = instance.control.as_ref().map(Control::fd) {
        forward_readable(&shared, fd, Trigger::Level, move || TaskEvent::ControlReady(fd))?;
    }
    while !instance.is_done() {
        // 1. Watch the listener only if we are accepting.
        instance.acceptor.sync_listener(|change| match change {
            ListenerChange::Add(fd, trigger) => {
                forward_readable(&shared, fd, trigger, || TaskEvent::ListenerReady)
            }
            ListenerChange::Remove(fd) => {
                event_loop.forget(fd);
                Ok(())
            }
        });

        // 2. Sleep until something is ready, and run every task that can go on.
        event_loop.turn_with(instance.timeout(None), &mut instance.spin)?;
        shared.context.borrow_mut().end_turn(&mut instance.spin);
        shared.context.borrow_mut().scratch.log.flush();

        // 3. Handle what the tasks and the two watchers have passed up.
        for event in shared.events.borrow_mut().drain(..) {
            match event {
                TaskEvent::ListenerReady => accept_clients(instance, &shared),
                TaskEvent::ControlReady(fd) => {
                    if !instance.control.as_mut().is_some_and(Control::on_readable) {
                        event_loop.forget(fd);
                    }
                }
                TaskEvent::Closed => instance.on_client_closed(),
                TaskEvent::HandOff(socket, job, input) => instance.hand_off(socket, job, input),
            }
        }
    }
    Ok(())
}

/// Has `event` passed up on each turn in which `fd` is readable.
fn forward_readable<P: Protocol>(
    shared: &Rc<Shared<P>>,
    fd: Fd,
    trigger: Trigger,
    event: impl Fn() -> TaskEvent + 'static,
) -> Result<()> {
    let reactor = &shared.reactor;
    let shared = shared.clone();
    reactor.watch(fd, Interest::READ, trigger, move |_| shared.events.borrow_mut().push(event()))
}

fn accept_clients<P: Protocol>(instance: &mut Instance<'_, P>, shared: &Rc<Shared<P>>) {
    let reactor = &shared.reactor;
    let mut batch = AcceptBatch::default();
    while let Some(socket) = batch.next_client(&mut instance.acceptor) {
        let fd = socket.fd();
        match TcpStream::from_socket(reactor, socket) {
            Ok(stream) => {
                let shared = shared.clone();
                reactor.spawn(async move {
                    let event = serve(&shared, stream).await;
                    shared.events.borrow_mut().push(event);
                });
            }
            Err(error) => instance.on_cannot_watch(fd, error),
        }
    }
}
