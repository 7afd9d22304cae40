//! Deletes. Rows are marked in their segments, and left out when these are next merged.
//!
//! MIN, MAX and sketches cannot subtract. So a sidecar either loses whole rows, where the filter tests only what it
//! keeps apart, or loses every group that held a deleted row and gets these again from the raw rows that remain.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{Column, LiveRows, ScanPlan, Scanner};
use furldb_merge::fold::{Folder, GroupKey, SegmentFold};

use crate::catalog::Sidecar;
use crate::engine::Engine;
use crate::storage::manifest::{Edit, Entry, SourceId, TableId, TableState};
use crate::{Error, Filter, Result, Timestamp};

/// The deletes of one transaction from one table.
struct Deletion<'a> {
    engine: &'a Engine,
    table: &'a TableState,
    predicate: Predicate,
    /// The clock that says what has expired.
    now: i64,
    edits: Vec<Edit>,
}

impl Engine {
    /// The edits that carry out `deletes`, and the raw rows that they take. The caller holds the structure lock.
    pub(super) fn plan_deletes(&self, deletes: &[(TableId, Filter)]) -> Result<(Vec<Edit>, u64)> {
        let (manifest, mut edits, mut deleted) = (self.store.current(), Vec::new(), 0);
        for (at, (id, _)) in deletes.iter().enumerate() {
            if deletes[..at].iter().all(|(earlier, _)| earlier != id) {
                let dropped = || Error::NotFound("a table to delete from was dropped before the commit".into());
                let table = manifest.tables.get(id).ok_or_else(dropped)?;
                let _span = tracing::debug_span!("delete", table = table.schema.def().name).entered();
                let filters = deletes
                    .iter()
                    .filter(|(other, _)| other == id)
                    .map(|(_, filter)| table.schema.bind_filter(Some(filter)));
                let predicate = Predicate::any(filters.collect::<Result<Vec<_>>>()?);
                let mut deletion = Deletion {
                    engine: self,
                    table,
                    predicate,
                    now: table.purge_clock(self.options.now()),
                    edits: Vec::new(),
                };
                deleted += deletion.run()?;
                edits.append(&mut deletion.edits);
            }
        }
        Ok((edits, deleted))
    }
}

