//! An echo server on tokio: one thread, and a task for each client.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

async fn echo(mut client: TcpStream) -> io::Result<()> {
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
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        eprintln!("tokio: listening on port {}", listener.local_addr()?.port());
        loop {
            tokio::spawn(echo(listener.accept().await?.0));
        }
    })
}
