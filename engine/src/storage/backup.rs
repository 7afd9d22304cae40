//! Copies one state of a database into another folder.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::folder::{COPY, LOCK, MANIFEST, MARKER, NEXT_COPY, NEXT_MANIFEST, UNFINISHED_BACKUP};
use super::manifest::Manifest;
use super::{Folder, SegmentId, log};
use crate::error::{Error, Result, invalid};

/// Writes `manifest` and its segments into the folder `to`, which is empty, missing, or left by an unfinished backup.
pub(crate) fn back_up(from: &Folder, manifest: &Manifest, to: &Path) -> Result<()> {
    let to = Folder::modelled_on(&from.path, from.file_system.clone(), to)?;
    if manifest.identity == 0 {
        invalid!("there is no database in {} to back up", from.path.display());
    }
    let names = to.list()?;
    let is_unfinished = names.iter().any(|name| name == UNFINISHED_BACKUP) && names.iter().all(|name| is_ours(name));
    if !names.is_empty() && !is_unfinished {
        invalid!("{} is not empty; a backup needs a folder of its own", to.path.display());
    }
    to.create()?;
    to.touch(UNFINISHED_BACKUP)?;
    let _lock = to.on("lock", UNFINISHED_BACKUP, |disk, path| disk.lock(path)).map_err(|error| match error {
        Error::Io { cause, .. } if cause.kind() == ErrorKind::WouldBlock => {
            Error::Invalid(format!("another backup is being written into {}", to.path.display()))
        }
        other => other,
    })?;
    let outcome = clear(&to).and_then(|()| copy(from, manifest, &to));
    if outcome.is_err() && clear(&to).is_err() {
        // What is left says that it is unfinished, and the next backup clears it.
        return outcome;
    }
    outcome.and(to.remove(UNFINISHED_BACKUP)).and_then(|()| to.sync())
}

/// Whether a backup, or an attempt to open it, makes files of this name.
fn is_ours(name: &str) -> bool {
    [UNFINISHED_BACKUP, LOCK, MARKER, MANIFEST, COPY, NEXT_MANIFEST, NEXT_COPY].contains(&name)
        || SegmentId::from_file_name(name).is_some()
}

/// Leaves only the file that says that the backup is unfinished. The manifest goes first, since it says the opposite.
fn clear(to: &Folder) -> Result<()> {
    to.remove(MANIFEST)?;
    to.sync()?;
    to.list()?.iter().filter(|name| is_ours(name) && *name != UNFINISHED_BACKUP).try_for_each(|name| to.remove(name))
}

fn copy(from: &Folder, manifest: &Manifest, to: &Arc<Folder>) -> Result<()> {
    to.touch(MARKER)?;
    for entry in manifest.entries().filter(|entry| !entry.inline) {
        let name = entry.id.file_name();
        let segment = entry.file.segment()?;
        // A link fails across file systems, and where the writing process has removed a file that is still mapped here.
        if to.on("link", &name, |disk, path| disk.hard_link(&from.path.join(&name), path)).is_err() {
            let mut file = to.create_file(&name)?;
            file.write(segment.stored())?;
            file.sync()?;
        }
    }
    to.sync()?;
    log::write_checkpoint(to, manifest).map(drop)
}
