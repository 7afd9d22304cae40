//! The planner: which source serves which stretch of time.
//!
//! Each rollup and covering index is a candidate that passes or fails the [`checks`]. Those that pass are
//! [ranked by cost](cost) and offered the query's time range in turn; each takes the whole buckets that it can serve
//! more cheaply than raw rows, which get the rest.

pub(crate) mod checks;
mod cost;
mod expiry;
mod explain;
mod explanation;
pub(crate) mod rank;
mod supply;
mod tasks;
mod times;

use std::cmp::Reverse;

use furldb_codecs::Expression;
use furldb_codecs::calendar::Buckets;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::GroupKey;
use serde::{Deserialize, Serialize};

use self::checks::{Admitted, Refusal};
use self::cost::Estimate;
pub use self::explanation::{Check, Explanation, SourceKind, Step, Suggestion, Unused};
pub(crate) use self::tasks::{Task, Tasks};
use crate::catalog::{Need, SourceId};
use crate::error::Result;
use crate::storage::manifest::TableState;

/// Which sources a query may read. The answer is the same with each, or an error where rows have expired.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Routing {
    /// Whatever is estimated to cost least.
    #[default]
    Cheapest,
    /// Rollups and covering indexes wherever they can serve, whatever they cost.
    ForceRollups,
    /// Only raw rows.
    ForbidRollups,
    /// The rollup or covering index of this name wherever it can serve, and raw rows for the rest.
    Only(String),
}

/// What a query needs of a source.
#[derive(Clone)]
pub(crate) struct Demand {
    pub predicate: Predicate,
    pub keys: Vec<GroupKey>,
    pub needs: Vec<Need>,
    /// `Some` for a listing of rows, with their columns.
    pub listed: Option<Vec<Expression>>,
    /// Whether it fails, and does not go on with fewer rows, where rows have expired that a rollup still stands for.
    pub in_full: bool,
    pub routing: Routing,
}

/// A stretch of time, and the rollup or index that serves it.
#[derive(Clone)]
struct Piece {
    source: Admitted,
    times: Spans<i64>,
    cost: f64,
    /// The raw segments that are read in its place.
    stand_ins: usize,
}

/// Where a query's rows come from.
#[derive(Clone)]
pub(crate) struct Route {
    pieces: Vec<Piece>,
    /// The times that raw rows serve.
    raw: Spans<i64>,
    refused: Vec<Refused>,
}

/// A candidate that serves nothing.
#[derive(Clone)]
struct Refused {
    /// Among the schema's rollups and indexes.
    place: usize,
    /// Never none.
    reasons: Vec<Refusal>,
}

/// An admitted candidate, with what reading it would cost.
struct Bid {
    source: Admitted,
    estimate: Estimate,
    /// Were it to serve all of the query's range.
    cost_of_all: f64,
}

struct Planner<'a> {
    table: &'a TableState,
    demand: &'a Demand,
    now: i64,
    raw_horizon: i64,
    /// The times that the query asks for and that something still holds.
    wanted: Spans<i64>,
}

impl Demand {
    /// The same for the rows at these `times` that pass `others`.
    pub fn during(&self, table: &TableState, others: &Predicate, times: Spans<i64>) -> Self {
        Self { predicate: Predicate::all([others.clone(), table.during(times)]), ..self.clone() }
    }

    /// The times from which the raw rows, and each source that can serve it, are complete, ascending.
    pub fn horizons(&self, table: &TableState, now: i64) -> Vec<i64> {
        let admitted =
            (0..table.schema.derived.len()).filter_map(|place| checks::admit(&table.schema, place, self).ok());
        let mut horizons: Vec<_> = admitted.map(|source| source.horizon(table, now)).collect();
        horizons.push(table.horizon(SourceId::Raw, now));
        horizons.sort_unstable();
        horizons
    }
}

impl Route {
    /// Reads every raw row that is still there at these `times`, expired or not.
    pub fn of_raw_rows(times: Spans<i64>) -> Self {
        Self { pieces: Vec::new(), raw: times, refused: Vec::new() }
    }

    /// Fails if part of the range can be served by nothing that is kept.
    pub fn plan(table: &TableState, demand: &Demand, now: i64) -> Result<Self> {
        let planner = Planner::new(table, demand, now);
        let route = planner.route();
        if planner.is_complete(&route) { Ok(route) } else { Err(expiry::expired(&planner, &route)) }
    }

    /// What following the route is estimated to cost.
    pub fn cost(&self, table: &TableState, demand: &Demand) -> f64 {
        let raw = Estimate::of_raw(table, demand).cost(table, &self.raw);
        raw + self.pieces.iter().map(|piece| piece.cost).sum::<f64>()
    }
}

