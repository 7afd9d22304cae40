//! Says why a query needs raw rows that are gone, or will go, and what can be asked instead.

use furldb_codecs::filter::Spans;

use super::checks::{self, Refusal};
use super::explain::unused;
use super::{Demand, Planner, Route};
use crate::catalog::{BoundRollup, Derived};
use crate::error::Error;
use crate::storage::manifest::TableState;
use crate::timestamp::Timestamp;
use crate::way_out::WayOut;
use crate::words::in_words;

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
pub(super) fn future_failure(table: &TableState, demand: &Demand, now: i64) -> Option<String> {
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
