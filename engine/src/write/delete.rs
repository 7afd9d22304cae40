//! Deletes. Rows are marked in their segments, and left out when these are next merged.
//!
//! MIN, MAX and sketches cannot subtract. So a sidecar either loses whole rows, where the filter tests only what it
//! keeps apart, or loses every group that held a deleted row and gets these again from the raw rows that remain and its
//! [sealed copy](crate::seal).

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{Column, ColumnId, ScanPlan};
use furldb_merge::fold::GroupKey;

use crate::catalog::{Sidecar, SourceId, cut_buckets, whole_buckets};
use crate::engine::Engine;
use crate::fold::Folding;
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::{Error, Filter, Result, Timestamp};

/// What the deletes of one transaction do.
#[derive(Default)]
pub(super) struct Deletes {
    pub edits: Vec<Edit>,
    /// The raw rows that they take, not counting those that had expired.
    pub rows: u64,
    /// The tables that they [truncate](Edit::Truncate), as these were when that was worked out.
    pub truncated: Vec<Arc<TableState>>,
}

/// The deletes of one transaction from one table.
pub(super) struct Deletion<'a> {
    pub engine: &'a Engine,
    pub table: &'a TableState,
    pub predicate: Predicate,
    pub now: i64,
    /// The segments of each source that it has marked, as they then are.
    remaining: Vec<(SourceId, Vec<Arc<Entry>>)>,
    pub edits: Vec<Edit>,
}

/// How the rows of a sidecar are deleted, by their times.
struct Method {
    /// The filter holds for all or none of the events of such a row, so it goes whole or stays.
    whole: Spans<i64>,
    /// The filter cuts through such a bucket, and still takes every event that it has.
    emptied: Spans<i64>,
    /// Such a row may lose some of its events, and is made again.
    rebuilt: Spans<i64>,
}

impl Engine {
    /// The caller has the turns of the tables.
    pub(super) fn plan_deletes(&self, deletes: &[(TableId, Filter)], now: i64) -> Result<Deletes> {
        let mut planned = Deletes::default();
        let mut tables: Vec<_> = deletes.iter().map(|&(table, _)| table).collect();
        tables.sort_unstable();
        tables.dedup();
        for id in tables {
            let dropped = || Error::NotFound("a table to delete from was dropped before the commit".into());
            let table = self.store.current().tables.get(&id).cloned().ok_or_else(dropped)?;
            let filters = deletes.iter().filter(|(other, _)| *other == id);
            let predicates = filters.map(|(_, filter)| table.schema.bind_filter(Some(filter)));
            let predicate = Predicate::any(predicates.collect::<Result<Vec<_>>>()?);
            let mut deletion =
                Deletion { engine: self, table: &table, predicate, now, remaining: Vec::new(), edits: Vec::new() };
            planned.rows += deletion.run()?;
            let truncates = deletion.truncate()?;
            planned.edits.append(&mut deletion.edits);
            if truncates {
                planned.truncated.push(table);
            }
        }
        Ok(planned)
    }
}

