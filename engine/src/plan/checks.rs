//! Whether a rollup or covering index can serve a query, and how.

use std::ops::Range;
use std::sync::Arc;

use furldb_codecs::ColumnId;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::calendar::Buckets;
use furldb_merge::fold::{Feed, StateFeed};

use super::{Demand, Routing};
use crate::catalog::{Need, Schema, Sidecar};
use crate::storage::manifest::TableState;

/// Why a candidate serves nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Forbidden,
    ListsRows,
    RowFilter,
    LacksColumn(ColumnId),
    /// The need at this place in the demand.
    LacksMetric(usize),
    Grain,
    NoWholeBucket,
    /// It is complete only from this time.
    Incomplete(i64),
    /// It lacks the bucket that starts at this time.
    LacksBucket(i64),
    NoRows,
    Outranked,
    Costlier {
        cost: f64,
        raw_cost: f64,
    },
}

impl Refusal {
    /// Whether the candidate could serve the same query on other rows.
    pub fn depends_on_data(self) -> bool {
        matches!(
            self,
            Self::NoWholeBucket
                | Self::Incomplete(_)
                | Self::LacksBucket(_)
                | Self::NoRows
                | Self::Outranked
                | Self::Costlier { .. }
        )
    }
}

/// A candidate that has all that a query needs.
#[derive(Clone)]
pub(crate) struct Admitted {
    /// The place of its first sidecar in the schema.
    pub first: usize,
    /// The place of each of its sidecars that is read, and what that gives to each of the query's states.
    pub parts: Vec<(usize, Arc<[StateFeed]>)>,
    /// What is left of the query's predicate to test on its rows.
    pub predicate: Predicate,
}

/// The parts of `wanted` that rows which passed `given` must still be tested for; `None` if `given` lost some.
fn remainder(wanted: &Predicate, given: &Predicate) -> Option<Predicate> {
    if *given == Predicate::TRUE {
        return Some(wanted.clone());
    }
    wanted
        .implies(given)
        .then(|| Predicate::all(wanted.conjuncts().iter().filter(|part| !given.implies(part)).cloned()))
}

/// Runs the checks that do not depend on the data, for the sidecars at `family`.
pub(crate) fn admit(schema: &Schema, family: Range<usize>, demand: &Demand) -> Result<Admitted, Refusal> {
    let (first, head) = (family.start, &schema.sidecars[family.start]);
    match &demand.routing {
        Routing::ForbidRollups => return Err(Refusal::Forbidden),
        Routing::Only(name) if *name != head.name => return Err(Refusal::Forbidden),
        _ if head.folds && demand.listed.is_some() => return Err(Refusal::ListsRows),
        _ => {}
    }
    let lacks = |column: ColumnId| column != schema.time && !head.dimensions.contains(&column);
    let mut named = demand.keys.iter().map(|key| key.column).chain(demand.listed.iter().flatten().copied());
    let predicate = remainder(&demand.predicate, &head.filter).ok_or(Refusal::RowFilter)?;
    if let Some(column) = named.find(|&column| lacks(column)).or_else(|| predicate.find_column(&lacks)) {
        return Err(Refusal::LacksColumn(column));
    }
    if !head.folds {
        let lacking = |need: &Need| {
            need.inputs.iter().copied().find(|&column| lacks(column)).or_else(|| need.filter.find_column(&lacks))
        };
        return match demand.needs.iter().find_map(lacking) {
            Some(column) => Err(Refusal::LacksColumn(column)),
            None => Ok(Admitted {
                first,
                parts: vec![(first, demand.needs.iter().map(Need::feed_from_rows).collect())],
                predicate,
            }),
        };
    }
    let is_too_fine = |buckets: &Option<Buckets>| match (buckets, &head.buckets) {
        (Some(wanted), Some(held)) => wanted.typical_micros() < held.typical_micros(),
        _ => true,
    };
    let tests_time = || predicate.find_column(&|column| column == schema.time).is_some();
    if demand.keys.iter().any(|key| key.column == schema.time && is_too_fine(&key.buckets))
        || predicate.cuts_of(schema.time).is_none()
        || (!head.has_time() && tests_time())
    {
        return Err(Refusal::Grain);
    }
    let find = |(at, need)| find_feed(schema, family.clone(), need).ok_or(Refusal::LacksMetric(at));
    let feeds: Vec<_> = demand.needs.iter().enumerate().map(find).collect::<Result<_, _>>()?;
    let mut read: Vec<usize> = family.filter(|part| feeds.iter().any(|(holder, _)| *holder == Some(*part))).collect();
    if read.is_empty() {
        read.push(first);
    }
    let feeds_of = |part: usize| {
        let feed = |(holder, feed): &(Option<usize>, StateFeed)| match holder.unwrap_or(read[0]) == part {
            true => feed.clone(),
            false => StateFeed { state: feed.state, feed: Feed::Nothing, filter: Predicate::TRUE },
        };
        (part, feeds.iter().map(feed).collect())
    };
    Ok(Admitted { first, parts: read.iter().map(|&part| feeds_of(part)).collect(), predicate })
}

