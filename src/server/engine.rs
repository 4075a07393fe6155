//! Choosing a model that works here, and running it in one process.

use alloc::string::String;
use core::time::Duration;

use rawloop_platform::Errno;
use rawloop_platform::socket::Listener;

use super::control::Control;
use super::counters::Counters;
use super::instance::Instance;
use super::model::{Model, iterative, pool, procs, readiness, tasks, threads, uring};
use super::notice::{Notice, NoticeKind};
use super::protocol::Protocol;
use super::settings::Settings;
use crate::error::{Context, Error, Result};
use crate::selector::{Mechanism, Trigger};
use crate::{children, stop};

/// What the tuned server spins for: longer than a round trip over loopback, and short enough that
/// a thousand lines a second never start it.
const TUNED_SPIN: Duration = Duration::from_micros(50);

/// A model that is known to work here.
pub struct Engine<'a> {
    pub settings: &'a Settings,
    pub model: Model,
    pub spin: Duration,
    /// Why the tuned server is not on the fastest model.
    pub fallback_reason: Option<String>,
    /// The only way to know that io_uring works is to make a ring, so that one is kept for use.
    ring: Option<uring::Ring>,
}

impl<'a> Engine<'a> {
    /// A model asked for by name is the textbook one. With none it is the fastest, and spins.
    pub fn choose(settings: &'a Settings) -> Result<Self> {
        let default_spin = if settings.model.is_none() { TUNED_SPIN } else { Duration::ZERO };
        let mut engine = Self {
            settings,
            model: settings.model.unwrap_or(uring::FASTEST_MODEL),
            spin: settings.spin.unwrap_or(default_spin),
            fallback_reason: None,
            ring: None,
        };
        engine.open_ring()?;
        Ok(engine)
    }

    /// Makes a ring if the model needs one. The tuned server falls back to epoll without it.
    fn open_ring(&mut self) -> Result<()> {
        if self.model != Model::Uring || self.ring.is_some() {
            return Ok(());
        }
        match uring::open() {
            Ok(ring) => self.ring = Some(ring),
            Err(reason) if self.settings.model.is_none() => {
                self.model = Model::EpollLt;
                self.fallback_reason = Some(reason);
            }
            Err(reason) => {
                return Err(Error::new(format_args!("{reason}; use --model {}", Model::EpollLt)));
            }
        }
        Ok(())
    }

    /// Drops what cannot cross a fork.
    pub fn before_fork(&mut self) {
        self.ring = None;
    }

    /// Makes that again in a worker. It may fail where the parent did not, since a limit on locked
    /// memory allows only so many rings.
    pub fn after_fork(&mut self) -> Result<()> {
        self.fallback_reason = None;
        self.open_ring()?;
        if let Some(reason) = &self.fallback_reason {
            let text = format_args!("a worker uses {}: {reason}", self.model);
            (self.settings.reporter)(&Notice::new(NoticeKind::Warning, text));
        }
        Ok(())
    }

    /// Serves until a stop is requested or the last allowed client has left, and leaves no child.
    pub fn run<P: Protocol>(
        &mut self,
        protocol: P,
        listener: Listener,
        control: Option<Control>,
        counters: Counters,
    ) -> Result<()> {
        /// A variable of this type makes its function's frame end at the edge of a page.
        #[repr(align(4096))]
        struct PageAligned;

        // After each fork of `procs`, both sides copy every page of stack that they write. From the
        // edge of a page on, the instance and all the frames below it fit in one.
        let aligned = PageAligned;
        core::hint::black_box(&aligned);
        self.run_instance(protocol, listener, control, counters)
    }

    #[inline(never)]
    fn run_instance<P: Protocol>(
        &mut self,
        protocol: P,
        listener: Listener,
        control: Option<Control>,
        counters: Counters,
    ) -> Result<()> {
        let instance =
            Instance::new(self.settings, self.spin, protocol, listener, control, counters);
        let mut instance = instance.cannot("map memory")?;
        let result = self.run_model(&mut instance);
        if result.is_err() {
            stop::request();
        }
        instance.context.scratch.log.flush();
        instance.acceptor.close();
        children::wait_for_all();
        result
    }

    /// Each driver is `#[inline(never)]`, so that none has the others' variables in its frame.
    fn run_model<P: Protocol>(&mut self, instance: &mut Instance<'_, P>) -> Result<()> {
        let model = self.model;
        let waited = match model {
            Model::Iterative => return iterative::run(instance),
            Model::Procs => return procs::run(instance),
            Model::Threads => return threads::run(instance),
            Model::Pool => return pool::run(instance),
            Model::Select => readiness::run(instance, Mechanism::Select, Trigger::Level),
            Model::Poll => readiness::run(instance, Mechanism::Poll, Trigger::Level),
            Model::EpollLt => readiness::run(instance, Mechanism::Native, Trigger::Level),
            Model::EpollEt => readiness::run(instance, Mechanism::Native, Trigger::Edge),
            Model::Uring => {
                let ring = self.ring.take().ok_or(Errno::ENOSYS);
                ring.and_then(|ring| uring::run(instance, ring))
            }
            Model::Tasks => tasks::run(instance),
        };
        waited.cannot(format_args!("wait with {model}"))
    }
}
