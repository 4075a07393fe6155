//! The table of watched descriptors, kept in step with the selector.
//!
//! - A token is a descriptor's number and the serial of its entry, so an event that was fetched for
//!   one owner of the number cannot reach the next.
//! - A level-triggered descriptor that nobody waits for is taken out of the selector altogether:
//!   the kernel reports a hang-up whether it was asked to or not, and the loop would spin.
//! - A regular file or `/dev/null` never makes anybody wait, and epoll refuses them. They are kept
//!   in a list of our own, and reported on every turn.
//! - On macOS, kqueue and `poll` never report the end of a named FIFO. While one is watched for
//!   reading, no wait is long, and `select` is asked about it after each.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use rawloop_platform::file::Kind;
use rawloop_platform::{Errno, Fd, OwnedFd, Result};

use super::registration::Waiters;
use super::slab::Key;
use super::watchers::Watchers;
use crate::selector::{Event, Interest, Mechanism, Selector, Token, Trigger, Watch};

/// No descriptor has this number.
pub const BELL: Token = Token(u64::MAX);

/// How late the end of a named FIFO may be noticed, where the selector does not report it.
const FIFO_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Who hears of a descriptor's events.
pub enum Audience {
    Callbacks(Watchers),
    Tasks(Waiters),
}

pub struct Entry {
    serial: u64,
    /// `None` if it is always ready.
    pub trigger: Option<Trigger>,
    /// What it is watched for now.
    asked: Interest,
    pub audience: Audience,
}

pub struct Descriptors {
    pub mechanism: Mechanism,
    selector: Box<dyn Selector>,
    /// By descriptor.
    entries: Vec<Option<Entry>>,
    always_ready: Vec<Fd>,
    /// Descriptors whose end of input the selector would not report.
    fifos: Vec<Fd>,
    next_serial: u64,
    /// How many entries are watched for something.
    pub watched: usize,
    /// How many entries have callbacks. A task's socket is not work in itself.
    pub with_callbacks: usize,
}

/// Half of the serial is plenty for an event, which is stale for one turn at most.
fn token(fd: Fd, serial: u64) -> Token {
    Token(serial << 32 | fd.index() as u64)
}

pub fn fd_of(token: Token) -> Fd {
    Fd::from_raw(token.0 as i32)
}

impl Descriptors {
    pub fn new(mechanism: Mechanism, bell: Fd) -> Result<Self> {
        let mut selector = mechanism.open()?;
        selector
            .add(bell, Watch { token: BELL, interest: Interest::READ, trigger: Trigger::Level })?;
        let (entries, always_ready, next_serial, watched, with_callbacks) = Default::default();
        Ok(Self {
            mechanism,
            selector,
            entries,
            always_ready,
            fifos: Vec::new(),
            next_serial,
            watched,
            with_callbacks,
        })
    }

    /// The trigger for a descriptor of unknown kind: `wanted`, unless it cannot be waited for.
    pub fn trigger_for(&mut self, fd: Fd, wanted: Trigger) -> Result<Option<Trigger>> {
        if self.mechanism != Mechanism::Select
            && fd.hides_end_of_input()
            && !self.fifos.contains(&fd)
        {
            self.fifos.push(fd);
        }
        let can_wait = match fd.metadata()?.kind() {
            Kind::Regular | Kind::Directory => false,
            Kind::Channel => true,
            // `select` takes every device. Otherwise only the kernel knows: it takes a terminal or
            // an eventfd, but not `/dev/null`.
            Kind::Other => self.mechanism == Mechanism::Select || is_taken_natively(fd)?,
        };
        Ok(can_wait.then_some(wanted))
    }

    /// Makes an entry that is not yet watched for anything.
    pub fn insert(&mut self, fd: Fd, trigger: Option<Trigger>, audience: Audience) -> Result<()> {
        // `selector::slot` reserves far ahead, which is free only with an allocator that maps pages.
        let missing = (fd.index() + 1).saturating_sub(self.entries.len());
        rawloop_platform::memory::try_reserve(&mut self.entries, missing)?;
        self.entries.resize_with(self.entries.len().max(fd.index() + 1), || None);
        let place = &mut self.entries[fd.index()];
        if place.is_some() {
            return Err(Errno::EEXIST);
        }
        self.next_serial += 1;
        self.with_callbacks += usize::from(matches!(audience, Audience::Callbacks(_)));
        *place =
            Some(Entry { serial: self.next_serial, trigger, asked: Interest::empty(), audience });
        Ok(())
    }

    pub fn get(&mut self, fd: Fd) -> Option<&mut Entry> {
        self.entries.get_mut(fd.index())?.as_mut()
    }

