//! Queries: how they are drawn, and what the rows of the model answer.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use furldb::{ColumnType, Direction, Grain, Query, Timestamp, Value};

use crate::calendar::Bucket;
use crate::condition::{Condition, Scope};
use crate::failure::Risk;
use crate::field::{Field, Row, time_of};
use crate::formula::Formula;
use crate::measure::{Expected, Function, Measure};
use crate::table::{Model, RollupModel, TABLE};
use crate::values::{order, order_rows};

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// A column or a formula.
    Column(Rc<Field>),
    Bucket(Bucket),
}

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub filter: Option<Condition>,
    pub times: Option<Range<i64>>,
    /// Whether the range is widened to the query's one kind of bucket.
    pub widens: bool,
    /// The groups, or the columns of a listing.
    pub keys: Vec<Key>,
    pub measures: Vec<Measure>,
    pub is_listing: bool,
    /// Whether a listing fails where it reaches expired rows.
    pub in_full: bool,
    /// By places in the result.
    pub order: Vec<(usize, Direction)>,
    pub limit: Option<usize>,
    /// A rollup that was made sure to have all that the query needs, for the whole buckets of the range.
    pub suits: Option<String>,
}

impl Question {
    pub fn random(scope: &Scope, model: &Model) -> Self {
        let dice = scope.dice;
        let question = match (dice.below(10), dice.pick_if_any(&model.rollups), dice.pick_if_any(&model.covering)) {
            (0..5, Some(rollup), _) => Self::for_rollup(scope, &rollup),
            (5, Some(rollup), _) => Self::for_rollup(scope, &rollup).spoiled(scope),
            (6 | 7, _, Some(index)) => {
                let names: Vec<_> = index.order_by.iter().chain(&index.include).collect();
                let held = scope.fields.iter().filter(|field| field.slot == 0 || names.contains(&&field.def.name));
                Self::any(&Scope { fields: &held.cloned().collect::<Vec<_>>(), ..*scope })
            }
            _ => Self::any(scope),
        };
        question.arranged(scope)
    }

    pub fn listing(fields: &[Rc<Field>]) -> Self {
        Self { keys: fields.iter().cloned().map(Key::Column).collect(), is_listing: true, ..Self::default() }
    }

    /// Everything that a rollup holds from `start` on.
    pub fn all_of(rollup: &RollupModel, start: i64) -> Self {
        let keys = rollup.dimensions.iter().cloned().map(Key::Column).chain(rollup.bucket.map(Key::Bucket));
        Self {
            filter: rollup.filter.clone(),
            times: (start > i64::MIN).then_some(start..i64::MAX),
            keys: keys.collect(),
            measures: rollup.measures.clone(),
            suits: Some(rollup.name.clone()).filter(|_| !rollup.tests_time()),
            ..Self::default()
        }
    }

    /// Nearly a group for each row, with a sketch: the engine answers this a slice of the groups at a time.
    pub fn of_many_groups(scope: &Scope) -> Self {
        let (dice, function) = (scope.dice, Function::Hll { precision: 4, image: false });
        let time = dice.pick(&[Key::Column(Field::time()), Key::Bucket(Bucket { grain: Grain::SECOND, zone: None })]);
        let keys = dice.some_of(&scope.fields[1..], 3).into_iter().map(Key::Column).chain([time]).collect();
        let measures = vec![Measure { function, field: Field::time(), filter: None }, Measure::random(scope)];
        Self { keys, measures, ..Self::default() }.arranged(scope)
    }

    fn any(scope: &Scope) -> Self {
        let dice = scope.dice;
        let (filter, times) = ((!dice.one_in(4)).then(|| scope.condition()), dice.maybe(2, || range(scope, None)));
        if dice.one_in(3) {
            let fields = [
                dice.some_of(scope.fields, 4),
                vec![scope.field()],
                Vec::from_iter(dice.maybe(2, || scope.formula()).flatten()),
            ]
            .concat();
            let mut listing = Self { filter, times, in_full: dice.one_in(4), ..Self::listing(&fields) };
            let mut seen = Vec::new();
            listing.keys.retain(|key| !seen.contains(key) && (seen.push(key.clone()), true).1);
            return listing;
        }
        let mut keys: Vec<_> = dice.some_of(scope.fields, dice.pick(&[1, 3])).into_iter().map(Key::Column).collect();
        keys.extend(dice.maybe(2, || scope.formula()).flatten().map(Key::Column));
        for _ in 0..dice.pick(&[0, 0, 0, 1, 1, 2]) {
            keys.insert(dice.below(keys.len() + 1), Key::Bucket(scope.era.bucket(dice)));
        }
        let measures = dice.list(keys.is_empty().into(), 4, || Measure::random(scope));
        Self { filter, times, keys, measures, ..Self::default() }
    }

