//! The state of a database as a value, and the edits that give the next one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use furldb_codecs::LiveRows;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::policy::{Candidate, Size};
use roaring::RoaringBitmap;

use super::history::{History, Term};
use super::{Positions, SegmentFile, SegmentId};
use crate::catalog::{NumberedDef, Schema, SidecarId, SourceId};
use crate::clock::{Clock, Leap, Marks};
use crate::error::{Error, Result};

/// The stretches of time with rows that a table tells apart. Past this, the gap that is narrowest for its distance
/// from the first row is forgotten, so that rows dated far ahead are joined with each other first.
const MOST_SEEN_RANGES: usize = 16;
/// A cap is this many times the segments that live in the manifest, and the records after its checkpoint.
const CAP_OVER_INLINE: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub u64);

#[derive(Clone, Default)]
pub(crate) struct Manifest {
    /// Tells this database from all others but its backups. 0 until it is first written.
    pub identity: u128,
    /// No table or segment has this id or a greater one.
    pub next_id: u64,
    pub tables: BTreeMap<TableId, Arc<TableState>>,
    pub positions: Positions,
    /// The [cap](crate::cap) of all tables together.
    pub max_bytes: Option<u64>,
    pub history: History,
    /// Damage that was met in reading the file, and that did not keep the rest from being read.
    pub flaw: Option<String>,
}

#[derive(Clone)]
pub(crate) struct TableState {
    pub id: TableId,
    pub schema: Arc<Schema>,
    /// The raw rows, each of the schema's sidecars, and the sealed copy of each that is part of a rollup.
    sources: BTreeMap<SourceId, Arc<Source>>,
    /// Every row that was committed, and that no delete is known to have taken, has one of these times.
    pub seen: Spans<i64>,
    /// The earliest and latest of those.
    pub times: Option<(i64, i64)>,
    pub clock: Clock,
    /// How often [`Edit::Truncate`] or [`Edit::Seal`] has moved its horizons back since the manifest was read.
    pub rewinds: u64,
}

#[derive(Clone)]
pub(crate) struct Source {
    /// In the order of their ids.
    pub segments: Vec<Arc<Entry>>,
    /// It holds all of its rows from this time on, but for those it `lacks`.
    pub complete_from: i64,
    /// A cap has given up its rows before this time, whether or not they are purged yet.
    pub capped_before: i64,
    /// The buckets of rows that were dated ahead of the clock, and were gone before this source was made.
    pub lacks: Spans<i64>,
    /// For a sealed copy, the end of its [`TableState::sealed_times`].
    pub holds_until: i64,
}

static NO_SOURCE: LazyLock<Source> = LazyLock::new(|| Source {
    segments: Vec::new(),
    complete_from: i64::MIN,
    capped_before: i64::MIN,
    lacks: Spans::constant(false),
    holds_until: i64::MIN,
});

impl Source {
    fn place_of(&self, id: SegmentId) -> Result<usize, usize> {
        self.segments.binary_search_by_key(&id, |entry| entry.id)
    }

    pub fn find(&self, id: SegmentId) -> Option<&Arc<Entry>> {
        self.place_of(id).ok().map(|at| &self.segments[at])
    }
}

/// What the manifest says of a segment.
#[derive(Clone)]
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
    pub deleted: Option<Arc<RoaringBitmap>>,
    /// It has every skipping index that its table had at this [revision](NumberedDef::index_revision).
    pub index_revision: u32,
    pub file: Arc<SegmentFile>,
}

/// One step of a commit. A pair of times is the first and the last of a range.
#[derive(Clone)]
pub(crate) enum Edit {
    /// Creates a table or replaces its definition. The segments of sidecars that are gone go with them.
    Define(TableId, NumberedDef),
    Drop(TableId),
    /// Adds a segment, or replaces what is said of it.
    Put(TableId, SourceId, Arc<Entry>),
    Remove(TableId, SourceId, SegmentId),
    /// Moves a source's [`Source::complete_from`] forward.
    CompleteFrom(TableId, SourceId, i64),
    /// Adds to what a source [lacks](Source::lacks).
    Lacks(TableId, SourceId, (i64, i64)),
    /// Rows with these times were committed.
    Seen(TableId, (i64, i64)),
    /// No row from this time on is left in any source, so each is complete from there.
    Truncate(TableId, i64),
    /// Empties a sealed copy, for the segments that follow. It is complete from the start of the range, and the range is
    /// its [`TableState::sealed_times`].
    Seal(TableId, SidecarId, Range<i64>),
    /// Sets the [latest reading](Clock::latest) of the clock.
    Clock(TableId, i64),
    /// Replaces the [marks](Clock::marks) of the clock.
    Marks(TableId, Marks),
    /// Replaces the [leaps](Clock::leaps) of the clock.
    Leaps(TableId, Vec<Leap>),
    /// These positions of a caller's source are stored.
    Position(String, Range<u64>),
    /// Moves a source's [`Source::capped_before`] forward.
    Cap(TableId, SourceId, i64),
    MaxBytes(Option<u64>),
    /// Begins a term of its [`History`].
    Term(Term),
    /// Marks a backup that no one has written to. The next term clears it.
    Backup,
    /// Sets its counts of restores and of commits. Each record without this is one more commit.
    Counts {
        restores: u64,
        commits: u64,
    },
}

