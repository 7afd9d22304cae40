//! Reads the state of a database from its manifest, with the copy standing in for whatever is damaged.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;

use super::folder::{ARCHIVE, COPY, Folder, MANIFEST, MARKER, UNFINISHED_BACKUP};
use super::manifest::{Edit, Manifest};
use super::record::{self, FILE_HEADER_BYTES, FileHeader, Front};
use super::stored::{Head, Wanted};
use super::{SegmentFile, SegmentId};
use crate::catalog::SourceId;
use crate::error::{Error, Result, invalid};

/// Where a manifest file stands.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub header: FileHeader,
    /// Where the checkpoint ends.
    pub checkpoint_len: u64,
    /// Where the last whole record ends. Anything after it is a commit that never returned.
    pub len: u64,
}

/// What was read.
pub(super) struct Found {
    pub manifest: Manifest,
    pub extent: Extent,
    /// Whether the manifest file cannot be read to its end without the copy.
    pub needed_copy: bool,
    /// Whether the copy has the same records, and nothing else.
    pub copy_is_in_step: bool,
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::Damaged(format!("{MANIFEST} is damaged: {what}"))
}

/// `None` if the file is not there.
fn read_file(folder: &Folder, name: &str) -> Result<Option<Vec<u8>>> {
    match folder.on("read", name, |disk, path| disk.read(path)) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// Reads the manifest, sharing the segments that `known` has. `None` if there is no database.
pub(super) fn read(folder: &Arc<Folder>, known: &Manifest) -> Result<Option<Found>> {
    // The copy is written second, so it is read first: it then has no record that the manifest lacks.
    let copy = read_file(folder, COPY)?;
    let mut file = read_file(folder, MANIFEST)?;
    if file.is_none() {
        let names = folder.list()?;
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        if has(MANIFEST) {
            // It has been created meanwhile.
            file = read_file(folder, MANIFEST)?;
        } else if has(ARCHIVE) {
            invalid!("{} is an archive, not a database; restore from it into another folder", folder.path.display());
        } else if has(UNFINISHED_BACKUP) {
            invalid!("{} holds a copy that was not finished; restore or back up into it again", folder.path.display());
        } else if !has(MARKER) && !names.iter().any(|name| SegmentId::from_file_name(name).is_some()) {
            return Ok(None);
        }
    }
    let found = decode(folder, known, file.as_deref(), copy.as_deref())?;
    Ok(Some(copy.and_then(|copy| later_copy(folder, known, &found, &copy)).unwrap_or(found)))
}

/// The state in a copy of another checkpoint, if it has given out more ids. A crash leaves the copy behind and never
/// ahead, so the manifest is then an old one that was put back, and going by it would remove all later segments.
fn later_copy(folder: &Arc<Folder>, known: &Manifest, found: &Found, copy: &[u8]) -> Option<Found> {
    let header = FileHeader::read(copy)?;
    if header == found.extent.header || header.identity != found.extent.header.identity {
        return None;
    }
    let mut later = decode(folder, known, None, Some(copy)).ok()?;
    later.manifest.flaw = Some(format!("{MANIFEST} is older than {COPY}"));
    (later.manifest.next_id > found.manifest.next_id).then_some(later)
}

fn decode(folder: &Arc<Folder>, known: &Manifest, file: Option<&[u8]>, copy: Option<&[u8]>) -> Result<Found> {
    let own_header = file.and_then(FileHeader::read);
    let copy_header = copy.and_then(FileHeader::read);
    let header_fault = |name: &str, bytes: Option<&[u8]>| match bytes {
        Some(_) => format!("{name} is damaged: its header fails its checksum"),
        None => format!("{} holds a database but its {name} is missing", folder.path.display()),
    };
    let header = own_header.or(copy_header).ok_or_else(|| Error::Damaged(header_fault(MANIFEST, file)))?;
    if !(1..=record::VERSION).contains(&header.version) {
        return Err(Error::Unsupported(format!("format version {} of {MANIFEST}", header.version)));
    }
    let mut manifest = Manifest { identity: header.identity, ..Manifest::default() };
    if own_header.is_none() {
        manifest.flaw = Some(header_fault(MANIFEST, file));
    } else if header.version > 1 && copy_header.is_none() {
        manifest.flaw = Some(header_fault(COPY, copy));
    }
    // After a crash in a checkpoint, the two may be of different checkpoints. The manifest is then whole by itself.
    let copy = copy.filter(|_| copy_header == Some(header)).unwrap_or_default();
    let mut replay = Replay { folder, known, manifest };
    let mut found = replay.records(header, file.unwrap_or_default(), copy)?;
    found.needed_copy |= own_header.is_none();
    for table in found.manifest.tables.values_mut() {
        Arc::make_mut(table).clock.was_closed = true;
    }
    if header.version == 1 {
        migrate_format_1(&mut found.manifest)?;
    }
    Ok(found)
}

/// Format 1 has no sealed copies, so a rollup can be rebuilt only from the first bucket that no purge has cut.
fn migrate_format_1(manifest: &mut Manifest) -> Result<()> {
    let mut edits = Vec::new();
    for table in manifest.tables.values() {
        let purged_before = table.purged_before();
        for sealed in table.schema.rollup_parts().map(|part| SourceId::Sealed(part.id)) {
            edits.push(Edit::CompleteFrom(table.id, sealed, table.ceil(sealed, purged_before)));
        }
    }
    edits.iter().try_for_each(|edit| manifest.apply(edit))
}

/// Reads only the records that follow `extent`, where `known` was read up to. `None` if there is anything else there,
/// such as a checkpoint's new file or half a record.
pub(super) fn read_on(folder: &Arc<Folder>, known: &Manifest, extent: Extent) -> Result<Option<(Manifest, Extent)>> {
    let read = |range| folder.on("read", MANIFEST, |disk, path| disk.read_range(path, range)).ok();
    // The header is read second, so that it vouches for the file that the records came from.
    let bytes = read(extent.len..u64::MAX);
    let header = read(0..FILE_HEADER_BYTES as u64).and_then(|bytes| FileHeader::read(&bytes));
    let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) else { return Ok(None) };
    if header != Some(extent.header) || extent.header.version < record::VERSION {
        return Ok(None);
    }
    let mut replay = Replay { folder, known, manifest: known.clone() };
    let mut at = 0;
    while at < bytes.len() {
        let Some(front) = Front::read(&bytes, at, extent.header.salt) else { return Ok(None) };
        let tail = front.tail(&bytes, at);
        if !front.is_whole(tail) {
            return Ok(None);
        }
        replay.apply(front.head, tail, extent.len as usize + at)?;
        at += front.len() + tail.len();
    }
    Ok(Some((replay.manifest, Extent { len: extent.len + at as u64, ..extent })))
}

