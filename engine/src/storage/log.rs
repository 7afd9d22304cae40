//! Reads the manifest file, appends to it, and replaces it with a checkpoint.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;

use super::folder::{Folder, LOCK, MANIFEST, MARKER, NEXT_MANIFEST, OpenFile};
use super::manifest::{Edit, Entry, Manifest};
use super::reserve::Reserve;
use super::{SegmentId, record};
use crate::{Error, Result};

/// A checkpoint is due once the edits after the last take this many bytes, and more than it does.
const CHECKPOINT_BYTES: u64 = 4 << 20;

/// Where a manifest file stands.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    salt: u64,
    checkpoint_len: u64,
    len: u64,
}

/// Reads the manifest and opens its segments, sharing those that `known` has open. `None` if there is no database.
pub(super) fn read(folder: &Arc<Folder>, known: &Manifest) -> Result<Option<(Manifest, Extent)>> {
    // A manifest is never removed and comes before all else, so the names are read first.
    let names = folder.list()?;
    if !names.iter().any(|name| name == MARKER || name == MANIFEST || SegmentId::from_file_name(name).is_some()) {
        return Ok(None);
    }
    let bytes = match folder.on("read", MANIFEST, |disk, path| disk.read(path)) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
            return Err(Error::Damaged(format!(
                "{} holds a database but its {MANIFEST} is missing",
                folder.path.display()
            )));
        }
        bytes => bytes?,
    };
    let contents = record::decode(&bytes)?;
    let known = known.entries().filter(|_| known.identity == contents.manifest.identity);
    let known: HashMap<_, _> = known.map(|entry| ((entry.id, entry.bytes, entry.times), &entry.file)).collect();
    for entry in contents.manifest.entries() {
        let known = known.get(&(entry.id, entry.bytes, entry.times));
        known.iter().for_each(|file| entry.file.share(file));
        let held = known.and_then(|file| file.inline().cloned());
        match held.or_else(|| contents.inline.get(&entry.id).map(|bytes| Arc::new(bytes.to_vec()))) {
            None if entry.inline => {}
            bytes => entry.file.load(folder, entry.id, bytes),
        }
    }
    let extent =
        Extent { salt: contents.salt, checkpoint_len: contents.checkpoint_len as u64, len: contents.len as u64 };
    Ok(Some((contents.manifest, extent)))
}

/// Replaces the folder's manifest file with a checkpoint of `manifest`, in one durable step.
pub(super) fn write_checkpoint(folder: &Arc<Folder>, manifest: &Manifest) -> Result<(OpenFile, Extent)> {
    let salt = record::random();
    let parts = [
        record::file_header(manifest.identity, salt),
        record::encode(salt, manifest.next_id, &manifest.as_edits(), manifest.entries().map(|entry| &**entry))?,
    ];
    let mut file = folder.create_file(NEXT_MANIFEST)?;
    if let Err(error) = parts.iter().try_for_each(|part| file.write(part)).and_then(|()| file.sync()) {
        // What stays is removed with the next checkpoint.
        let _ = folder.remove(NEXT_MANIFEST);
        return Err(error);
    }
    // From here on the old file may be gone, so nothing can be appended to it after a failure.
    let replace = || {
        folder.on("replace", MANIFEST, |disk, path| disk.rename(&folder.path.join(NEXT_MANIFEST), path))?;
        folder.sync()?;
        folder.append(MANIFEST)
    };
    let len = parts.iter().map(|part| part.len() as u64).sum();
    Ok((replace().map_err(|error| folder.poison(error))?, Extent { salt, checkpoint_len: len, len }))
}

/// Opens the manifest file for appending, with all of `manifest` durable in it and nothing else.
fn recover(folder: &Arc<Folder>, manifest: &Manifest, extent: Extent) -> Result<(OpenFile, Extent)> {
    // If the last writer's sync failed, its record may be in the system's cache alone, where no later sync finds it.
    if extent.len > extent.checkpoint_len {
        match write_checkpoint(folder, manifest) {
            Err(error) if error.is_disk_full() && folder.check_healthy().is_ok() => {}
            outcome => return outcome,
        }
    }
    let mut file = folder.append(MANIFEST)?;
    file.truncate(extent.len)?;
    file.sync()?;
    Ok((file, extent))
}

