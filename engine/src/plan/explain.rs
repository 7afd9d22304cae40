//! A route in words: its steps, and why each other source is not used.

use std::ops::Range;

use furldb_codecs::filter::Spans;

use super::checks::Refusal;
use super::expiry::future_failure;
use super::explanation::{Check, Explanation, SourceKind, Step, Unused};
use super::times::TimeUse;
use super::{Demand, Route};
use crate::catalog::{Derived, Need, Schema};
use crate::storage::manifest::TableState;
use crate::timestamp::Timestamp;

impl SourceKind {
    pub(crate) fn of(derived: &Derived) -> Self {
        match derived {
            Derived::Rollup(_) => Self::Rollup,
            Derived::Index(_) => Self::CoveringIndex,
        }
    }
}

/// A failed check, why it fails, and what would help.
pub(super) type Why = (Check, String, String);

pub(super) fn forbidden() -> Why {
    (Check::Allowed, "the query forbids it".into(), "leave the routing to the planner".into())
}

pub(super) fn lacks_column(name: &str, kind: SourceKind) -> Why {
    let role = if kind == SourceKind::Rollup { "a dimension" } else { "an included column" };
    (Check::Columns, format!("it lacks column {name:?}"), format!("make {name:?} {role}"))
}

pub(super) fn outranked() -> Why {
    (Check::Cost, "a cheaper source serves all that it could".into(), "route the query to it by name".into())
}

pub(super) fn costlier(cost: f64, raw_cost: f64) -> Why {
    // A sum of no floats is -0.
    let raw_cost = raw_cost.abs();
    let remedy = "wait until its rows stand for more events each, or in Rust force rollups";
    (Check::Cost, format!("it is estimated at {cost:.0} against {raw_cost:.0} for raw rows"), remedy.into())
}

pub(super) fn unused(table: &TableState, demand: &Demand, place: usize, refusals: &[Refusal]) -> Unused {
    let derived = &table.schema.derived[place];
    let mut whys: Vec<_> = refusals.iter().map(|&refusal| why(table, demand, place, refusal)).collect();
    whys.dedup();
    let mut remedies: Vec<_> = whys.iter().map(|(_, _, remedy)| remedy.as_str()).collect();
    remedies.dedup();
    Unused {
        name: derived.name().into(),
        kind: SourceKind::of(derived),
        check: whys.first().map_or(Check::Allowed, |(check, ..)| *check),
        reason: whys.iter().map(|(_, reason, _)| reason.as_str()).collect::<Vec<_>>().join("; "),
        remedy: remedies.join(", and "),
    }
}

/// What a query calls the value that a state is of, and the rows that feed it.
fn state_in_words(schema: &Schema, need: &Need) -> String {
    let mut tested = Vec::new();
    need.filter.for_each_test(&mut |value, _| value.list_columns(&mut tested));
    let tested: Vec<_> = tested.into_iter().map(|column| format!("{:?}", schema.name_of(column))).collect();
    let filter =
        if tested.is_empty() { String::new() } else { format!(" with that condition on {}", tested.join(", ")) };
    let input = match &need.input {
        Some(input) => input.to_string(),
        None => {
            let mut read = Vec::new();
            need.inputs.iter().for_each(|input| input.list_columns(&mut read));
            let names =
                read.into_iter().filter(|&column| column != schema.time).map(|column| schema.name_of(column).into());
            names.reduce(|list: String, name| format!("{list}, {name}")).unwrap_or_else(|| "*".into())
        }
    };
    need.state.describe(&input) + &filter
}

