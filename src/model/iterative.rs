//! One client at a time.
//!
//! The others connect, because the kernel does the handshake, and then wait in the listener's queue
//! for as long as the first cares to stay.

use super::blocking;
use super::server::Server;

pub fn run(server: &mut Server) {
    while let Some(client) = server.door.next_client() {
        blocking::serve(client, &mut server.handler, server.idle_timeout);
    }
}
