//! The state of a database as a value, and the edits that give the next one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use furldb_codecs::LiveRows;
use furldb_codecs::filter::Spans;
use furldb_merge::policy::{Candidate, Size};
use roaring::RoaringBitmap;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Positions, SegmentFile, SegmentId};
use crate::catalog::{Schema, SidecarId, StoredSchema};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TableId(pub u64);

/// A sidecar, or with `None` the raw rows.
pub(crate) type SourceId = Option<SidecarId>;

#[derive(Clone, Default)]
pub(crate) struct Manifest {
    /// Tells this database from all others but its backups. 0 until it is first written.
    pub identity: u128,
    /// No table or segment has this id or a greater one.
    pub next_id: u64,
    pub tables: BTreeMap<TableId, Arc<TableState>>,
    pub positions: Positions,
    /// Damage that was met in reading the file, and that did not keep the rest from being read.
    pub flaw: Option<String>,
}

#[derive(Clone)]
pub(crate) struct TableState {
    pub id: TableId,
    pub schema: Arc<Schema>,
    /// There is one for the raw rows and one for each of the schema's sidecars.
    sources: BTreeMap<SourceId, Arc<Source>>,
    /// The earliest and latest time ever committed.
    pub times: Option<(i64, i64)>,
    /// The latest reading of the clock that followed the one before closely enough to be believed.
    pub trusted_clock: i64,
}

#[derive(Clone)]
pub(crate) struct Source {
    pub segments: Vec<Arc<Entry>>,
    /// It holds all of its rows from this time on. This never goes back.
    pub complete_from: i64,
}

static NO_SOURCE: Source = Source { segments: Vec::new(), complete_from: i64::MIN };

/// What the manifest says of a segment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: SegmentId,
    /// Whether its bytes are in the manifest.
    pub inline: bool,
    pub bytes: u64,
    /// With the deleted rows.
    pub size: Size,
    /// The earliest and latest time of its rows. For a rollup these are starts of buckets, or with no grain, all time.
    pub times: (i64, i64),
    pub middle: i64,
    /// For raw rows, the sidecars that hold all of them. The others hold none.
    pub covered_by: Vec<SidecarId>,
    #[serde(deserialize_with = "bitmap_of_any_size")]
    pub deleted: Option<Arc<RoaringBitmap>>,
    #[serde(skip)]
    pub file: Arc<SegmentFile>,
}

/// Roaring's own deserializer asks to borrow its bytes, and the CBOR reader lends no more than 4 kB.
fn bitmap_of_any_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<RoaringBitmap>>, D::Error> {
    let bitmap = |stored: ciborium::Value| {
        let bitmap = stored.as_bytes().and_then(|bytes| RoaringBitmap::deserialize_from(&bytes[..]).ok());
        bitmap.map(Arc::new).ok_or_else(|| serde::de::Error::custom("a segment's deleted rows are malformed"))
    };
    Option::deserialize(deserializer)?.map(bitmap).transpose()
}

/// One step of a commit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Edit {
    /// Creates a table or replaces its definition. The segments of sidecars that are gone go with them.
    Define(TableId, StoredSchema),
    Drop(TableId),
    /// Adds a segment, or replaces what is said of it.
    Put(TableId, SourceId, Arc<Entry>),
    Remove(TableId, SourceId, SegmentId),
    CompleteFrom(TableId, SourceId, i64),
    /// Rows with these earliest and latest times were committed.
    Seen(TableId, (i64, i64)),
    Clock(TableId, i64),
    /// These positions of a caller's source are stored.
    Position(String, Range<u64>),
}

impl Edit {
    /// The segment that it stores, if any.
    pub fn entry(&self) -> Option<&Entry> {
        if let Self::Put(.., entry) = self { Some(entry) } else { None }
    }

    /// Whether it can leave a segment unused.
    pub fn may_free(&self) -> bool {
        matches!(self, Self::Remove(..) | Self::Drop(_) | Self::Define(..))
    }
}

impl Entry {
    pub fn live_rows(&self) -> u64 {
        self.size.rows.saturating_sub(self.deleted.as_ref().map_or(0, |deleted| deleted.len()))
    }

    pub fn rows(&self) -> Result<LiveRows> {
        Ok(LiveRows { segment: self.file.segment()?.clone(), deleted: self.deleted.clone() })
    }

    /// As [`Self::rows`], for work that reads them once. What it decodes of the segment's directories goes with it, so
    /// that memory does not grow with what has been loaded.
    pub fn rows_once(&self) -> Result<LiveRows> {
        Ok(LiveRows { segment: self.file.segment()?.reopen()?, deleted: self.deleted.clone() })
    }

    pub fn candidate(&self) -> Candidate {
        Candidate { size: Size { rows: self.live_rows(), ..self.size }, times: self.times, middle: self.middle }
    }

    /// Whether it may have rows at any of these `times`.
    pub fn touches(&self, times: &Spans<i64>) -> bool {
        times.covers(self.times.0, self.times.1) != Some(false)
    }

    pub fn is_covered_by(&self, sidecar: SidecarId) -> bool {
        self.covered_by.contains(&sidecar)
    }

    /// The edit that stores this entry, or that removes its segment if no row is left.
    pub fn into_edit(self, table: TableId, source: SourceId) -> Edit {
        if self.live_rows() == 0 {
            Edit::Remove(table, source, self.id)
        } else {
            Edit::Put(table, source, Arc::new(self))
        }
    }

