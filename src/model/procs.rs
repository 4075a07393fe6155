//! A process for each client.
//!
//! After the fork both processes have both sockets, and each closes the one it has no use for. If
//! the parent kept the client's, the client would never see the end. If the child kept the
//! listener, the port would stay taken for as long as it lived.

use rawloop_platform::children::{self, Side};
use rawloop_platform::process::{self, ExitCode};

use super::blocking;
use super::server::Server;
use crate::failure::{Context, Result};

/// Kept out of its caller's large frame, so that both sides of a fork write few pages of stack.
#[inline(never)]
pub fn run(server: &mut Server) -> Result<()> {
    server.reap_children().cannot("handle SIGCHLD")?;
    // Each page that either side writes after a fork has to be copied, so this is done before.
    server.handler.protocol.will_be_forked();
    while let Some(client) = server.door.next_client() {
        match children::fork() {
            Ok(Side::Parent(_)) => drop(client),
            Ok(Side::Child) => {
                server.door.close();
                blocking::serve(client, &mut server.handler, server.idle_timeout);
                process::exit(ExitCode::SUCCESS);
            }
            Err(error) => server.door.turn_away(format_args!("cannot fork: {error}")),
        }
    }
    Ok(())
}
