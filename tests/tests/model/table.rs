//! The model of a table: its definition, every row that was committed and not deleted, and bounds on what has expired.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use furldb::{CoveringIndex, IndexKind, PathIndex, Rollup, SkippingIndex, TableDef};

use crate::calendar::{Bucket, DAY, Era};
use crate::condition::{Condition, Scope};
use crate::dice::Dice;
use crate::failure::Risk;
use crate::field::{Field, Row, TIME, time_of};
use crate::json;
use crate::measure::Measure;

pub const TABLE: &str = "events";
/// Only stray rows are dated after this time, in 2079.
const FAR_AHEAD: i64 = 40_000 * DAY;

pub fn duration(micros: Option<i64>) -> Option<Duration> {
    micros.map(|micros| Duration::from_micros(micros as u64))
}

#[derive(Clone, Debug)]
pub struct RollupModel {
    pub name: String,
    pub dimensions: Vec<Rc<Field>>,
    pub bucket: Option<Bucket>,
    pub measures: Vec<Measure>,
    pub filter: Option<Condition>,
    pub retention: Option<i64>,
    /// It must be complete from this time on, with the metrics that it started with.
    pub sure_from: i64,
    /// The same for the metrics that were added, if any.
    pub added_sure_from: Option<i64>,
    /// It may lack the rows from this time on, which were dated far ahead and gone when it or a metric was added.
    pub lacks_from: i64,
}

impl RollupModel {
    pub fn random(scope: &Scope, name: String, expires: bool) -> Self {
        let (dice, bucket) = (scope.dice, (!scope.dice.one_in(6)).then(|| scope.era.bucket(scope.dice)));
        let mut dimensions = dice.some_of(&scope.fields[1..], 3);
        for formula in dice.list(0, 2, || scope.formula()).into_iter().flatten().filter(|it| !it.is_bucket_of_time()) {
            dimensions.insert(dice.below(dimensions.len() + 1), formula);
        }
        Self {
            name,
            dimensions,
            bucket,
            measures: dice.list(bucket.is_none().into(), 6, || Measure::random(scope)),
            filter: dice.maybe(5, || scope.condition()),
            retention: dice.maybe(2, || scope.era.retention(dice)).filter(|_| expires && bucket.is_some()),
            sure_from: i64::MIN,
            added_sure_from: None,
            lacks_from: i64::MAX,
        }
    }

    pub fn definition(&self) -> Rollup {
        let mut rollup = Rollup::new(&self.name).by(self.dimensions.iter().map(|field| field.named_expr()));
        rollup.grain = self.bucket.map(|bucket| bucket.grain);
        rollup.zone = self.bucket.and_then(|bucket| bucket.zone).map(Into::into);
        rollup.filter = self.filter.as_ref().map(Condition::filter);
        rollup.retention = duration(self.retention);
        rollup.metrics(self.measures.iter().map(Measure::metric))
    }

    /// Such a filter can cut through buckets, and the model does not work out which.
    pub fn tests_time(&self) -> bool {
        self.filter.iter().flat_map(Condition::columns).any(|field| field.slot == 0)
    }

    /// Whether one of its dimensions or metrics fails on a row.
    pub fn fails_on(&self, row: &Row) -> bool {
        let risk = Risk::default();
        self.dimensions.iter().any(|field| field.value(row, &risk).is_err())
            || self.measures.iter().any(|measure| measure.input(row, &risk).is_err())
    }

    /// Where the clock alone puts its horizon.
    pub fn horizon(&self, now: i64) -> i64 {
        self.retention.zip(self.bucket).map_or(i64::MIN, |(retention, bucket)| bucket.floor(now - retention))
    }

    /// The time from which all its metrics must be complete.
    pub fn wholly_sure_from(&self) -> i64 {
        self.added_sure_from.map_or(self.sure_from, |added| added.max(self.sure_from))
    }

    /// The start of its first whole bucket from `time` on.
    pub fn ceil(&self, time: i64) -> i64 {
        if time == i64::MIN { time } else { self.bucket.map_or(i64::MAX, |bucket| bucket.ceil(time)) }
    }
}

#[derive(Clone)]
pub struct Model {
    /// The time comes first.
    pub fields: Vec<Rc<Field>>,
    pub slots: usize,
    pub order_by: Vec<Rc<Field>>,
    pub indexes: Vec<SkippingIndex>,
    pub path_indexes: Vec<PathIndex>,
    pub rollups: Vec<RollupModel>,
    pub covering: Vec<CoveringIndex>,
    pub retention: Option<i64>,
    pub keep_raw: bool,
    pub key: Option<Key>,
    pub accept_past: Option<i64>,
    pub accept_future: Option<i64>,
    /// Whether retentions are drawn for it at all.
    pub expires: bool,
    /// The most levels of its formulas; 0 for none.
    formula_depth: usize,
    /// Expired rows stay here.
    pub rows: Vec<Row>,
    /// The earliest and latest time ever committed.
    pub extent: Option<(i64, i64)>,
    /// The same without the rows that are dated far ahead, and the earliest of those.
    pub near_end: i64,
    pub far_from: i64,
    /// The latest that the raw rows' horizon has ever been. Nothing after it can have been purged.
    pub raw_sure_from: i64,
}

