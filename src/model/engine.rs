//! Choosing a model, and running it.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::server::Server;
use super::{Model, iterative, pool, procs, readiness, tasks, threads, uring};
use crate::failure::{Context, Failure, Result};
use crate::selector::{Mechanism, Trigger};

/// What the tuned server spins for: longer than a round trip over loopback, and short enough that
/// a thousand lines a second never start it.
const TUNED_SPIN: Duration = Duration::from_micros(50);

/// A model that is known to work here.
pub struct Engine {
    pub model: Model,
    pub spin: Duration,
    /// Why the default is not the fastest model.
    pub excuse: Option<String>,
    /// The only way to know that io_uring works is to make a ring, so that one is kept for use.
    ring: Option<uring::Ring>,
    is_tuned: bool,
}

impl Engine {
    /// A model asked for by name is the textbook one. With none it is the fastest, and spins.
    pub fn choose(asked: Option<Model>, spin: Option<Duration>) -> Result<Self> {
        let mut engine = Self {
            model: asked.unwrap_or(uring::BEST_MODEL),
            spin: spin.unwrap_or(if asked.is_none() { TUNED_SPIN } else { Duration::ZERO }),
            excuse: None,
            ring: None,
            is_tuned: asked.is_none(),
        };
        if engine.model == Model::Uring {
            match uring::open() {
                Ok(ring) => engine.ring = Some(ring),
                Err(why) if asked.is_none() => {
                    (engine.model, engine.excuse) = (Model::Level, Some(why))
                }
                Err(why) => {
                    return Err(Failure::new(format!("{why}; use --model {}", Model::Level)));
                }
            }
        }
        Ok(engine)
    }

    /// Drops what cannot cross a fork. Each child then makes its own.
    pub fn prepare_to_fork(&mut self) {
        self.ring = None;
    }

    /// Serves until a stop is requested, or the door is shut and the last client has left.
    pub fn run(&mut self, server: &mut Server) -> Result<()> {
        // A worker makes its own ring, and a limit on locked memory may allow only so many.
        if self.model == Model::Uring && self.ring.is_none() && self.is_tuned {
            match uring::open() {
                Ok(ring) => self.ring = Some(ring),
                Err(why) => {
                    self.model = Model::Level;
                    crate::log::say(format_args!("a worker uses {}: {why}", self.model));
                }
            }
        }
        let mut multiplex = |mechanism, trigger| {
            readiness::run(server, mechanism, trigger)
                .cannot(format_args!("wait with {}", self.model))
        };
        match self.model {
            Model::Iterative => iterative::run(server),
            Model::Procs => procs::run(server)?,
            Model::Threads => threads::run(server),
            Model::Pool => pool::run(server)?,
            Model::Select => multiplex(Mechanism::Select, Trigger::Level)?,
            Model::Poll => multiplex(Mechanism::Poll, Trigger::Level)?,
            Model::Level => multiplex(Mechanism::Native, Trigger::Level)?,
            Model::Edge => multiplex(Mechanism::Native, Trigger::Edge)?,
            Model::Uring => {
                let ring = self.ring.take().map_or_else(uring::open, Ok);
                uring::run(server, ring.map_err(Failure::new)?).cannot("wait with io_uring")?;
            }
            Model::Tasks => tasks::run(server).cannot("run the event loop")?,
        }
        server.handler.log.flush();
        Ok(())
    }
}
