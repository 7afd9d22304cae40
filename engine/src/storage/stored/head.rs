//! The head of a record: its edits, as CBOR.

use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::Stored;
use super::definition::Schema;
use crate::catalog::{SidecarId, SourceId};
use crate::clock::{Leap, Marks};
use crate::error::{Error, Result, invalid};
use crate::storage::history::Term;
use crate::storage::manifest::{self, Entry, TableId};
use crate::storage::{SegmentFile, SegmentId};

/// Above what the deepest filter needs.
const CBOR_DEPTH: usize = 8 * crate::limits::FILTER_DEPTH;

/// The next id, the edits, and the id and length of each segment in the record's tail.
#[derive(Serialize, Deserialize)]
pub(in crate::storage) struct Head(u64, Vec<Edit>, Vec<(u64, usize)>);

/// The first number of most is a table's id. See [`manifest::Edit`] for what they do.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
enum Edit {
    Define(u64, Box<Schema>),
    Drop(u64),
    Put(u64, Option<Source>, Segment),
    Remove(u64, Option<Source>, u64),
    CompleteFrom(u64, Option<Source>, i64),
    Lacks(u64, Option<Source>, (i64, i64)),
    Seen(u64, (i64, i64)),
    Truncate(u64, i64),
    Seal(u64, u32, i64, i64),
    Clock(u64, i64),
    Marks(u64, i64, i64),
    Leaps(u64, Vec<(i64, i64, bool)>),
    Position(String, Positions),
    Cap(u64, Option<Source>, i64),
    MaxBytes(Option<u64>),
    Term(u64, u64),
    Counts(u64, u64),
    Backup,
}

