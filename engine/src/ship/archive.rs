//! The handle of an archive: restoring from it and checking it.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use furldb_codecs::Bytes;

use super::folder_store::FolderStore;
use super::listing::{Chain, READ_AHEAD, Remote, SegmentObject};
use super::state::{self, State, StoredItem};
use crate::check::{CheckReport, Fault, as_damage};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::storage::manifest::Manifest;
use crate::storage::{self, ARCHIVE, Disk, FileSystem, Folder, items};
use crate::timestamp::Timestamp;

/// All that an [`Archive`] asks of an object store. Its calls block. One that fails may have taken effect, then or later.
pub trait ObjectStore: Send + Sync {
    /// Makes an object, whole and durable, unless there is one of that name. Returns whether it did.
    fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool>;
    /// The bytes of an object, if it is there.
    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
    /// Whether an object is there.
    fn has(&self, name: &str) -> io::Result<bool>;
    /// The names of all objects.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Removes an object if it is there.
    fn remove(&self, name: &str) -> io::Result<()>;
}

/// A place that holds the recent history of one database. [`Database::ship`](crate::Database::ship) writes to it.
#[derive(Clone)]
pub struct Archive {
    address: PathBuf,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Folder(Arc<dyn FileSystem>),
    Store(Arc<dyn ObjectStore>),
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.address).finish()
    }
}

impl Archive {
    /// One in a folder, which is made when something is shipped.
    pub fn folder(path: impl AsRef<Path>) -> Self {
        Self::folder_on(Arc::new(Disk), path)
    }

    /// The same on another file system than the local one. Tests use it to cut the power.
    pub fn folder_on(file_system: Arc<dyn FileSystem>, path: impl AsRef<Path>) -> Self {
        Self { address: path.as_ref().into(), place: Place::Folder(file_system) }
    }

    /// One in an object store, which errors call `address`. The crate `furldb-s3` makes one on S3.
    pub fn in_store(address: &str, store: Arc<dyn ObjectStore>) -> Self {
        Self { address: address.into(), place: Place::Store(store) }
    }

    /// Whether a local folder holds an archive.
    pub fn is_in(folder: impl AsRef<Path>) -> bool {
        let is_state = |file: std::fs::DirEntry| file.file_name().to_str().and_then(state::number_of).is_some();
        folder.as_ref().join(ARCHIVE).exists()
            || std::fs::read_dir(folder).is_ok_and(|files| files.flatten().any(is_state))
    }

    /// New files get the owner and mode of those in the folder `model`.
    pub(super) fn remote(&self, model: &Path) -> Result<Remote> {
        let store = match &self.place {
            Place::Folder(file_system) => Arc::new(FolderStore::new(file_system.clone(), &self.address, model)?),
            Place::Store(store) => store.clone(),
        };
        Ok(Remote::new(store, self.address.clone()))
    }

    /// It with the numbers of its states, of which there is one at least.
    fn open(&self) -> Result<(Remote, Vec<u64>)> {
        let remote = self.remote(&self.address)?;
        let states = remote.list()?.states;
        if states.is_empty() {
            return Err(Error::NotFound(format!("there is no archive in {}", self.address.display())));
        }
        Ok((remote, states))
    }

    /// The times of its earliest and its latest state.
    pub fn times(&self) -> Result<RangeInclusive<Timestamp>> {
        let (remote, states) = self.open()?;
        let latest = remote.state(states[states.len() - 1])?.header.time;
        let earliest = first_base(&remote, &states)?.map_or(latest, |base| base.header.time);
        Ok(Timestamp::from_micros(earliest)..=Timestamp::from_micros(latest))
    }

    /// Makes a database in a folder that is empty or missing, from the latest state, or the latest that is from `at` or
    /// before. Returns the time of that state.
    ///
    /// The new database takes over the archive as soon as it ships to it. The old one is refused from then on.
    pub fn restore(&self, folder: impl AsRef<Path>, at: Option<Timestamp>) -> Result<Timestamp> {
        self.restore_with(folder, at, &Options::default())
    }

