//! Appends to the manifest file and its copy, and replaces them with checkpoints.

use std::any::Any;
use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::SegmentId;
use super::folder::{
    COPY, Folder, LOCK, MANIFEST, MARKER, NEXT_COPY, NEXT_MANIFEST, NEXT_SEGMENT, OpenFile, UNFINISHED_BACKUP,
};
use super::manifest::{Edit, Entry, Manifest};
use super::record::{self, FileHeader};
use super::replay::{self, Extent, Found};
use super::reserve::Reserve;
use crate::error::{Error, Result};

/// A checkpoint is due once the edits after the last take this many bytes, and more than it does.
const CHECKPOINT_BYTES: u64 = 4 << 20;
/// The system has no lock that waits for a limited time, so a waiting process asks this often.
const LOCK_POLL: Duration = Duration::from_millis(10);

/// The right to write to a folder.
pub(super) struct WriteLock {
    _file: Box<dyn Any + Send + Sync>,
}

impl WriteLock {
    /// Creates the folder if need be, and waits no longer than `patience` for whoever has its lock.
    pub fn take(folder: &Arc<Folder>, patience: Duration) -> Result<Self> {
        folder.create()?;
        folder.touch(LOCK)?;
        let start = Instant::now();
        loop {
            match folder.on("lock", LOCK, |disk, path| disk.lock(path)) {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome.map(|file| Self { _file: file }),
            }
            if start.elapsed() >= patience {
                return Err(Error::Locked(folder.path.clone()));
            }
            std::thread::sleep(LOCK_POLL);
        }
    }
}

/// The manifest file and its copy, open for appending.
pub(super) struct Files {
    manifest: OpenFile,
    /// `None` while it is behind, which the next checkpoint mends.
    copy: Option<OpenFile>,
    extent: Extent,
}

/// The whole of a manifest as one record, under a new salt.
struct Checkpoint {
    header: FileHeader,
    record: Vec<u8>,
}

impl Checkpoint {
    fn of(manifest: &Manifest) -> Result<Self> {
        let header = FileHeader { version: record::VERSION, identity: manifest.identity, salt: record::random() };
        let segments = manifest.entries().map(|entry| &**entry);
        Ok(Self { header, record: record::encode(header.salt, manifest.next_id, &manifest.as_edits(), segments)? })
    }

    fn len(&self) -> u64 {
        (record::FILE_HEADER_BYTES + self.record.len()) as u64
    }

    /// Replaces the file `name` in one durable step, by way of `next`.
    fn install(&self, folder: &Arc<Folder>, name: &str, next: &str) -> Result<OpenFile> {
        let mut file = folder.create_file(next)?;
        if let Err(error) =
            file.write(&self.header.encode()).and_then(|()| file.write(&self.record)).and_then(|()| file.sync())
        {
            // What stays is removed with the next checkpoint.
            let _ = folder.remove(next);
            return Err(error);
        }
        // From here on the old file may be gone, so nothing can be appended to it after a failure.
        let replaced = folder.rename(next, name).and_then(|()| folder.sync()).and_then(|()| folder.append(name));
        replaced.map_err(|error| folder.poison(error))
    }

    fn install_manifest(&self, folder: &Arc<Folder>) -> Result<Files> {
        let manifest = self.install(folder, MANIFEST, NEXT_MANIFEST)?;
        let extent = Extent { header: self.header, checkpoint_len: self.len(), len: self.len() };
        Ok(Files { manifest, copy: None, extent })
    }

    fn install_copy(&self, folder: &Arc<Folder>) -> Result<OpenFile> {
        self.install(folder, COPY, NEXT_COPY)
    }
}

/// Gives a folder that has no copy yet a checkpoint of `manifest`. The copy comes first: a manifest of this version
/// with no copy beside it shows damage, so a crash must not leave one.
pub(super) fn write_checkpoint(folder: &Arc<Folder>, manifest: &Manifest) -> Result<Files> {
    let checkpoint = Checkpoint::of(manifest)?;
    let copy = checkpoint.install_copy(folder)?;
    Ok(Files { copy: Some(copy), ..checkpoint.install_manifest(folder)? })
}

