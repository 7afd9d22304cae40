//! Holds a snapshot's answers against the model's, and says which of its refusals are allowed.

use std::collections::BTreeMap;
use std::ops::Range;

use furldb::{Answer, Error, Routing, Snapshot, SourceKind, Value};

use crate::dice::Dice;
use crate::failure::Risk;
use crate::measure::Expected;
use crate::question::Question;
use crate::table::{Model, TABLE};
use crate::values::order_rows;

/// How often each thing of interest has happened.
#[derive(Debug, Default)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Tally {
    pub fn count(&mut self, event: &'static str, has_happened: bool) {
        *self.0.entry(event).or_default() += u64::from(has_happened);
    }
}

/// A snapshot, with the model as it was then.
pub struct Judge {
    snapshot: Snapshot,
    pub model: Model,
    /// When purges have run is the engine's choice, so these are its own figures, checked to lie within the model's bounds.
    pub raw_from: i64,
    pub anything_from: i64,
}

impl Judge {
    pub fn new(snapshot: Snapshot, model: Model, now: i64) -> Self {
        let checked = |what: &str, horizon: furldb::Timestamp, earliest: i64, latest: i64| {
            assert!(
                (earliest..=latest).contains(&horizon.micros()),
                "{what}: {horizon} is not in {earliest}..={latest}"
            );
            horizon.micros()
        };
        let (mut earliest, mut latest) = (*model.raw_horizon(now).start(), model.raw_sure_from);
        let raw_from = checked("the raw horizon", snapshot.complete_from(TABLE, None).unwrap(), earliest, latest);
        for rollup in &model.rollups {
            let horizon = snapshot.complete_from(TABLE, Some(&rollup.name)).unwrap();
            let horizon = checked(&rollup.name, horizon, rollup.horizon(now), rollup.wholly_sure_from());
            (earliest, latest) = (earliest.min(rollup.horizon(now)), latest.min(horizon).min(rollup.sure_from));
        }
        let anything_from = checked("all horizons", snapshot.kept_from(TABLE).unwrap(), earliest, latest.min(raw_from));
        Self { snapshot, model, raw_from, anything_from }
    }

    /// Whether every row that was ever committed in `range` is either still there as a raw row, or gone from everywhere.
    fn has_raw_rows(&self, range: Range<i64>) -> bool {
        let (earliest, latest) = self.model.extent.unwrap_or((0, -1));
        range.start.max(self.anything_from).max(earliest) >= range.end.min(self.raw_from).min(latest + 1)
    }

    /// The whole buckets that the rollup which suits a question must be able to serve.
    fn servable(&self, question: &Question, routing: &Routing) -> Option<Range<i64>> {
        let rollup = self.model.rollups.iter().find(|rollup| question.suits.as_ref() == Some(&rollup.name))?;
        if *routing == Routing::ForbidRollups || matches!(routing, Routing::Only(name) if *name != rollup.name) {
            return None;
        }
        let Range { start, end } = question.range();
        let start = start.max(self.snapshot.complete_from(TABLE, Some(&rollup.name)).unwrap().micros());
        let start = if self.model.keep_raw { start } else { start.max(rollup.wholly_sure_from()) };
        let end = end.min(rollup.lacks_from);
        let end = rollup.bucket.filter(|_| end < i64::MAX).map_or(end, |bucket| bucket.floor(end));
        Some(rollup.ceil(start)..end).filter(|range| !range.is_empty())
    }

    fn must_succeed(&self, question: &Question, routing: &Routing) -> bool {
        let range = question.range();
        let is_served = |served: Range<i64>| {
            self.has_raw_rows(range.start..served.start) && self.has_raw_rows(served.end..range.end)
        };
        (question.is_listing && !question.in_full)
            || (self.model.keep_raw && self.has_raw_rows(range.clone()))
            || self.servable(question, routing).is_some_and(is_served)
    }

    /// The words in which the question is refused, if it is.
    pub fn refusal(&self, question: &Question) -> Option<String> {
        self.snapshot.explain(&question.query()).err().map(|error| error.to_string())
    }