/// How a rollup feeds `need`: from the sidecar that stores its state, or from a dimension, which all of them have.
fn find_feed(schema: &Schema, family: Range<usize>, need: &Need) -> Option<(Option<usize>, StateFeed)> {
    let dimensions = &schema.sidecars[family.start].dimensions;
    let is_on_dimensions =
        |predicate: &Predicate| predicate.find_column(&|column| !dimensions.contains(&column)).is_none();
    for part in family {
        for (stored, columns) in schema.sidecars[part]
            .states
            .iter()
            .filter(|(stored, _)| stored.state == need.state && stored.inputs == need.inputs)
        {
            if let Some(filter) = remainder(&need.filter, &stored.filter).filter(is_on_dimensions) {
                return Some((
                    Some(part),
                    StateFeed { state: need.state, feed: Feed::States(columns.clone()), filter },
                ));
            }
        }
    }
    let from_dimension = need.state.ignores_repeats() && need.inputs.iter().all(|input| dimensions.contains(input));
    (from_dimension && is_on_dimensions(&need.filter)).then(|| (None, need.feed_from_rows()))
}

impl Admitted {
    pub fn sidecars<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a Sidecar> {
        self.parts.iter().map(|&(part, _)| &schema.sidecars[part])
    }

    /// The later buckets that some of what is read of it [lacks](crate::storage::manifest::Source::lacks).
    pub fn lacks(&self, table: &TableState) -> Spans<i64> {
        self.sidecars(&table.schema)
            .fold(Spans::constant(false), |all, part| all.or(&table.source(part.source()).lacks))
    }

    /// The time from which all that is read of it is complete.
    pub fn horizon(&self, table: &TableState, now: i64) -> i64 {
        self.sidecars(&table.schema).map(|sidecar| table.horizon(sidecar.source(), now)).max().unwrap_or(i64::MIN)
    }

    /// What it can serve of `open`. For a rollup these are the buckets that lie wholly inside `open`, inside one
    /// output bucket, and on one side of every condition on the time.
    pub fn servable(
        &self,
        table: &TableState,
        demand: &Demand,
        open: &Spans<i64>,
        now: i64,
    ) -> Result<Spans<i64>, Refusal> {
        let (head, horizon) = (&table.schema.sidecars[self.first], self.horizon(table, now));
        let (earliest, latest) = table.times.ok_or(Refusal::NoRows)?;
        let (_, last) = open.ranges_within(earliest, latest).last().ok_or(Refusal::NoRows)?;
        if last < horizon {
            return Err(Refusal::Incomplete(horizon));
        }
        let kept = open.and(&Spans::starting_at(horizon).minus(&self.lacks(table)));
        let Some(buckets) = &head.buckets else {
            return match head.folds && kept.covers(earliest, latest) != Some(true) {
                true => Err(Refusal::NoWholeBucket),
                false => Ok(kept),
            };
        };
        let ranges = kept.ranges_within(buckets.floor(earliest), buckets.next(latest) - 1);
        let whole =
            ranges.map(|(first, last)| buckets.ceil(first)..buckets.floor(last + 1)).filter(|range| !range.is_empty());
        let mut whole: Vec<_> = whole.collect();
        let has_whole = !whole.is_empty();
        for output in demand.keys.iter().filter_map(|key| key.buckets.as_ref()) {
            whole = whole.into_iter().flat_map(|range| buckets.nested_in(Some(output), range)).collect();
        }
        let mut times = Spans::from_cuts(false, whole.iter().flat_map(|range| [range.start, range.end]));
        let mut split = self.predicate.cuts_of(table.schema.time).unwrap_or_default();
        split.retain(|cut| times.contains(cut) && buckets.floor(*cut) != *cut);
        if !split.is_empty() {
            split.iter_mut().for_each(|cut| *cut = buckets.floor(*cut));
            split.sort_unstable();
            split.dedup();
            times =
                times.minus(&Spans::from_cuts(false, split.into_iter().flat_map(|start| [start, buckets.next(start)])));
        }
        match times.is_empty() {
            true if has_whole && whole.is_empty() => Err(Refusal::Grain),
            true => Err(Refusal::NoWholeBucket),
            false => Ok(times),
        }
    }
}
