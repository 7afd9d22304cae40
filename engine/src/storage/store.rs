//! Holds the current manifest. The next one is saved first and published second.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, RwLock};

use super::folder::MANIFEST;
use super::log::{self, Log};
use super::manifest::{Edit, Manifest};
use super::{FileVersion, Folder};
use crate::{Access, Error, Result};

/// How often a reader starts again because a writer has replaced the files that it was about to map.
const READ_ATTEMPTS: usize = 100;

pub(crate) struct Store {
    pub folder: Arc<Folder>,
    current: RwLock<Arc<Manifest>>,
    log: Mutex<Option<Log>>,
    is_writing: AtomicBool,
    may_write: AtomicBool,
    /// Until it writes, the state of the file that `current` came from.
    version: Mutex<Option<FileVersion>>,
    next_id: AtomicU64,
}

/// The turn to commit.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    log: MappedMutexGuard<'a, Log>,
}

impl Store {
    pub fn open(folder: Arc<Folder>, access: Access) -> Result<Self> {
        let (current, log, version) = Default::default();
        let may_write = (access != Access::ReadOnly).into();
        let store = Self { folder, current, log, is_writing: false.into(), may_write, version, next_id: 0.into() };
        if access == Access::ReadWrite {
            store.start_writing()?;
        }
        if store.snapshot()?.identity == 0 && access == Access::ReadOnly {
            return Err(Error::NotFound(format!("there is no database in {}", store.folder.path.display())));
        }
        Ok(store)
    }

    /// The manifest as it was last published or read.
    pub fn current(&self) -> Arc<Manifest> {
        self.current.read().clone()
    }

    /// The manifest with every commit that has returned, in this process or in the one that writes.
    pub fn snapshot(&self) -> Result<Arc<Manifest>> {
        if !self.is_writing.load(SeqCst) {
            self.catch_up()?;
        }
        Ok(self.current())
    }

    fn catch_up(&self) -> Result<()> {
        let mut known = self.version.lock();
        let version = || self.folder.on("read", MANIFEST, |disk, path| disk.version(path)).ok();
        for attempts_left in (0..READ_ATTEMPTS).rev() {
            let before = version();
            if self.is_writing.load(SeqCst) || (before.is_some() && before == *known) {
                break;
            }
            let read = log::read(&self.folder, &self.current())
                .map(|read| read.map(|(manifest, _)| manifest).unwrap_or_default());
            let is_whole =
                read.as_ref().is_ok_and(|manifest| manifest.entries().all(|entry| entry.file.segment().is_ok()));
            // A file that is missing under an unchanged manifest is damage, and is reported where it is needed.
            if is_whole || attempts_left == 0 || version() == before {
                let manifest = read?;
                *known = before.filter(|_| manifest.open_failure().is_none());
                *self.current.write() = Arc::new(manifest);
                break;
            }
        }
        Ok(())
    }

    /// Takes the write lock and recovers the database, unless that is done. Fails if it may not be written.
    pub fn start_writing(&self) -> Result<()> {
        if self.is_writing.load(SeqCst) { self.folder.check_healthy() } else { self.writer().map(drop) }
    }

    /// Waits for the turn to commit.
    pub fn writer(&self) -> Result<Writer<'_>> {
        let mut log = self.log.lock();
        self.folder.check_healthy()?;
        if log.is_none() && self.may_write.load(SeqCst) {
            let _no_reader = self.version.lock();
            let (opened, manifest) = Log::open(&self.folder)?;
            self.next_id.store(manifest.next_id, SeqCst);
            (*log, *self.current.write()) = (Some(opened), Arc::new(manifest));
            self.is_writing.store(true, SeqCst);
        }
        Ok(Writer { store: self, log: MutexGuard::try_map(log, Option::as_mut).map_err(|_| Error::ReadOnly)? })
    }

    /// An id that no table or segment has had. Only for a store that is writing.
    pub fn fresh_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// The id that [`Self::fresh_id`] would give.
    pub fn next_id(&self) -> u64 {
        self.next_id.load(Relaxed)
    }

    /// Ends with a checkpoint, so that damage to the last commit cannot pass for a torn write, and lets go of the lock.
    pub fn close(&self) -> Result<()> {
        let mut log = self.log.lock();
        self.may_write.store(false, SeqCst);
        let outcome = match &mut *log {
            Some(log) if log.has_edits() => self.folder.check_healthy().and_then(|()| log.checkpoint(&self.current())),
            _ => Ok(()),
        };
        *log = None;
        self.is_writing.store(false, SeqCst);
        outcome
    }
}

impl Writer<'_> {
    /// The manifest that the next commit edits.
    pub fn manifest(&self) -> Arc<Manifest> {
        self.store.current()
    }

    /// Makes `edits` durable and then visible, all or none.
    pub fn commit(&mut self, edits: &[Edit]) -> Result<()> {
        self.commit_as(edits, edits.iter().any(Edit::may_free))
    }

    /// As [`Self::commit`]. If the commit `leads_to_room` and adds no segment, it is made on a full disk too.
    pub fn commit_as(&mut self, edits: &[Edit], leads_to_room: bool) -> Result<()> {
        let (old, folder) = (self.manifest(), &self.store.folder);
        let mut new = Manifest { next_id: self.store.next_id.load(SeqCst), ..(*old).clone() };
        edits.iter().try_for_each(|edit| new.apply(edit))?;
        let is_new = |table, source, id| {
            old.tables
                .get(table)
                .is_none_or(|table| table.source(source).segments.binary_search_by_key(&id, |entry| entry.id).is_err())
        };
        let added: Vec<_> = edits
            .iter()
            .filter_map(|edit| match edit {
                Edit::Put(table, source, entry) if is_new(table, *source, entry.id) => Some(&**entry),
                _ => None,
            })
            .collect();
        if added.iter().any(|entry| !entry.inline) {
            added.iter().try_for_each(|entry| entry.file.wait_for_sync())?;
            folder.check_healthy()?;
            folder.sync()?;
        }
        let appended = self.log.save(&old, new.next_id, edits, &added, leads_to_room && added.is_empty());
        // After a failed sync the record may be on disk, and then its files must be there too.
        if appended.is_ok() || folder.check_healthy().is_err() {
            added.iter().for_each(|entry| entry.file.set_garbage(false));
        }
        appended?;
        if edits.iter().any(Edit::may_free) {
            let named: HashSet<_> = new.entries().map(|entry| entry.id).collect();
            let held = old.entries().map(|entry| &**entry).chain(added);
            held.filter(|entry| !named.contains(&entry.id)).for_each(|entry| entry.file.set_garbage(true));
        }
        *self.store.current.write() = Arc::new(new);
        if self.log.is_long()
            && let Err(error) = self.checkpoint()
        {
            tracing::warn!(%error, "the commit is durable, but the checkpoint after it failed and will be tried again");
        }
        Ok(())
    }

    /// Rewrites the manifest file without its history.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.log.has_edits() { self.log.checkpoint(&self.store.current()) } else { Ok(()) }
    }
}
