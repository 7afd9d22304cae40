//! Copies one state of a database into another folder, or brings an earlier copy up to it.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use furldb_codecs::Segment;

use super::folder::{ARCHIVE, COPY, LOCK, MANIFEST, MARKER, NEXT_COPY, NEXT_MANIFEST, NEXT_SEGMENT, UNFINISHED_BACKUP};
use super::history::History;
use super::log::WriteLock;
use super::manifest::{Entry, Manifest};
use super::{Folder, SegmentId, log, record, replay};
use crate::error::{Error, Result, invalid};

/// How a backup gets its segment files.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sharing {
    Copies,
    /// Hard links, where the file system allows.
    Links,
}

/// Writes `manifest` and its segments into the folder `to`, which is empty, missing, or an earlier backup.
pub(crate) fn back_up(from: &Folder, manifest: &Manifest, to: &Path, sharing: Sharing) -> Result<()> {
    let to = Folder::modelled_on(&from.path, from.file_system.clone(), to)?;
    if manifest.identity == 0 {
        invalid!("there is no database in {} to back up", from.path.display());
    }
    for entry in manifest.entries().filter(|entry| entry.inline) {
        entry.file.segment()?.verify_checksums()?;
    }
    if to.has(ARCHIVE)? {
        invalid!("{} is an archive; ship to it, or back up into another folder", to.path.display());
    }
    let manifest = &Manifest { history: History { is_backup: true, ..manifest.history.clone() }, ..manifest.clone() };
    if to.has(MANIFEST)? && !to.has(UNFINISHED_BACKUP)? {
        update(from, manifest, &to, sharing)
    } else {
        write_new(&to, manifest, |entry| transfer(from, entry, &to, sharing))
    }
}

/// Makes a database that takes over from the one that `manifest` is of, in a folder that holds nothing else.
pub(crate) fn restore(
    to: &Arc<Folder>,
    mut manifest: Manifest,
    restores: u64,
    fetch: impl Fn(&Entry) -> Result<Arc<Segment>>,
) -> Result<()> {
    manifest.history.restores = restores.saturating_add(1);
    manifest.history.is_backup = false;
    write_new(to, &manifest, |entry| put(to, entry.id, &*fetch(entry)?))
}

/// `add` gives the folder one segment's file.
fn write_new(to: &Arc<Folder>, manifest: &Manifest, add: impl Fn(&Entry) -> Result<()>) -> Result<()> {
    let mut names = to.list()?;
    // The root of a fresh disk has this.
    names.retain(|name| name != "lost+found");
    let is_unfinished = names.iter().any(|name| name == UNFINISHED_BACKUP) && names.iter().all(|name| is_ours(name));
    if !names.is_empty() && !is_unfinished {
        invalid!("{} is not empty; a copy of a database needs a folder of its own", to.path.display());
    }
    to.create()?;
    to.touch(UNFINISHED_BACKUP)?;
    let _lock = to.on("lock", UNFINISHED_BACKUP, |disk, path| disk.lock(path)).map_err(|error| match error {
        Error::Io { cause, .. } if cause.kind() == ErrorKind::WouldBlock => {
            Error::Invalid(format!("another backup is being written into {}", to.path.display()))
        }
        other => other,
    })?;
    let fill = || {
        to.touch(MARKER)?;
        manifest.entries().filter(|entry| !entry.inline).try_for_each(|entry| add(entry))?;
        to.sync()?;
        log::write_checkpoint(to, manifest).map(drop)
    };
    let outcome = clear(to).and_then(|()| fill());
    if outcome.is_err() && clear(to).is_err() {
        // What is left says that it is unfinished, and the next backup clears it.
        return outcome;
    }
    outcome.and(to.remove(UNFINISHED_BACKUP)).and_then(|()| to.sync())
}

/// The folder is the earlier backup, whole, until its manifest is replaced in one step.
fn update(from: &Folder, manifest: &Manifest, to: &Arc<Folder>, sharing: Sharing) -> Result<()> {
    let place = to.path.display();
    let version = |folder: &Folder, name: &str| folder.on("read", name, |disk, path| disk.version(path)).ok();
    let is_shared = |name: &str| version(from, name).is_some_and(|own| Some(own) == version(to, name));
    if is_shared(MANIFEST) {
        invalid!("{place} is the database itself; back up into another folder");
    }
    let _lock = WriteLock::take(to, Duration::ZERO)?;
    let Some(earlier) = replay::read(to, &Manifest::default())? else { invalid!("{place} was emptied meanwhile") };
    if earlier.manifest.identity != manifest.identity {
        invalid!("{place} is not empty: it holds another database; back up into a folder of its own");
    }
    if earlier.extent.header.version < record::VERSION {
        invalid!("{place} is not empty: it was written by an earlier release; back up into a new folder");
    }
    if !manifest.follows(&earlier.manifest.standing()) {
        invalid!(
            "{place} has commits that this database lacks: it was written to, or a later or restored copy has backed up \
             there; back up into a new folder"
        );
    }
    if !earlier.manifest.history.is_backup {
        invalid!("{place} is a database and no backup, so it is not overwritten; back up into a folder of its own");
    }
    let fingerprint = |entry: &Entry| entry.file.segment().map(|segment| segment.fingerprint()).ok();
    let is_sound = |entry: &Entry| entry.file.segment().is_ok_and(|segment| segment.verify_checksums().is_ok());
    let held: HashMap<_, _> = earlier.manifest.entries().map(|entry| (entry.id, entry)).collect();
    for entry in manifest.entries().filter(|entry| !entry.inline) {
        let is_there = held.get(&entry.id).is_some_and(|old| is_sound(old) && fingerprint(old) == fingerprint(entry));
        if !is_there || (sharing == Sharing::Copies && is_shared(&entry.id.file_name())) {
            transfer(from, entry, to, sharing)?;
        }
    }
    to.sync()?;
    log::replace_checkpoint(to, manifest)?;
    log::remove_orphans(to, manifest, true)?;
    to.sync()
}

/// Whether a backup, or an attempt to open it, makes files of this name.
fn is_ours(name: &str) -> bool {
    [UNFINISHED_BACKUP, LOCK, MARKER, MANIFEST, COPY, NEXT_MANIFEST, NEXT_COPY, NEXT_SEGMENT].contains(&name)
        || SegmentId::from_file_name(name).is_some()
}

/// Leaves only the file that says that the backup is unfinished. The manifest goes first, since it says the opposite.
fn clear(to: &Folder) -> Result<()> {
    to.remove(MANIFEST)?;
    to.sync()?;
    to.list()?.iter().filter(|name| is_ours(name) && *name != UNFINISHED_BACKUP).try_for_each(|name| to.remove(name))
}

fn transfer(from: &Folder, entry: &Entry, to: &Arc<Folder>, sharing: Sharing) -> Result<()> {
    let name = entry.id.file_name();
    let segment = entry.file.segment()?;
    // A link fails across file systems, and where the writing process has removed a file that is still mapped here.
    let link = || to.on("link", &name, |disk, path| disk.hard_link(&from.path.join(&name), path));
    if sharing == Sharing::Links && link().is_ok() {
        segment.verify_checksums().map_err(Error::from)
    } else {
        put(to, entry.id, &segment)
    }
}

fn put(to: &Arc<Folder>, id: SegmentId, segment: &Segment) -> Result<()> {
    segment.verify_checksums()?;
    to.put_verified(&id.file_name(), NEXT_SEGMENT, segment.stored())
}
