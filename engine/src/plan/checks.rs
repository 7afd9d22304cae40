//! Whether a rollup or covering index can serve a query, and how.

use std::ops::Range;
use std::sync::Arc;

use furldb_codecs::ColumnId;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::calendar::Buckets;
use furldb_merge::fold::{GroupKey, StateFeed};

use super::{Demand, Routing};
use crate::catalog::{BoundRollup, Derived, Need, Schema, SidecarId, SourceId, Timing, cut_buckets};
use crate::storage::manifest::{Entry, TableState};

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
    /// Its place among [`Schema::derived`].
    pub place: usize,
    /// Never none.
    pub reads: Vec<SidecarRead>,
    /// What is left of the query's predicate to test on its rows.
    pub predicate: Predicate,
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

/// How a rollup feeds one state.
struct Supply {
    /// `None` if a dimension feeds it, which every part has.
    part: Option<SidecarId>,
    feed: StateFeed,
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

/// Runs the checks that do not depend on the data, for the rollup or index at this `place` of [`Schema::derived`].
pub(crate) fn admit(schema: &Schema, place: usize, demand: &Demand) -> Result<Admitted, Refusal> {
    let derived = &schema.derived[place];
    match &demand.routing {
        Routing::ForbidRollups => return Err(Refusal::Forbidden),
        Routing::Only(name) if name != derived.name() => return Err(Refusal::Forbidden),
        _ => {}
    }
    let predicate = match derived {
        Derived::Rollup(_) if demand.listed.is_some() => return Err(Refusal::ListsRows),
        Derived::Rollup(rollup) => remainder(&demand.predicate, &rollup.filter).ok_or(Refusal::RowFilter)?,
        Derived::Index(_) => demand.predicate.clone(),
    };
    let lacks = |column: ColumnId| column != schema.time && !derived.columns().contains(&column);
    let mut named = demand.keys.iter().map(|key| key.column).chain(demand.listed.iter().flatten().copied());
    if let Some(column) = named.find(|&column| lacks(column)).or_else(|| predicate.find_column(&lacks)) {
        return Err(Refusal::LacksColumn(column));
    }
    let reads = match derived {
        Derived::Rollup(rollup) => {
            check_grain(rollup, schema.time, demand, &predicate)?;
            parts_to_read(rollup, demand)?
        }
        Derived::Index(index) => {
            let lacking = |need: &Need| {
                need.inputs.iter().copied().find(|&column| lacks(column)).or_else(|| need.filter.find_column(&lacks))
            };
            if let Some(column) = demand.needs.iter().find_map(lacking) {
                return Err(Refusal::LacksColumn(column));
            }
            vec![SidecarRead { sidecar: index.id, feeds: demand.needs.iter().map(Need::feed_from_rows).collect() }]
        }
    };
    Ok(Admitted { place, reads, predicate })
}

/// Fails if the query's groups, or what is left of its `predicate`, tell times apart that no bucket of `rollup` can.
fn check_grain(rollup: &BoundRollup, time: ColumnId, demand: &Demand, predicate: &Predicate) -> Result<(), Refusal> {
    let is_too_fine = |key: &GroupKey| {
        key.buckets.as_ref().is_none_or(|wanted| wanted.typical_micros() < rollup.timing.typical_micros())
    };
    let groups_too_finely = demand.keys.iter().any(|key| key.column == time && is_too_fine(key));
    let tests_too_finely = if rollup.timing.has_time() {
        predicate.cuts_of(time).is_none()
    } else {
        predicate.find_column(&|column| column == time).is_some()
    };
    if groups_too_finely || tests_too_finely { Err(Refusal::Grain) } else { Ok(()) }
}

/// The parts that store a state of the query. The first of them also feeds the states that come from dimensions.
fn parts_to_read(rollup: &BoundRollup, demand: &Demand) -> Result<Vec<SidecarRead>, Refusal> {
    let find = |(at, need)| supply(rollup, need).ok_or(Refusal::LacksMetric(at));
    let supplies: Vec<_> = demand.needs.iter().enumerate().map(find).collect::<Result<_, _>>()?;
    let mut parts: Vec<_> = rollup.parts().map(|part| part.id).collect();
    parts.retain(|&part| supplies.iter().any(|supply| supply.part == Some(part)));
    if parts.is_empty() {
        parts.push(rollup.first_part());
    }
    let read = |&sidecar: &SidecarId| {
        let feed = |(supply, need): (&Supply, &Need)| {
            if supply.part.unwrap_or(parts[0]) == sidecar { supply.feed.clone() } else { need.unfed() }
        };
        SidecarRead { sidecar, feeds: supplies.iter().zip(&demand.needs).map(feed).collect() }
    };
    Ok(parts.iter().map(read).collect())
}

fn supply(rollup: &BoundRollup, need: &Need) -> Option<Supply> {
    let is_dimension = |column: &ColumnId| rollup.dimensions.contains(column);
    let is_on_dimensions = |predicate: &Predicate| predicate.find_column(&|column| !is_dimension(&column)).is_none();
    for part in rollup.parts() {
        for held in part.states.iter().filter(|held| held.need.state == need.state && held.need.inputs == need.inputs) {
            if let Some(filter) = remainder(&need.filter, &held.need.filter).filter(is_on_dimensions) {
                return Some(Supply { part: Some(part.id), feed: held.feed(filter) });
            }
        }
    }
    let from_dimension = need.state.ignores_repeats() && need.inputs.iter().all(is_dimension);
    (from_dimension && is_on_dimensions(&need.filter)).then(|| Supply { part: None, feed: need.feed_from_rows() })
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
    pub fn servable(
        &self,
        table: &TableState,
        demand: &Demand,
        open: &Spans<i64>,
        now: i64,
    ) -> Result<Spans<i64>, Refusal> {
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
                self.uncut(buckets, whole.filter(|range| !range.is_empty()).collect(), table.schema.time, demand)
            }
        }
    }

    /// Those of the `whole` buckets that lie inside one output bucket, and on one side of every condition on the time.
    fn uncut(
        &self,
        buckets: &Buckets,
        mut whole: Vec<Range<i64>>,
        time: ColumnId,
        demand: &Demand,
    ) -> Result<Spans<i64>, Refusal> {
        if whole.is_empty() {
            return Err(Refusal::NoWholeBucket);
        }
        for output in demand.keys.iter().filter_map(|key| key.buckets.as_ref()) {
            whole = whole.into_iter().flat_map(|range| buckets.nested_in(Some(output), range)).collect();
        }
        if whole.is_empty() {
            return Err(Refusal::Grain);
        }
        let times = Spans::from_cuts(false, whole.iter().flat_map(|range| [range.start, range.end]));
        let mut cuts = self.predicate.cuts_of(time).unwrap_or_default();
        cuts.retain(|cut| times.contains(cut));
        let times = if cuts.is_empty() { times } else { times.minus(&cut_buckets(buckets, cuts)) };
        if times.is_empty() { Err(Refusal::NoWholeBucket) } else { Ok(times) }
    }
}