/// An event key.
#[derive(Clone)]
pub struct Key {
    pub field: Rc<Field>,
    pub window: i64,
}

/// The first name that is not `taken`, so that those of dropped things soon come back.
pub fn free_name<'a>(prefix: &str, taken: impl Iterator<Item = &'a str> + Clone) -> String {
    (0..).map(|number| format!("{prefix}{number}")).find(|name| taken.clone().all(|other| other != name)).unwrap()
}

/// The columns that can be sorted by and indexed whole.
fn without_json(fields: &[Rc<Field>]) -> Vec<Rc<Field>> {
    fields.iter().filter(|field| !field.is_json()).cloned().collect()
}

fn index_kind(dice: &Dice) -> IndexKind {
    dice.pick(&[
        IndexKind::BLOOM,
        IndexKind::INVERTED,
        IndexKind::VALUE_SET,
        IndexKind::value_set(3),
        IndexKind::MIN_MAX,
    ])
}

impl Model {
    pub fn random(dice: &Dice, era: Era, least_rollups: i64) -> Self {
        let column = |slot| Field::random(dice, slot, format!("c{}", slot - 1), !dice.one_in(5));
        let fields: Vec<_> = [Field::time()].into_iter().chain((1..3 + dice.below(5)).map(column)).collect();
        let (keep_raw, expires) = (!dice.one_in(7), dice.one_in(2));
        let key = || Key { field: dice.pick(&fields[1..]), window: dice.pick(&[0, 1_000_000, era.unit / 4]) };
        let mut model = Self {
            key: dice.maybe(4, key).filter(|key| keep_raw && !key.field.is_json()),
            accept_past: dice.maybe(8, || 40 * era.unit),
            accept_future: dice.maybe(8, || era.unit),
            slots: fields.len(),
            order_by: dice.some_of(&without_json(&fields[1..]), 3),
            fields,
            indexes: Vec::new(),
            path_indexes: Vec::new(),
            rollups: Vec::new(),
            covering: Vec::new(),
            retention: (keep_raw && expires && !dice.one_in(5)).then(|| era.retention(dice)),
            keep_raw,
            expires,
            formula_depth: dice.pick(&[0, 0, 2, 3]),
            rows: Vec::new(),
            extent: None,
            near_end: i64::MIN,
            far_from: i64::MAX,
            raw_sure_from: i64::MIN,
        };
        for _ in 0..dice.between(least_rollups.max((!keep_raw).into()), 4) {
            let rollup = model.new_rollup(dice, era).0;
            model.rollups.push(rollup);
        }
        for _ in 0..dice.below(4) {
            model.indexes.extend(model.new_index(dice));
            model.path_indexes.extend(model.new_path_index(dice));
        }
        model.covering.extend(dice.maybe(3, || model.new_covering_index(dice)).flatten());
        model
    }

    pub fn scope<'a>(&'a self, dice: &'a Dice, era: Era) -> Scope<'a> {
        Scope { dice, era, fields: &self.fields, rows: &self.rows, is_stored: false, depth: self.formula_depth }
    }

    /// A rollup to add, and the one that it was made to be a coarser form of, if any.
    pub fn new_rollup(&self, dice: &Dice, era: Era) -> (RollupModel, Option<&RollupModel>) {
        let name = free_name("r", self.rollups.iter().map(|rollup| &*rollup.name));
        let mut rollup = RollupModel::random(&Scope { is_stored: true, ..self.scope(dice, era) }, name, self.expires);
        let finer = self.rollups.get(dice.below(2 * self.rollups.len() + 1)).filter(|finer| !finer.measures.is_empty());
        if let Some(finer) = finer {
            rollup.dimensions =
                if dice.one_in(2) { finer.dimensions.clone() } else { dice.some_of(&finer.dimensions, 2) };
            (rollup.measures, rollup.filter) = (finer.measures.clone(), finer.filter.clone());
        }
        (rollup, finer)
    }

    pub fn new_index(&self, dice: &Dice) -> Option<SkippingIndex> {
        let new =
            SkippingIndex { column: dice.pick(&without_json(&self.fields)).name().into(), kind: index_kind(dice) };
        self.indexes.iter().all(|old| old.column != new.column || old.kind.name() != new.kind.name()).then_some(new)
    }

    pub fn new_path_index(&self, dice: &Dice) -> Option<PathIndex> {
        let column = dice.pick_if_any(&self.fields).filter(|field| field.is_json())?;
        let new = PathIndex::new(column.name(), dice.list(1, 2, || dice.pick(&json::KEYS)), index_kind(dice));
        self.path_indexes.iter().all(|old| !old.is_like(&new)).then_some(new)
    }

