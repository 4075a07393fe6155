//! The listener of the two peers in Rust. It has the options that rawloop gives its own.

use std::net::{Ipv4Addr, SocketAddr};
use std::{env, io};

use socket2::{Domain, SockAddr, Socket, Type};

pub enum Listener {
    Tcp(std::net::TcpListener),
    Unix(std::os::unix::net::UnixListener),
}

/// On the Unix socket that an argument `unix:PATH` names, or else on a free port.
pub fn listen() -> io::Result<Listener> {
    if let Some(path) = env::args().find_map(|word| word.strip_prefix("unix:").map(String::from)) {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(&path)?)?;
        socket.listen(4096)?;
        eprintln!("listening on unix:{path}");
        return Ok(Listener::Unix(socket.into()));
    }
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_congestion(b"reno")?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    socket.listen(4096)?;
    let listener = std::net::TcpListener::from(socket);
    eprintln!("listening on port {}", listener.local_addr()?.port());
    Ok(Listener::Tcp(listener))
}