    /// The same segment without these further rows.
    pub fn without(&self, rows: RoaringBitmap) -> Self {
        let deleted = self.deleted.iter().fold(rows, |rows, before| rows | &**before);
        Self { deleted: (!deleted.is_empty()).then(|| Arc::new(deleted)), ..self.clone() }
    }
}

impl TableState {
    pub fn source(&self, id: SourceId) -> &Source {
        self.sources.get(&id).map_or(&NO_SOURCE, |source| source)
    }

    /// The raw rows and then each sidecar.
    pub fn sources(&self) -> impl Iterator<Item = (SourceId, &Source)> {
        self.sources.iter().map(|(id, source)| (*id, &**source))
    }

    pub fn raw(&self) -> &[Arc<Entry>] {
        &self.source(None).segments
    }

    /// Whether every sidecar holds the rows of this raw segment.
    pub fn is_covered(&self, entry: &Entry) -> bool {
        self.schema.sidecars.iter().all(|sidecar| entry.is_covered_by(sidecar.id))
    }

    /// Its definition and horizons alone.
    pub fn without_segments(&self) -> Self {
        let emptied = |source: &Source| Arc::new(Source { segments: Vec::new(), ..*source });
        let sources = self.sources().map(|(id, source)| (id, emptied(source))).collect();
        Self { sources, schema: self.schema.clone(), ..*self }
    }

    fn define(&mut self, schema: Arc<Schema>) {
        let ids = [None].into_iter().chain(schema.sidecars.iter().map(|sidecar| Some(sidecar.id)));
        self.sources =
            ids.map(|id| (id, self.sources.remove(&id).unwrap_or_else(|| Arc::new(NO_SOURCE.clone())))).collect();
        self.schema = schema;
    }
}

fn nothing_to_edit() -> Error {
    Error::Damaged("the manifest is damaged: it edits a table or rollup that is not there".into())
}

impl Manifest {
    pub fn table(&self, name: &str) -> Result<&Arc<TableState>> {
        self.tables.values().find(|table| table.schema.def().name == name).ok_or_else(|| {
            let known = self.tables.values().take(20).map(|table| format!("{:?}", table.schema.def().name));
            let known = known.reduce(|list, name| format!("{list}, {name}")).unwrap_or_else(|| "none".into());
            Error::NotFound(format!("there is no table {name:?}; the database has {known}"))
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.tables.values().flat_map(|table| table.sources.values()).flat_map(|source| &source.segments)
    }

    /// Why a segment could not be opened, where that is the system's doing and another try may succeed.
    pub fn open_failure(&self) -> Option<Error> {
        self.entries().filter_map(|entry| entry.file.segment().err()).find(|error| matches!(error, Error::Io { .. }))
    }

    fn table_mut(&mut self, id: TableId) -> Result<&mut TableState> {
        self.tables.get_mut(&id).map(Arc::make_mut).ok_or_else(nothing_to_edit)
    }

    fn source_mut(&mut self, table: TableId, id: SourceId) -> Result<&mut Source> {
        self.table_mut(table)?.sources.get_mut(&id).map(Arc::make_mut).ok_or_else(nothing_to_edit)
    }

    pub fn apply(&mut self, edit: &Edit) -> Result<()> {
        match edit {
            Edit::Define(id, stored) => {
                let schema = Arc::new(Schema::new(stored.clone())?);
                let new = || TableState {
                    id: *id,
                    schema: schema.clone(),
                    sources: BTreeMap::new(),
                    times: None,
                    trusted_clock: i64::MIN,
                };
                Arc::make_mut(self.tables.entry(*id).or_insert_with(|| Arc::new(new()))).define(schema);
            }
            Edit::Drop(id) => drop(self.tables.remove(id)),
            Edit::Put(table, source, entry) => {
                // Segments are kept in the order of their ids.
                let segments = &mut self.source_mut(*table, *source)?.segments;
                match segments.binary_search_by_key(&entry.id, |other| other.id) {
                    Ok(at) => segments[at] = entry.clone(),
                    Err(at) => segments.insert(at, entry.clone()),
                }
            }
            Edit::Remove(table, source, id) => {
                self.source_mut(*table, *source)?.segments.retain(|entry| entry.id != *id)
            }
            Edit::CompleteFrom(table, source, time) => {
                let source = self.source_mut(*table, *source)?;
                source.complete_from = source.complete_from.max(*time);
            }
            Edit::Seen(table, (min, max)) => {
                let table = self.table_mut(*table)?;
                table.times = Some(table.times.map_or((*min, *max), |(low, high)| (low.min(*min), high.max(*max))));
            }
            Edit::Clock(table, time) => self.table_mut(*table)?.trusted_clock = *time,
            Edit::Position(name, range) => self.positions.add(name, range),
        }
        Ok(())
    }

    /// The edits that make this manifest from an empty one.
    pub fn as_edits(&self) -> Vec<Edit> {
        let mut edits: Vec<_> = self.positions.iter().map(|(name, range)| Edit::Position(name.into(), range)).collect();
        for (&id, table) in &self.tables {
            edits.extend([Edit::Define(id, table.schema.stored.clone()), Edit::Clock(id, table.trusted_clock)]);
            edits.extend(table.times.map(|times| Edit::Seen(id, times)));
            for (source_id, source) in table.sources() {
                edits.push(Edit::CompleteFrom(id, source_id, source.complete_from));
                edits.extend(source.segments.iter().map(|entry| Edit::Put(id, source_id, entry.clone())));
            }
        }
        edits
    }
}