impl<'a> Planner<'a> {
    fn new(table: &'a TableState, demand: &'a Demand, now: i64) -> Self {
        let raw_horizon = table.horizon(SourceId::Raw, now);
        let from = if demand.in_full { table.earliest_horizon(now) } else { raw_horizon };
        let wanted = demand.predicate.possible_codes(table.schema.time).and(&Spans::range(from, i64::MAX));
        Self { table, demand, now, raw_horizon, wanted }
    }

    /// The times with rows that `route` leaves to raw rows which have expired.
    fn gap(&self, route: &Route) -> Spans<i64> {
        self.expired(&route.raw)
    }

    /// Those of `times` whose raw rows have expired.
    fn expired(&self, times: &Spans<i64>) -> Spans<i64> {
        times.and(&Spans::range(i64::MIN, self.raw_horizon)).and(&self.table.extent())
    }

    fn is_complete(&self, route: &Route) -> bool {
        // A table that keeps no raw rows refuses what no rollup could serve, even before it has rows.
        let could_serve =
            || !route.pieces.is_empty() || route.refused.iter().any(|refused| refused.reasons[0].depends_on_data());
        self.raw_horizon == i64::MIN
            || !self.demand.in_full
            || (self.gap(route).is_empty() && (self.raw_horizon < i64::MAX || could_serve()))
    }

    fn route(&self) -> Route {
        let schema = &self.table.schema;
        let mut raw_only = Route { pieces: Vec::new(), raw: self.wanted.clone(), refused: Vec::new() };
        let mut admitted = Vec::new();
        for place in 0..schema.derived.len() {
            match checks::admit(schema, place, self.demand) {
                Ok(source) => admitted.push(source),
                Err(reasons) => raw_only.refused.push(Refused { place, reasons }),
            }
        }
        if admitted.is_empty() {
            return raw_only;
        }
        let raw = Estimate::of_raw(self.table, self.demand);
        let bid = |source: Admitted| {
            let estimate = Estimate::of_sidecars(self.table, self.demand, &source);
            Bid { cost_of_all: estimate.cost_with_stand_ins(self.table, &raw, &self.wanted), estimate, source }
        };
        let mut bids: Vec<_> = admitted.into_iter().map(bid).collect();
        let in_turn = |bids: &[Bid], by_cost: bool| {
            let mut route = raw_only.clone();
            bids.iter().for_each(|bid| self.offer(&mut route, bid, &raw, by_cost));
            route
        };
        bids.sort_by(|left, right| left.cost_of_all.total_cmp(&right.cost_of_all));
        let cheapest = in_turn(&bids, self.demand.routing == Routing::Cheapest);
        if self.is_complete(&cheapest) && (cheapest.pieces.len() < 2 || self.expired(&self.wanted).is_empty()) {
            return cheapest;
        }
        // Weeks that take the middle of a range can leave ends that months cannot serve. So each candidate gets a turn
        // at going first. Costs change with merges, so they have no say in whether a query is refused, or in what words.
        let length =
            |bid: &Bid| schema.derived[bid.source.place].timing().buckets().map_or(i64::MAX, Buckets::typical_micros);
        bids.sort_by_key(|bid| (Reverse(length(bid)), bid.source.place));
        for _ in 0..bids.len() {
            let route = in_turn(&bids, false);
            if self.is_complete(&route) {
                return if self.is_complete(&cheapest) { cheapest } else { route };
            }
            bids.rotate_left(1);
        }
        in_turn(&bids, false)
    }

    /// Lets a candidate take what it can of the times that `route` leaves to raw rows. With `by_cost`, it leaves those
    /// that raw rows still have and serve for less.
    fn offer(&self, route: &mut Route, bid: &Bid, raw: &Estimate, by_cost: bool) {
        let Bid { source, estimate, .. } = bid;
        let refused = |reason| Refused { place: source.place, reasons: vec![reason] };
        let mut times = match source.servable(self.table, &route.raw, self.now) {
            Ok(times) => times,
            Err(_) if !route.pieces.is_empty() => return route.refused.push(refused(Refusal::Outranked)),
            Err(refusal) => return route.refused.push(refused(refusal)),
        };
        // Raw rows may be read for the edges either way, so what counts is what they would cost beyond that.
        let raw_cost = raw.cost(self.table, &route.raw) - raw.cost(self.table, &route.raw.minus(&times));
        let cost = estimate.cost_with_stand_ins(self.table, raw, &times);
        if by_cost && raw_cost < cost {
            if self.expired(&times).is_empty() {
                return route.refused.push(refused(Refusal::Costlier { cost, raw_cost }));
            }
            let whole_raw_from = self.table.schema.derived[source.place].timing().ceil(self.raw_horizon);
            times = times.and(&Spans::range(i64::MIN, whole_raw_from));
        }
        route.raw = route.raw.minus(&times);
        let stand_ins = self.table.raw().iter().filter(|entry| !source.covers(entry) && entry.touches(&times)).count();
        route.pieces.push(Piece { source: source.clone(), times, cost, stand_ins });
    }
}