impl Edit {
    /// The segment that it stores, if any.
    pub fn entry(&self) -> Option<&Entry> {
        if let Self::Put(.., entry) = self { Some(entry) } else { None }
    }

    /// Whether it can leave a segment unused.
    pub fn may_free(&self) -> bool {
        matches!(self, Self::Remove(..) | Self::Drop(_) | Self::Define(..) | Self::Seal(..))
    }
}

impl Entry {
    pub fn live_rows(&self) -> u64 {
        self.size.rows.saturating_sub(self.deleted.as_ref().map_or(0, |deleted| deleted.len()))
    }

    pub fn rows(&self) -> Result<LiveRows> {
        Ok(LiveRows { segment: self.file.segment()?, deleted: self.deleted.clone() })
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

    /// Whether a purge up to `horizon` would shorten it. The rows of a rollup with no grain have no time.
    pub fn has_rows_before(&self, horizon: i64) -> bool {
        self.times.0 > i64::MIN && self.times.0 < horizon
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

    /// The same segment with no rows but these.
    pub fn only(&self, rows: &RoaringBitmap) -> Self {
        let mut others = RoaringBitmap::new();
        others.insert_range(0..self.size.rows as u32);
        self.without(others - rows)
    }

    /// The same segment without these further rows.
    pub fn without(&self, rows: RoaringBitmap) -> Self {
        let deleted = self.deleted.iter().fold(rows, |rows, before| rows | &**before);
        Self { deleted: (!deleted.is_empty()).then(|| Arc::new(deleted)), ..self.clone() }
    }
}

impl TableState {
    /// A table with no rows.
    pub fn new(id: TableId, schema: Arc<Schema>) -> Self {
        let mut table = Self {
            id,
            schema: schema.clone(),
            sources: BTreeMap::new(),
            seen: Spans::constant(false),
            times: None,
            clock: Clock::default(),
            rewinds: 0,
        };
        table.define(schema);
        table
    }

    pub fn source(&self, id: SourceId) -> &Source {
        self.sources.get(&id).map_or(&*NO_SOURCE, |source| source)
    }

    /// The raw rows, then each sidecar, then the sealed copies.
    pub fn sources(&self) -> impl Iterator<Item = (SourceId, &Source)> {
        self.sources.iter().map(|(id, source)| (*id, &**source))
    }

    pub fn raw(&self) -> &[Arc<Entry>] {
        &self.source(SourceId::Raw).segments
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.sources.values().flat_map(|source| &source.segments)
    }

    /// The raw segments that `sidecar` holds the rows of.
    pub fn covered_by(&self, sidecar: SidecarId) -> impl Iterator<Item = &Arc<Entry>> {
        self.raw().iter().filter(move |entry| entry.is_covered_by(sidecar))
    }

    /// The raw rows before this time may have been purged.
    pub fn purged_before(&self) -> i64 {
        self.source(SourceId::Raw).complete_from
    }

    /// The times at which the sealed copy of `sidecar` holds every row that the sidecar does, purged or not.
    pub fn sealed_times(&self, sidecar: SidecarId) -> Spans<i64> {
        let sealed = self.source(SourceId::Sealed(sidecar));
        Spans::range(sealed.complete_from, sealed.holds_until)
    }

    /// The condition that a row's time is one of `times`. A rollup with no grain has no time column, so its rows pass no
    /// test of the time, not even one for all times.
    pub fn during(&self, times: Spans<i64>) -> Predicate {
        if times.as_constant() == Some(true) { Predicate::TRUE } else { Predicate::codes(self.schema.time, times) }
    }

    /// The first time at or after `time` at which a row of `source` can start.
    pub fn ceil(&self, source: SourceId, time: i64) -> i64 {
        self.schema.timing_of(source).ceil(time)
    }

    /// Whether every sidecar holds the rows of this raw segment.
    pub fn is_covered(&self, entry: &Entry) -> bool {
        self.schema.sidecars().all(|sidecar| entry.is_covered_by(sidecar.id))
    }

    /// Its definition and horizons alone, which keep no file on disk.
    pub fn without_segments(&self) -> Self {
        let emptied = |source: &Source| Source { segments: Vec::new(), lacks: source.lacks.clone(), ..*source };
        Self {
            sources: self.sources().map(|(id, source)| (id, Arc::new(emptied(source)))).collect(),
            schema: self.schema.clone(),
            seen: self.seen.clone(),
            clock: self.clock.clone(),
            ..*self
        }
    }

    fn define(&mut self, schema: Arc<Schema>) {
        let sidecars = schema.sidecars().map(|sidecar| SourceId::Sidecar(sidecar.id));
        let sealed = schema.rollup_parts().map(|part| SourceId::Sealed(part.id));
        let ids = [SourceId::Raw].into_iter().chain(sidecars).chain(sealed);
        self.sources =
            ids.map(|id| (id, self.sources.remove(&id).unwrap_or_else(|| Arc::new(NO_SOURCE.clone())))).collect();
        self.schema = schema;
    }

    fn set_seen(&mut self, seen: Spans<i64>) {
        let mut cuts = seen.cuts().to_vec();
        // Each range has two cuts, so a gap lies between an odd cut and the next.
        while cuts.len() > 2 * MOST_SEEN_RANGES {
            let gaps = (1..cuts.len() - 1).step_by(2);
            let width = |at: usize| cuts[at + 1].abs_diff(cuts[at]) as f64 / cuts[at + 1].abs_diff(cuts[0]) as f64;
            let narrowest = gaps.min_by(|&a, &b| width(a).total_cmp(&width(b))).unwrap_or(1);
            cuts.drain(narrowest..narrowest + 2);
        }
        self.seen = Spans::from_cuts(seen.starts_inside(), cuts);
        self.times = self.seen.ranges().reduce(|(earliest, _), (_, latest)| (earliest, latest));
    }

    fn truncate(&mut self, end: i64) {
        self.set_seen(self.seen.minus(&Spans::starting_at(end)));
        self.rewinds += 1;
        for (&id, source) in &mut self.sources {
            let empty_from = self.schema.timing_of(id).ceil(end);
            let source = Arc::make_mut(source);
            source.complete_from = source.complete_from.min(empty_from);
            source.capped_before = source.capped_before.min(empty_from);
            source.holds_until = source.holds_until.min(end);
            source.lacks = source.lacks.minus(&Spans::starting_at(empty_from));
        }
    }
}

/// The times from `first` to `last`.
fn spans_of((first, last): (i64, i64)) -> Spans<i64> {
    Spans::range(first, last.saturating_add(1))
}

fn nothing_to_edit() -> Error {
    Error::Damaged("the manifest is damaged: it edits a table or rollup that is not there".into())
}

impl Manifest {
    pub fn table(&self, name: &str) -> Result<&Arc<TableState>> {
        self.tables.values().find(|table| table.schema.def().name == name).ok_or_else(|| {
            let names = self.tables.values().map(|table| &table.schema.def().name);
            let known = names.filter(|name| !name.starts_with("furl:")).take(20).map(|name| format!("{name:?}"));
            let known = known.reduce(|list, name| format!("{list}, {name}")).unwrap_or_else(|| "none".into());
            Error::NotFound(format!("there is no table {name:?}; the database has {known}"))
        })
    }

    /// The table that was found under this `name` earlier, and not another that has the name now.
    pub fn table_with_id(&self, id: TableId, name: &str) -> Result<Arc<TableState>> {
        self.tables.get(&id).cloned().ok_or_else(|| Error::NotFound(format!("table {name:?} has been dropped")))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.tables.values().flat_map(|table| table.entries())
    }

    /// The most bytes of segments that may live in it, so that the folder stays within its caps.
    pub fn most_inline_bytes(&self) -> usize {
        let timed = self.tables.values().map(|table| table.schema.def()).filter(|def| !def.is_lookup());
        let of_tables =
            || timed.map(|def| def.max_bytes).try_fold(0, |sum: u64, cap| sum.checked_add(cap?)).filter(|&sum| sum > 0);
        self.max_bytes.or_else(of_tables).map_or(usize::MAX, |cap| (cap / CAP_OVER_INLINE) as usize)
    }

    fn table_mut(&mut self, id: TableId) -> Result<&mut TableState> {
        self.tables.get_mut(&id).map(Arc::make_mut).ok_or_else(nothing_to_edit)
    }

    fn source_mut(&mut self, table: TableId, id: SourceId) -> Result<&mut Source> {
        self.table_mut(table)?.sources.get_mut(&id).map(Arc::make_mut).ok_or_else(nothing_to_edit)
    }

    pub fn apply(&mut self, edit: &Edit) -> Result<()> {
        match edit {
            Edit::Define(id, def) => {
                let schema = Arc::new(Schema::new(def.clone())?);
                match self.tables.get_mut(id) {
                    Some(table) => Arc::make_mut(table).define(schema),
                    None => drop(self.tables.insert(*id, Arc::new(TableState::new(*id, schema)))),
                }
            }
            Edit::Drop(id) => drop(self.tables.remove(id)),
            Edit::Put(table, source, entry) => {
                let source = self.source_mut(*table, *source)?;
                match source.place_of(entry.id) {
                    Ok(at) => source.segments[at] = entry.clone(),
                    Err(at) => source.segments.insert(at, entry.clone()),
                }
            }
            Edit::Remove(table, source, id) => {
                let source = self.source_mut(*table, *source)?;
                if let Ok(at) = source.place_of(*id) {
                    source.segments.remove(at);
                }
            }
            Edit::CompleteFrom(table, source, time) => {
                let source = self.source_mut(*table, *source)?;
                source.complete_from = source.complete_from.max(*time);
            }
            Edit::Lacks(table, source, times) => {
                let source = self.source_mut(*table, *source)?;
                source.lacks = source.lacks.or(&spans_of(*times));
            }
            Edit::Seen(table, times) => {
                let table = self.table_mut(*table)?;
                table.set_seen(table.seen.or(&spans_of(*times)));
            }
            Edit::Truncate(table, end) => self.table_mut(*table)?.truncate(*end),
            Edit::Seal(table, sidecar, times) => {
                *self.source_mut(*table, SourceId::Sealed(*sidecar))? =
                    Source { complete_from: times.start, holds_until: times.end, ..NO_SOURCE.clone() };
                self.table_mut(*table)?.rewinds += 1;
            }
            Edit::Clock(table, time) => self.table_mut(*table)?.clock.set_latest(*time),
            Edit::Marks(table, marks) => self.table_mut(*table)?.clock.marks = *marks,
            Edit::Leaps(table, leaps) => self.table_mut(*table)?.clock.leaps = leaps.clone(),
            Edit::Position(name, range) => self.positions.add(name, range),
            Edit::Cap(table, source, time) => {
                let source = self.source_mut(*table, *source)?;
                source.capped_before = source.capped_before.max(*time);
            }
            Edit::MaxBytes(max_bytes) => self.max_bytes = *max_bytes,
            Edit::Backup => self.history.is_backup = true,
            Edit::Term(term) => self.history.begin(*term),
            &Edit::Counts { restores, commits } => self.history = History { restores, commits, ..self.history.clone() },
        }
        Ok(())
    }

    /// The edits that make this manifest from an empty one.
    pub fn as_edits(&self) -> Vec<Edit> {
        let mut edits: Vec<_> = self.positions.iter().map(|(name, range)| Edit::Position(name.into(), range)).collect();
        for (&id, table) in &self.tables {
            edits.extend([Edit::Define(id, table.schema.numbered.clone()), Edit::Clock(id, table.clock.latest)]);
            edits.push(Edit::Marks(id, table.clock.marks));
            if !table.clock.leaps.is_empty() {
                edits.push(Edit::Leaps(id, table.clock.leaps.clone()));
            }
            edits.extend(table.seen.ranges().map(|times| Edit::Seen(id, times)));
            for (source_id, source) in table.sources() {
                if let SourceId::Sealed(sidecar) = source_id
                    && source.holds_until > source.complete_from
                {
                    edits.push(Edit::Seal(id, sidecar, source.complete_from..source.holds_until));
                } else if source.complete_from > i64::MIN {
                    edits.push(Edit::CompleteFrom(id, source_id, source.complete_from));
                }
                if source.capped_before > i64::MIN {
                    edits.push(Edit::Cap(id, source_id, source.capped_before));
                }
                edits.extend(source.lacks.ranges().map(|times| Edit::Lacks(id, source_id, times)));
                edits.extend(source.segments.iter().map(|entry| Edit::Put(id, source_id, entry.clone())));
            }
        }
        edits.extend(self.max_bytes.map(|max_bytes| Edit::MaxBytes(Some(max_bytes))));
        edits.extend(self.history.terms.iter().copied().map(Edit::Term));
        edits.extend(self.history.is_backup.then_some(Edit::Backup));
        // This is last, so that it also holds where each edit is a record of its own.
        edits.push(Edit::Counts { restores: self.history.restores, commits: self.history.commits });
        edits
    }
}
