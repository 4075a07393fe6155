//! The connections of one process, which stay open from one run to the next.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use rawloop_platform::Fd;
use rawloop_platform::socket::Stream;
use rawloop_platform::{SYSTEM, System};

use super::client::EchoClient;
use super::connect;
use super::error::{LoadError, cannot};
use super::payload::Payload;
use super::workload::Workload;
use crate::selector::{Interest, Mechanism, Selector, Spin, Token, Trigger, Watch};

/// What one read may take. It stays in a core's cache while it is compared.
const BUFFER_BYTES: usize = 256 * 1024;

/// Whether a connection over loopback may take a port that has been in TIME_WAIT for a second.
/// macOS keeps it for thirty, and has only 16,384.
const REUSES_PORTS_SOON: bool = matches!(SYSTEM, System::Linux);

/// [`Selector::add`] or [`Selector::modify`].
type Change = fn(&mut (dyn Selector + 'static), Fd, Watch) -> rawloop_platform::Result<()>;

/// Clients of one echo server. After any [`LoadError`] they are good only for dropping.
pub struct Clients {
    pub(super) workload: Workload,
    /// The silent ones, then the active. A client's index is its token.
    pub(super) all: Vec<EchoClient>,
    pub(super) selector: Box<dyn Selector>,
    pub(super) payload: Payload,
    pub(super) buffer: Vec<u8>,
    pub(super) spin: Spin,
    server: SocketAddr,
}

impl Clients {
    /// Connects them all, but for those that churn. The server may not have accepted them yet.
    pub fn open(server: SocketAddr, workload: Workload) -> Result<Self, LoadError> {
        let mut this = Self {
            workload,
            all: Vec::with_capacity(workload.clients),
            selector: Mechanism::Native.open().map_err(cannot("make a selector"))?,
            payload: Payload::new(if workload.active == 0 { 1 } else { workload.line_bytes }),
            buffer: vec![0; BUFFER_BYTES],
            spin: Spin::default(),
            server,
        };
        let connected = if workload.churn { workload.silent() } else { workload.clients };
        let mut sockets = connect::open(server, &workload, connected)?.into_iter();
        for index in 0..workload.clients {
            // The slow ones are spread evenly among the active.
            let is_slow = |nth: usize| nth * workload.slow % workload.active < workload.slow;
            let is_slow = index.checked_sub(workload.silent()).is_some_and(is_slow);
            let origin = this.payload.start(workload.first + index);
            this.all.push(EchoClient::new(sockets.next(), origin, is_slow));
            this.watch(index, Selector::add)?;
        }
        Ok(this)
    }

    /// From now on, looks for replies that long before sleeping. By default it never does, since
    /// that takes a CPU which the server may need, and makes its own CPU time meaningless.
    pub fn spin_for(&mut self, limit: Duration) {
        self.spin = Spin::new(limit);
    }

    /// Fails if the server, which has no line to answer, sends or closes anything within `time`.
    pub fn expect_silence(&mut self, time: Duration) -> Result<(), LoadError> {
        let mut events = Vec::new();
        loop {
            self.selector.wait(&mut events, Some(time)).map_err(cannot("wait for replies"))?;
            if events.is_empty() {
                return Ok(());
            }
            for event in events.drain(..) {
                self.all[event.token.0 as usize].receive(&self.payload, &mut self.buffer)?;
            }
        }
    }

    /// Gives a churning client a new connection.
    pub(super) fn reconnect(&mut self, index: usize) -> Result<(), LoadError> {
        let client = &mut self.all[index];
        client.socket = Some(connect::start(self.server, self.workload.first + index)?);
        client.waits_to_write = false;
        self.watch(index, Selector::add)
    }

    pub(super) fn disconnect_client(&mut self, index: usize) {
        if let Some(socket) = self.all[index].socket.take() {
            // If the server answers the FIN before we close, the port is in TIME_WAIT after all.
            if REUSES_PORTS_SOON || !self.workload.churn {
                send_fin(&socket);
            }
            self.selector.close(socket.into());
        }
    }

    /// Sends what a client has begun, and watches for room if some is left. True if any went.
    #[inline]
    pub(super) fn send(&mut self, index: usize) -> Result<bool, LoadError> {
        let before = self.all[index].sent_bytes;
        let client = &mut self.all[index];
        let has_sent_all = client.send(&self.payload)?;
        if !has_sent_all && !client.waits_to_write {
            client.waits_to_write = true;
            self.watch(index, Selector::modify)?;
        }
        Ok(self.all[index].sent_bytes > before)
    }

    /// Edges spare the kernel a second look at each socket, and let a slow client leave data
    /// unread.
    fn watch(&mut self, index: usize, change: Change) -> Result<(), LoadError> {
        let client = &self.all[index];
        let Some(socket) = &client.socket else { return Ok(()) };
        let interest = if client.waits_to_write { Interest::all() } else { Interest::READ };
        let watch = Watch { token: Token(index as u64), interest, trigger: Trigger::Edge };
        change(&mut *self.selector, socket.fd(), watch).map_err(cannot("watch a connection"))
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.all.iter().filter_map(|client| client.socket.as_ref()).for_each(send_fin);
    }
}

/// The FIN lets the server see an orderly end, and the reset that closing then sends frees the
/// port. But if the server's FIN comes between the two, the port goes into TIME_WAIT. Linux reuses
/// such a port on loopback. macOS has only 16,384 and holds each for 30 s, so it sends no FIN.
fn send_fin(socket: &Stream) {
    if SYSTEM == System::Linux {
        let _ = socket.shutdown_write();
    }
}
