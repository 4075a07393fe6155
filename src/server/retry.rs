//! Waiting out an address that its last owner is about to give up.
//!
//! A killed server's io_uring is taken apart in the background, and holds the listener for some
//! milliseconds after the process has gone.

use core::time::Duration;

use rawloop_platform::{Errno, Result, time};

const RETRIES: u32 = 50;
const INTERVAL: Duration = Duration::from_millis(10);

/// Calls `attempt` again for half a second, while it fails with `EADDRINUSE`.
pub fn while_in_use<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let mut result = attempt();
    for _ in 0..RETRIES {
        // A signal ends the sleep, and with it the retrying.
        if !matches!(result, Err(Errno::EADDRINUSE)) || time::sleep(INTERVAL).is_err() {
            break;
        }
        result = attempt();
    }
    result
}
