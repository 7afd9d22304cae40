//! What a database holds, as plain structs.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use furldb_codecs::filter::Predicate;
use furldb_codecs::sketch::BloomSet;
use furldb_codecs::{ColumnId, IndexKind, ScanPlan, Scanner, Segment};
use furldb_merge::State;

use crate::catalog::{Derived, HeldState, Sidecar, SourceId};
use crate::error::{Error, Result};
use crate::jobs;
use crate::plan::SourceKind;
use crate::query::Snapshot;
use crate::storage::SegmentId;
use crate::storage::manifest::{Entry, TableState};
use crate::timestamp::Timestamp;
use crate::write::Intake;

/// The statistics of a database. Those of writing count from when this process opened it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Each table.
    pub tables: Vec<TableStats>,
    /// The bytes of the files in its folder.
    pub disk_bytes: u64,
    /// Those in segments that are no longer part of it, or not yet: held by snapshots, streams, merges and open transactions.
    pub pinned_bytes: u64,
    /// Its [cap](crate::Database::set_max_bytes).
    pub max_bytes: Option<u64>,
    /// All bytes written: segments, merges and the manifest.
    pub written_bytes: u64,
    /// Those bytes over the bytes of the raw segments that commits added; `None` before the first commit.
    pub write_amplification: Option<f64>,
    /// How many background jobs have failed. Each is tried again after a pause that doubles, up to five minutes.
    pub failed_jobs: u64,
    /// The error of the latest.
    pub last_failure: Option<Error>,
}

/// The statistics of a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableStats {
    /// Its name.
    pub name: String,
    /// The earliest and latest time that was ever committed.
    pub times: Option<RangeInclusive<Timestamp>>,
    /// Its raw rows.
    pub raw: SourceStats,
    /// Its rollups and then its covering indexes.
    pub sidecars: Vec<SourceStats>,
    /// The most segments that one of these has which are small enough to be merged again.
    pub merge_backlog: usize,
    /// Whether the clock has leapt ahead less than the shortest retention ago, so that purges still go by the time before.
    pub purge_is_held: bool,
}

/// The statistics of a table's raw rows, a rollup or a covering index. Expired rows count until they are purged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceStats {
    /// Its name; for raw rows, the table's.
    pub name: String,
    /// Its kind.
    pub kind: SourceKind,
    /// The rows that it stores.
    pub rows: u64,
    /// The bytes of its segments.
    pub bytes: u64,
    /// The time from which it is complete and unexpired; [`Timestamp::MIN`] for all time.
    pub complete_from: Timestamp,
    /// The share of the raw rows that it holds: the progress of a backfill.
    pub coverage: f64,
    /// For a rollup, the events for each of its rows, where that is known.
    pub ratio: Option<f64>,
    /// The greatest share of set bits in a stored bloom metric. Past one half, that is over its capacity.
    pub bloom_fill: Option<f64>,
    /// Its columns. A metric is one column here.
    pub columns: Vec<ColumnStats>,
    /// Its segments.
    pub segments: Vec<SegmentStats>,
}

/// The bytes of a column, over all segments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnStats {
    /// Its name.
    pub name: String,
    /// The bytes of its values.
    pub bytes: u64,
    /// The bytes of each kind of index that it has.
    pub indexes: Vec<(IndexKind, u64)>,
}

/// One segment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SegmentStats {
    /// Its id. Unless it is small enough to live in the manifest, its file is named by this in hexadecimal.
    pub id: u64,
    /// Its rows that are not deleted.
    pub rows: u64,
    /// Its bytes.
    pub bytes: u64,
    /// The times of its first and last rows or buckets.
    pub times: RangeInclusive<Timestamp>,
    /// Whether it only keeps what purged raw rows gave to a bucket, so that a delete can rebuild that. No query reads it.
    pub is_sealed_copy: bool,
}

fn time_range((earliest, latest): (i64, i64)) -> RangeInclusive<Timestamp> {
    Timestamp::from_micros(earliest)..=Timestamp::from_micros(latest)
}

fn live_rows<'a>(entries: impl IntoIterator<Item = &'a Arc<Entry>>) -> u64 {
    entries.into_iter().map(|entry| entry.live_rows()).sum()
}

/// Calls `visit` with each code of a column that is not null.
fn for_each_code(
    entries: &[Arc<Entry>],
    column: ColumnId,
    mut visit: impl FnMut(&Segment, i64) -> Result<()>,
) -> Result<()> {
    let mut scanner = Scanner::default();
    for entry in entries {
        let mut plan = ScanPlan::new(entry.rows()?, &Predicate::not_null(column), false)?;
        let lane = plan.output(&column.into())?;
        for block in plan.blocks() {
            let rows = scanner.read(&plan, block)?;
            scanner.lanes()[lane].codes().iter().take(rows).try_for_each(|&code| visit(plan.segment(), code))?;
        }
    }
    Ok(())
}

