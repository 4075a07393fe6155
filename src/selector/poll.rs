//! `poll`: the kernel remembers nothing, but leaves the question as it was.
//!
//! Every wait costs the kernel a look at each entry, so the array is kept dense: the last entry
//! moves into the place of one that is removed.

use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::poll::{MOST_ENTRIES, PollFd, PollFlags, poll};
use rawloop_platform::{Errno, Fd, Result, memory};

use super::{Event, Interest, Selector, Token, Watch, check_plain, ready_or_retry, slot};

#[derive(Default)]
pub(super) struct Poll {
    entries: Vec<PollFd>,
    /// In step with `entries`: a `pollfd` has no room for a token.
    tokens: Vec<Token>,
    /// By descriptor, where its entry is.
    places: Vec<Option<u32>>,
}

impl Poll {
    fn place(&self, fd: Fd) -> Result<usize> {
        let place = self.places.get(fd.index()).copied().flatten();
        place.map(|place| place as usize).ok_or(Errno::ENOENT)
    }
}

impl Selector for Poll {
    fn add(&mut self, fd: Fd, watch: Watch) -> Result<()> {
        check_plain(fd, watch)?;
        if self.place(fd).is_ok() {
            return Err(Errno::EEXIST);
        }
        if self.entries.len() == MOST_ENTRIES {
            return Err(Errno::ERANGE);
        }
        memory::try_reserve(&mut self.entries, 1)?;
        memory::try_reserve(&mut self.tokens, 1)?;
        *slot(&mut self.places, fd)? = Some(self.entries.len() as u32);
        self.entries.push(PollFd::new(fd, watch.interest));
        self.tokens.push(watch.token);
        Ok(())
    }

    fn modify(&mut self, fd: Fd, watch: Watch) -> Result<()> {
        check_plain(fd, watch)?;
        let place = self.place(fd)?;
        (self.entries[place], self.tokens[place]) = (PollFd::new(fd, watch.interest), watch.token);
        Ok(())
    }

    fn remove(&mut self, fd: Fd) -> Result<()> {
        let place = self.place(fd)?;
        self.places[fd.index()] = None;
        self.entries.swap_remove(place);
        self.tokens.swap_remove(place);
        if let Some(moved) = self.entries.get(place) {
            self.places[moved.fd.index()] = Some(place as u32);
        }
        Ok(())
    }

    fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> Result<()> {
        let nready = ready_or_retry(poll(&mut self.entries, timeout))?;
        let answers = self.entries.iter().map(|entry| entry.revents).zip(&self.tokens);
        let answers = answers.filter(|(flags, _)| !flags.is_empty());
        events.extend(answers.take(nready).map(|(flags, &token)| {
            // On macOS POLLHUP also hides POLLOUT, so it has to stand for both directions.
            let over = PollFlags::POLLERR | PollFlags::POLLHUP | PollFlags::POLLNVAL;
            let mut ready = Interest::empty();
            ready.set(Interest::READ, flags.intersects(PollFlags::POLLIN | over));
            ready.set(Interest::WRITE, flags.intersects(PollFlags::POLLOUT | over));
            Event { token, ready, hung_up: flags.intersects(over) }
        }));
        Ok(())
    }
}
