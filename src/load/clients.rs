//! The connections of one process, which stay open from one run to the next.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::Fd;
use rawloop_platform::process::Usage;
use rawloop_platform::socket::Stream;

use super::client::Client;
use super::dial;
use super::histogram::Histogram;
use super::run::Run;
use super::shape::{Extent, Shape};
use super::tape::Tape;
use super::trouble::{Trouble, cannot};
use crate::selector::{Interest, Mechanism, Selector, Spin, Token, Trigger, Watch};

/// What one read may take. It stays in a core's cache while it is compared.
const BUFFER_BYTES: usize = 256 * 1024;

/// [`Selector::add`] or [`Selector::modify`].
type Change = fn(&mut (dyn Selector + 'static), Fd, Watch) -> rawloop_platform::Result<()>;

/// Clients of one echo server. After any [`Trouble`] they are good only for dropping.
pub struct Clients {
    pub(super) shape: Shape,
    /// The silent ones, then the active. A client's index is its token.
    pub(super) all: Vec<Client>,
    pub(super) selector: Box<dyn Selector>,
    pub(super) tape: Tape,
    pub(super) buffer: Vec<u8>,
    pub(super) spin: Spin,
    server: SocketAddr,
}

/// What a run measured.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Lines that came back right.
    pub lines: u64,
    /// From the first line's sending to the last one's return.
    pub elapsed: Duration,
    /// How long each line took, but for those of slow clients.
    pub latencies: Histogram,
    /// The generator's own CPU time. Near `elapsed`, the generator was the limit.
    pub busy: Duration,
}

impl Clients {
    /// Connects them all, but for those that churn. The server may not have accepted them yet.
    pub fn open(server: SocketAddr, shape: Shape) -> Result<Self, Trouble> {
        let mut this = Self {
            shape,
            all: Vec::with_capacity(shape.clients),
            selector: Mechanism::Native.open().map_err(cannot("make a selector"))?,
            tape: Tape::new(if shape.active == 0 { 1 } else { shape.line_bytes }),
            buffer: vec![0; BUFFER_BYTES],
            spin: Spin::default(),
            server,
        };
        let lasting = if shape.churn { shape.silent() } else { shape.clients };
        let mut sockets = dial::open(server, &shape, lasting)?.into_iter();
        for index in 0..shape.clients {
            // The slow ones are spread evenly among the active.
            let is_slow = |nth: usize| nth * shape.slow % shape.active < shape.slow;
            let is_slow = index.checked_sub(shape.silent()).is_some_and(is_slow);
            let origin = this.tape.start(shape.first + index);
            this.all.push(Client::new(sockets.next(), origin, is_slow));
            this.watch(index, Selector::add)?;
        }
        Ok(this)
    }

    /// From now on, looks for replies that long before sleeping. By default it never does, since
    /// that takes a CPU which the server may need, and makes [`Outcome::busy`] meaningless.
    pub fn spin_for(&mut self, limit: Duration) {
        self.spin = Spin::new(limit);
    }

    /// Talks for that long, and then waits for every reply that is owed.
    pub fn run(&mut self, extent: Extent) -> Result<Outcome, Trouble> {
        let cpu = || Usage::own().map(|it| it.cpu).map_err(cannot("read the CPU time"));
        let before = cpu()?;
        let (outcome, idled) = Run::new(self, extent).complete()?;
        Ok(Outcome { busy: (cpu()? - before).saturating_sub(idled), ..outcome })
    }

    /// Fails if the server, which is owed nothing, sends or closes anything within `time`.
    pub fn expect_silence(&mut self, time: Duration) -> Result<(), Trouble> {
        let mut events = Vec::new();
        loop {
            self.selector.wait(&mut events, Some(time)).map_err(cannot("wait for replies"))?;
            if events.is_empty() {
                return Ok(());
            }
            for event in events.drain(..) {
                self.all[event.token.0 as usize].receive(&self.tape, &mut self.buffer)?;
            }
        }
    }

    /// Gives a churning client a new connection.
    pub(super) fn reconnect(&mut self, index: usize) -> Result<(), Trouble> {
        let client = &mut self.all[index];
        client.socket = Some(dial::start(self.server, self.shape.first + index)?);
        client.watches_room = false;
        self.watch(index, Selector::add)
    }

    pub(super) fn hang_up(&mut self, index: usize) {
        if let Some(socket) = self.all[index].socket.take() {
            say_goodbye(&socket);
            self.selector.close(socket.into());
        }
    }

    /// Sends what a client has begun, and watches for room if some is left. True if any went.
    #[inline]
    pub(super) fn send(&mut self, index: usize) -> Result<bool, Trouble> {
        let (before, client) = (self.all[index].sent_bytes, &mut self.all[index]);
        if !client.send(&self.tape)? && !core::mem::replace(&mut client.watches_room, true) {
            self.watch(index, Selector::modify)?;
        }
        Ok(self.all[index].sent_bytes > before)
    }

    /// Edges spare the kernel a second look at each socket, and let a slow client leave data unread.
    fn watch(&mut self, index: usize, change: Change) -> Result<(), Trouble> {
        let client = &self.all[index];
        let Some(socket) = &client.socket else { return Ok(()) };
        let interest = if client.watches_room { Interest::all() } else { Interest::READ };
        let watch = Watch { token: Token(index as u64), interest, trigger: Trigger::Edge };
        change(&mut *self.selector, socket.fd(), watch).map_err(cannot("watch a connection"))
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.all.iter().filter_map(|client| client.socket.as_ref()).for_each(say_goodbye);
    }
}

/// The FIN lets the server see an orderly end, and the reset that closing then sends frees the port.
fn say_goodbye(socket: &Stream) {
    let _ = socket.shutdown_write();
}