/// Gives a folder that has a manifest a checkpoint of `manifest` instead.
pub(super) fn replace_checkpoint(folder: &Arc<Folder>, manifest: &Manifest) -> Result<()> {
    let checkpoint = Checkpoint::of(manifest)?;
    checkpoint.install_manifest(folder)?;
    checkpoint.install_copy(folder).map(drop)
}

/// Opens the manifest for appending, in the current format, with all that was `found` durable in it and nothing else.
fn recover(folder: &Arc<Folder>, found: &Found) -> Result<Files> {
    let extent = found.extent;
    // If the last writer's sync failed, its record may be in the system's cache alone, where no later sync finds it.
    if extent.len > extent.checkpoint_len || found.needed_copy || !found.copy_is_in_step {
        match rewrite(folder, found) {
            Err(error) if error.is_disk_full() && !found.needed_copy && folder.check_healthy().is_ok() => {}
            outcome => return outcome,
        }
    }
    let mut manifest = folder.append(MANIFEST)?;
    manifest.truncate(extent.len)?;
    manifest.sync()?;
    let copy = if found.copy_is_in_step { Some(folder.append(COPY)?) } else { None };
    Ok(Files { manifest, copy, extent })
}

/// Replaces both files. A copy that was needed to read the manifest is replaced only once that can do without it.
fn rewrite(folder: &Arc<Folder>, found: &Found) -> Result<Files> {
    if !folder.has(COPY)? {
        return write_checkpoint(folder, &found.manifest);
    }
    let checkpoint = Checkpoint::of(&found.manifest)?;
    let mut files = checkpoint.install_manifest(folder)?;
    files.copy = checkpoint.install_copy(folder).ok();
    folder.check_healthy().map(|()| files)
}

/// Removes the files of commits that never happened, and those that merges replaced. Unless the manifest is known to
/// have all its records, they are only set aside.
pub(super) fn remove_orphans(folder: &Folder, manifest: &Manifest, has_all_records: bool) -> Result<()> {
    let names = folder.list()?;
    for name in
        names.iter().filter(|name| [NEXT_MANIFEST, NEXT_COPY, NEXT_SEGMENT, UNFINISHED_BACKUP].contains(&name.as_str()))
    {
        folder.remove(name)?;
    }
    let present: HashSet<_> = names.iter().filter_map(|name| SegmentId::from_file_name(name)).collect();
    let named: HashSet<_> = manifest.entries().filter(|entry| !entry.inline).map(|entry| entry.id).collect();
    // If a file is missing, the manifest may have lost the record of the merge that put its rows in one of the others.
    let is_whole = has_all_records && named.is_subset(&present);
    for id in present.difference(&named) {
        if is_whole { folder.remove(&id.file_name())? } else { folder.rename(&id.file_name(), &id.aside_name())? }
    }
    Ok(())
}

/// What a commit does to the folder, beyond its record.
#[derive(Clone, Copy)]
pub(super) struct Effects {
    /// Whether it may have the reserve of a full disk.
    pub is_urgent: bool,
    /// Whether the copy must have it durably: it changes a definition, or files are removed after it.
    pub syncs_copy: bool,
}

/// The right to write, and the files that commits go to.
pub(super) struct Log {
    folder: Arc<Folder>,
    files: Files,
    reserve: Reserve,
    /// Whether segments have gone since a checkpoint was last tried.
    may_shrink: bool,
    /// Whether a commit has begun its [term](super::history).
    pub has_term: bool,
    _lock: WriteLock,
}

impl Log {
    /// Creates or recovers the database, and removes the files of commits that never happened. The result shares the
    /// segments that `known` has.
    pub fn open(folder: &Arc<Folder>, lock: WriteLock, known: &Manifest) -> Result<(Self, Manifest)> {
        let (manifest, files) = match replay::read(folder, known)? {
            Some(found) => {
                if found.needed_copy {
                    // Once the manifest is written again, nothing shows that it may have lacked records.
                    remove_orphans(folder, &found.manifest, false)?;
                }
                let files = recover(folder, &found)?;
                if let Some(flaw) = &found.manifest.flaw {
                    folder
                        .warn(format!("{flaw}; the database was opened all the same, and `furl check` shows any loss"));
                }
                (found.manifest, files)
            }
            None => {
                folder.sync_name()?;
                let identity = u128::from(record::random()) << 64 | u128::from(record::random() | 1);
                let manifest = Manifest { identity, next_id: 1, ..Manifest::default() };
                let files = write_checkpoint(folder, &manifest)?;
                (manifest, files)
            }
        };
        folder.touch(MARKER)?;
        folder.sync()?;
        remove_orphans(folder, &manifest, true)?;
        let mut reserve = Reserve::find(folder);
        // A database on a full disk must open, so that space can be freed. Commits that take space try again.
        let _ = reserve.hold(&manifest);
        let may_shrink = files.extent.len > files.extent.checkpoint_len;
        Ok((Self { folder: folder.clone(), files, reserve, may_shrink, has_term: false, _lock: lock }, manifest))
    }

