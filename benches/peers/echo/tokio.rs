//! An echo server on tokio: one thread, and a task for each client.

mod listen;

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener};

use self::listen::{Listener, listen};

async fn echo(mut client: impl AsyncReadExt + AsyncWriteExt + Unpin) -> io::Result<()> {
    // Left uninitialised, so that a client pays only for the pages it fills.
    let mut buffer = Vec::with_capacity(64 * 1024);
    while client.read_buf(&mut buffer).await? > 0 {
        client.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

fn main() -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        match listen()? {
            Listener::Tcp(listener) => {
                listener.set_nonblocking(true)?;
                let listener = TcpListener::from_std(listener)?;
                loop {
                    tokio::spawn(echo(listener.accept().await?.0));
                }
            }
            Listener::Unix(listener) => {
                listener.set_nonblocking(true)?;
                let listener = UnixListener::from_std(listener)?;
                loop {
                    tokio::spawn(echo(listener.accept().await?.0));
                }
            }
        }
    })
}
