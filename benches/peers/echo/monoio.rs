//! An echo server on monoio: one thread on io_uring, and a task for each client.

mod listen;

use std::io;

use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, UnixListener};

use self::listen::{Listener, listen};

async fn echo(mut client: impl AsyncReadRent + AsyncWriteRentExt) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(64 * 1024);
    loop {
        let (count, filled) = client.read(buffer).await;
        if count? == 0 {
            return Ok(());
        }
        let (written, emptied) = client.write_all(filled).await;
        written?;
        buffer = emptied;
    }
}

fn main() -> io::Result<()> {
    let builder = monoio::RuntimeBuilder::<monoio::IoUringDriver>::new();
    builder.with_entries(4096).build()?.block_on(async {
        match listen()? {
            Listener::Tcp(listener) => {
                let listener = TcpListener::from_std(listener)?;
                loop {
                    monoio::spawn(echo(listener.accept().await?.0));
                }
            }
            Listener::Unix(listener) => {
                let listener = UnixListener::from_std(listener)?;
                loop {
                    monoio::spawn(echo(listener.accept().await?.0));
                }
            }
        }
    })
}