    fn for_rollup(scope: &Scope, rollup: &RollupModel) -> Self {
        let (dice, on_dimensions) = (scope.dice, Scope { fields: &rollup.dimensions, ..*scope });
        let mut question = Self::all_of(rollup, i64::MIN);
        question.keys = dice.some_of(&rollup.dimensions, 3).iter().map(Field::respelled).map(Key::Column).collect();
        question.keys.extend(dice.maybe(3, || on_dimensions.formula()).flatten().map(Key::Column));
        question.measures = dice.some_of(&rollup.measures, 5).iter().map(|measure| measure.sibling(scope)).collect();
        if !rollup.dimensions.is_empty() && dice.one_in(3) {
            let field = on_dimensions.field();
            let hll = Function::Hll { precision: 5, image: false };
            let function = dice.pick(&[Function::CountDistinct, Function::Min, Function::Max, hll]);
            let function = if field.is_json() { Function::CountDistinct } else { function };
            question.measures.push(Measure { function, field, filter: None });
        }
        if !rollup.dimensions.is_empty()
            && dice.one_in(4)
            && let Some(field) = on_dimensions.operand(ColumnType::is_number)
        {
            question.measures.push(Measure { function: Function::Sum, field, filter: None });
            let is_count = |measure: &Measure| matches!(measure.function, Function::Count) && measure.filter.is_none();
            question.suits = question.suits.filter(|_| rollup.measures.iter().any(is_count));
        }
        // A metric takes the condition of such a CASE as its filter, and so no longer sees a dimension in it.
        let is_hidden = |field: &Rc<Field>| {
            rollup.dimensions.contains(field)
                && matches!(&field.formula, Some(Formula::Case(branches, _)) if branches.len() == 1)
        };
        if question.measures.iter().any(|measure| is_hidden(&measure.field)) {
            question.suits = None;
        }
        if let Some(measure) = question.measures.last_mut().filter(|_| dice.one_in(4)) {
            measure.filter = Some(measure.filter.take().unwrap_or(Condition::TRUE).and(on_dimensions.condition()));
            question.suits = None;
        }
        if dice.one_in(2) {
            question.filter = Some(question.filter.unwrap_or(Condition::TRUE).and(on_dimensions.condition()));
        }
        if let Some(own) = rollup.bucket {
            let bucket = dice.pick(&[None, Some(own), Some(scope.era.bucket(dice))]);
            question.keys.extend(bucket.map(Key::Bucket));
            question.suits = question.suits.filter(|_| bucket.is_none_or(|bucket| own.nests_in(bucket)));
            question.times = (!dice.one_in(4)).then(|| range(scope, Some(own).filter(|_| dice.one_in(2))));
        }
        if question.keys.is_empty() && question.measures.is_empty() {
            (question.keys, question.measures) = (Self::all_of(rollup, 0).keys, rollup.measures.clone());
        }
        question
    }

    /// With one change that the rollup may or may not be able to follow.
    fn spoiled(mut self, scope: &Scope) -> Self {
        let (dice, filter) = (scope.dice, self.filter.clone().unwrap_or(Condition::TRUE));
        let on_time = Scope { fields: &scope.fields[..1], ..*scope };
        match dice.below(8) {
            0 => self.filter = None,
            1 => self.filter = Some(filter.and(scope.condition())),
            2 => self.filter = Some(Condition::Any(vec![filter, scope.condition()])),
            3 => self.filter = Some(filter.and(Condition::Any(vec![on_time.condition(), scope.condition()]))),
            4 => self.filter = Some(filter.and(on_time.condition())),
            7 => self.keys.extend(on_time.formula().map(Key::Column)),
            5 => self.times = Some(range(scope, None)),
            _ => self.measures.iter_mut().for_each(|measure| measure.filter = dice.maybe(2, || scope.condition())),
        }
        Self { suits: None, ..self }
    }

    fn arranged(mut self, scope: &Scope) -> Self {
        let dice = scope.dice;
        let measures = (self.keys.len()..).zip(&self.measures).filter(|(_, measure)| measure.can_order());
        let keys = (0..self.keys.len()).filter(|&at| !matches!(&self.keys[at], Key::Column(field) if field.is_json()));
        let places: Vec<_> = keys.chain(measures.map(|(place, _)| place)).collect();
        let direction = || Direction { descending: dice.one_in(2), nulls_last: dice.one_in(2) };
        self.order = dice.some_of(&places, dice.pick(&[0, 3])).into_iter().map(|place| (place, direction())).collect();
        self.limit = dice.maybe(3, || dice.pick(&[0, 1, 3, 20, 1500]));
        self.widens = self.buckets().count() == 1
            && !self.key_fields().any(|field| field.is_bucket_of_time())
            && self.times.iter().any(|times| !times.is_empty())
            && dice.one_in(6);
        self
    }

    fn key_fields(&self) -> impl Iterator<Item = &Rc<Field>> {
        self.keys.iter().filter_map(|key| if let Key::Column(field) = key { Some(field) } else { None })
    }

    /// What it tests, groups by and measures.
    fn fields(&self) -> impl Iterator<Item = Rc<Field>> {
        let tested = self.filter.iter().flat_map(Condition::fields);
        let measured = self.measures.iter().flat_map(Measure::fields);
        self.key_fields().cloned().chain(tested).chain(measured)
    }

    pub fn has_formula(&self) -> bool {
        self.fields().any(|field| field.formula.is_some())
    }

