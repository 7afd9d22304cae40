//! One writer's turn at an archive: from finding its latest state until someone else adds one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::listing::{Content, Remote, SegmentObject};
use super::state::{self, Header, Step};
use crate::error::{Result, invalid};
use crate::storage::manifest::{Entry, Manifest};
use crate::storage::{Standing, items};
use crate::timestamp::micros_of;

const DEFAULT_KEEP: Duration = Duration::from_hours(24);
/// A chain ends after this many states, which bounds the requests of a restore.
const LONGEST_CHAIN: u64 = 4096;
/// It also ends once its later states take this many times the bytes of its base.
const CHAIN_GROWTH: usize = 4;
/// Within the time that history is kept, a chain ends and old ones are removed at least this often.
const STEPS_IN_HISTORY: i64 = 4;

/// Whether a state has become the archive's latest.
#[derive(PartialEq)]
pub(super) enum Outcome {
    Shipped,
    /// Someone else has added one, so the session is over.
    Overtaken,
}

pub(super) struct Session {
    /// The number of the archive's latest state.
    latest: Option<u64>,
    /// That state, until this session has added one.
    found: Option<Standing>,
    keep: Duration,
    /// The segments that the archive has, and that no writer will remove before the next state.
    objects: HashMap<Content, SegmentObject>,
    chain: Option<Chain>,
    /// A state that may or may not have arrived.
    unconfirmed: Option<Unconfirmed>,
    /// The objects to remove, in this order.
    doomed: VecDeque<String>,
    /// When those were last looked for.
    pruned_at: Option<i64>,
}

/// The chain that this session is adding to.
struct Chain {
    base: u64,
    base_time: i64,
    base_bytes: usize,
    later_bytes: usize,
    /// Of its latest state: the CRC, the place of each item's head, and the manifest.
    crc: u32,
    places: HashMap<Vec<u8>, usize>,
    manifest: Weak<Manifest>,
}

struct Unconfirmed {
    number: u64,
    bytes: Arc<Vec<u8>>,
    chain: Chain,
}

impl Session {
    /// With no `keep`, history is kept for as long as the archive says.
    pub fn start(remote: &Remote, keep: Option<Duration>) -> Result<Self> {
        let listing = remote.list()?;
        if let Some(name) = listing.stranger.filter(|_| listing.states.is_empty()) {
            let place = remote.address.display();
            invalid!("{place} is not empty and is no archive (it has {name:?}); an archive needs a place of its own");
        }
        let found = remote.state_at(&listing.states, i64::MAX)?.map(|state| state.header);
        let mut reusable = listing.segments;
        if let Some(found) = &found {
            let base = remote.sound_state(found.base)?;
            let named: HashSet<_> = base.iter().flat_map(|base| base.new_objects()).collect();
            reusable.retain(|object| object.shipped_for > found.base || named.contains(&object.name()));
        }
        Ok(Self {
            latest: listing.states.last().copied(),
            keep: keep.or(found.as_ref().map(|found| found.keep)).unwrap_or(DEFAULT_KEEP),
            found: found.map(|found| found.standing),
            objects: reusable.into_iter().map(|object| (object.content, object)).collect(),
            chain: None,
            unconfirmed: None,
            doomed: VecDeque::new(),
            pruned_at: None,
        })
    }

    /// Fails unless the database may add to the archive. `manifest` was read after the session started.
    pub fn admit(&self, remote: &Remote, manifest: &Manifest) -> Result<()> {
        let Some(found) = &self.found else { return Ok(()) };
        let place = remote.address.display();
        if found.identity != manifest.identity {
            invalid!("{place} is the archive of another database; ship to a place of its own");
        }
        if manifest.history.restores < found.restores {
            invalid!("a restored copy of this database has taken over {place}; stop this one, or ship it elsewhere");
        }
        if manifest.history.restores == found.restores && !manifest.follows(found) {
            invalid!(
                "{place} has commits that this database lacks, so another copy ships there; restore from it to take over, \
                 or ship elsewhere"
            );
        }
        Ok(())
    }

    /// Makes the archive's latest state that of `manifest`, which the database had at `now`.
    pub fn ship(&mut self, remote: &Remote, manifest: &Arc<Manifest>, now: i64) -> Result<Outcome> {
        if self.confirm(remote)? == Outcome::Overtaken {
            return Ok(Outcome::Overtaken);
        }
        self.admit(remote, manifest)?;
        let is_shipped = self.chain.as_ref().is_some_and(|chain| chain.manifest.as_ptr() == Arc::as_ptr(manifest));
        if is_shipped && !self.needs_base(now) {
            return Ok(Outcome::Shipped);
        }
        self.unconfirmed = Some(self.prepare(remote, manifest, now)?);
        self.confirm(remote)
    }

    fn step(&self) -> i64 {
        micros_of(self.keep) / STEPS_IN_HISTORY
    }

    /// An idle database gets a base too, so that what was erased can leave the archive.
    fn needs_base(&self, now: i64) -> bool {
        let Some((chain, latest)) = self.chain.as_ref().zip(self.latest) else { return true };
        let is_old = latest > chain.base && now.abs_diff(chain.base_time) >= self.step() as u64;
        is_old || latest - chain.base >= LONGEST_CHAIN || chain.later_bytes >= CHAIN_GROWTH * chain.base_bytes
    }

