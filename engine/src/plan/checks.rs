//! Whether a rollup or covering index can serve a query, and how.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{ColumnId, Expression};
use furldb_merge::fold::{GroupKey, StateFeed};

use super::supply::{Supplier, Supply, remainder};
use super::times::TimeUse;
use super::{Demand, Routing};
use crate::catalog::{BoundRollup, Derived, Need, Schema, SidecarId, SourceId, Timing};
use crate::storage::manifest::{Entry, TableState};

/// Why a candidate serves nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// Its place among [`Schema::derived`].
    pub place: usize,
    /// Never none.
    pub reads: Vec<SidecarRead>,
    /// What is left of the query's predicate to test on its rows.
    pub predicate: Predicate,
    /// The query's keys, as its rows give them.
    pub keys: Arc<[GroupKey]>,
    times: TimeUse,
}

/// A sidecar that is read, and what it gives to each of the query's states.
#[derive(Clone)]
pub(crate) struct SidecarRead {
    pub sidecar: SidecarId,
    pub feeds: Arc<[StateFeed]>,
}

impl SidecarRead {
    pub fn source(&self) -> SourceId {
        SourceId::Sidecar(self.sidecar)
    }
}

/// Runs the checks that do not depend on the data, for the rollup or index at this `place` of [`Schema::derived`]. One that
/// fails them gets every reason, in the order of the checks.
pub(crate) fn admit(schema: &Schema, place: usize, demand: &Demand) -> Result<Admitted, Vec<Refusal>> {
    let derived = &schema.derived[place];
    let is_forbidden = match &demand.routing {
        Routing::ForbidRollups => true,
        Routing::Only(name) => name != derived.name(),
        _ => false,
    };
    let mut refusals = Vec::from_iter(is_forbidden.then_some(Refusal::Forbidden));
    let mut predicate = demand.predicate.clone();
    if let Some(rollup) = derived.as_rollup() {
        if demand.listed.is_some() {
            refusals.push(Refusal::ListsRows);
            return Err(refusals);
        }
        match remainder(&demand.predicate, &rollup.filter) {
            Some(rest) => predicate = Predicate::all([derived.own_predicate(&rest), rollup.guard.clone()]),
            None => {
                refusals.push(Refusal::RowFilter);
                predicate = derived.own_predicate(&predicate);
            }
        }
    }
    let own_key = |key: &GroupKey| GroupKey { value: derived.own_value(&key.value), buckets: key.buckets.clone() };
    let keys: Arc<[_]> = demand.keys.iter().map(own_key).collect();

    let mut read = Vec::new();
    let mut note = |value: &Expression| value.list_columns(&mut read);
    keys.iter().map(|key| &key.value).chain(demand.listed.iter().flatten()).for_each(&mut note);
    predicate.for_each_test(&mut |tested, _| note(tested));
    for need in demand.needs.iter().filter(|_| derived.as_rollup().is_none()) {
        need.inputs.iter().for_each(&mut note);
        need.filter.for_each_test(&mut |tested, _| note(tested));
    }
    let lacking = read.into_iter().filter(|&column| column != schema.time && !derived.has_column(column));
    refusals.extend(lacking.map(Refusal::LacksColumn));

    let mut times = TimeUse::of(schema.time);
    keys.iter().for_each(|key| times.add_key(key));
    times.add_predicate(&predicate);
    if !times.suits(derived.timing()) {
        refusals.push(Refusal::Grain);
    }

    let reads = match derived {
        Derived::Rollup(rollup) => {
            let supplier = Supplier { schema, rollup: derived };
            let supplies: Vec<_> = demand.needs.iter().map(|need| supplier.supply(need)).collect();
            refusals.extend((0..supplies.len()).filter(|&at| supplies[at].is_none()).map(Refusal::LacksMetric));
            parts_to_read(rollup, &supplies.into_iter().flatten().collect::<Vec<_>>())
        }
        Derived::Index(index) => {
            vec![SidecarRead { sidecar: index.id, feeds: demand.needs.iter().map(Need::feed_from_rows).collect() }]
        }
    };
    reads.iter().flat_map(|read| read.feeds.iter()).for_each(|feed| times.add_feed(feed));
    if refusals.is_empty() { Ok(Admitted { place, reads, predicate, keys, times }) } else { Err(refusals) }
}

/// The parts that give one of the `supplies`. The first of them also feeds the states that come from dimensions.
fn parts_to_read(rollup: &BoundRollup, supplies: &[Supply]) -> Vec<SidecarRead> {
    let mut parts: Vec<_> = rollup.parts().map(|part| part.id).collect();
    parts.retain(|&part| supplies.iter().any(|supply| supply.part == Some(part)));
    if parts.is_empty() {
        parts.push(rollup.first_part());
    }
    let read = |&sidecar: &SidecarId| {
        let feed = |Supply { part, feed }: &Supply| {
            if part.unwrap_or(parts[0]) == sidecar { feed.clone() } else { StateFeed::nothing(feed.state) }
        };
        SidecarRead { sidecar, feeds: supplies.iter().map(feed).collect() }
    };
    parts.iter().map(read).collect()
}

impl Admitted {
    /// Whether all that is read of it holds the rows of this raw segment.
    pub fn covers(&self, entry: &Entry) -> bool {
        self.reads.iter().all(|read| entry.is_covered_by(read.sidecar))
    }

    /// The later buckets that some of what is read of it [lacks](crate::storage::manifest::Source::lacks).
    pub fn lacks(&self, table: &TableState) -> Spans<i64> {
        self.reads.iter().fold(Spans::constant(false), |all, read| all.or(&table.source(read.source()).lacks))
    }

    /// The time from which all that is read of it is complete.
    pub fn horizon(&self, table: &TableState, now: i64) -> i64 {
        self.reads.iter().map(|read| table.horizon(read.source(), now)).max().unwrap_or(i64::MIN)
    }

    /// What it can serve of `open`.
    pub fn servable(&self, table: &TableState, open: &Spans<i64>, now: i64) -> Result<Spans<i64>, Refusal> {
        let horizon = self.horizon(table, now);
        let (earliest, latest) = table.times.ok_or(Refusal::NoRows)?;
        let (_, last) = open.ranges_within(earliest, latest).last().ok_or(Refusal::NoRows)?;
        if last < horizon {
            return Err(Refusal::Incomplete(horizon));
        }
        let kept = open.and(&Spans::starting_at(horizon).minus(&self.lacks(table)));
        match table.schema.derived[self.place].timing() {
            Timing::Instant => Ok(kept),
            Timing::Always if kept.covers(earliest, latest) == Some(true) => Ok(kept),
            Timing::Always => Err(Refusal::NoWholeBucket),
            Timing::Bucket(buckets) => {
                let ranges = kept.ranges_within(buckets.floor(earliest), buckets.next(latest) - 1);
                let whole = ranges.map(|(first, last)| buckets.ceil(first)..buckets.floor(last + 1));
                let whole: Vec<_> = whole.filter(|range| !range.is_empty()).collect();
                if whole.is_empty() {
                    return Err(Refusal::NoWholeBucket);
                }
                let nested = self.times.nested(buckets, whole);
                if nested.is_empty() {
                    return Err(Refusal::Grain);
                }
                Some(self.times.uncut(buckets, &nested)).filter(|times| !times.is_empty()).ok_or(Refusal::NoWholeBucket)
            }
        }
    }
}
