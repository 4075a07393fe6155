//! One client at a time.
//!
//! The others connect, because the kernel does the handshake, and then wait in the listener's queue
//! for as long as the first cares to stay.

use crate::error::Result;
use crate::server::blocking;
use crate::server::instance::Instance;
use crate::server::protocol::Protocol;

#[inline(never)]
pub fn run<P: Protocol>(instance: &mut Instance<'_, P>) -> Result<()> {
    while let Some(client) = instance.acceptor.next_client() {
        blocking::serve(client, &mut instance.context);
    }
    Ok(())
}