    pub fn has_json(&self) -> bool {
        self.fields().flat_map(|field| field.columns()).any(|column| column.is_json())
    }

    fn buckets(&self) -> impl Iterator<Item = Bucket> {
        self.keys.iter().filter_map(|key| if let Key::Bucket(bucket) = key { Some(*bucket) } else { None })
    }

    /// The times that it asks for, after any widening.
    pub fn range(&self) -> Range<i64> {
        let Range { start, end } = self.times.clone().unwrap_or(i64::MIN..i64::MAX);
        let Some(bucket) = self.buckets().next().filter(|_| self.widens) else { return start..end };
        (if start == i64::MIN { start } else { bucket.floor(start) })..if end == i64::MAX {
            end
        } else {
            bucket.ceil(end)
        }
    }

    fn name(&self, place: usize) -> String {
        if let Some(Key::Column(field)) = self.keys.get(place) { field.name().into() } else { format!("out{place}") }
    }

    pub fn query(&self) -> Query {
        let mut query = self.filter.iter().fold(Query::on(TABLE), |query, filter| query.filter(filter.filter()));
        if let Some(times) = &self.times {
            query = query.time_range(Timestamp::from_micros(times.start)..Timestamp::from_micros(times.end));
        }
        for (place, key) in self.keys.iter().enumerate() {
            query = match key {
                _ if self.is_listing => query.select(self.key_fields().map(|field| field.named_expr())),
                Key::Column(field) => query.group_by(field.named_expr()),
                Key::Bucket(bucket) => query.bucket_as(bucket.grain, bucket.zone, Some(&self.name(place))),
            };
        }
        let named = (self.keys.len()..).zip(&self.measures).map(|(at, measure)| measure.metric().named(self.name(at)));
        query = query.metrics(named).limit(self.limit.unwrap_or(usize::MAX));
        query = self.order.iter().fold(query, |query, &(place, way)| query.order_with(self.name(place), way));
        query = if self.widens { query.widen_to_buckets() } else { query };
        if self.in_full { query.in_full() } else { query }
    }

    /// The whole result, before the limit, over the rows from `start` on. Ties are in the order of the keys.
    pub fn expected(&self, rows: &[Row], start: i64, risk: &Risk) -> Vec<Vec<Expected>> {
        let range = self.range();
        let is_wanted = |row: &&Row| {
            (range.start.max(start)..range.end).contains(&time_of(row))
                && self.filter.as_ref().is_none_or(|filter| filter.passes(row, risk))
        };
        let cell = |key: &Key, row: &Row| match key {
            Key::Column(field) => risk.need(field.value(row, risk)).map(Cow::into_owned),
            Key::Bucket(bucket) => Some(Value::Timestamp(bucket.floor(time_of(row)))),
        };
        let keyed = rows
            .iter()
            .filter(is_wanted)
            .filter_map(|row| Some((self.keys.iter().map(|key| cell(key, row)).collect::<Option<_>>()?, row)));
        let mut keyed: Vec<(Vec<Value>, &Row)> = keyed.collect();
        keyed.sort_by(|left, right| order_rows(&left.0, &right.0));
        let line = |group: &[(Vec<Value>, &Row)]| {
            let rows: Vec<_> = group.iter().map(|&(_, row)| row).collect();
            let keys = group.first().into_iter().flat_map(|(keys, _)| keys.iter().cloned().map(Expected::Exactly));
            keys.chain(self.measures.iter().map(|measure| measure.over(&rows, risk))).collect::<Vec<_>>()
        };
        let mut lines: Vec<_> = match self.keys.is_empty() {
            true => vec![line(&keyed)],
            false => keyed.chunk_by(|a, b| !self.is_listing && order_rows(&a.0, &b.0).is_eq()).map(line).collect(),
        };
        if self.limit.is_some_and(|limit| limit == 0 || self.is_listing) {
            risk.excuse();
        }
        // Overflows, which have no place in any order, fail the query anyway.
        if lines.iter().flatten().all(|cell| !matches!(cell, Expected::Overflow)) {
            lines.sort_by(|left, right| self.order_lines(left, right));
        }
        lines
    }

    fn order_lines(&self, left: &[Expected], right: &[Expected]) -> Ordering {
        self.order.iter().fold(Ordering::Equal, |so_far, &(place, direction)| match (&left[place], &right[place]) {
            (
                Expected::Exactly(left) | Expected::NearOverflow(left),
                Expected::Exactly(right) | Expected::NearOverflow(right),
            ) => so_far.then_with(|| order(left, right, direction)),
            _ => unreachable!("only exact values are ordered by"),
        })
    }
}

/// A range of recent times that may be open at either end, on whole buckets if there are any.
fn range(scope: &Scope, bucket: Option<Bucket>) -> Range<i64> {
    let time = || Some(scope.era.time(scope.dice)).map(|time| bucket.map_or(time, |bucket| bucket.floor(time)));
    let (one, other) = (time().unwrap(), time().unwrap());
    match scope.dice.below(12) {
        0 => i64::MIN..one,
        1..4 => one..i64::MAX,
        4 => one..other,
        _ => one.min(other)..one.max(other),
    }
}