/// Removes the files of commits that never happened, and those that merges replaced.
fn remove_orphans(folder: &Folder, manifest: &Manifest) -> Result<()> {
    folder.remove(NEXT_MANIFEST)?;
    let present: HashSet<_> = folder.list()?.iter().filter_map(|name| SegmentId::from_file_name(name)).collect();
    let named: HashSet<_> = manifest.entries().filter(|entry| !entry.inline).map(|entry| entry.id).collect();
    // If a file is missing, the manifest may have lost the record of the merge that put its rows in one of the others.
    let is_whole = named.is_subset(&present);
    present.difference(&named).try_for_each(|id| match is_whole {
        true => folder.remove(&id.file_name()),
        false => {
            folder.on("set aside", &id.file_name(), |disk, path| disk.rename(path, &folder.path.join(id.aside_name())))
        }
    })
}

/// The right to write, and the manifest file that commits go to.
pub(super) struct Log {
    folder: Arc<Folder>,
    file: OpenFile,
    extent: Extent,
    reserve: Reserve,
    /// Whether segments have gone since a checkpoint was last tried.
    may_shrink: bool,
    _lock: Box<dyn Any + Send + Sync>,
}

impl Log {
    /// Takes the lock, creates or recovers the database, and removes the files of commits that never happened.
    pub fn open(folder: &Arc<Folder>) -> Result<(Self, Manifest)> {
        folder.create()?;
        let lock = folder.on("lock", LOCK, |disk, path| disk.lock(path)).map_err(|error| match error {
            Error::Io { cause, .. } if cause.kind() == ErrorKind::WouldBlock => Error::Locked(folder.path.clone()),
            other => other,
        })?;
        let (manifest, file, extent) = match read(folder, &Manifest::default())? {
            Some((manifest, extent)) => {
                manifest.open_failure().map_or(Ok(()), Err)?;
                let (file, extent) = recover(folder, &manifest, extent)?;
                (manifest, file, extent)
            }
            None => {
                folder.sync_name()?;
                let identity = u128::from(record::random()) << 64 | u128::from(record::random() | 1);
                let manifest = Manifest { identity, next_id: 1, ..Manifest::default() };
                let (file, extent) = write_checkpoint(folder, &manifest)?;
                (manifest, file, extent)
            }
        };
        folder.append(MARKER)?;
        folder.sync()?;
        remove_orphans(folder, &manifest)?;
        let mut reserve = Reserve::find(folder);
        // A database on a full disk must open, so that space can be freed. Commits that take space try again.
        let _ = reserve.hold(&manifest);
        let may_shrink = extent.len > extent.checkpoint_len;
        Ok((Self { folder: folder.clone(), file, extent, reserve, may_shrink, _lock: lock }, manifest))
    }

    /// Makes `edits` durable, with the bytes of the small ones among the `added` segments, or leaves the file as it was.
    /// `before` is the manifest that they edit. Only an `urgent` commit may have the reserve.
    pub fn save(
        &mut self,
        before: &Manifest,
        next_id: u64,
        edits: &[Edit],
        added: &[&Entry],
        urgent: bool,
    ) -> Result<()> {
        let attempt = |log: &mut Self| {
            if !urgent {
                log.reserve.hold(before)?;
            }
            log.append(next_id, edits, added.iter().copied())
        };
        match attempt(self) {
            Err(error)
                if error.is_disk_full() && (urgent || self.may_shrink) && self.folder.check_healthy().is_ok() =>
            {
                self.reserve.release()?;
                // The space of segments that lived in the manifest comes back only with a checkpoint. If there is no
                // room for that, the second attempt says so.
                if !urgent {
                    let _ = self.checkpoint(before);
                    self.folder.check_healthy()?;
                }
                attempt(self)?;
            }
            outcome => outcome?,
        }
        self.may_shrink |= edits.iter().any(Edit::may_free);
        Ok(())
    }

    fn append<'a>(&mut self, next_id: u64, edits: &[Edit], added: impl Iterator<Item = &'a Entry>) -> Result<()> {
        let record = record::encode(self.extent.salt, next_id, edits, added)?;
        if let Err(error) = self.file.write(&record) {
            // A failure here refuses later writes by itself, and the first error says more.
            let _ = self.file.truncate(self.extent.len).and_then(|()| self.file.sync());
            return Err(error);
        }
        self.file.sync()?;
        self.extent.len += record.len() as u64;
        Ok(())
    }

    /// Whether there are edits after the checkpoint.
    pub fn has_edits(&self) -> bool {
        self.extent.len > self.extent.checkpoint_len
    }

    pub fn is_long(&self) -> bool {
        self.extent.len - self.extent.checkpoint_len > CHECKPOINT_BYTES.max(self.extent.checkpoint_len)
    }

    pub fn checkpoint(&mut self, manifest: &Manifest) -> Result<()> {
        self.may_shrink = false;
        (self.file, self.extent) = write_checkpoint(&self.folder, manifest)?;
        Ok(())
    }
}
