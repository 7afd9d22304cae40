//! The planner: which source serves which stretch of time.
//!
//! Each rollup and covering index is a candidate that passes or fails the [`checks`]. Those that pass are
//! [ranked by cost](cost) and offered the query's time range in turn; each takes the whole buckets that it can serve
//! more cheaply than raw rows, which get the rest.

pub(crate) mod checks;
mod cost;
mod explain;
pub(crate) mod rank;
mod tasks;

use furldb_codecs::ColumnId;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::GroupKey;
use serde::{Deserialize, Serialize};

use self::checks::{Admitted, Refusal};
use self::cost::Estimate;
pub use self::explain::{Check, Explanation, SourceKind, Step, Unused};
pub(crate) use self::tasks::{Task, Tasks};
use crate::Result;
use crate::catalog::Need;
use crate::storage::manifest::{Entry, SourceId, TableState};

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
pub(crate) struct Demand {
    pub predicate: Predicate,
    pub keys: Vec<GroupKey>,
    pub needs: Vec<Need>,
    /// `Some` for a listing of rows, with their columns.
    pub listed: Option<Vec<ColumnId>>,
    /// Whether it fails, and does not go on with fewer rows, where rows have expired that a rollup still stands for.
    pub in_full: bool,
    pub routing: Routing,
}

/// A stretch of time, and the rollup or index that serves it.
struct Piece {
    source: Admitted,
    times: Spans<i64>,
    cost: f64,
    /// The raw segments that are read in its place.
    stand_ins: usize,
}

/// Where a query's rows come from.
pub(crate) struct Route {
    pieces: Vec<Piece>,
    /// The times that raw rows serve.
    raw: Spans<i64>,
    /// For each candidate that serves nothing, its first sidecar's place in the schema, and why.
    refused: Vec<(usize, Refusal)>,
}

struct Planner<'a> {
    table: &'a TableState,
    demand: &'a Demand,
    now: i64,
    raw_horizon: i64,
    /// The times that the query asks for and that something still holds.
    wanted: Spans<i64>,
}

impl Route {
    /// Fails if part of the range can be served by nothing that is kept.
    pub fn plan(table: &TableState, demand: &Demand, now: i64) -> Result<Self> {
        let planner = Planner::new(table, demand, now);
        let route = planner.route();
        if planner.is_complete(&route) { Ok(route) } else { Err(explain::expired(&planner, &route)) }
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
            || !route.pieces.is_empty() || route.refused.iter().any(|(_, refusal)| refusal.depends_on_data());
        self.raw_horizon == i64::MIN
            || !self.demand.in_full
            || (self.gap(route).is_empty() && (self.raw_horizon < i64::MAX || could_serve()))
    }

    fn route(&self) -> Route {
        let (mut admitted, mut refused) = (Vec::new(), Vec::new());
        for family in self.table.schema.families() {
            match checks::admit(&self.table.schema, family.clone(), self.demand) {
                Ok(candidate) => admitted.push(candidate),
                Err(refusal) => refused.push((family.start, refusal)),
            }
        }
        if admitted.is_empty() {
            return Route { pieces: Vec::new(), raw: self.wanted.clone(), refused };
        }
        let raw = Estimate::of_raw(self.table, self.demand);
        let estimated = |source: Admitted| {
            let estimate = Estimate::of_sidecars(self.table, self.demand, &source);
            (estimate.cost_with_stand_ins(self.table, &raw, &self.wanted), estimate, source)
        };
        let mut ranked: Vec<_> = admitted.into_iter().map(estimated).collect();
        ranked.sort_by(|left, right| left.0.total_cmp(&right.0));
        let offer = |ranked: &[(f64, Estimate, Admitted)], by_cost: bool| {
            let mut route = Route { pieces: Vec::new(), raw: self.wanted.clone(), refused: refused.clone() };
            ranked.iter().for_each(|(_, estimate, source)| self.offer(&mut route, source, estimate, &raw, by_cost));
            route
        };
        let cheapest = offer(&ranked, self.demand.routing == Routing::Cheapest);
        if self.is_complete(&cheapest) && (cheapest.pieces.len() < 2 || self.expired(&self.wanted).is_empty()) {
            return cheapest;
        }
        // Weeks that take the middle of a range can leave ends that months cannot serve. So each candidate gets a turn
        // at going first. Costs change with merges, so they have no say in whether a query is refused, or in what words.
        ranked.sort_by_key(|(.., source)| {
            (std::cmp::Reverse(self.table.schema.sidecars[source.first].bucket_micros()), source.first)
        });
        for _ in 0..ranked.len() {
            let turn = offer(&ranked, false);
            if self.is_complete(&turn) {
                return if self.is_complete(&cheapest) { cheapest } else { turn };
            }
            ranked.rotate_left(1);
        }
        offer(&ranked, false)
    }

    /// Lets `source` take what it can of the times that `route` leaves to raw rows. With `by_cost`, it leaves
    /// those that raw rows still have and serve for less.
    fn offer(&self, route: &mut Route, source: &Admitted, estimate: &Estimate, raw: &Estimate, by_cost: bool) {
        let mut times = match source.servable(self.table, self.demand, &route.raw, self.now) {
            Ok(times) => times,
            Err(_) if !route.pieces.is_empty() => return route.refused.push((source.first, Refusal::Outranked)),
            Err(refusal) => return route.refused.push((source.first, refusal)),
        };
        // Raw rows may be read for the edges either way, so what counts is what they would cost beyond that.
        let raw_cost = raw.cost(self.table, &route.raw) - raw.cost(self.table, &route.raw.minus(&times));
        let cost = estimate.cost_with_stand_ins(self.table, raw, &times);
        if by_cost && raw_cost < cost {
            let expired = Spans::range(i64::MIN, self.table.schema.sidecars[source.first].ceil(self.raw_horizon));
            if self.expired(&times).is_empty() {
                return route.refused.push((source.first, Refusal::Costlier { cost, raw_cost }));
            }
            times = times.and(&expired);
        }
        route.raw = route.raw.minus(&times);
        let lacks = |entry: &Entry| source.sidecars(&self.table.schema).any(|part| !entry.is_covered_by(part.id));
        let stand_ins = self.table.raw().iter().filter(|entry| lacks(entry) && entry.touches(&times)).count();
        route.pieces.push(Piece { source: source.clone(), times, cost, stand_ins });
    }
}