/// What these heads and tails make of an empty manifest.
pub(super) fn apply_all<'a>(
    folder: &Arc<Folder>,
    records: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<Manifest> {
    let mut replay = Replay { folder, known: &Manifest::default(), manifest: Manifest::default() };
    for (head, tail) in records {
        replay.apply(head, tail, 0)?;
    }
    Ok(replay.manifest)
}

struct Replay<'a> {
    folder: &'a Arc<Folder>,
    known: &'a Manifest,
    manifest: Manifest,
}

impl Replay<'_> {
    fn note_flaw(&mut self, flaw: String) {
        self.manifest.flaw.get_or_insert(flaw);
    }

    /// Applies all records. `copy` is empty unless it has the same `header`.
    fn records(&mut self, header: FileHeader, file: &[u8], copy: &[u8]) -> Result<Found> {
        let mut at = FILE_HEADER_BYTES;
        let mut checkpoint_len = None;
        let mut needed_copy = false;
        loop {
            let own = Front::read(file, at, header.salt);
            let copied = Front::read(copy, at, header.salt);
            let Some(front) = own.or(copied) else { break };
            let tail = front.tail(file, at);
            let end = at.saturating_add(front.len()).saturating_add(front.tail_len);
            let is_whole = front.is_whole(tail);
            // A record is synced before it is copied, and a checkpoint before it gets its name. Others can be torn.
            let may_be_torn = end > file.len() || (end == file.len() && checkpoint_len.is_some());
            if !is_whole && copied.is_none() && may_be_torn {
                break;
            }
            if own.is_none() {
                self.note_flaw(format!("{MANIFEST} is damaged: the record at byte {at} fails its checksum"));
            } else if !is_whole {
                self.note_flaw(format!(
                    "{MANIFEST} is damaged: the segments of the record at byte {at} fail their checksum"
                ));
            } else if checkpoint_len.is_none() && !copy.is_empty() && copy.get(at..end) != file.get(at..end) {
                self.note_flaw(format!("{COPY} is damaged: its checkpoint fails its checksum"));
            }
            let copied_tail = front.tail(copy, at);
            let takes_copied_tail = !is_whole && (front.is_whole(copied_tail) || copied_tail.len() > tail.len());
            needed_copy |= own.is_none() || end > file.len() || takes_copied_tail;
            self.apply(front.head, if takes_copied_tail { copied_tail } else { tail }, at)?;
            at = end;
            checkpoint_len.get_or_insert(at as u64);
        }
        // A record is synced before the next is begun, so only the last can be torn.
        let rest = file.get(at.saturating_add(1)..).unwrap_or_default();
        let Some(checkpoint_len) = checkpoint_len.filter(|_| !record::has_record(rest, header.salt)) else {
            return Err(damaged(format_args!(
                "the record at byte {at} fails its checksum, and {COPY} does not have it"
            )));
        };
        let manifest = std::mem::take(&mut self.manifest);
        let mut ids = manifest.entries().map(|entry| entry.id.0).chain(manifest.tables.keys().map(|id| id.0));
        if ids.any(|id| id >= manifest.next_id) {
            return Err(damaged("it would give out an id that is in use"));
        }
        drop(ids);
        let extent = Extent { header, checkpoint_len, len: at as u64 };
        Ok(Found { manifest, extent, needed_copy, copy_is_in_step: file.get(..at) == Some(copy) })
    }

    /// Applies the record that starts `at` this byte. `tail` may be cut short.
    fn apply(&mut self, head: &[u8], tail: &[u8], at: usize) -> Result<()> {
        self.try_apply(head, tail).map_err(|error| match error {
            Error::Unsupported(what) => Error::Unsupported(format!("in {MANIFEST}, {what}")),
            Error::Invalid(what) | Error::NotFound(what) => {
                damaged(format_args!("the record at byte {at} is impossible ({what})"))
            }
            other => other,
        })
    }

    fn try_apply(&mut self, head: &[u8], mut tail: &[u8]) -> Result<()> {
        let head = Head::decode(head)?;
        let mut inline = HashMap::new();
        for (id, len) in head.tail() {
            inline.insert(id, tail.split_off(..len.min(tail.len())).unwrap_or_default());
        }
        self.manifest.next_id = head.next_id();
        self.manifest.history.commits = self.manifest.history.commits.saturating_add(1);
        for edit in head.into_edits() {
            let edit = edit.load(|wanted| self.file_of(&wanted, &inline))?;
            self.manifest.apply(&edit)?;
        }
        Ok(())
    }

    fn file_of(&self, wanted: &Wanted, inline: &HashMap<SegmentId, &[u8]>) -> Arc<SegmentFile> {
        let same_database = [&self.manifest, self.known].into_iter().filter(|it| it.identity == self.manifest.identity);
        let mut entries =
            same_database.filter_map(|it| it.tables.get(&wanted.table)?.source(wanted.source).find(wanted.id));
        if let Some(entry) = entries.find(|entry| entry.bytes == wanted.bytes && entry.times == wanted.times) {
            return entry.file.clone();
        }
        let bytes = wanted.inline.then(|| inline.get(&wanted.id).copied().unwrap_or_default().to_vec());
        Arc::new(SegmentFile::new(self.folder.clone(), wanted.id, bytes))
    }
}
