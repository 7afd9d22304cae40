//! The steps that append, delete and replace rows.

use std::time::Duration;

use furldb::arrow::array::RecordBatch;
use furldb::{Commit, DropReason, DroppedRows, Error, Transaction, Value};

use crate::calendar::DAY;
use crate::condition::{Condition, Scope};
use crate::failure::Risk;
use crate::field::{self, Row, time_of};
use crate::table::TABLE;
use crate::values::{array, canonical, is_same};
use crate::world::World;

/// An open transaction, and the rows that it has.
pub struct Draft {
    pub transaction: Transaction,
    rows: Vec<Row>,
    dropped: DroppedRows,
    /// Nothing kept rows before this time when it began.
    anything_from: i64,
}

fn as_stored(row: &Row) -> Row {
    row.iter().cloned().map(canonical).collect()
}

/// Why a row was rejected, if it was.
fn rejection(outcome: furldb::Result<()>) -> Option<String> {
    outcome.err().map(|error| match error {
        Error::Rejected(rejection) => rejection.reason,
        other => panic!("the row failed: {other}"),
    })
}

impl World<'_> {
    pub fn some_rows(&self) -> usize {
        self.dice.below(self.dice.pick(&[4, 40, self.scale.most_rows, self.scale.most_rows]))
    }

    pub fn begin(&mut self, rows: usize) -> Draft {
        let mut transaction = self.database().transaction();
        let dropped = transaction.watch_dropped();
        let mut draft = Draft { transaction, rows: Vec::new(), dropped, anything_from: self.judge().anything_from };
        let first = self.dice.pick(&[0, self.dice.below(rows + 1)]);
        let mut offered = [self.draw(first), self.draw(rows - first)].concat();
        self.repeat_some_events(&mut offered);
        let (first, second) = offered.split_at(first.min(offered.len()));
        self.fill(&mut draft, first);
        self.fill(&mut draft, second);
        draft
    }

    fn draw(&self, rows: usize) -> Vec<Row> {
        let mut columns = vec![Vec::new(); self.model.slots];
        columns[0] = field::times(self.dice, self.era, rows);
        for field in &self.model.fields[1..] {
            columns[field.slot] = field.values(self.dice, rows);
        }
        (0..rows)
            .map(|row| columns.iter().map(|values| values.get(row).cloned().unwrap_or(Value::Null)).collect())
            .collect()
    }

    /// Whether two rows are the same event.
    fn repeats(&self, left: &Row, right: &Row) -> bool {
        self.model.key.as_ref().is_some_and(|key| {
            let value = |row: &Row| canonical(row[key.field.slot].clone());
            time_of(left).abs_diff(time_of(right)) <= key.window as u64
                && value(left) != Value::Null
                && is_same(&value(left), &value(right))
        })
    }

    /// With an event key, replays some stored rows and some of its own. Which of two different rows of one event stays
    /// depends on spills, and whether a row that is too old stays on purges, so the commit gets neither kind.
    fn repeat_some_events(&self, rows: &mut Vec<Row>) {
        if self.model.key.is_none() {
            return;
        }
        let fits = |row: &Row| row.len() == self.model.slots;
        let replayed = (0..3).filter_map(|_| self.dice.pick_if_any(&self.model.rows).filter(fits));
        let anything_from = self.judge().anything_from;
        let mut distinct: Vec<Row> = Vec::new();
        for row in replayed.chain(rows.drain(..).take(500)).filter(|row| time_of(row) >= anything_from) {
            if !distinct.iter().any(|other| self.repeats(other, &row)) {
                distinct.push(row);
            }
        }
        distinct.extend(self.dice.pick_if_any(&distinct));
        *rows = distinct;
    }

    fn values_of(&self, row: &Row) -> Vec<Value> {
        self.model.fields.iter().map(|field| row[field.slot].clone()).collect()
    }

    /// Appends as a batch or row by row.
    fn fill(&mut self, draft: &mut Draft, rows: &[Row]) {
        let dice = self.dice;
        let mut verdicts = Vec::new();
        if rows.len() < 2000 && dice.one_in(3) {
            let mut insert = |row| draft.transaction.insert_values(TABLE, &self.values_of(row));
            verdicts.extend(rows.iter().map(|row| rejection(insert(row))));
        } else {
            let column = |slot: usize| rows.iter().map(|row| row[slot].clone()).collect::<Vec<_>>();
            let arrays =
                self.model.fields.iter().map(|field| (field.name(), array(dice, field.of, &column(field.slot))));
            let batch = RecordBatch::try_from_iter(arrays).unwrap();
            let skipped = dice.pick(&[0, 0, 3, 9]).min(rows.len());
            verdicts.resize(rows.len(), None);
            for (start, len) in [(skipped, rows.len() - skipped), (0, skipped)] {
                for rejected in draft.transaction.append_valid(TABLE, &batch.slice(start, len)).unwrap() {
                    verdicts[start + rejected.row] = Some(rejected.reason);
                }
            }
        }
        draft.rows.extend(self.taken(rows, verdicts, draft.anything_from));
    }

    /// The rows that were not rejected. A row is rejected only for cause, and never taken just to be lost.
    fn taken(&mut self, rows: &[Row], verdicts: Vec<Option<String>>, anything_from: i64) -> Vec<Row> {
        let now = self.era.now;
        let earliest = self.model.accept_past.map_or(i64::MIN, |most| now - most);
        let accepted = earliest..=self.model.accept_future.map_or(i64::MAX, |most| now + most);
        let window = self.model.key.as_ref().map_or(0, |key| key.window);
        let purged_before = match self.model.keep_raw {
            true => self.model.raw_sure_from.saturating_add(window),
            false => anything_from,
        };
        let retained_from = *self.model.raw_horizon(now).end();
        let mut taken = Vec::new();
        for (row, verdict) in rows.iter().zip(verdicts) {
            let time = time_of(row);
            match verdict {
                Some(reason) if !accepted.contains(&time) => {
                    assert!(reason.contains("accepted times"), "{reason}");
                    self.tally.count("rows outside the accepted times", true);
                }
                Some(reason) => {
                    assert!(time < purged_before, "{reason}");
                    self.tally.count("rows refused after a purge", true);
                }
                None => {
                    assert!(accepted.contains(&time), "a row of {time} was taken");
                    assert!(
                        self.has_threads || time < retained_from || time >= anything_from,
                        "a row of {time} is lost"
                    );
                    taken.push(as_stored(row));
                }
            }
        }
        taken
    }

    /// Gives the model the rows of a commit that has succeeded, less the repeats, which must be those that it names.
    fn store(&mut self, rows: Vec<Row>, commit: Commit, dropped: &DroppedRows) {
        assert_eq!(commit.rows, rows.len() as u64);
        let Some(key) = self.model.key.clone() else { return self.model.append(rows) };
        let mut dropped = dropped.take();
        assert_eq!(commit.duplicates + commit.unchecked, dropped.len() as u64);
        for row in rows {
            let is_repeat = self.model.rows.iter().any(|stored| self.repeats(stored, &row));
            let named = |reason| {
                let is_it = |it: &furldb::DroppedRow| is_same(&it.key[0], &row[key.field.slot]) && it.reason == reason;
                dropped.iter().position(|it| it.time.micros() == time_of(&row) && is_it(it))
            };
            match (named(DropReason::Unchecked), named(DropReason::Repeat)) {
                (Some(at), _) => {
                    assert!(time_of(&row) < self.model.raw_sure_from.saturating_add(key.window), "{:?}", dropped[at]);
                    dropped.swap_remove(at);
                }
                (None, Some(at)) if is_repeat => drop(dropped.swap_remove(at)),
                (None, None) if is_repeat => panic!("{row:?} is stored twice"),
                _ => self.model.append(vec![row]),
            }
            self.tally.count("repeats", is_repeat);
        }
        assert!(dropped.is_empty(), "{dropped:?} are no repeats");
    }

    pub fn finish(&mut self, draft: Draft) -> furldb::Result<Commit> {
        let commit = draft.transaction.commit()?;
        if !commit.repeat {
            self.store(draft.rows, commit, &draft.dropped);
        }
        Ok(commit)
    }

    pub fn commit(&mut self, rows: usize) {
        step!("commit {rows} rows");
        let draft = self.begin(rows);
        let too_old = draft.rows.iter().filter(|row| time_of(row) < draft.anything_from).count() as u64;
        let segments_before = self.table().stats().unwrap().raw.segments.len();
        let commit = self.finish(draft).unwrap();
        if !self.has_threads {
            assert_eq!(commit.too_old + commit.in_doubt, too_old);
            self.tally
                .count("commits that spill", self.table().stats().unwrap().raw.segments.len() > segments_before + 1);
        }
        self.tally.count("commits of rows too old", commit.too_old > 0);
    }

    /// A row that is rejected must cost no other.
    pub fn append_through_appender(&mut self) {
        let mut rows = self.draw(self.dice.below(60));
        self.repeat_some_events(&mut rows);
        step!("give {} rows to an appender", rows.len());
        let anything_from = self.judge().anything_from;
        let appender = self.database().appender(Duration::from_millis(self.dice.pick(&[1, 60_000]))).unwrap();
        let dropped = appender.watch_dropped();
        let verdicts = rows.iter().map(|row| rejection(appender.insert_values(TABLE, &self.values_of(row)))).collect();
        let taken = self.taken(&rows, verdicts, anything_from);
        self.tally.count("appenders that refuse some rows", !taken.is_empty() && taken.len() < rows.len());
        self.store(taken, appender.close().unwrap(), &dropped);
    }

    /// The table's definition may well have changed between the two.
    pub fn start_or_finish_draft(&mut self) {
        let has_aged = |draft: &Draft| self.model.key.is_some() && self.judge().anything_from > draft.anything_from;
        let is_discarded = self.draft.as_ref().is_some_and(has_aged) || self.dice.one_in(4);
        match self.draft.take() {
            None => self.draft = Some(self.begin(self.some_rows())),
            Some(_) if is_discarded => step!("discard the open transaction"),
            Some(draft) => {
                step!("commit the open transaction of {} rows", draft.rows.len());
                self.finish(draft).unwrap();
            }
        }
    }

    /// A filter to delete by, and whether the engine is bound to carry it out.
    fn deletion(&self) -> (Condition, bool) {
        let (dice, rollups, scope) = (self.dice, &self.model.rollups, self.model.scope(self.dice, self.era));
        let formulas = rollups.iter().take(1).flat_map(|rollup| &rollup.dimensions).filter(|it| it.formula.is_some());
        let shared = scope.fields[1..]
            .iter()
            .chain(formulas)
            .filter(|field| rollups.iter().all(|it| it.dimensions.contains(field)));
        let shared: Vec<_> = shared.cloned().collect();
        let is_by_dimensions = !shared.is_empty() && dice.one_in(2);
        let fields = if is_by_dimensions { &shared[..] } else { scope.fields };
        let bucket = dice.pick_if_any(rollups).and_then(|rollup| rollup.bucket).filter(|_| !dice.one_in(4));
        let round = |time: i64| bucket.map_or(time, |bucket| bucket.floor(time));
        let start = self.era.time(dice);
        let (start, end) = (round(start), round(start + dice.between(0, 20 * self.era.unit)));
        let listed_from = self.judge().raw_from;
        let (condition, times) = match dice.below(7) {
            4 | 5 if (i64::MIN + 1..i64::MAX).contains(&listed_from) && !self.has_threads => {
                let listed = Condition::during(listed_from, listed_from + 60 * self.era.unit);
                return (listed.and(scope.condition()), true);
            }
            6 => (Condition::during(start, 50_000 * DAY), Some((start, 50_000 * DAY))),
            0 => (Condition::during(start, end), Some((start, end))),
            1 => (Condition::during(start, end).and(Scope { fields, ..scope }.condition()), Some((start, end))),
            _ => (Scope { fields, ..scope }.condition(), None),
        };
        let is_possible = rollups.iter().all(|rollup| {
            let is_whole =
                |(start, end)| rollup.bucket.is_some() && (rollup.ceil(start), rollup.ceil(end)) == (start, end);
            let is_on_keys = (is_by_dimensions && times.is_none_or(is_whole))
                || condition.columns().iter().all(|column| rollup.dimensions.contains(column));
            let whole_from = self.model.raw_is_whole_from();
            let reachable_from = if self.model.keep_raw { whole_from } else { rollup.ceil(whole_from) };
            is_on_keys || reachable_from <= times.map_or(i64::MIN, |(start, _)| start)
        });
        (condition, is_possible)
    }

    /// With rows appended in the same commit, this replaces.
    pub fn delete(&mut self) {
        let deletions = self.dice.list(1, self.dice.pick(&[1, 1, 1, 2]), || self.deletion());
        let Draft { mut transaction, rows, dropped, .. } = self.begin(self.dice.pick(&[0, 0, self.some_rows()]));
        step!("delete {deletions:?} and append {} rows", rows.len());
        deletions.iter().for_each(|(condition, _)| transaction.delete(TABLE, condition.filter()).unwrap());
        let raw_from = self.judge().raw_from;
        let has_sealed =
            self.table().stats().unwrap().sidecars.iter().flat_map(|it| &it.segments).any(|it| it.is_sealed_copy);
        let condition = Condition::Any(deletions.iter().map(|(condition, _)| condition.clone()).collect());
        // An expired row may be gone, and fail nothing.
        let (risk, risk_of_expired) = (Risk::default(), Risk::default());
        let passes = |row: &Row| condition.passes(row, if time_of(row) >= raw_from { &risk } else { &risk_of_expired });
        let mut verdicts = self.model.rows.iter().map(passes).collect::<Vec<_>>().into_iter();
        match transaction.commit() {
            Ok(commit) => {
                assert!(!risk.must_fail(), "a row should fail the delete");
                let is_deleted = |_: &mut Row| verdicts.next().unwrap();
                let deleted: Vec<_> = self.model.rows.extract_if(.., is_deleted).map(|row| time_of(&row)).collect();
                let unexpired = deleted.iter().filter(|&&time| time >= raw_from).count();
                assert!(self.has_threads || commit.deleted == unexpired as u64, "{commit:?} for {unexpired}");
                self.tally.count("deletes from buckets that a purge has cut", has_sealed && unexpired > 0);
                let has_rollups = !self.model.rollups.is_empty();
                self.tally.count("deletes from rollups", has_rollups && unexpired > 0);
                self.tally.count("deletes past the raw rows", has_rollups && unexpired < deleted.len());
                let has_formula = condition.fields().iter().any(|field| field.formula.is_some());
                self.tally.count("deletes by formulas", has_formula && unexpired > 0);
                self.tally.count("replacements", unexpired > 0 && !rows.is_empty());
                self.store(rows, commit, &dropped);
            }
            Err(Error::Expired(_)) if !matches!(deletions[..], [(_, true)]) => {
                self.tally.count("deletes refused", true)
            }
            Err(Error::Invalid(_)) if risk.may_fail() || risk_of_expired.may_fail() => {
                self.tally.count("deletes that fail on a row", true)
            }
            Err(error) => panic!("the delete failed: {error}"),
        }
        if self.model.rows.len() < 1000 {
            self.audit();
        }
    }
}