    /// Ships the segments that the next state needs, and encodes it.
    fn prepare(&mut self, remote: &Remote, manifest: &Arc<Manifest>, now: i64) -> Result<Unconfirmed> {
        let number = self.latest.map_or(0, |latest| latest + 1);
        let live: HashSet<_> = manifest.entries().map(|entry| entry.id).collect();
        self.objects.retain(|content, _| live.contains(&content.id));
        let earlier = self.chain.as_ref().filter(|_| !self.needs_base(now));
        let mut steps = Vec::new();
        let mut payload = Vec::new();
        let mut places = HashMap::new();
        for (place, item) in items::items_of(manifest)?.into_iter().enumerate() {
            match (earlier.and_then(|chain| chain.places.get(&item.head)), steps.last_mut()) {
                (Some(&kept), Some(Step::Keep(run))) if run.end == kept => run.end += 1,
                (Some(&kept), _) => steps.push(Step::Keep(kept..kept + 1)),
                (None, _) => {
                    let object = item.entry.as_ref().map(|entry| upload(remote, &mut self.objects, entry, number));
                    let tail = item.entry.as_ref().and_then(|entry| entry.file.inline()).unwrap_or_default();
                    steps.push(Step::New(item.head.len(), tail.len(), object.transpose()?.flatten()));
                    payload.extend_from_slice(&item.head);
                    payload.extend_from_slice(tail);
                }
            }
            places.insert(item.head, place);
        }
        let header = Header {
            number,
            base: earlier.map_or(number, |chain| chain.base),
            previous: earlier.map(|chain| chain.crc),
            time: now,
            keep: self.keep,
            standing: manifest.standing(),
            steps,
        };
        let encoded = state::encode(&header, &payload)?;
        let chain = Chain {
            base: header.base,
            base_time: earlier.map_or(now, |chain| chain.base_time),
            base_bytes: earlier.map_or(encoded.bytes.len(), |chain| chain.base_bytes),
            later_bytes: earlier.map_or(0, |chain| chain.later_bytes + encoded.bytes.len()),
            crc: encoded.crc,
            places,
            manifest: Arc::downgrade(manifest),
        };
        Ok(Unconfirmed { number, bytes: Arc::new(encoded.bytes), chain })
    }

    /// Creates the unconfirmed state, if there is one. After an error it can be tried again.
    fn confirm(&mut self, remote: &Remote) -> Result<Outcome> {
        let Some(Unconfirmed { number, bytes, .. }) = &self.unconfirmed else { return Ok(Outcome::Shipped) };
        let name = state::name_of(*number);
        if !remote.create(&name, bytes.clone())? && remote.read(&name)?.as_ref() != Some(&**bytes) {
            return Ok(Outcome::Overtaken);
        }
        // The number is also free if another writer's state has had it and been removed. States go in the order of their
        // numbers, so the one before is then gone too.
        let was_next = match self.latest {
            Some(latest) => remote.has(&state::name_of(latest))?,
            None => remote.list()?.states.last() == Some(number),
        };
        if !was_next {
            return Ok(Outcome::Overtaken);
        }
        self.latest = Some(*number);
        self.found = None;
        self.chain = self.unconfirmed.take().map(|state| state.chain);
        Ok(Outcome::Shipped)
    }

    /// Removes history that is too old, and leaves for the next call what is not done by the `deadline`.
    pub fn prune(&mut self, remote: &Remote, now: i64, deadline: Option<Instant>) -> Result<Outcome> {
        if self.doomed.is_empty() && self.pruned_at.is_none_or(|time| now.abs_diff(time) >= self.step() as u64) {
            let listing = remote.list()?;
            if listing.states.last() != self.latest.as_ref() {
                return Ok(Outcome::Overtaken);
            }
            if let Some(oldest) = remote.state_at(&listing.states, now.saturating_sub(micros_of(self.keep)))?
                && let Some(base) = remote.sound_state(oldest.header.base)?
            {
                let first = base.header.number;
                let named: HashSet<_> = base.new_objects().collect();
                self.doomed.extend(listing.states.into_iter().filter(|&number| number < first).map(state::name_of));
                let older = listing.segments.into_iter().filter(|object| object.shipped_for < first);
                self.doomed.extend(older.map(SegmentObject::name).filter(|name| !named.contains(name)));
            }
            self.pruned_at = Some(now);
        }
        while let Some(name) = self.doomed.front() {
            remote.remove(name)?;
            self.doomed.pop_front();
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
        Ok(Outcome::Shipped)
    }
}

/// Verifies a segment, and gives the archive its file unless it has that. Returns the object's name, if it is a file.
fn upload(
    remote: &Remote,
    objects: &mut HashMap<Content, SegmentObject>,
    entry: &Entry,
    shipped_for: u64,
) -> Result<Option<String>> {
    let segment = entry.file.segment()?;
    let content = Content { id: entry.id, fingerprint: segment.fingerprint() };
    if let Some(object) = objects.get(&content) {
        return Ok(Some(object.name()));
    }
    segment.verify_checksums()?;
    if entry.inline {
        return Ok(None);
    }
    let object = SegmentObject { shipped_for, content };
    // An object of this name has these bytes, whoever made it.
    remote.create(&object.name(), entry.file.bytes()?)?;
    objects.insert(content, object);
    Ok(Some(object.name()))
}
