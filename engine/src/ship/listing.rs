//! What an archive holds, and reading its states and segments.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use furldb_codecs::{Bytes, Segment};

use super::ObjectStore;
use super::state::{self, State, StoredItem};
use crate::error::{Error, Result};
use crate::execute::in_parallel;
use crate::storage::SegmentId;

/// The states that are read side by side, and in one go.
const READERS: usize = 8;
pub(super) const READ_AHEAD: usize = 256;

/// A store, with errors that name their object, and counts of its use.
pub(super) struct Remote {
    pub store: Arc<dyn ObjectStore>,
    pub address: PathBuf,
    pub requests: AtomicU64,
    pub created_bytes: AtomicU64,
}

/// What tells a segment from any other of a database, also from those of a copy that has gone its own way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Content {
    pub id: SegmentId,
    pub fingerprint: u32,
}

/// The object of a segment.
#[derive(Clone, Copy)]
pub(super) struct SegmentObject {
    /// The number of the state that it was shipped for. So a base lists every older object that is still needed.
    pub shipped_for: u64,
    pub content: Content,
}

impl SegmentObject {
    pub fn name(self) -> String {
        format!("{:012x}-{:08x}-{:08x}.seg", self.shipped_for, self.content.id.0, self.content.fingerprint)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let mut parts = name.strip_suffix(".seg")?.split('-').map(|part| u64::from_str_radix(part, 16).ok());
        let shipped_for = parts.next()??;
        let content = Content { id: SegmentId(parts.next()??), fingerprint: parts.next()??.try_into().ok()? };
        let object = Self { shipped_for, content };
        (object.name() == name).then_some(object)
    }
}

#[derive(Default)]
pub(super) struct Listing {
    /// Ascending.
    pub states: Vec<u64>,
    pub segments: Vec<SegmentObject>,
    /// A name that is not furl's.
    pub stranger: Option<String>,
}

impl Remote {
    pub fn new(store: Arc<dyn ObjectStore>, address: PathBuf) -> Self {
        Self { store, address, requests: 0.into(), created_bytes: 0.into() }
    }

    fn ask<T>(
        &self,
        action: &'static str,
        name: &str,
        request: impl FnOnce(&dyn ObjectStore) -> io::Result<T>,
    ) -> Result<T> {
        self.requests.fetch_add(1, Relaxed);
        request(&*self.store)
            .map_err(|error| error.downcast().unwrap_or_else(Error::io(action, &self.address.join(name))))
    }

    pub fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.created_bytes.fetch_add((*bytes).as_ref().len() as u64, Relaxed);
        self.ask("write", name, |store| store.create(name, bytes))
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.ask("read", name, |store| store.read(name))
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        self.ask("find", name, |store| store.has(name))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.ask("remove", name, |store| store.remove(name))
    }

    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for name in self.ask("list", "", |store| store.list())? {
            if let Some(number) = state::number_of(&name) {
                listing.states.push(number);
            } else if let Some(segment) = SegmentObject::from_name(&name) {
                listing.segments.push(segment);
            } else if !name.starts_with('.') {
                listing.stranger = Some(name);
            }
        }
        listing.states.sort_unstable();
        Ok(listing)
    }

    pub fn state(&self, number: u64) -> Result<State> {
        let bytes = self.read(&state::name_of(number))?.ok_or_else(|| state::damaged(number, "is missing"))?;
        State::decode(number, &bytes)
    }

    /// `None` where it is damaged or missing.
    pub fn sound_state(&self, number: u64) -> Result<Option<State>> {
        match self.state(number) {
            Err(Error::Damaged(_)) => Ok(None),
            state => state.map(Some),
        }
    }

    /// Each of these states or its damage, in their order.
    pub fn states(&self, numbers: &[u64]) -> Result<Vec<Result<State>>> {
        in_parallel(READERS, numbers.to_vec(), |number| match self.state(number) {
            Err(error) if !matches!(error, Error::Damaged(_)) => Err(error),
            outcome => Ok(outcome),
        })
    }

    /// The last sound one of the listed `states` that is from `time` or before.
    pub fn state_at(&self, states: &[u64], time: i64) -> Result<Option<State>> {
        let mut candidates = states.to_vec();
        let mut found = None;
        // The latest is the one that is usually wanted.
        let mut at = candidates.len().saturating_sub(1);
        while !candidates.is_empty() {
            match self.sound_state(candidates[at])? {
                None => drop(candidates.remove(at)),
                Some(state) if state.header.time <= time => {
                    candidates.drain(..=at);
                    found = Some(state);
                }
                Some(_) => candidates.truncate(at),
            }
            at = candidates.len() / 2;
        }
        Ok(found)
    }

    /// The items of a state, read along its chain.
    pub fn items(&self, last: &State) -> Result<Vec<Arc<StoredItem>>> {
        let mut chain = Chain::default();
        for start in (last.header.base..last.header.number).step_by(READ_AHEAD) {
            let numbers = Vec::from_iter((start..last.header.number).take(READ_AHEAD));
            for state in self.states(&numbers)? {
                chain.advance(&state?)?;
            }
        }
        chain.advance(last)?;
        Ok(chain.items)
    }

    /// The segment in an object, with its footer verified.
    pub fn segment(&self, object: SegmentObject) -> Result<Arc<Segment>> {
        let name = format!("segment {} of the archive", object.name());
        let bytes = self.read(&object.name())?.ok_or_else(|| Error::Damaged(format!("{name} is missing")))?;
        let segment = Segment::open(Arc::new(bytes), object.content.id.0, name.clone())?;
        if segment.fingerprint() != object.content.fingerprint {
            return Err(Error::Damaged(format!("{name} is another than was shipped")));
        }
        Ok(segment)
    }
}

/// The items of one state after another.
#[derive(Default)]
pub(super) struct Chain {
    crc: Option<u32>,
    pub items: Vec<Arc<StoredItem>>,
}

impl Chain {
    pub fn advance(&mut self, state: &State) -> Result<()> {
        if state.header.previous.is_some() && state.header.previous != self.crc {
            return Err(state::damaged(state.header.number, "does not follow from the state before it"));
        }
        self.items = state.items(&self.items)?;
        self.crc = Some(state.crc);
        Ok(())
    }
}
