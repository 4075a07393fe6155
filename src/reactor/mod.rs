//! The event loop: callbacks, timers, watchers, a blocking pool and tasks, on one thread.
//!
//! The [front page](crate) teaches the API. An [`EventLoop`] owns the work and turns; a [`Reactor`]
//! is how work is given to it. Each file here adds one subject's methods to `Reactor`.
//!
//! # Rules of the implementation
//!
//! - The user's code, destructors included, may call back into the loop. So it never runs while a
//!   `RefCell` is borrowed: a thing is taken out of its table first, and run or dropped after.
//! - Whatever names a slot also carries the serial number of its owner, and is checked on use.
//! - Other threads touch the inbox and the pool's queue, and nothing else.

pub(crate) mod deadlines;
mod descriptors;
#[cfg(feature = "cli")]
mod drive;
mod event_loop;
mod handle;
mod inbox;
mod net;
mod park;
mod pool;
mod ready;
mod registration;
mod report;
pub(crate) mod slab;
mod sleep;
mod source;
mod task;
mod timers;
mod watchers;

use alloc::rc::Rc;
use alloc::sync::Arc;
use core::cell::{Cell, RefCell};

#[cfg(feature = "cli")]
pub(crate) use self::drive::first_of;
pub use self::event_loop::{EventLoop, Options};
pub use self::handle::Handle;
pub use self::inbox::Remote;
pub use self::net::{TcpListener, TcpStream};
pub use self::pool::{Pool, Work};
pub use self::ready::Refused;
pub use self::registration::Registration;
pub use self::report::{Failure, Origin, Outcome, Statistics};
pub use self::sleep::Sleep;
pub use self::task::Task;
use crate::selector::Mechanism;

type Callback = rawloop_platform::callback::Callback<Reactor>;
/// A callback that runs many times. The loop holds a second reference while it does, so that it
/// can be forgotten or cancelled from inside.
type Repeating = Rc<RefCell<dyn FnMut(&Reactor)>>;

/// Gives work to an [`EventLoop`], on that loop's thread. A clone is one more pointer to it.
///
/// Work that is given after the loop has been dropped never runs.
#[derive(Clone)]
#[doc(alias = "Handle")]
pub struct Reactor(Rc<Core>);

struct Core {
    ready: RefCell<ready::ReadyQueue>,
    timers: RefCell<timers::Timers>,
    descriptors: RefCell<descriptors::Descriptors>,
    tasks: RefCell<task::Tasks>,
    polling: park::Polling,
    jobs: RefCell<slab::Slab<pool::Job>>,
    inbox: Arc<inbox::Inbox>,
    /// How many [`Remote`]s are alive, where all the clones of one count as one.
    remotes: Cell<usize>,
    report: RefCell<report::Report>,
    is_stopping: Cell<bool>,
}

impl Reactor {
    /// Makes [`EventLoop::run`] return at the end of this turn. The work that is left stays, for
    /// the next run.
    pub fn stop(&self) {
        self.0.is_stopping.set(true);
    }

    /// What the loop sleeps in. [`Mechanism::name`] spells it.
    pub fn mechanism(&self) -> Mechanism {
        self.0.descriptors.borrow().mechanism
    }
}
