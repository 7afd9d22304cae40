//! A route in words.

use std::fmt;
use std::ops::Range;

use furldb_codecs::filter::Spans;

use super::checks::{self, Refusal};
use super::times::TimeUse;
use super::{Demand, Planner, Route};
use crate::catalog::{BoundRollup, Derived, Need, Schema};
use crate::control::Reads;
use crate::define::Rollup;
use crate::error::Error;
use crate::storage::manifest::TableState;
use crate::timestamp::Timestamp;
use crate::way_out::WayOut;
use crate::words::{counted, in_words};

/// How a query is answered, and why not otherwise. Print it to read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The table.
    pub table: String,
    /// The sources that are read, each with the times that it serves.
    pub steps: Vec<Step>,
    /// The rollups and covering indexes that are not.
    pub unused: Vec<Unused>,
    /// A rollup that would spare it raw rows, if none can serve it yet. Only [`Snapshot::explain`](crate::Snapshot::explain)
    /// looks for one.
    pub suggestion: Option<Suggestion>,
    /// Set if the query works now and will fail once the raw rows that it reads have expired: why.
    pub fails_after_expiry: Option<String>,
    /// What was read of each source, if the query has run.
    pub reads: Vec<Reads>,
}

/// A rollup that does not exist, and would serve a query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suggestion {
    /// The rollup, for [`Table::add_rollup`](crate::Table::add_rollup).
    pub rollup: Rollup,
    /// The `CREATE MATERIALIZED VIEW ...;` that makes the same, on one line.
    pub statement: String,
    /// A guess at its rows, from the footer of the largest segment.
    pub rows: u64,
}

/// A kind of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceKind {
    /// The table's own rows.
    Raw,
    /// A rollup.
    Rollup,
    /// A covering index.
    CoveringIndex,
}

/// One source of a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The name of the rollup or index; for raw rows, that of the table.
    pub name: String,
    /// Its kind.
    pub kind: SourceKind,
    /// The times that it serves.
    pub times: Vec<Range<Timestamp>>,
    /// The raw segments that are read in its place, because it does not hold their rows yet.
    pub stand_ins: usize,
    /// Its estimated cost, in values decoded, where there was a choice to make.
    pub cost: Option<f64>,
}

/// The checks that a rollup or covering index must pass, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// The query's [`Routing`](crate::Routing) allows it.
    Allowed,
    /// A rollup serves only aggregates.
    Aggregate,
    /// The query's filter implies the rollup's.
    RowFilter,
    /// It has each column that the query filters by, groups by or lists.
    Columns,
    /// Its buckets fit inside the query's.
    Grain,
    /// It has the state of each metric.
    Metrics,
    /// It is complete for some of the query's range.
    Complete,
    /// A whole bucket lies inside the query's range.
    Range,
    /// Nothing else serves that range for less.
    Cost,
}

/// A rollup or covering index that a plan does not use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unused {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: SourceKind,
    /// The first check that it fails.
    pub check: Check,
    /// Every obstacle, with semicolons between them.
    pub reason: String,
    /// What would make it usable.
    pub remedy: String,
}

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
    (Check::Cost, format!("it is estimated at {cost:.0} against {raw_cost:.0} for raw rows"), "force rollups".into())
}

