//! Notices that a delete has taken a table's latest rows.
//!
//! Rows that a wrong clock has dated years ahead hold up more than themselves: a source that never had them, or has
//! purged them, is complete only after them. Once they are deleted, every source is complete from where the rows end.

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{ScanPlan, Scanner};

use super::delete::Deletion;
use crate::Result;
use crate::catalog::{RollupPart, SourceId};
use crate::storage::manifest::Edit;

impl Deletion<'_> {
    /// Adds the edits that move the table's end back, if it is known to have moved. Returns whether it did.
    pub(super) fn truncate(&mut self) -> Result<bool> {
        let table = self.table;
        let left = table.seen.minus(&self.wholly_deleted_times()).minus(&self.emptied_future()?);
        let end = left.ranges().last().map_or(i64::MIN, |(_, latest)| latest.saturating_add(1));
        if end >= table.end() {
            return Ok(false);
        }
        // Expired rows were not looked at, and they would count again.
        for (source, _) in table.sources() {
            self.mark(source, &table.during(Spans::range(table.ceil(source, end), i64::MAX)))?;
        }
        self.edits.push(Edit::Truncate(table.id, end));
        table.schema.rollup_parts().try_for_each(|part| self.reseal(part, end))?;
        if table.clock.latest > self.now {
            self.edits.extend([Edit::Clock(table.id, self.now), Edit::Leaps(table.id, Vec::new())]);
        }
        Ok(true)
    }

    /// Seals the bucket of the table's new `end`, if a later clock has purged past it, so that the rows which it gets
    /// from now on can be deleted.
    fn reseal(&mut self, part: RollupPart, end: i64) -> Result<()> {
        let table = self.table;
        let sealed = SourceId::Sealed(part.id);
        let sealed_from = table.source(sealed).complete_from;
        let start = part.rollup.timing.floor(end);
        let next = part.rollup.timing.ceil(end);
        if sealed_from <= start {
            return Ok(());
        }
        let bucket = Spans::range(start, next);
        let mut raw = self.segments(SourceId::Raw).iter().filter(|entry| entry.live_rows() > 0);
        // The bucket must hold only purged rows, or a rebuild would count the others twice.
        if !table.schema.def().keep_raw || raw.any(|entry| entry.is_covered_by(part.id) && entry.touches(&bucket)) {
            self.edits.push(Edit::CompleteFrom(table.id, sealed, sealed_from.min(next)));
            return Ok(());
        }
        let bucket = table.during(bucket);
        self.mark(sealed, &bucket)?;
        let inputs: Vec<_> = self.segments(SourceId::Sidecar(part.id)).iter().map(|entry| &**entry).collect();
        let copies = self.engine.roll_up(&table.schema, part, &inputs, &bucket, &part.stored_feeds())?;
        self.edits.extend(copies.into_iter().map(|entry| entry.into_edit(table.id, sealed)));
        Ok(())
    }

    /// The times at which the filter takes every row, whatever its other columns hold.
    pub(super) fn wholly_deleted_times(&self) -> Spans<i64> {
        let time = self.table.schema.time;
        let alternatives = match &self.predicate {
            Predicate::Any(parts) => parts,
            predicate => std::slice::from_ref(predicate),
        };
        let tests_only_time =
            |part: &&Predicate| part.find_column(&|column| column != time).is_none() && part.cuts_of(time).is_some();
        let times = alternatives.iter().filter(tests_only_time).map(|part| part.possible_codes(time));
        times.fold(Spans::constant(false), |all, part| all.or(&part))
    }

    /// The times ahead of the clock that have no rows left, by a source that would have them.
    fn emptied_future(&self) -> Result<Spans<i64>> {
        let table = self.table;
        let has_all = |&source: &SourceId| {
            let keeps_all = match table.schema.sidecar_of(source) {
                Some(sidecar) => {
                    sidecar.timing().has_time() && sidecar.part.is_none_or(|part| part.rollup.filter == Predicate::TRUE)
                }
                None => table.schema.def().keep_raw,
            };
            keeps_all && table.source(source).complete_from <= self.now && table.source(source).lacks.is_empty()
        };
        let Some(witness) = table.readable_sources().find(has_all).filter(|_| table.end() > self.now) else {
            return Ok(Spans::constant(false));
        };
        let mut from = table.ceil(witness, self.now);
        // The raw segments stand in for what a rollup does not hold yet.
        for source in [witness, SourceId::Raw] {
            if let Some(latest) = self.latest_row(source, from)? {
                from = table.ceil(witness, latest.saturating_add(1));
            }
        }
        Ok(Spans::range(from, i64::MAX))
    }

    /// The time of the latest row that a source has left, unless that is before `from`.
    fn latest_row(&self, source: SourceId, from: i64) -> Result<Option<i64>> {
        let later = self.table.during(Spans::starting_at(from));
        let mut scanner = Scanner::default();
        let mut latest = None;
        for entry in self.segments(source).iter().filter(|entry| entry.times.1 >= from) {
            let mut plan = ScanPlan::new(entry.rows()?, &later, false)?;
            let lane = plan.output(self.table.schema.time)?;
            for block in plan.blocks() {
                let rows = scanner.read(&plan, block)?;
                latest = latest.max(scanner.lanes()[lane].codes().iter().take(rows).copied().max());
            }
        }
        Ok(latest)
    }
}