/// Raw rows are no source at all.
#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Source {
    Sidecar(u32),
    Sealed { sealed: u32 },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Positions {
    start: u64,
    end: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Segment {
    id: u64,
    inline: bool,
    bytes: u64,
    size: Size,
    times: (i64, i64),
    middle: i64,
    covered_by: Vec<u32>,
    /// Bytes in roaring's portable format.
    deleted: Option<ciborium::Value>,
    #[serde(default, skip_serializing_if = "is_zero")]
    index_revision: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

stored_struct! {
    Size for furldb_merge::policy::Size {
        rows: u64,
        strings: u64,
        string_bytes: u64,
    }
}

impl Stored for Option<Source> {
    type Live = SourceId;

    fn store(live: &SourceId) -> Result<Self> {
        Ok(match *live {
            SourceId::Raw => None,
            SourceId::Sidecar(id) => Some(Source::Sidecar(id.0)),
            SourceId::Sealed(id) => Some(Source::Sealed { sealed: id.0 }),
        })
    }

    fn load(self) -> Result<SourceId> {
        Ok(match self {
            None => SourceId::Raw,
            Some(Source::Sidecar(id)) => SourceId::Sidecar(SidecarId(id)),
            Some(Source::Sealed { sealed }) => SourceId::Sealed(SidecarId(sealed)),
        })
    }
}

impl Segment {
    fn store(entry: &Entry) -> Result<Self> {
        let bytes_of = |deleted: &Arc<RoaringBitmap>| {
            let mut bytes = Vec::new();
            deleted.serialize_into(&mut bytes).map(|()| ciborium::Value::Bytes(bytes)).map_err(cannot_store)
        };
        Ok(Self {
            id: entry.id.0,
            inline: entry.inline,
            bytes: entry.bytes,
            size: Size::store(&entry.size)?,
            times: entry.times,
            middle: entry.middle,
            covered_by: entry.covered_by.iter().map(|id| id.0).collect(),
            deleted: entry.deleted.as_ref().map(bytes_of).transpose()?,
            index_revision: entry.index_revision,
        })
    }

    fn load(self, file: Arc<SegmentFile>) -> Result<Entry> {
        let bitmap_of = |stored: ciborium::Value| match stored
            .as_bytes()
            .map(|bytes| RoaringBitmap::deserialize_from(&bytes[..]))
        {
            Some(Ok(bitmap)) => Ok(Arc::new(bitmap)),
            _ => invalid!("a segment's deleted rows are malformed"),
        };
        Ok(Entry {
            id: SegmentId(self.id),
            inline: self.inline,
            bytes: self.bytes,
            size: self.size.load()?,
            times: self.times,
            middle: self.middle,
            covered_by: self.covered_by.into_iter().map(SidecarId).collect(),
            deleted: self.deleted.map(bitmap_of).transpose()?,
            index_revision: self.index_revision,
            file,
        })
    }
}

/// What tells a segment from any other that the same database, or a backup of it, has had.
pub(in crate::storage) struct Wanted {
    pub table: TableId,
    pub source: SourceId,
    pub id: SegmentId,
    pub inline: bool,
    pub bytes: u64,
    pub times: (i64, i64),
}

/// An edit that has been decoded, and that is not yet tied to a file.
pub(in crate::storage) struct Unloaded(Edit);

impl Edit {
    fn store(live: &manifest::Edit) -> Result<Self> {
        use manifest::Edit as Live;
        Ok(match live {
            Live::Define(table, def) => Self::Define(table.0, Box::new(Schema::store(def)?)),
            Live::Drop(table) => Self::Drop(table.0),
            Live::Put(table, source, entry) => Self::Put(table.0, Stored::store(source)?, Segment::store(entry)?),
            Live::Remove(table, source, id) => Self::Remove(table.0, Stored::store(source)?, id.0),
            Live::CompleteFrom(table, source, time) => Self::CompleteFrom(table.0, Stored::store(source)?, *time),
            Live::Lacks(table, source, times) => Self::Lacks(table.0, Stored::store(source)?, *times),
            Live::Seen(table, times) => Self::Seen(table.0, *times),
            Live::Truncate(table, end) => Self::Truncate(table.0, *end),
            Live::Seal(table, sidecar, times) => Self::Seal(table.0, sidecar.0, times.start, times.end),
            Live::Clock(table, time) => Self::Clock(table.0, *time),
            Live::Marks(table, marks) => Self::Marks(table.0, marks.settled, marks.pending),
            Live::Leaps(table, leaps) => {
                Self::Leaps(table.0, leaps.iter().map(|leap| (leap.from, leap.to, leap.was_closed)).collect())
            }
            Live::Position(name, range) => {
                Self::Position(name.clone(), Positions { start: range.start, end: range.end })
            }
            Live::Cap(table, source, time) => Self::Cap(table.0, Stored::store(source)?, *time),
            Live::MaxBytes(max_bytes) => Self::MaxBytes(*max_bytes),
            Live::Backup => Self::Backup,
            Live::Term(term) => Self::Term(term.token, term.after),
            Live::Counts { restores, commits } => Self::Counts(*restores, *commits),
        })
    }
}

impl Unloaded {
    /// The edit itself. `file_of` finds the bytes of a segment that it names.
    pub fn load(self, file_of: impl FnOnce(Wanted) -> Arc<SegmentFile>) -> Result<manifest::Edit> {
        use manifest::Edit as Live;
        Ok(match self.0 {
            Edit::Define(table, schema) => Live::Define(TableId(table), Schema::load(*schema)?),
            Edit::Drop(table) => Live::Drop(TableId(table)),
            Edit::Put(table, source, segment) => {
                let table = TableId(table);
                let source = source.load()?;
                let Segment { id, inline, bytes, times, .. } = segment;
                let file = file_of(Wanted { table, source, id: SegmentId(id), inline, bytes, times });
                Live::Put(table, source, Arc::new(segment.load(file)?))
            }
            Edit::Remove(table, source, id) => Live::Remove(TableId(table), source.load()?, SegmentId(id)),
            Edit::CompleteFrom(table, source, time) => Live::CompleteFrom(TableId(table), source.load()?, time),
            Edit::Lacks(table, source, times) => Live::Lacks(TableId(table), source.load()?, times),
            Edit::Seen(table, times) => Live::Seen(TableId(table), times),
            Edit::Truncate(table, end) => Live::Truncate(TableId(table), end),
            Edit::Seal(table, sidecar, start, end) => Live::Seal(TableId(table), SidecarId(sidecar), start..end),
            Edit::Clock(table, time) => Live::Clock(TableId(table), time),
            Edit::Marks(table, settled, pending) => Live::Marks(TableId(table), Marks { settled, pending }),
            Edit::Leaps(table, leaps) => {
                let leaps = leaps.into_iter().map(|(from, to, was_closed)| Leap { from, to, was_closed });
                Live::Leaps(TableId(table), leaps.collect())
            }
            Edit::Position(name, Positions { start, end }) => Live::Position(name, start..end),
            Edit::Cap(table, source, time) => Live::Cap(TableId(table), source.load()?, time),
            Edit::MaxBytes(max_bytes) => Live::MaxBytes(max_bytes),
            Edit::Backup => Live::Backup,
            Edit::Term(token, after) => Live::Term(Term { token, after }),
            Edit::Counts(restores, commits) => Live::Counts { restores, commits },
        })
    }
}

fn cannot_store(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot be stored: {error}"))
}

/// Appends a head to `out`. `tail` has the id and length of each segment that follows it.
pub(in crate::storage) fn encode_head(
    next_id: u64,
    edits: &[manifest::Edit],
    tail: impl Iterator<Item = (SegmentId, usize)>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let edits = edits.iter().map(Edit::store).collect::<Result<_>>()?;
    let head = Head(next_id, edits, tail.map(|(id, len)| (id.0, len)).collect());
    ciborium::into_writer(&head, out).map_err(cannot_store)
}

impl Head {
    /// Fails with [`Error::Unsupported`] for a name that a later release has added, and else [`Error::Invalid`].
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        ciborium::de::from_reader_with_recursion_limit(bytes, CBOR_DEPTH).map_err(|error| match error {
            ciborium::de::Error::Semantic(_, what) if what.starts_with("unknown ") => {
                let named = what.split(',').next().unwrap_or(&what);
                Error::Unsupported(named.replace("unknown variant", "the tag").replace("unknown field", "the field"))
            }
            error => Error::Invalid(error.to_string()),
        })
    }

    pub fn next_id(&self) -> u64 {
        self.0
    }

    /// The id and length of each segment in the record's tail.
    pub fn tail(&self) -> impl Iterator<Item = (SegmentId, usize)> {
        self.2.iter().map(|&(id, len)| (SegmentId(id), len))
    }

    pub fn into_edits(self) -> impl Iterator<Item = Unloaded> {
        self.1.into_iter().map(Unloaded)
    }
}
