//! Servers that do just what a test tells them to, with a thread for each client.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use nix::libc::linger;
use nix::sys::socket::{setsockopt, sockopt};

/// Answers a client's latest line, given all that it has sent on this connection.
pub type Reply = fn(&mut TcpStream, &[Vec<u8>]) -> io::Result<()>;

pub const ECHO: Reply = |client, lines| client.write_all(&lines[lines.len() - 1]);

pub struct Mock {
    pub address: SocketAddr,
    connections: Arc<AtomicU64>,
    requests: Arc<AtomicU64>,
}

impl Mock {
    /// `serve` gets each connection, its number from 0, and a count to add its requests to.
    pub fn start(
        serve: impl Fn(TcpStream, u64, &AtomicU64) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let this = Self { address, connections: Arc::default(), requests: Arc::default() };
        let connections = this.connections.clone();
        let shared = Arc::new((serve, this.requests.clone()));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = client.set_nodelay(true);
                let number = connections.fetch_add(1, Relaxed);
                let shared = shared.clone();
                thread::spawn(move || shared.0(client, number, &shared.1));
            }
        });
        this
    }

    pub fn connections(&self) -> u64 {
        self.connections.load(Relaxed)
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }
}

pub fn echo() -> Mock {
    by_lines(ECHO)
}

pub fn by_lines(reply: Reply) -> Mock {
    Mock::start(move |client, _, requests| {
        serve_lines(client, |client, lines| {
            requests.fetch_add(1, Relaxed);
            reply(client, lines)
        })
    })
}

/// An error from `reply` closes the connection.
pub fn serve_lines(
    mut client: TcpStream,
    reply: impl Fn(&mut TcpStream, &[Vec<u8>]) -> io::Result<()>,
) -> io::Result<()> {
    let mut lines = Vec::new();
    for line in BufReader::new(client.try_clone()?).split(b'\n') {
        lines.push([line?, b"\n".into()].concat());
        reply(&mut client, &lines)?;
    }
    Ok(())
}

/// As a reply, ends the connection with a FIN.
pub fn close() -> io::Result<()> {
    Err(io::ErrorKind::Other.into())
}

/// As a reply, ends the connection with a reset.
pub fn reset(client: &TcpStream) -> io::Result<()> {
    setsockopt(client, sockopt::Linger, &linger { l_onoff: 1, l_linger: 0 })?;
    close()
}
