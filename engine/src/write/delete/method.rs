//! How a sidecar loses the deleted events. This reads no row.
//!
//! MIN, MAX and sketches cannot subtract. So a row of a sidecar either goes whole, or is made again from the raw rows
//! that remain and the [sealed copy](crate::seal). Which, depends on its time:
//!
//! | The filter | The row |
//! |---|---|
//! | Holds for all its events or none: it tests only dimensions and whole buckets | Goes if it passes |
//! | Cuts the bucket, which has no event outside the deleted times | Goes: it is *emptied* |
//! | May take some of its events | Is *rebuilt*, or the delete is refused if that cannot be done |

use furldb_codecs::ColumnId;
use furldb_codecs::filter::{Predicate, Spans};

use crate::catalog::{Sidecar, cut_buckets, whole_buckets};
use crate::error::{Error, Result};
use crate::seal;
use crate::storage::manifest::TableState;
use crate::timestamp::Timestamp;

/// The times of a sidecar's rows that the filter may cut through.
pub(super) struct Method {
    pub emptied: Spans<i64>,
    pub rebuilt: Spans<i64>,
}

/// Fails if a sidecar may hold a deleted event in a row that can neither go whole nor be rebuilt.
pub(super) fn for_each_sidecar(table: &TableState, filter: &Predicate, now: i64) -> Result<Vec<Method>> {
    table.schema.sidecars().map(|sidecar| for_sidecar(table, sidecar, filter, now)).collect()
}

fn for_sidecar(table: &TableState, sidecar: Sidecar, filter: &Predicate, now: i64) -> Result<Method> {
    let mixed = mixed_times(table, sidecar, filter);
    let emptied = emptied_times(table, sidecar, filter).and(&mixed);
    let to_rebuild = mixed.minus(&emptied);

    let reachable_from = if table.schema.def().keep_raw {
        table.raw_is_whole_from(now).max(seal::correctable_from(table, sidecar))
    } else {
        i64::MAX
    };
    let held = table.seen.and(&Spans::starting_at(table.steady_horizon(sidecar.source(), now)));
    let deleted = filter.possible_codes(table.schema.time).and(&held);
    if !deleted.and(&to_rebuild).and(&Spans::range(i64::MIN, reachable_from)).is_empty() {
        return Err(refusal(table, sidecar, filter, reachable_from));
    }
    let rebuilt = to_rebuild.and(&Spans::range(sidecar.timing().floor(reachable_from), i64::MAX));
    Ok(Method { emptied, rebuilt })
}

/// The times of the rows of `sidecar` whose events the filter may tell apart.
pub(super) fn mixed_times(table: &TableState, sidecar: Sidecar, filter: &Predicate) -> Spans<i64> {
    if lacking_column(table, sidecar, filter).is_some() {
        return Spans::constant(true);
    }
    match (sidecar.timing().buckets(), sidecar.owner.own_predicate(filter).cuts_of(table.schema.time)) {
        (None, _) => Spans::constant(false),
        (Some(_), None) => Spans::constant(true),
        (Some(buckets), Some(cuts)) => cut_buckets(buckets, cuts),
    }
}

/// A column that the filter tests, and that `sidecar` does not keep apart.
fn lacking_column(table: &TableState, sidecar: Sidecar, filter: &Predicate) -> Option<ColumnId> {
    let is_its_time = |column| column == table.schema.time && sidecar.timing().has_time();
    sidecar.owner.own_predicate(filter).find_column(&|column| !is_its_time(column) && !sidecar.owner.has_column(column))
}

/// The buckets at the ends of the wholly deleted times that have no event at any other time.
fn emptied_times(table: &TableState, sidecar: Sidecar, filter: &Predicate) -> Spans<i64> {
    let deleted = wholly_deleted_times(table, filter);
    let left = table.seen.minus(&deleted);
    let Some(buckets) = sidecar.timing().buckets() else { return Spans::constant(left.is_empty()) };
    let starts = deleted.cuts().iter().map(|&cut| buckets.floor(cut));
    let is_emptied = |&start: &i64| left.and(&Spans::range(start, buckets.next(start))).is_empty();
    whole_buckets(buckets, starts.filter(is_emptied))
}

/// The times at which the filter takes every row, whatever its other columns hold.
pub(super) fn wholly_deleted_times(table: &TableState, filter: &Predicate) -> Spans<i64> {
    let time = table.schema.time;
    let alternatives = match filter {
        Predicate::Any(parts) => parts,
        other => std::slice::from_ref(other),
    };
    let of_each = alternatives.iter().filter_map(|alternative| alternative.as_codes_of(time));
    of_each.fold(Spans::constant(false), |all, times| all.or(&times))
}

fn refusal(table: &TableState, sidecar: Sidecar, filter: &Predicate, reachable_from: i64) -> Error {
    let schema = &table.schema;
    let obstacle = match lacking_column(table, sidecar, filter) {
        Some(column) => format!("it lacks column {:?}", schema.name_of(column)),
        None => {
            let grain = sidecar.timing().buckets().map(ToString::to_string).unwrap_or_default();
            format!("the filter cuts through its grain ({grain})")
        }
    };
    let by_time = match reachable_from {
        i64::MAX => String::new(),
        from => format!("add the filter {} >= '{}', or ", schema.def().time, Timestamp::from_micros(from)),
    };
    let by_dropping = if sidecar.timing().has_time() { "" } else { ", or drop it" };
    Error::Expired(format!(
        "cannot delete from {}: {obstacle}, and the raw rows to rebuild it from are gone; {by_time}filter only by its \
         dimensions and whole buckets{by_dropping}",
        sidecar.owner.describe(),
    ))
}
