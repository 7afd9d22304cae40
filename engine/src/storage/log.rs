//! Reads the manifest file, appends to it, and replaces it with a checkpoint.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;

use super::folder::{Folder, LOCK, MANIFEST, MARKER, NEXT_MANIFEST, OpenFile};
use super::manifest::{Edit, Entry, Manifest};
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
        if let Some(file) = known.get(&(entry.id, entry.bytes, entry.times)) {
            entry.file.share(file);
        }
        match contents.inline.get(&entry.id) {
            None if entry.inline => {}
            bytes => entry.file.load(folder, entry.id, bytes.map(|bytes| bytes.to_vec())),
        }
    }
    let extent =
        Extent { salt: contents.salt, checkpoint_len: contents.checkpoint_len as u64, len: contents.len as u64 };
    Ok(Some((contents.manifest, extent)))
}

/// Replaces the folder's manifest file with a checkpoint of `manifest`, in one durable step.
pub(super) fn write_checkpoint(folder: &Arc<Folder>, manifest: &Manifest) -> Result<(OpenFile, Extent)> {
    let salt = record::random();
    let inline = manifest.entries().filter(|entry| entry.inline).map(|entry| &**entry);
    let parts = [
        record::file_header(manifest.identity, salt),
        record::encode(salt, manifest.next_id, &manifest.as_edits(), inline)?,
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

/// The right to write, and the manifest file that commits go to.
pub(super) struct Log {
    folder: Arc<Folder>,
    file: OpenFile,
    extent: Extent,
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
                // The last writer may have died before its last record or rename was durable.
                let mut file = folder.append(MANIFEST)?;
                file.truncate(extent.len)?;
                file.sync()?;
                (manifest, file, extent)
            }
            None => {
                let identity = u128::from(record::random()) << 64 | u128::from(record::random() | 1);
                let manifest = Manifest { identity, next_id: 1, ..Manifest::default() };
                let (file, extent) = write_checkpoint(folder, &manifest)?;
                (manifest, file, extent)
            }
        };
        folder.append(MARKER)?;
        folder.sync()?;
        let named: HashSet<_> = manifest.entries().map(|entry| entry.id).collect();
        let is_orphan = |name: &&String| {
            *name == NEXT_MANIFEST || SegmentId::from_file_name(name).is_some_and(|id| !named.contains(&id))
        };
        folder.list()?.iter().filter(is_orphan).try_for_each(|name| folder.remove(name))?;
        Ok((Self { folder: folder.clone(), file, extent, _lock: lock }, manifest))
    }

    /// Makes `edits` durable, with the bytes of the `inline` segments that they add.
    pub fn append<'a>(&mut self, next_id: u64, edits: &[Edit], inline: impl Iterator<Item = &'a Entry>) -> Result<()> {
        let record = record::encode(self.extent.salt, next_id, edits, inline)?;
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
        (self.file, self.extent) = write_checkpoint(&self.folder, manifest)?;
        Ok(())
    }
}