    pub fn new_covering_index(&self, dice: &Dice) -> Option<CoveringIndex> {
        let mut columns: Vec<_> =
            dice.some_of(&without_json(&self.fields), 7).iter().map(|field| field.name().to_owned()).collect();
        let included = columns.split_off(columns.len().min(1 + dice.below(2)));
        let name = free_name("i", self.covering.iter().map(|index| &*index.name));
        (self.keep_raw && !columns.is_empty()).then(|| CoveringIndex::new(name, columns).include(included))
    }

    pub fn definition(&self) -> TableDef {
        let mut def = TableDef::new(TABLE, TIME).order_by(self.order_by.iter().map(|field| field.name()));
        def.columns = self.fields.iter().map(|field| field.def.clone()).collect();
        def.rollups = self.rollups.iter().map(RollupModel::definition).collect();
        (def.indexes, def.covering_indexes) = (self.indexes.clone(), self.covering.clone());
        def.path_indexes = self.path_indexes.clone();
        (def.retention, def.keep_raw) = (duration(self.retention), self.keep_raw);
        def.accept_past = duration(self.accept_past);
        def.accept_future = duration(self.accept_future);
        match &self.key {
            Some(key) => def.event_key([key.field.name()], Duration::from_micros(key.window as u64)),
            None => def,
        }
    }

    /// Whether the sort order, an index or a rollup names `field`.
    pub fn depends_on(&self, field: &Rc<Field>) -> bool {
        let in_rollup = |rollup: &RollupModel| {
            let tested = rollup.filter.iter().flat_map(Condition::fields);
            let mut used =
                tested.chain(rollup.dimensions.clone()).chain(rollup.measures.iter().flat_map(Measure::fields));
            used.any(|used| used.columns().contains(field))
        };
        let covered = self.covering.iter().flat_map(|index| index.order_by.iter().chain(&index.include));
        self.order_by.contains(field)
            || self.key.as_ref().is_some_and(|key| key.field == *field)
            || self.rollups.iter().any(in_rollup)
            || self.path_indexes.iter().any(|index| index.column == field.name())
            || covered.chain(self.indexes.iter().map(|index| &index.column)).any(|name| name == field.name())
    }

    pub fn append(&mut self, rows: Vec<Row>) {
        for time in rows.iter().map(time_of) {
            self.extent = Some(self.extent.map_or((time, time), |(low, high)| (low.min(time), high.max(time))));
            if time < FAR_AHEAD {
                self.near_end = self.near_end.max(time + 1);
            } else {
                self.far_from = self.far_from.min(time);
            }
        }
        self.rows.extend(rows);
    }

    /// How long raw rows may outlast their retention.
    pub fn slack(&self) -> i64 {
        self.retention.map_or(0, |retention| DAY.min(retention / 10))
    }

    /// Where the clock alone may put the horizon of the raw rows: on a whole bucket of the finest rollup, if one starts
    /// within half the slack.
    pub fn raw_horizon(&self, now: i64) -> RangeInclusive<i64> {
        let Some(retention) = self.retention else {
            return if self.keep_raw { i64::MIN..=i64::MIN } else { i64::MAX..=i64::MAX };
        };
        let allowed = now - retention - self.slack()..=now - retention;
        let finest = self.rollups.iter().filter_map(|rollup| rollup.bucket).min_by_key(|bucket| bucket.length());
        match finest.map(|bucket| bucket.floor(now - retention)) {
            Some(start) if (0..=self.slack() / 2).contains(&(now - retention - start)) => start..=start,
            _ => allowed,
        }
    }

    /// The time from which a rollup or metric that is added now must be complete, and up to which.
    pub fn sure_range(&self, rollup: &RollupModel) -> std::ops::Range<i64> {
        match rollup.bucket {
            None => i64::MIN..i64::MAX,
            Some(_) if self.keep_raw => rollup.ceil(self.raw_is_whole_from())..i64::MAX,
            Some(_) => rollup.ceil(self.near_end)..self.far_from,
        }
    }

    /// The time from which the raw rows are sure to be all that was committed.
    pub fn raw_is_whole_from(&self) -> i64 {
        match self.extent {
            Some((_, latest)) if !self.keep_raw => latest + 1,
            Some((earliest, _)) if earliest < self.raw_sure_from => self.raw_sure_from,
            _ => i64::MIN,
        }
    }

    /// Allows for whatever has expired by `now` to be purged.
    pub fn let_expire(&mut self, now: i64) {
        self.raw_sure_from = self.raw_sure_from.max(*self.raw_horizon(now).end());
        self.rollups.iter_mut().for_each(|rollup| rollup.sure_from = rollup.sure_from.max(rollup.horizon(now)));
    }
}