impl Deletion<'_> {
    fn within(&self, times: Spans<i64>) -> Predicate {
        // A rollup with no grain has no time column, so its rows pass no test of the time, not even one for all times.
        let times = (times.as_constant() != Some(true)).then(|| Predicate::codes(self.table.schema.time, times));
        Predicate::all([self.predicate.clone()].into_iter().chain(times))
    }

    fn run(&mut self) -> Result<u64> {
        let table = self.table;
        let boundaries =
            table.schema.sidecars.iter().map(|sidecar| self.boundaries(sidecar)).collect::<Result<Vec<_>>>()?;
        let remaining = self.mark(None, &self.predicate.clone())?;
        for (sidecar, (whole_rows_before, boundary)) in table.schema.sidecars.iter().zip(boundaries) {
            let mut gone = vec![self.within(Spans::range(i64::MIN, whole_rows_before))];
            let covered = || table.raw().iter().zip(&remaining).filter(|(before, _)| before.is_covered_by(sidecar.id));
            let touched = covered()
                .filter(|(before, after)| after.live_rows() < before.live_rows())
                .map(|(before, _)| before.rows());
            if boundary < i64::MAX {
                let affected = self.affected(
                    sidecar,
                    touched.collect::<Result<_>>()?,
                    &self.within(Spans::starting_at(boundary)),
                )?;
                let raw = covered().map(|(_, after)| after.rows()).collect::<Result<Vec<_>>>()?;
                let rebuilt = self.engine.derive(&table.schema, sidecar, &raw, &affected)?;
                self.edits
                    .extend(rebuilt.into_iter().map(|entry| Edit::Put(table.id, Some(sidecar.id), Arc::new(entry))));
                gone.push(affected);
            }
            self.mark(Some(sidecar.id), &Predicate::any(gone))?;
            // What has expired was not looked at, and must not come back if the retention grows.
            self.edits.push(Edit::CompleteFrom(table.id, Some(sidecar.id), table.horizon(Some(sidecar.id), self.now)));
        }
        let (horizon, mut deleted) = (table.horizon(None, self.now), 0);
        for (before, after) in table.raw().iter().zip(&remaining).filter(|(before, _)| before.times.1 >= horizon) {
            deleted += match before.live_rows() - after.live_rows() {
                all if all == 0 || before.times.0 >= horizon => all,
                _ => {
                    ScanPlan::new(before.rows()?, &self.within(Spans::starting_at(horizon)), true)?.row_numbers()?.len()
                }
            };
        }
        Ok(deleted)
    }

    /// The time before which `sidecar` can lose whole rows, and the time from which it must be rebuilt. Fails if rows
    /// between the two may have to go.
    fn boundaries(&self, sidecar: &Sidecar) -> Result<(i64, i64)> {
        let (table, time) = (self.table, self.table.schema.time);
        let held = table.extent().and(&Spans::starting_at(table.horizon(Some(sidecar.id), self.now)));
        let lacking = self
            .predicate
            .find_column(&|column| (column != time || !sidecar.has_time()) && !sidecar.dimensions.contains(&column));
        // The first bucket with rows that a condition on the time cuts through.
        let first_split = sidecar.buckets.as_ref().and_then(|buckets| match self.predicate.cuts_of(time) {
            Some(cuts) => {
                let splits = cuts.into_iter().map(|cut| (buckets.floor(cut), cut)).filter(|(start, cut)| start != cut);
                splits
                    .map(|(start, _)| start)
                    .filter(|&start| held.covers(start, buckets.next(start) - 1) != Some(false))
                    .min()
            }
            None => Some(i64::MIN),
        });
        // A cut in a bucket with no rows is harmless, since nothing is there to lose.
        let needed_from = if lacking.is_some() { i64::MIN } else { first_split.unwrap_or(i64::MAX) };
        let whole_from = sidecar.ceil(table.raw_is_whole_from(self.now));
        let unreachable = self.predicate.possible_codes(time).and(&held).and(&Spans::range(needed_from, whole_from));
        if unreachable.is_empty() {
            return Ok((needed_from, needed_from.max(whole_from)));
        }
        let obstacle = match (lacking, &sidecar.buckets) {
            (Some(column), _) => format!("it lacks column {:?}", table.schema.name_of(column)),
            (None, buckets) => format!(
                "the filter cuts through its grain ({})",
                buckets.as_ref().map(ToString::to_string).unwrap_or_default()
            ),
        };
        let filter = (whole_from < i64::MAX).then(|| {
            format!("add the filter {} >= '{}', or ", table.schema.def().time, Timestamp::from_micros(whole_from))
        });
        Err(Error::Expired(format!(
            "cannot delete from {}: {obstacle}, and the raw rows to rebuild it from are gone; {}filter only by its dimensions and whole buckets",
            sidecar.describe(),
            filter.unwrap_or_default(),
        )))
    }

    /// Marks the rows of a source that pass `predicate`. Returns all its segments as they then are.
    fn mark(&mut self, source: SourceId, predicate: &Predicate) -> Result<Vec<Arc<Entry>>> {
        let (table, times) = (self.table, predicate.possible_codes(self.table.schema.time));
        let mut remaining = table.source(source).segments.clone();
        for entry in remaining.iter_mut().filter(|entry| entry.touches(&times)) {
            let rows = ScanPlan::new(entry.rows()?, predicate, true)?.row_numbers()?;
            if !rows.is_empty() {
                *entry = Arc::new(entry.without(rows));
                self.edits.push((**entry).clone().into_edit(table.id, source));
            }
        }
        Ok(remaining)
    }

    /// A condition on the keys of `sidecar` that holds for every group with one of the `raw` rows that pass `deleted`.
    /// It may hold for more groups; as it is true of all or none of a group's rows, rebuilding those is harmless.
    fn affected(&self, sidecar: &Sidecar, raw: Vec<LiveRows>, deleted: &Predicate) -> Result<Predicate> {
        let time = self.table.schema.time;
        let sorted_by = sidecar.shape.order.iter().map(|&at| &sidecar.shape.columns[at]);
        let mut conditions = vec![if raw.is_empty() { Predicate::FALSE } else { Predicate::TRUE }];
        for column in sorted_by {
            let key = GroupKey { column: column.id, buckets: sidecar.buckets.clone().filter(|_| column.id == time) };
            let values =
                Column::concat(raw.iter().map(|rows| distinct_values(rows, deleted, &key)).collect::<Result<_>>()?)?;
            conditions.push(match (&key.buckets, values.bounds()) {
                (Some(buckets), _) => {
                    let starts = Spans::of(values.codes);
                    let starts = starts.ranges().flat_map(|(first, last)| [first, buckets.next(last)]);
                    Predicate::codes(time, Spans::from_cuts(false, starts))
                }
                (None, Some((first, last))) if column.id == time => {
                    Predicate::codes(time, Spans::range(first, last + 1))
                }
                (None, _) => Predicate::one_of(column.id, column.layout, values)?,
            });
        }
        Ok(Predicate::all(conditions))
    }
}

fn distinct_values(rows: &LiveRows, predicate: &Predicate, key: &GroupKey) -> Result<Column> {
    let Some(plan) = SegmentFold::new(rows.clone(), predicate, true, std::slice::from_ref(key), &[], 1 << 24)? else {
        return Ok(Column::default());
    };
    let (mut folder, mut scanner) = (Folder::new(&plan.fold)?, Scanner::default());
    plan.blocks.iter().try_for_each(|&block| folder.read(&mut scanner, &plan.scan, block))?;
    Ok(folder.take().columns.swap_remove(0))
}