    /// Makes `edits` durable, with the bytes of the small ones among the `added` segments, or leaves the file as it was.
    /// `before` is the manifest that they edit.
    pub fn save(
        &mut self,
        before: &Manifest,
        next_id: u64,
        edits: &[Edit],
        added: &[&Entry],
        effects: Effects,
    ) -> Result<()> {
        let attempt = |log: &mut Self| {
            if !effects.is_urgent {
                log.reserve.hold(before)?;
            }
            let record = record::encode(log.files.extent.header.salt, next_id, edits, added.iter().copied())?;
            log.append(&record, effects.syncs_copy)
        };
        match attempt(self) {
            Err(error)
                if error.is_disk_full()
                    && (effects.is_urgent || self.may_shrink)
                    && self.folder.check_healthy().is_ok() =>
            {
                self.reserve.release()?;
                // The space of segments that lived in the manifest comes back only with a checkpoint. If there is no
                // room for that, the second attempt says so.
                if !effects.is_urgent {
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

    fn append(&mut self, record: &[u8], syncs_copy: bool) -> Result<()> {
        let Files { manifest, copy, extent } = &mut self.files;
        if let Err(error) = manifest.write(record) {
            // A failure here refuses later writes by itself, and the first error says more.
            let _ = manifest.truncate(extent.len).and_then(|()| manifest.sync());
            return Err(error);
        }
        manifest.sync()?;
        extent.len += record.len() as u64;
        // The commit is durable, so a copy that cannot take it only falls behind.
        copy.take_if(|copy| copy.write(record).is_err());
        match copy {
            Some(copy) if syncs_copy => copy.sync(),
            _ => Ok(()),
        }
    }

    /// Whether a checkpoint would change anything.
    pub fn has_edits(&self) -> bool {
        self.files.extent.len > self.files.extent.checkpoint_len || self.files.copy.is_none()
    }

    pub fn is_checkpoint_due(&self, manifest: &Manifest) -> bool {
        let Extent { checkpoint_len, len, .. } = self.files.extent;
        let most = CHECKPOINT_BYTES.min(manifest.most_inline_bytes() as u64);
        len - checkpoint_len > most.max(checkpoint_len) || self.files.copy.is_none()
    }

    pub fn checkpoint(&mut self, manifest: &Manifest) -> Result<()> {
        self.may_shrink = false;
        let checkpoint = Checkpoint::of(manifest)?;
        let installed = match checkpoint.install_manifest(&self.folder) {
            Err(error) if error.is_disk_full() && self.cut_copy_for(&checkpoint)? => {
                checkpoint.install_manifest(&self.folder)
            }
            outcome => outcome,
        };
        // On a full disk, the room for the copy comes from closing the old manifest.
        self.files = installed?;
        self.files.copy = Some(checkpoint.install_copy(&self.folder)?);
        Ok(())
    }

    /// Gives up the copy's records after its checkpoint, if that makes room for a new one. Returns whether it did.
    fn cut_copy_for(&mut self, checkpoint: &Checkpoint) -> Result<bool> {
        self.folder.check_healthy()?;
        let kept = self.files.extent.checkpoint_len;
        let Ok(copy) = self.folder.on("read", COPY, |disk, path| disk.version(path)) else { return Ok(false) };
        if copy.len.saturating_sub(kept) < checkpoint.len() {
            return Ok(false);
        }
        self.files.copy = None;
        self.folder.append(COPY)?.truncate(kept)?;
        Ok(true)
    }
}
