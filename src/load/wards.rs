//! Child processes that end when we do, however that happens.
//!
//! Nothing of ours runs after SIGKILL, and only Linux can have a child signalled when its parent
//! dies. So a *warden*, one more child, sleeps on a pipe that only we hold open, and stops the
//! others if it ever reads the end of it.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::process::{ExitCode, Pid};
use rawloop_platform::signal::Signal;
use rawloop_platform::time::{self, Instant};
use rawloop_platform::{Mode, OwnedFd, Result, children, pipe};

/// Long enough for a server to stop ten thousand children of its own.
const GRACE: Duration = Duration::from_secs(10);

/// Children that are stopped and reaped when this is dropped.
#[derive(Default)]
pub struct Wards {
    pids: Vec<Pid>,
    warden: Option<(Pid, OwnedFd)>,
}

impl Wards {
    /// Takes charge of a child that nobody else will reap.
    pub fn adopt(&mut self, child: Pid) {
        self.pids.push(child);
    }

    /// Starts the warden of the children so far.
    pub fn post_warden(&mut self) -> Result<()> {
        let (outlet, inlet) = pipe(Mode::Blocking)?;
        let warden = children::fork_apart(&[outlet.fd()], || {
            let _ = outlet.read_waiting(&mut [0]);
            self.ask_to_stop();
            ExitCode::SUCCESS
        })?;
        self.warden = Some((warden, inlet));
        Ok(())
    }

    /// SIGTERM lets a server take its own children with it, and a suspended one needs waking first.
    fn ask_to_stop(&self) {
        for pid in &self.pids {
            let _ = pid.signal(Signal::SIGTERM).and(pid.signal(Signal::SIGCONT));
        }
    }
}

fn kill(child: Pid) {
    let _ = child.signal(Signal::SIGKILL).and_then(|()| children::wait(child));
}

impl Drop for Wards {
    fn drop(&mut self) {
        self.ask_to_stop();
        // The warden goes before any pid that it knows is freed for a stranger to take.
        if let Some((warden, _pipe)) = self.warden.take() {
            kill(warden);
        }
        let start = Instant::now();
        for &pid in &self.pids {
            while children::try_wait(pid) == Ok(None) {
                if start.elapsed() > GRACE {
                    kill(pid);
                }
                let _ = time::sleep(Duration::from_millis(1));
            }
        }
    }
}
