//! epoll: the kernel remembers the question and the token, so we keep nothing.
//!
//! A wait costs only what is ready. The price is a syscall for every change.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::epoll::{Epoll, EpollEvent, EpollFlags};
use rawloop_platform::{Fd, Result};

use super::{BATCH, Event, Interest, Selector, Token, Trigger, Watch, ready_or_retry};

pub(super) const NAME: &str = "epoll";

pub(super) struct Native {
    epoll: Epoll,
    answers: [EpollEvent; BATCH],
}

impl Native {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { epoll: Epoll::new()?, answers: [EpollEvent::default(); BATCH] })
    }
}

fn question(watch: Watch) -> EpollEvent {
    let mut events = match watch.trigger {
        Trigger::Level => EpollFlags::empty(),
        // Data and a FIN that arrive together are one edge, and only this flag tells of the FIN.
        Trigger::Edge => EpollFlags::EPOLLET | EpollFlags::EPOLLRDHUP,
        Trigger::Exclusive => EpollFlags::EPOLLEXCLUSIVE,
    };
    events.set(EpollFlags::EPOLLIN, watch.interest.contains(Interest::READ));
    events.set(EpollFlags::EPOLLOUT, watch.interest.contains(Interest::WRITE));
    EpollEvent { events, data: watch.token.0 }
}

impl Selector for Native {
    fn add(&mut self, fd: Fd, watch: Watch) -> Result<()> {
        self.epoll.add(fd, question(watch))
    }

    fn modify(&mut self, fd: Fd, watch: Watch) -> Result<()> {
        self.epoll.modify(fd, question(watch))
    }

    fn remove(&mut self, fd: Fd) -> Result<()> {
        self.epoll.delete(fd)
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> Result<()> {
        let nready = ready_or_retry(self.epoll.wait(&mut self.answers, timeout))?;
        events.extend(self.answers[..nready].iter().map(|&EpollEvent { events: flags, data }| {
            let over = EpollFlags::EPOLLERR | EpollFlags::EPOLLHUP;
            let mut ready = Interest::empty();
            ready.set(Interest::READ, flags.intersects(EpollFlags::EPOLLIN | over));
            ready.set(Interest::WRITE, flags.intersects(EpollFlags::EPOLLOUT | over));
            Event {
                token: Token(data),
                ready,
                hung_up: flags.intersects(EpollFlags::EPOLLRDHUP | over),
            }
        }));
        Ok(())
    }
}