    /// The entry that an event was fetched for, if it is still there.
    pub fn addressee(&mut self, of: Token) -> Option<&mut Entry> {
        self.get(fd_of(of)).filter(|entry| token(fd_of(of), entry.serial) == of)
    }

    /// Names the descriptor's present entry, and no later one.
    pub fn key(&mut self, fd: Fd) -> Option<Key> {
        self.get(fd).map(|entry| Key { serial: entry.serial, index: fd.index() as u32 })
    }

    /// Has `fd` watched for exactly `interest`.
    pub fn ask(&mut self, fd: Fd, interest: Interest) -> Result<()> {
        let entry = self.entries.get_mut(fd.index()).and_then(Option::as_mut);
        let Some(entry) = entry.filter(|entry| entry.asked != interest) else { return Ok(()) };
        let (was_watched, is_watched) = (!entry.asked.is_empty(), !interest.is_empty());
        let watch = |trigger| Watch { token: token(fd, entry.serial), interest, trigger };
        match (entry.trigger, was_watched, is_watched) {
            (Some(trigger), false, _) => self.selector.add(fd, watch(trigger))?,
            (Some(trigger), true, true) => self.selector.modify(fd, watch(trigger))?,
            // It fails if the descriptor has been closed already, which is as good.
            (Some(_), true, false) => _ = self.selector.remove(fd),
            (None, false, _) => self.always_ready.push(fd),
            (None, true, true) => {}
            (None, true, false) => self.always_ready.retain(|&other| other != fd),
        }
        entry.asked = interest;
        self.watched = self.watched + usize::from(is_watched) - usize::from(was_watched);
        Ok(())
    }

    pub fn remove(&mut self, fd: Fd) -> Option<Entry> {
        let _ = self.ask(fd, Interest::empty());
        self.fifos.retain(|&fifo| fifo != fd);
        let entry = self.entries.get_mut(fd.index())?.take()?;
        self.with_callbacks -= usize::from(matches!(entry.audience, Audience::Callbacks(_)));
        Some(entry)
    }

    /// Stops watching a socket by closing it, which saves kqueue a change. Its entry stays.
    pub fn close(&mut self, socket: OwnedFd) {
        if let Some(entry) = self.get(socket.fd())
            && !core::mem::take(&mut entry.asked).is_empty()
        {
            self.watched -= 1;
            self.selector.close(socket);
        }
    }

    /// Every descriptor that might have an entry.
    pub fn numbers(&self) -> impl Iterator<Item = Fd> + use<> {
        (0..self.entries.len() as i32).map(Fd::from_raw)
    }

    /// As [`Selector::wait`], and says whether there are events.
    pub fn wait(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> Result<bool> {
        let timeout = if self.always_ready.is_empty() { timeout } else { Some(Duration::ZERO) };
        if self.fifos.is_empty() {
            self.selector.wait(events, timeout)?;
        } else {
            let timeout = timeout.unwrap_or(Duration::MAX).min(FIFO_CHECK_INTERVAL);
            self.selector.wait(events, Some(timeout))?;
            self.report_fifo_ends(events);
        }
        events.extend(self.always_ready.iter().filter_map(|&fd| {
            let entry = self.entries[fd.index()].as_ref()?;
            Some(Event { token: token(fd, entry.serial), ready: entry.asked, hung_up: false })
        }));
        Ok(!events.is_empty())
    }

    /// Adds an event for each named FIFO that only `select` calls readable.
    fn report_fifo_ends(&self, events: &mut Vec<Event>) {
        for &fd in &self.fifos {
            let Some(Some(entry)) = self.entries.get(fd.index()) else { continue };
            let token = token(fd, entry.serial);
            let is_reported =
                |event: &Event| event.token == token && event.ready.contains(Interest::READ);
            if entry.asked.contains(Interest::READ)
                && !events.iter().any(is_reported)
                && rawloop_platform::select::is_readable(fd)
            {
                events.push(Event { token, ready: Interest::READ, hung_up: false });
            }
        }
    }
}

/// Tries `fd` on a selector of its own. epoll refuses at once, and kqueue with an event.
fn is_taken_natively(fd: Fd) -> Result<bool> {
    let (mut selector, mut events) = (Mechanism::Native.open()?, Vec::new());
    let watch =
        Watch { token: Token::default(), interest: Interest::READ, trigger: Trigger::Level };
    match selector.add(fd, watch) {
        Err(Errno::EPERM) => return Ok(false),
        added => added?,
    }
    selector.wait(&mut events, Some(Duration::ZERO))?;
    Ok(!events.iter().any(|event| event.hung_up))
}