    /// As [`Self::restore`], onto the file system of `options`.
    pub fn restore_with(
        &self,
        folder: impl AsRef<Path>,
        at: Option<Timestamp>,
        options: &Options,
    ) -> Result<Timestamp> {
        let (remote, states) = self.open()?;
        let state = match at {
            None => remote.state(states[states.len() - 1])?,
            Some(at) => match remote.state_at(&states, at.micros())?.filter(|state| state.header.base >= states[0]) {
                Some(state) => state,
                None => {
                    let start = self.times()?.start().to_string();
                    return Err(Error::Expired(format!(
                        "the archive has no state from {at} or before; it starts at {start}"
                    )));
                }
            },
        };
        let latest = remote.state_at(&states, i64::MAX)?;
        let restores = latest.as_ref().unwrap_or(&state).header.standing.restores;

        let to = Folder::modelled_on(&self.address, options.file_system.clone(), folder.as_ref())?;
        let items = remote.items(&state)?;
        let objects = items.iter().filter_map(|item| SegmentObject::from_name(item.object.as_ref()?));
        let objects: HashMap<_, _> = objects.map(|object| (object.content.id, object)).collect();
        storage::restore(&to, manifest_of(&to, &state, &items)?, restores, |entry| {
            let missing = || Error::Damaged(format!("the archive lacks segment {}", entry.id.file_name()));
            remote.segment(*objects.get(&entry.id).ok_or_else(missing)?)
        })?;
        Ok(Timestamp::from_micros(state.header.time))
    }

    /// Reads every state that can be restored, and every segment of those, and verifies all their checksums. The counts
    /// of tables and rows are those of the latest state.
    pub fn check(&self) -> Result<CheckReport> {
        let (remote, states) = self.open()?;
        let mut report = CheckReport::default();
        let mut faults = Vec::new();
        let mut objects = BTreeSet::new();
        // States before the first base are what an unfinished removal has left.
        let first = remote.sound_state(states[0])?.filter(|state| state.header.base < states[0]);
        let from = match first {
            Some(_) => first_base(&remote, &states)?.map_or(0, |base| base.header.number),
            None => 0,
        };
        let gaps = states.windows(2).filter(|pair| pair[0] >= from && pair[0] + 1 != pair[1]);
        for pair in gaps {
            faults.push(as_damage(state::damaged(pair[0] + 1, "is missing"))?);
        }
        let mut chain = Chain::default();
        let mut is_broken = false;
        let mut latest = None;
        for numbers in states[states.partition_point(|&number| number < from)..].chunks(READ_AHEAD) {
            for state in remote.states(numbers)? {
                match state.and_then(|state| chain.advance(&state).map(|()| state)) {
                    Ok(state) => {
                        is_broken = false;
                        objects.extend(state.new_objects().cloned());
                        latest = Some(state);
                    }
                    // The rest of a chain fails with its first damaged state.
                    Err(_) if is_broken => {}
                    Err(error) => {
                        is_broken = true;
                        faults.push(as_damage(error)?);
                    }
                }
            }
        }
        for object in objects.iter().filter_map(|name| SegmentObject::from_name(name)) {
            report.segments += 1;
            let verified =
                remote.segment(object).and_then(|segment| Ok(segment.verify_checksums().map(|()| segment)?));
            match verified {
                Ok(segment) => report.bytes += segment.stored().len() as u64,
                Err(error) => faults.push(as_damage(error)?),
            }
        }
        if let Some(latest) = latest {
            let manifest = manifest_of(&Folder::new(Arc::new(Disk), &self.address)?, &latest, &chain.items)?;
            report.tables = manifest.tables.len();
            report.rows = manifest.tables.values().flat_map(|table| table.raw()).map(|entry| entry.live_rows()).sum();
        }
        if !faults.is_empty() && remote.list()?.states.first() != states.first() {
            // Its writer has removed old history meanwhile.
            return self.check();
        }
        report.faults = faults.into_iter().map(|message| Fault { table: None, message }).collect();
        Ok(report)
    }
}

/// The earliest of `states` that needs no other.
fn first_base(remote: &Remote, states: &[u64]) -> Result<Option<State>> {
    for &number in states {
        if let Some(base) = remote.sound_state(number)?.filter(|state| state.header.base == number) {
            return Ok(Some(base));
        }
    }
    Ok(None)
}

fn manifest_of(folder: &Arc<Folder>, state: &State, items: &[Arc<StoredItem>]) -> Result<Manifest> {
    items::manifest_of(folder, &state.header.standing, items.iter().map(|item| (&item.head[..], &item.tail[..])))
}