impl SourceStats {
    /// Adds the segments of the raw rows or of one sidecar.
    fn add(&mut self, table: &TableState, sidecar: Option<Sidecar>) -> Result<()> {
        let source = sidecar.map_or(SourceId::Raw, Sidecar::source);
        let entries = &table.source(source).segments;
        self.rows = self.rows.max(live_rows(entries));
        let sealed = sidecar.map_or(&[][..], |sidecar| &table.source(SourceId::Sealed(sidecar.id)).segments);
        for (at, entry) in entries.iter().chain(sealed).enumerate() {
            self.bytes += entry.bytes;
            self.segments.push(SegmentStats {
                id: entry.id.0,
                rows: entry.live_rows(),
                bytes: entry.bytes,
                times: time_range(entry.times),
                is_sealed_copy: at >= entries.len(),
            });
        }
        let specs = &table.schema.shape_of(source).columns;
        let places: Vec<_> = specs.iter().map(|spec| self.place_of_column(&spec.name)).collect();
        for segment in entries.iter().filter_map(|entry| entry.file.segment().ok()) {
            for stored in segment.columns() {
                let id = stored.owner().unwrap_or(stored.id());
                let Some(at) = specs.iter().position(|spec| spec.id == id) else { continue };
                let column = &mut self.columns[places[at]];
                column.bytes += stored.bytes();
                for (kind, bytes) in stored.indexes() {
                    match column.indexes.iter_mut().find(|(other, _)| *other == kind) {
                        Some((_, total)) => *total += bytes,
                        None => column.indexes.push((kind, bytes)),
                    }
                }
            }
        }
        sidecar.map_or(Ok(()), |sidecar| self.add_sidecar(table, sidecar, entries))
    }

    fn place_of_column(&mut self, name: &str) -> usize {
        self.columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
            self.columns.push(ColumnStats { name: name.into(), bytes: 0, indexes: Vec::new() });
            self.columns.len() - 1
        })
    }

    fn add_sidecar(&mut self, table: &TableState, sidecar: Sidecar, entries: &[Arc<Entry>]) -> Result<()> {
        let covered = live_rows(table.covered_by(sidecar.id));
        let rows = live_rows(entries);
        self.coverage = self.coverage.min(if table.raw().is_empty() {
            1.0
        } else {
            covered as f64 / live_rows(table.raw()) as f64
        });
        let Some(part) = sidecar.part else { return Ok(()) };
        let mut events = (table.source(SourceId::Raw).complete_from == i64::MIN
            && part.rollup.filter == Predicate::TRUE)
            .then_some(covered as f64);
        for HeldState { need, columns, .. } in part.states {
            match need.state {
                State::Count if need.filter == Predicate::TRUE => {
                    let total = events.insert(0.0);
                    for_each_code(entries, columns[0], |_, count| {
                        *total += count as f64;
                        Ok(())
                    })?;
                }
                State::Bloom(..) => for_each_code(entries, columns[0], |segment, code| {
                    self.bloom_fill =
                        Some(BloomSet::from_stored(segment.blob(code)?)?.fill().max(self.bloom_fill.unwrap_or(0.0)));
                    Ok(())
                })?,
                _ => {}
            }
        }
        if rows > 0 {
            self.ratio = self.ratio.or(events.map(|events| events / rows as f64));
        }
        Ok(())
    }
}

impl SourceStats {
    /// With `None`, those of the raw rows.
    fn of(snapshot: &Snapshot, table: &TableState, derived: Option<&Derived>) -> Result<Self> {
        let table_name = &table.schema.def().name;
        let mut stats = Self {
            name: derived.map_or(table_name.as_str(), Derived::name).into(),
            kind: derived.map_or(SourceKind::Raw, SourceKind::of),
            rows: 0,
            bytes: 0,
            complete_from: snapshot.complete_from(table_name, derived.map(Derived::name))?,
            coverage: 1.0,
            ratio: None,
            bloom_fill: None,
            columns: Vec::new(),
            segments: Vec::new(),
        };
        match derived {
            Some(derived) => derived.sidecars().try_for_each(|sidecar| stats.add(table, Some(sidecar)))?,
            None => stats.add(table, None)?,
        }
        Ok(stats)
    }
}

impl TableStats {
    pub(crate) fn of(snapshot: &Snapshot, table: &TableState) -> Result<Self> {
        let derived = table.schema.derived.iter().map(|derived| SourceStats::of(snapshot, table, Some(derived)));
        Ok(Self {
            name: table.schema.def().name.clone(),
            times: table.times.map(time_range),
            raw: SourceStats::of(snapshot, table, None)?,
            sidecars: derived.collect::<Result<_>>()?,
            merge_backlog: jobs::backlog(table, &snapshot.engine.options),
            purge_is_held: table.purge_is_held(snapshot.now),
        })
    }
}

impl Stats {
    pub(crate) fn of(intake: &Intake) -> Result<Self> {
        let snapshot = Snapshot::of(intake.engine())?;
        let tables = snapshot.manifest.tables.values().map(|table| TableStats::of(&snapshot, table));
        let written_bytes = intake.engine().store.folder.written_bytes.load(Relaxed);
        let committed_bytes = intake.committed_bytes();
        let (failed_jobs, last_failure) = intake.runner.board.failures();
        let folder = &intake.engine().store.folder;
        let named: HashSet<_> = snapshot.manifest.entries().map(|entry| entry.id).collect();
        let mut disk_bytes = 0;
        let mut pinned_bytes = 0;
        for name in folder.list()? {
            // A file may have gone since it was listed.
            let bytes = folder.on("read", &name, |disk, path| disk.version(path)).map_or(0, |version| version.len);
            disk_bytes += bytes;
            if SegmentId::from_file_name(&name).is_some_and(|id| !named.contains(&id)) {
                pinned_bytes += bytes;
            }
        }
        Ok(Self {
            tables: tables.collect::<Result<_>>()?,
            disk_bytes,
            pinned_bytes,
            max_bytes: snapshot.manifest.max_bytes,
            written_bytes,
            write_amplification: (committed_bytes > 0).then(|| written_bytes as f64 / committed_bytes as f64),
            failed_jobs,
            last_failure,
        })
    }
}
