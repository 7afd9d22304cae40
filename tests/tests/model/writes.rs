//! The steps that append, delete and replace rows.

use std::collections::BTreeMap;

use furldb::arrow::array::RecordBatch;
use furldb::{Error, Transaction, Value};

use crate::condition::{Condition, Scope};
use crate::field::{self, Row, time_of};
use crate::table::TABLE;
use crate::values::{array, canonical};
use crate::world::World;

/// An open transaction, and the rows that it has.
pub struct Draft {
    transaction: Transaction,
    rows: Vec<Row>,
}

impl World<'_> {
    pub fn some_rows(&self) -> usize {
        self.dice.below(self.dice.pick(&[4, 40, self.scale.most_rows, self.scale.most_rows]))
    }

    fn begin(&self, rows: usize) -> Draft {
        let mut draft = Draft { transaction: self.database().transaction(), rows: Vec::new() };
        let first = self.dice.pick(&[0, self.dice.below(rows + 1)]);
        self.fill(&mut draft, first);
        self.fill(&mut draft, rows - first);
        draft
    }

    /// Appends as a batch or row by row.
    fn fill(&self, draft: &mut Draft, rows: usize) {
        let (dice, fields) = (self.dice, &self.model.fields);
        let mut columns = BTreeMap::from([(0, field::times(dice, self.era, rows))]);
        columns.extend(fields[1..].iter().map(|field| (field.slot, field.values(dice, rows))));
        if rows < 2000 && dice.one_in(3) {
            for row in 0..rows {
                let values: Vec<_> = columns.values().map(|values| values[row].clone()).collect();
                draft.transaction.insert_values(TABLE, &values).unwrap();
            }
        } else {
            let arrays = fields.iter().map(|field| (field.name(), array(dice, field.of, &columns[&field.slot])));
            let skipped = dice.pick(&[0, 0, 3, 9]).min(rows);
            let batch = RecordBatch::try_from_iter(arrays).unwrap();
            draft.transaction.append(TABLE, &batch.slice(skipped, rows - skipped)).unwrap();
            draft.transaction.append(TABLE, &batch.slice(0, skipped)).unwrap();
        }
        let cell = |slot, row: usize| columns.get(&slot).map_or(Value::Null, |values| canonical(values[row].clone()));
        draft.rows.extend((0..rows).map(|row| (0..self.model.slots).map(|slot| cell(slot, row)).collect()));
    }

    pub fn commit(&mut self, rows: usize) {
        step!("commit {rows} rows");
        let (Draft { transaction, rows }, before) = (self.begin(rows), self.judge());
        let segments = || self.table().stats().unwrap().raw.segments.len();
        let (segments_before, commit) = (segments(), transaction.commit().unwrap());
        assert_eq!(commit.rows, rows.len() as u64);
        if !self.has_threads {
            assert_eq!(commit.too_old, rows.iter().filter(|row| time_of(row) < before.anything_from).count() as u64);
            let has_spilled = segments() > segments_before + 1;
            self.tally.count("commits that spill", has_spilled);
        }
        self.tally.count("commits of rows too old", commit.too_old > 0);
        self.model.append(rows);
    }

    /// The table's definition may well have changed between the two.
    pub fn start_or_finish_draft(&mut self) {
        match self.draft.take() {
            None => self.draft = Some(self.begin(self.some_rows())),
            Some(_) if self.dice.one_in(4) => step!("discard the open transaction"),
            Some(Draft { transaction, rows }) => {
                step!("commit the open transaction of {} rows", rows.len());
                transaction.commit().unwrap();
                self.model.append(rows);
            }
        }
    }

    /// A filter to delete by, and whether the engine is bound to carry it out.
    fn deletion(&self) -> (Condition, bool) {
        let (dice, rollups, scope) = (self.dice, &self.model.rollups, self.model.scope(self.dice, self.era));
        let shared = scope.fields[1..].iter().filter(|field| rollups.iter().all(|it| it.dimensions.contains(field)));
        let shared: Vec<_> = shared.cloned().collect();
        let is_by_dimensions = !shared.is_empty() && dice.one_in(2);
        let fields = if is_by_dimensions { &shared[..] } else { scope.fields };
        let bucket = dice.pick_if_any(rollups).and_then(|rollup| rollup.bucket).filter(|_| !dice.one_in(4));
        let round = |time: i64| bucket.map_or(time, |bucket| bucket.floor(time));
        let start = self.era.time(dice);
        let (start, end) = (round(start), round(start + dice.between(0, 20 * self.era.unit)));
        let (condition, times) = match dice.below(4) {
            0 => (Condition::during(start, end), Some((start, end))),
            1 => (Condition::during(start, end).and(Scope { fields, ..scope }.condition()), Some((start, end))),
            _ => (Scope { fields, ..scope }.condition(), None),
        };
        let is_possible = rollups.iter().all(|rollup| {
            let is_whole =
                |(start, end)| rollup.bucket.is_some() && (rollup.ceil(start), rollup.ceil(end)) == (start, end);
            let is_on_keys = condition.fields().iter().all(|field| match field.slot {
                0 => is_by_dimensions && times.is_some_and(is_whole),
                _ => rollup.dimensions.contains(field),
            });
            is_on_keys || rollup.ceil(self.model.raw_is_whole_from()) <= times.map_or(i64::MIN, |(start, _)| start)
        });
        (condition, is_possible)
    }

    /// With rows appended in the same commit, this replaces.
    pub fn delete(&mut self) {
        let deletions = self.dice.list(1, self.dice.pick(&[1, 1, 1, 2]), || self.deletion());
        let Draft { mut transaction, rows } = self.begin(self.dice.pick(&[0, 0, self.some_rows()]));
        step!("delete {deletions:?} and append {} rows", rows.len());
        deletions.iter().for_each(|(condition, _)| transaction.delete(TABLE, condition.filter()).unwrap());
        let (raw_from, is_held) = (self.judge().raw_from, self.table().stats().unwrap().purge_is_held);
        match transaction.commit() {
            Ok(commit) => {
                let is_deleted = |row: &mut Row| deletions.iter().any(|(condition, _)| condition.passes(row));
                let deleted: Vec<_> = self.model.rows.extract_if(.., is_deleted).map(|row| time_of(&row)).collect();
                let unexpired = deleted.iter().filter(|&&time| time >= raw_from).count();
                assert!(
                    self.has_threads || is_held || commit.deleted == unexpired as u64,
                    "{commit:?} for {unexpired}"
                );
                let has_rollups = !self.model.rollups.is_empty();
                self.tally.count("deletes from rollups", has_rollups && unexpired > 0);
                self.tally.count("deletes past the raw rows", has_rollups && unexpired < deleted.len());
                self.tally.count("replacements", unexpired > 0 && !rows.is_empty());
                self.model.append(rows);
            }
            Err(Error::Expired(_)) if !matches!(deletions[..], [(_, true)]) => {
                self.tally.count("deletes refused", true)
            }
            Err(error) => panic!("the delete failed: {error}"),
        }
        if self.model.rows.len() < 1000 {
            self.audit();
        }
    }
}
