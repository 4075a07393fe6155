//! TCP for tasks. Methods take `&self`, so tasks can share a socket through an `Rc`.

use core::net::SocketAddr;

use rawloop_platform::socket::{Listener, Stream};
use rawloop_platform::{Mode, Result};

use super::{Reactor, Registration};
use crate::selector::Interest;
use crate::tcp;

/// A socket that clients connect to.
pub struct TcpListener {
    // Fields are dropped in order, and this one must go before the socket is closed.
    registration: Registration,
    socket: Listener,
}

/// One end of a connection, with Nagle's algorithm off. Dropping it closes it.
pub struct TcpStream {
    registration: Registration,
    /// It is there until the stream is dropped or taken apart.
    socket: Option<Stream>,
}

impl TcpListener {
    /// Listens at `address`. Port 0 picks a free port, and `::` takes IPv4 clients too.
    pub fn bind(reactor: &Reactor, address: SocketAddr) -> Result<Self> {
        let socket = tcp::listening_socket(address, Mode::NonBlocking)?;
        socket.bind(address)?;
        let socket = socket.listen(tcp::BACKLOG)?;
        let trigger = Some(reactor.trigger_for_tasks());
        Ok(Self { registration: Registration::new(reactor, socket.fd(), trigger)?, socket })
    }

    /// Waits for the next client, and passes over any that gave up while it was queued.
    ///
    /// `EMFILE` will come straight back until a descriptor is free, so sleep before trying again.
    pub async fn accept(&self) -> Result<TcpStream> {
        loop {
            match self.registration.attempt(Interest::READ, || self.socket.accept()).await {
                Err(error) if error.is_failed_connection() => {}
                socket => return TcpStream::from_socket(&self.registration.reactor, socket?),
            }
        }
    }

    /// Where this listens, with the port that the kernel picked.
    pub fn local_address(&self) -> Result<SocketAddr> {
        self.socket.local_address()
    }
}

impl TcpStream {
    /// Connects, and parks until the handshake is over.
    pub async fn connect(reactor: &Reactor, to: SocketAddr) -> Result<Self> {
        let socket = tcp::socket(to, Mode::NonBlocking)?.connect(to)?;
        let stream = Self::from_socket(reactor, socket)?;
        stream.registration.ready(Interest::WRITE).await?;
        stream.socket().take_error()?;
        Ok(stream)
    }

    /// Takes charge of a socket that is already non-blocking.
    pub fn from_socket(reactor: &Reactor, socket: Stream) -> Result<Self> {
        let trigger = Some(reactor.trigger_for_tasks());
        let registration = Registration::new(reactor, socket.fd(), trigger)?;
        Ok(Self { registration, socket: Some(socket) })
    }

    /// Takes the socket out of the loop, still open.
    pub fn into_socket(mut self) -> Stream {
        self.socket.take().expect("a stream has its socket")
    }

    /// The socket, for its addresses, `shutdown_write`, and other calls that do not wait.
    pub fn socket(&self) -> &Stream {
        self.socket.as_ref().expect("a stream has its socket")
    }

    /// For waiting on calls of your own.
    pub fn registration(&self) -> &Registration {
        &self.registration
    }

    /// Waits for some bytes. Zero means that the peer will send no more.
    ///
    /// If the future is dropped, as by a timeout, nothing has been read.
    pub fn read(&self, buffer: &mut [u8]) -> impl Future<Output = Result<usize>> {
        self.registration.attempt(Interest::READ, move || self.socket().recv(buffer))
    }

    /// Waits for room, sends as much as fits, and says how much that was. It never raises SIGPIPE.
    pub fn write(&self, bytes: &[u8]) -> impl Future<Output = Result<usize>> {
        self.registration.attempt(Interest::WRITE, move || self.socket().send(bytes))
    }

    /// Sends all of `bytes`. If the future is dropped, a part of them may have gone.
    pub async fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes).await?..];
        }
        Ok(())
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        if let Some(socket) = self.socket.take() {
            self.registration.close(socket.into());
        }
    }
}