fn why(table: &TableState, demand: &Demand, place: usize, refusal: Refusal) -> Why {
    let schema = &table.schema;
    let derived = &schema.derived[place];
    let grain = derived.timing().buckets().map_or("all time".into(), ToString::to_string);
    match refusal {
        Refusal::Forbidden => forbidden(),
        Refusal::ListsRows if demand.in_full => (
            Check::Aggregate,
            "single rows are read, for a join or for something else that no rollup keeps, and it holds only groups"
                .into(),
            "aggregate the table alone in a subquery first, with what a view can keep".into(),
        ),
        Refusal::ListsRows => (
            Check::Aggregate,
            "the query lists rows, and it holds only groups".into(),
            "ask for groups or metrics".into(),
        ),
        Refusal::RowFilter => {
            let filter = schema
                .def()
                .rollups
                .iter()
                .find(|rollup| rollup.name == derived.name())
                .and_then(|rollup| rollup.filter.as_ref());
            let filter = filter.map(ToString::to_string).unwrap_or_default();
            (
                Check::RowFilter,
                format!("it holds only rows where {filter}"),
                format!("add {filter} to the query's filter"),
            )
        }
        Refusal::LacksColumn(column) => lacks_column(schema.name_of(column), SourceKind::of(derived)),
        Refusal::LacksMetric(at) => {
            let state = state_in_words(schema, &demand.needs[at]);
            (Check::Metrics, format!("it lacks the metric {state}"), "add that metric".into())
        }
        Refusal::Grain => {
            let mut times = TimeUse::of(schema.time);
            demand.keys.iter().for_each(|key| times.add_key(key));
            times.add_predicate(&demand.predicate);
            match times.finest() {
                Some(buckets) => (
                    Check::Grain,
                    format!("its grain ({grain}) does not fit inside the query's buckets of {buckets}"),
                    "give it a finer grain, or the query coarser buckets".into(),
                ),
                None => (
                    Check::Grain,
                    format!("the query needs the exact time of each row, and its grain is {grain}"),
                    "group by a bucket or a part of the time, in a constant zone".into(),
                ),
            }
        }
        Refusal::NoWholeBucket => (
            Check::Range,
            format!("the time range holds no whole bucket of its grain ({grain})"),
            "widen the range to whole buckets".into(),
        ),
        Refusal::Incomplete(from) => {
            let from = Timestamp::from_micros(from);
            (Check::Complete, format!("it is complete only from {from}"), format!("ask for times from {from}"))
        }
        Refusal::LacksBucket(start) => {
            let start = Timestamp::from_micros(start);
            let reason = format!("it lacks the rows in the bucket of {start}, which were gone before it was added");
            (Check::Complete, reason, format!("ask for times before {start}, or delete those rows"))
        }
        Refusal::NoRows => {
            (Check::Range, "the table has no rows in the time range".into(), "ask for times that have rows".into())
        }
        Refusal::Outranked => outranked(),
        Refusal::Costlier { cost, raw_cost } => costlier(cost, raw_cost),
    }
}

fn ranges(times: &Spans<i64>) -> Vec<Range<Timestamp>> {
    times
        .ranges()
        .map(|(first, last)| Timestamp::from_micros(first)..Timestamp::from_micros(last.saturating_add(1)))
        .collect()
}

impl Route {
    pub fn explain(&self, table: &TableState, demand: &Demand, now: i64) -> Explanation {
        let (schema, name) = (&table.schema, &table.schema.def().name);
        let mut steps = Vec::new();
        for piece in &self.pieces {
            let derived = &schema.derived[piece.source.place];
            steps.push(Step {
                name: derived.name().into(),
                kind: SourceKind::of(derived),
                times: ranges(&piece.times),
                stand_ins: piece.stand_ins,
                cost: Some(piece.cost),
            });
        }
        let extent = table.extent();
        let with_rows = ranges(&self.raw)
            .into_iter()
            .filter(|range| extent.covers(range.start.micros(), range.end.micros() - 1) != Some(false));
        let times: Vec<_> = with_rows.collect();
        if steps.is_empty() || !times.is_empty() {
            steps.push(Step { name: name.clone(), kind: SourceKind::Raw, times, stand_ins: 0, cost: None });
        }
        let unused =
            self.refused.iter().map(|refused| unused(table, demand, refused.place, &refused.reasons)).collect();
        Explanation {
            table: name.clone(),
            steps,
            unused,
            suggestion: None,
            fails_after_expiry: future_failure(table, demand, now),
            reads: Vec::new(),
        }
    }
}
