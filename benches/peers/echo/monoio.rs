//! An echo server on monoio: one thread on io_uring, and a task for each client.

use std::io;

use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{ListenerOpts, TcpListener, TcpStream};

async fn echo(mut client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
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
        let options = ListenerOpts::new().backlog(4096);
        let listener = TcpListener::bind_with_config("127.0.0.1:0", &options)?;
        eprintln!("monoio: listening on port {}", listener.local_addr()?.port());
        loop {
            monoio::spawn(echo(listener.accept().await?.0));
        }
    })
}