fn unused(table: &TableState, demand: &Demand, place: usize, refusals: &[Refusal]) -> Unused {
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
    need.state.describe(&need.input.as_ref().map_or("*".into(), ToString::to_string)) + &filter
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
            let wanted = times.finest().map_or("single times".into(), |buckets| format!("buckets of {buckets}"));
            (
                Check::Grain,
                format!("its grain ({grain}) does not fit inside the query's {wanted}"),
                "use a finer grain, or coarser buckets in the query".into(),
            )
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

/// Why each rollup cannot serve the `gap` that `route` leaves.
fn obstacles(planner: &Planner, route: &Route) -> String {
    let (table, gap) = (planner.table, planner.gap(route));
    let first_missing = gap.ranges().next().map_or(i64::MAX, |(first, _)| first);
    // What a rollup costs, or serves elsewhere in the range, says nothing of why it cannot serve the gap.
    let refusal = |place: usize| match checks::admit(&table.schema, place, planner.demand) {
        Err(refusals) => refusals,
        Ok(source) => vec![match source.horizon(table, planner.now) {
            horizon if first_missing < horizon => Refusal::Incomplete(horizon),
            _ => match gap.and(&source.lacks(table)).ranges().next() {
                Some((start, _)) => Refusal::LacksBucket(start),
                None => Refusal::NoWholeBucket,
            },
        }],
    };
    let obstacle = |(place, derived): (usize, &Derived)| {
        let reason = match (&refusal(place)[..], derived.timing().buckets()) {
            ([Refusal::NoWholeBucket], Some(buckets)) => {
                format!("the query's range or buckets cut through its grain ({buckets})")
            }
            (refusals, _) => unused(table, planner.demand, place, refusals).reason,
        };
        format!("; {} cannot serve: {reason}", derived.describe())
    };
    table.schema.derived.iter().enumerate().filter(|(_, derived)| derived.as_rollup().is_some()).map(obstacle).collect()
}

/// The error for a route that needs rows which are gone.
pub(super) fn expired(planner: &Planner, route: &Route) -> Error {
    let def = planner.table.schema.def();
    let obstacles = obstacles(planner, route);
    let filter = working_filter(planner, route).map(|filter| format!("; add the filter {filter}")).unwrap_or_default();
    let way_out = WayOut::if_purged_ahead(planner.table, planner.now).map(|it| format!("; {it}")).unwrap_or_default();
    Error::Expired(if def.keep_raw {
        let horizon = Timestamp::from_micros(planner.raw_horizon);
        format!("the raw rows of table {:?} before {horizon} have expired{obstacles}{filter}{way_out}", def.name)
    } else if filter.is_empty() {
        format!("table {:?} keeps no raw rows{obstacles}{way_out}", def.name)
    } else {
        format!("the raw rows of table {:?} are not kept{obstacles}{filter}{way_out}", def.name)
    })
}

/// A condition on the time under which the query can be answered. It cuts none of the query's own buckets.
fn working_filter(planner: &Planner, route: &Route) -> Option<String> {
    let table = planner.table;
    let gap = planner.gap(route);
    let lacking = table.sources().fold(Spans::constant(false), |all, (_, source)| all.or(&source.lacks));
    // Rows that are dated ahead end the range, and those that have expired start it.
    let until = gap.and(&lacking).ranges().next().map_or(i64::MAX, |(first, _)| first);
    let after_gap = gap.and(&Spans::range(i64::MIN, until)).ranges().last().map(|(_, last)| last.saturating_add(1));
    let is_served = |time: i64| route.pieces.iter().any(|piece| piece.times.contains(&time));
    let from = match after_gap {
        Some(time) if is_served(time) => time,
        None if until < i64::MAX => i64::MIN,
        _ if table.schema.def().keep_raw => planner.raw_horizon,
        _ => return None,
    };
    let buckets = || planner.demand.keys.iter().filter_map(|key| key.buckets.as_ref());
    let from = buckets().fold(from, |time, buckets| buckets.ceil(time));
    let until = buckets().fold(until, |time, buckets| buckets.floor(time));
    let bounds = [(">=", from), ("<", until)].into_iter().filter(|(_, time)| ![i64::MIN, i64::MAX].contains(time));
    let name = &table.schema.def().time;
    let conditions = bounds.map(|(operator, time)| format!("{name} {operator} '{}'", Timestamp::from_micros(time)));
    conditions.reduce(|first, second| format!("{first} AND {second}"))
}

/// Why the query will fail once the table's raw rows have expired, if a rollup will outlive them.
fn future_failure(table: &TableState, demand: &Demand, now: i64) -> Option<String> {
    let retention = table.schema.def().retention.filter(|_| demand.in_full)?;
    let outlives = |rollup: &BoundRollup| rollup.retention.is_none_or(|kept| kept > retention);
    let planner = Planner { raw_horizon: i64::MAX, ..Planner::new(table, demand, now) };
    let route = planner.route();
    if !table.schema.rollups().any(outlives) || planner.is_complete(&route) {
        return None;
    }
    let (first_needed, _) = planner.gap(&route).ranges().next().unwrap_or((now, now));
    let fails_from = Timestamp::from_micros(first_needed) + retention;
    let cuts_bucket =
        !route.pieces.is_empty() || route.refused.iter().any(|refused| refused.reasons == [Refusal::NoWholeBucket]);
    let remedy =
        if cuts_bucket { "; only ranges of whole buckets outlive them, so widen the range to those" } else { "" };
    Some(format!(
        "it needs raw rows, which are kept for {} and start to go at {fails_from}{}{remedy}",
        in_words(retention),
        obstacles(&planner, &route)
    ))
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

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Raw => "raw rows of",
            Self::Rollup => "rollup",
            Self::CoveringIndex => "index",
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        write!(f, "read {} {:?}", self.kind, self.name)?;
        for (at, range) in self.times.iter().take(SHOWN).enumerate() {
            f.write_str(if at == 0 { "" } else { "," })?;
            match (range.start, range.end) {
                (Timestamp::MIN, Timestamp::MAX) => f.write_str(" for all time")?,
                (Timestamp::MIN, end) => write!(f, " before {end}")?,
                (start, Timestamp::MAX) => write!(f, " from {start}")?,
                (start, end) => write!(f, " from {start} to {end}")?,
            }
        }
        if self.times.len() > SHOWN {
            write!(f, " and {} more ranges", self.times.len() - SHOWN)?;
        }
        if self.stand_ins > 0 {
            write!(f, ", with {} that it does not hold yet", counted(self.stand_ins as u64, "raw segment"))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Unused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, kind, check, reason, remedy } = self;
        write!(f, "why not {kind} {name:?} ({check:?}): {reason}; to use it, {remedy}")
    }
}

/// Two lines, of which the second is the statement.
impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "this view would serve it, from about {}:\n{}", counted(self.rows, "row"), self.statement)
    }
}

/// One line for each step and each unused candidate, the suggestion, and one line for the warning and each source read.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unused = self.unused.iter().map(ToString::to_string);
        let warning =
            self.fails_after_expiry.iter().map(|why| format!("this query will fail once its raw rows expire: {why}"));
        let lines = self
            .steps
            .iter()
            .map(ToString::to_string)
            .chain(unused)
            .chain(self.suggestion.iter().map(ToString::to_string))
            .chain(warning)
            .chain(self.reads.iter().map(ToString::to_string));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