impl Deletion<'_> {
    fn within(&self, times: Spans<i64>) -> Predicate {
        Predicate::all([self.predicate.clone(), self.table.during(times)])
    }

    /// Returns the raw rows that it takes, not counting those that had expired.
    fn run(&mut self) -> Result<u64> {
        let table = self.table;
        let methods = table.schema.sidecars().map(|sidecar| self.method(sidecar)).collect::<Result<Vec<_>>>()?;
        let mut touched = Vec::new();
        let mut deleted = 0;
        let horizon = table.horizon(SourceId::Raw, self.now);
        for (before, rows) in self.mark(SourceId::Raw, &self.predicate.clone())? {
            deleted += if before.times.0 >= horizon {
                rows
            } else {
                ScanPlan::new(before.rows()?, &self.within(Spans::starting_at(horizon)), true)?.row_numbers()?.len()
            };
            touched.push(before);
        }
        for (sidecar, method) in table.schema.sidecars().zip(methods) {
            self.delete_from(sidecar, method, &touched)?;
        }
        Ok(deleted)
    }

    /// `touched` are the raw segments that have lost rows, as they were before.
    fn delete_from(&mut self, sidecar: Sidecar, method: Method, touched: &[Arc<Entry>]) -> Result<()> {
        let table = self.table;
        let source = sidecar.source();
        let whole = Predicate::any([self.within(method.whole), table.during(method.emptied)]);
        let touched: Vec<_> = touched.iter().filter(|entry| entry.is_covered_by(sidecar.id)).collect();
        let mut gone = whole.clone();
        let mut rebuilt = Vec::new();
        if !method.rebuilt.is_empty() && !touched.is_empty() {
            let affected = self.affected(sidecar, &touched, &self.within(method.rebuilt))?;
            let covered = self.segments(SourceId::Raw).iter().filter(|entry| entry.is_covered_by(sidecar.id));
            let raw: Vec<_> = covered.map(|entry| &**entry).collect();
            rebuilt = self.engine.rebuild(table, sidecar, &raw, &affected)?;
            gone = Predicate::any([gone, affected]);
        }
        self.mark(source, &gone)?;
        self.mark(SourceId::Sealed(sidecar.id), &whole)?;
        for entry in rebuilt {
            let entry = Arc::new(entry);
            self.segments_mut(source).push(entry.clone());
            self.edits.push(Edit::Put(table.id, source, entry));
        }
        // What has expired was not looked at, and must not come back if the retention grows.
        let complete_from = table.complete_after_purge(source, table.steady_horizon(source, self.now));
        self.edits.push(Edit::CompleteFrom(table.id, source, complete_from));
        Ok(())
    }

    /// The times of the rows of `sidecar` whose events the filter may tell apart.
    fn mixed_times(&self, sidecar: Sidecar) -> Spans<i64> {
        let time = self.table.schema.time;
        match (sidecar.timing().buckets(), self.predicate.cuts_of(time)) {
            _ if self.lacking_column(sidecar).is_some() => Spans::constant(true),
            (None, _) => Spans::constant(false),
            (Some(_), None) => Spans::constant(true),
            (Some(buckets), Some(cuts)) => cut_buckets(buckets, cuts),
        }
    }

    /// The buckets at the ends of the deleted times that have no row at any other time.
    fn emptied_buckets(&self, sidecar: Sidecar) -> Spans<i64> {
        let Some(buckets) = sidecar.timing().buckets() else { return Spans::constant(false) };
        let deleted = self.wholly_deleted_times();
        let left = self.table.seen.minus(&deleted);
        let starts = deleted.cuts().iter().map(|&cut| buckets.floor(cut));
        let is_emptied = |&start: &i64| left.covers(start, buckets.next(start).saturating_sub(1)) == Some(false);
        whole_buckets(buckets, starts.filter(is_emptied))
    }

    /// A column that the filter tests, and that `sidecar` does not keep apart.
    fn lacking_column(&self, sidecar: Sidecar) -> Option<ColumnId> {
        let has_time = |column| column == self.table.schema.time && sidecar.timing().has_time();
        self.predicate.find_column(&|column| !has_time(column) && !sidecar.owner.columns().contains(&column))
    }

    /// Fails if `sidecar` may hold a deleted event in a row that can neither go whole nor be rebuilt.
    fn method(&self, sidecar: Sidecar) -> Result<Method> {
        let table = self.table;
        let mixed = self.mixed_times(sidecar);
        let emptied = self.emptied_buckets(sidecar).and(&mixed);
        let whole = mixed.clone().complement();
        let mixed = mixed.minus(&emptied);
        let reachable_from = if table.schema.def().keep_raw {
            table.raw_is_whole_from(self.now).max(table.rebuildable_from(sidecar))
        } else {
            i64::MAX
        };
        let held = table.seen.and(&Spans::starting_at(table.steady_horizon(sidecar.source(), self.now)));
        let deleted = self.predicate.possible_codes(table.schema.time).and(&held);
        if !deleted.and(&mixed).and(&Spans::range(i64::MIN, reachable_from)).is_empty() {
            return Err(self.unreachable(sidecar, reachable_from));
        }
        let rebuilt = mixed.and(&Spans::range(sidecar.timing().floor(reachable_from), i64::MAX));
        Ok(Method { whole, emptied, rebuilt })
    }

    fn unreachable(&self, sidecar: Sidecar, reachable_from: i64) -> Error {
        let schema = &self.table.schema;
        let obstacle = match (self.lacking_column(sidecar), sidecar.timing().buckets()) {
            (Some(column), _) => format!("it lacks column {:?}", schema.name_of(column)),
            (None, buckets) => {
                let grain = buckets.map(ToString::to_string).unwrap_or_default();
                format!("the filter cuts through its grain ({grain})")
            }
        };
        let filter = (reachable_from < i64::MAX).then(|| {
            format!("add the filter {} >= '{}', or ", schema.def().time, Timestamp::from_micros(reachable_from))
        });
        Error::Expired(format!(
            "cannot delete from {}: {obstacle}, and the raw rows to rebuild it from are gone; {}filter only by its \
             dimensions and whole buckets{}",
            sidecar.owner.describe(),
            filter.unwrap_or_default(),
            if sidecar.timing().has_time() { "" } else { ", or drop it" },
        ))
    }

    /// The segments of a source, with what has been marked so far.
    pub fn segments(&self, source: SourceId) -> &[Arc<Entry>] {
        let marked = self.remaining.iter().find(|(id, _)| *id == source);
        marked.map_or(&self.table.source(source).segments, |(_, segments)| segments)
    }

    fn segments_mut(&mut self, source: SourceId) -> &mut Vec<Arc<Entry>> {
        let at = self.remaining.iter().position(|(id, _)| *id == source).unwrap_or_else(|| {
            self.remaining.push((source, self.table.source(source).segments.clone()));
            self.remaining.len() - 1
        });
        &mut self.remaining[at].1
    }

    /// Marks the rows of a source that pass `predicate`. Returns each segment that has lost rows, as it was, and how many.
    pub fn mark(&mut self, source: SourceId, predicate: &Predicate) -> Result<Vec<(Arc<Entry>, u64)>> {
        let table = self.table;
        let times = predicate.possible_codes(table.schema.time);
        let mut touched = Vec::new();
        let mut edits = Vec::new();
        for entry in self.segments_mut(source).iter_mut().filter(|entry| entry.touches(&times)) {
            let rows = ScanPlan::new(entry.rows()?, predicate, true)?.row_numbers()?;
            if !rows.is_empty() {
                touched.push((entry.clone(), rows.len()));
                *entry = Arc::new(entry.without(rows));
                edits.push((**entry).clone().into_edit(table.id, source));
            }
        }
        self.edits.append(&mut edits);
        Ok(touched)
    }

    /// A condition on the keys of `sidecar` that holds for every group with one of the `raw` rows that pass `deleted`.
    /// It may hold for more groups; as it is true of all or none of a group's rows, rebuilding those is harmless.
    fn affected(&self, sidecar: Sidecar, raw: &[&Arc<Entry>], deleted: &Predicate) -> Result<Predicate> {
        let time = self.table.schema.time;
        let mut conditions = Vec::new();
        for column in sidecar.shape.order.iter().map(|&at| &sidecar.shape.columns[at]) {
            let buckets = if column.id == time { sidecar.timing().buckets() } else { None };
            let values = distinct_values(raw, deleted, GroupKey { column: column.id, buckets: buckets.cloned() })?;
            conditions.push(match (buckets, values.bounds()) {
                (Some(buckets), _) => Predicate::codes(time, whole_buckets(buckets, values.codes)),
                (None, Some((first, last))) if column.id == time => {
                    Predicate::codes(time, Spans::range(first, last + 1))
                }
                (None, _) => Predicate::one_of(column.id, column.layout, values)?,
            });
        }
        Ok(Predicate::all(conditions))
    }
}

fn distinct_values(raw: &[&Arc<Entry>], predicate: &Predicate, key: GroupKey) -> Result<Column> {
    let folding = Folding {
        predicate,
        use_indexes: true,
        keys: &[key],
        feeds: &[],
        memory: usize::MAX,
        dense_bytes: 1 << 24,
        check: &|| Ok(()),
    };
    Ok(folding.run_through(raw.iter().map(|entry| &***entry), Ok)?.columns.swap_remove(0))
}