    /// Asks in several ways, which must all give the model's answer.
    pub fn ask(&self, dice: &Dice, question: &Question, tally: &mut Tally) {
        let start = if question.is_listing && !question.in_full { self.raw_from } else { self.anything_from };
        let risk = Risk::default();
        let expected = question.expected(&self.model.rows, start, &risk);
        if expected.iter().flatten().any(|cell| matches!(cell, Expected::Overflow | Expected::NearOverflow(_))) {
            risk.allow();
        }
        let overflows = expected.iter().flatten().any(|cell| matches!(cell, Expected::Overflow));
        let names = self.model.rollups.iter().map(|rollup| &rollup.name);
        let names: Vec<_> = names.chain(self.model.covering.iter().map(|index| &index.name)).cloned().collect();
        let only = question.suits.clone().or_else(|| dice.pick_if_any(&names)).map(Routing::Only);
        let others = [Routing::ForceRollups, Routing::ForbidRollups].into_iter().filter(|_| !names.is_empty());
        for routing in [Routing::Cheapest].into_iter().chain(others).chain(only) {
            let use_indexes = !dice.one_in(4);
            let query = question.query().routing(routing.clone()).skipping_indexes(use_indexes);
            let context = || {
                let plan =
                    self.snapshot.explain(&query).map_or_else(|error| error.to_string(), |plan| plan.to_string());
                format!("{routing:?}, indexes {use_indexes}, rows from {start}\n{plan}\n{question:?}")
            };
            match self.snapshot.query(&query) {
                Ok(answer) => {
                    assert!(!overflows, "a sum should not fit\n{}", context());
                    assert!(
                        !risk.must_fail(),
                        "a row should fail, not give {:?}\n{}",
                        answer.values().first(),
                        context()
                    );
                    if let Some(difference) = difference(question, &expected, answer.values()) {
                        panic!("{difference}\n{}", context());
                    }
                    assert!(!self.ignores_rollup(question, &routing, &answer), "the rollup is unused\n{}", context());
                    self.count(question, &answer, tally);
                }
                Err(Error::Expired(_)) if !self.must_succeed(question, &routing) => {
                    tally.count("queries refused", true)
                }
                Err(Error::Invalid(what)) if overflows && what.contains("does not fit") => {
                    tally.count("overflows", true)
                }
                Err(Error::Invalid(_)) if risk.may_fail() && self.refusal(question).is_none() => {
                    tally.count("queries that fail on a row", true)
                }
                Err(error) => panic!("the query failed: {error}\n{}", context()),
            }
        }
    }

    fn ignores_rollup(&self, question: &Question, routing: &Routing, answer: &Answer) -> bool {
        let served = self.servable(question, routing).filter(|_| matches!(routing, Routing::Only(_)));
        served.is_some_and(|served| {
            let is_unused = answer.explain().steps.iter().all(|step| step.kind != SourceKind::Rollup);
            let has_rows = || {
                let inside = Question { times: Some(served), ..Question::listing(&self.model.fields[..1]) };
                !Question { filter: question.filter.clone(), ..inside }
                    .expected(&self.model.rows, i64::MIN, &Risk::default())
                    .is_empty()
            };
            is_unused && has_rows()
        })
    }

    fn count(&self, question: &Question, answer: &Answer, tally: &mut Tally) {
        let (reads, steps) = (answer.reads(), answer.explain().steps);
        let has_read = |kind: SourceKind| {
            let names = steps.iter().filter(|step| step.kind == kind).map(|step| Some(&step.name));
            names.filter(|name| reads.iter().any(|read| read.source.as_ref() == *name && read.rows_matched > 0)).count()
        };
        let (rollups, raw) = (has_read(SourceKind::Rollup), reads.first().is_some_and(|raw| raw.rows_matched > 0));
        tally.count("answers with rows", reads.iter().any(|read| read.rows_matched > 0));
        tally.count("answers from a rollup", rollups > 0);
        tally.count("answers with formulas", question.has_formula() && (raw || rollups > 0));
        tally.count("answers with formulas from a rollup", question.has_formula() && rollups > 0);
        tally.count("answers with JSON", question.has_json() && (raw || rollups > 0));
        tally.count("answers with JSON from a rollup", question.has_json() && rollups > 0);
        let mut read = self.model.rollups.iter().filter(|rollup| rollups > 0 && steps[0].name == rollup.name);
        let has_failed_rows = read.any(|rollup| self.model.rows.iter().take(60).any(|row| rollup.fails_on(row)));
        tally.count("answers from a rollup that has failed rows", has_failed_rows);
        tally.count("answers from two rollups", rollups > 1);
        tally.count("answers from a rollup and raw rows", rollups > 0 && raw);
        tally.count("answers from a covering index", has_read(SourceKind::CoveringIndex) > 0);
        tally.count("answers with stand-ins", raw && steps.iter().any(|step| step.stand_ins > 0));
        tally.count("answers past the raw rows", rollups > 0 && !self.has_raw_rows(question.range()));
        tally.count("answers over many blocks", reads.iter().any(|read| read.blocks_read > 2 * read.segments_read));
    }
}

/// The first way in which `found` is not what was expected.
fn difference(question: &Question, expected: &[Vec<Expected>], mut found: Vec<Vec<Value>>) -> Option<String> {
    let wanted = expected.len().min(question.limit.unwrap_or(usize::MAX));
    let is_line = |line: &[Expected], row: &[Value]| {
        line.len() == row.len() && line.iter().zip(row).all(|(cell, value)| cell.accepts(value))
    };
    let mut lines = expected.iter();
    let is_unordered = question.is_listing && question.order.is_empty();
    if is_unordered {
        found.sort_by(|left, right| order_rows(left, right));
    }
    // With a limit and no order, any of the rows will do.
    let stray = found.iter().position(|row| match is_unordered {
        true => !lines.any(|line| is_line(line, row)),
        false => !lines.next().is_some_and(|line| is_line(line, row)),
    });
    let at = stray.or((found.len() != wanted).then_some(found.len()))?;
    Some(format!("{} rows for {wanted}; row {at} is {:?} for {:?}", found.len(), found.get(at), expected.get(at)))
}
