//! Holds the current manifest. The next one is saved first and published second.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, RwLock};

use super::folder::MANIFEST;
use super::history::Term;
use super::log::{Effects, Log, WriteLock};
use super::manifest::{Edit, Manifest};
use super::replay::{self, Extent};
use super::{FileVersion, Folder, mappings, record};
use crate::error::{Error, Result};

/// How often a reader starts again because a writer has replaced the files that it was about to map.
const READ_ATTEMPTS: usize = 100;

/// Whether a [`Database`](crate::Database) may write. One process at a time can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Creates the database if need be, and takes the write lock at once.
    #[default]
    ReadWrite,
    /// Never locks or changes anything. Each snapshot shows what the writing process has committed by then.
    ReadOnly,
    /// As `ReadOnly` until the first write, and then as `ReadWrite`. A database that is not there yet reads as empty.
    OnDemand,
}

pub(crate) struct Store {
    pub folder: Arc<Folder>,
    current: RwLock<Arc<Manifest>>,
    log: Mutex<Option<Log>>,
    is_writing: AtomicBool,
    may_write: AtomicBool,
    lock_patience: Duration,
    /// Until it writes, how far the file that `current` came from was read.
    bookmark: Mutex<Option<Bookmark>>,
    /// Until it writes, the last manifest whose file it has synced.
    known_durable: Mutex<Weak<Manifest>>,
    next_id: AtomicU64,
}

#[derive(Clone, Copy)]
struct Bookmark {
    version: FileVersion,
    extent: Extent,
}

/// The turn to commit.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    log: MappedMutexGuard<'a, Log>,
}

impl Store {
    /// A store that is to write waits up to `lock_patience` for another's lock.
    pub fn open(folder: Arc<Folder>, access: Access, lock_patience: Duration) -> Result<Self> {
        let store = Self {
            folder,
            current: RwLock::default(),
            log: Mutex::default(),
            is_writing: false.into(),
            may_write: (access != Access::ReadOnly).into(),
            lock_patience,
            bookmark: Mutex::default(),
            known_durable: Mutex::default(),
            next_id: 0.into(),
        };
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

    /// The same, once no crash can take it back. A reader may have seen a record that the writer has yet to sync.
    pub fn durable_snapshot(&self) -> Result<Arc<Manifest>> {
        let manifest = self.snapshot()?;
        let is_known = Weak::ptr_eq(&self.known_durable.lock(), &Arc::downgrade(&manifest));
        if !is_known && !self.is_writing.load(SeqCst) && self.folder.has(MANIFEST)? {
            self.folder.on("sync", MANIFEST, |disk, path| disk.sync_file(path))?;
            *self.known_durable.lock() = Arc::downgrade(&manifest);
        }
        Ok(manifest)
    }

    fn catch_up(&self) -> Result<()> {
        let mut bookmark = self.bookmark.lock();
        let version = || self.folder.on("read", MANIFEST, |disk, path| disk.version(path)).ok();
        for attempts_left in (0..READ_ATTEMPTS).rev() {
            let before = version();
            if self.is_writing.load(SeqCst) || bookmark.is_some_and(|bookmark| Some(bookmark.version) == before) {
                break;
            }
            let read = self.read_from(*bookmark);
            // The writer removes files without asking, and only a mapping outlives that.
            let is_whole = read.as_ref().is_ok_and(|(manifest, _)| mappings::hold_newest(manifest));
            // A file that is missing under an unchanged manifest is damage, and is reported where it is needed.
            if is_whole || attempts_left == 0 || version() == before {
                let (manifest, extent) = read?;
                *bookmark = before.zip(extent).map(|(version, extent)| Bookmark { version, extent });
                *self.current.write() = Arc::new(manifest);
                break;
            }
        }
        Ok(())
    }

    /// The manifest as it is on disk, with no extent if there is none yet.
    fn read_from(&self, bookmark: Option<Bookmark>) -> Result<(Manifest, Option<Extent>)> {
        let known = self.current();
        if let Some(bookmark) = bookmark
            && let Some((manifest, extent)) = replay::read_on(&self.folder, &known, bookmark.extent)?
        {
            return Ok((manifest, Some(extent)));
        }
        Ok(match replay::read(&self.folder, &known)? {
            Some(found) => (found.manifest, Some(found.extent)),
            None => (Manifest::default(), None),
        })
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
            let lock = WriteLock::take(&self.folder, self.lock_patience)?;
            let _no_reader = self.bookmark.lock();
            let (opened, manifest) = Log::open(&self.folder, lock, &self.current())?;
            self.next_id.store(manifest.next_id, SeqCst);
            *log = Some(opened);
            *self.current.write() = Arc::new(manifest);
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

    /// As [`Self::commit`]. If the commit `leads_to_room` and adds no segment but sealed copies, it is made on a full
    /// disk too.
    pub fn commit_as(&mut self, edits: &[Edit], leads_to_room: bool) -> Result<()> {
        let old = self.manifest();
        let folder = &self.store.folder;
        let mut new = Manifest { next_id: self.store.next_id.load(SeqCst), ..(*old).clone() };
        new.history.commits = old.history.commits.saturating_add(1);
        let with_term;
        let mut edits = edits;
        if !self.log.has_term {
            with_term = [edits, &[Edit::Term(Term { token: record::random(), after: old.history.commits })]].concat();
            edits = &with_term;
        }
        let mut added = Vec::new();
        let mut is_urgent = leads_to_room;
        for edit in edits {
            new.apply(edit)?;
            if let Edit::Put(table, source, entry) = edit
                && old.tables.get(table).is_none_or(|table| table.source(*source).find(entry.id).is_none())
            {
                added.push(&**entry);
                is_urgent &= source.is_sealed();
            }
        }
        let mut freed = Vec::new();
        if edits.iter().any(Edit::may_free) {
            let is_changed = |id| !old.tables.get(id).zip(new.tables.get(id)).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
            let kept = new.tables.iter().filter(|(id, _)| is_changed(*id)).flat_map(|(_, table)| table.entries());
            let named: HashSet<_> = kept.map(|entry| entry.id).collect();
            let held = old.tables.iter().filter(|(id, _)| is_changed(*id)).flat_map(|(_, table)| table.entries());
            freed.extend(held.map(|entry| &**entry).chain(added.iter().copied()).filter(|it| !named.contains(&it.id)));
        }
        if added.iter().any(|entry| !entry.inline) {
            added.iter().try_for_each(|entry| entry.file.wait_for_sync())?;
            folder.check_healthy()?;
            folder.sync()?;
        }
        let defines = edits.iter().any(|edit| matches!(edit, Edit::Define(..) | Edit::Drop(_)));
        let effects = Effects { is_urgent, syncs_copy: defines || freed.iter().any(|entry| !entry.inline) };
        let appended = self.log.save(&old, new.next_id, edits, &added, effects);
        // After a failed sync the record may be on disk, and then its files must be there too.
        if appended.is_ok() || folder.check_healthy().is_err() {
            added.iter().for_each(|entry| entry.file.set_garbage(false));
        }
        appended?;
        self.log.has_term = true;
        freed.iter().for_each(|entry| entry.file.set_garbage(true));
        *self.store.current.write() = Arc::new(new);
        if self.log.is_checkpoint_due(&self.store.current())
            && let Err(error) = self.checkpoint()
        {
            folder.warn(format!("the commit is durable, but the checkpoint after it will be tried again: {error}"));
        }
        Ok(())
    }

    /// Rewrites the manifest file without its history.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.log.has_edits() { self.log.checkpoint(&self.store.current()) } else { Ok(()) }
    }
}
