//! Takes the selected rows out of the raw segments, and their events out of each sidecar.

use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::GroupKey;

use super::method::Method;
use super::selection::Selection;
use crate::catalog::{Sidecar, SourceId, whole_buckets};
use crate::draft::Draft;
use crate::error::Result;
use crate::fold::Folding;
use crate::produce::Producer;
use crate::seal;
use crate::storage::manifest::{Edit, Entry, TableState};

/// `methods` has one for each sidecar, in their order. Returns the raw rows that go, less those that had expired.
pub(super) fn erase(
    producer: &Producer,
    draft: &mut Draft,
    selection: &Selection,
    methods: &[Method],
    now: i64,
) -> Result<u64> {
    let table = &selection.table;
    let taken = taken_rows(selection);
    draft.mark(SourceId::Raw, |entry| Ok(selection.rows_of(entry)))?;

    for (sidecar, method) in table.schema.sidecars().zip(methods) {
        let source = sidecar.source();
        let emptied = table.during(method.emptied.clone());
        let stale = groups_of(producer, table, sidecar, &taken, &method.rebuilt)?;
        let rebuilt = if stale == Predicate::FALSE {
            Vec::new()
        } else {
            seal::rebuild(producer, draft.table(), sidecar, &stale)?
        };
        let mut remove = |source, others: Predicate| {
            let times = others.possible_codes(table.schema.time);
            draft.mark(source, |entry| Ok(selection.rows_of(entry) | producer.rows_within(entry, &others, &times)?))
        };
        remove(source, Predicate::any([emptied.clone(), stale]))?;
        remove(SourceId::Sealed(sidecar.id), emptied)?;
        draft.apply(rebuilt.into_iter().map(|entry| entry.into_edit(table.id, source)))?;

        // What has expired was not looked at, and must not come back if the retention grows.
        let complete_from = table.complete_after_purge(source, table.steady_horizon(source, now));
        draft.apply([Edit::CompleteFrom(table.id, source, complete_from)])?;
    }
    count_from(producer, table, &taken, table.horizon(SourceId::Raw, now))
}

/// Marks as deleted the rows that a source has at these `times`.
pub(super) fn mark_times(producer: &Producer, draft: &mut Draft, source: SourceId, times: Spans<i64>) -> Result<()> {
    let predicate = draft.table().during(times.clone());
    draft.mark(source, |entry| producer.rows_within(entry, &predicate, &times))
}

/// The raw segments that lose rows, each as if it had no others.
fn taken_rows(selection: &Selection) -> Vec<Entry> {
    let mut taken = Vec::new();
    for entry in selection.table.raw() {
        let rows = selection.rows_of(entry);
        if !rows.is_empty() {
            taken.push(entry.only(&rows));
        }
    }
    taken
}

/// How many rows of the `raw` segments have a time from `start` on.
fn count_from(producer: &Producer, table: &TableState, raw: &[Entry], start: i64) -> Result<u64> {
    let later = table.during(Spans::starting_at(start));
    let count = |entry: &Entry| {
        if entry.times.0 >= start { Ok(entry.live_rows()) } else { Ok(producer.rows_passing(entry, &later)?.len()) }
    };
    raw.iter().map(count).sum()
}

/// A condition on the keys of `sidecar` that holds for every group with one of the `taken` rows at these `times`. It
/// may hold for more groups; as it is true of all or none of a group's rows, rebuilding those is harmless.
fn groups_of(
    producer: &Producer,
    table: &TableState,
    sidecar: Sidecar,
    taken: &[Entry],
    times: &Spans<i64>,
) -> Result<Predicate> {
    let held: Vec<_> = taken.iter().filter(|entry| entry.is_covered_by(sidecar.id) && entry.touches(times)).collect();
    if held.is_empty() {
        return Ok(Predicate::FALSE);
    }
    let time = table.schema.time;
    let mut conditions = Vec::new();
    for &at in &sidecar.shape.order {
        let column = &sidecar.shape.columns[at];
        let key = sidecar.part.map_or_else(|| GroupKey::of(column.id), |part| part.rollup.keys[at].clone());
        let distinct = Folding {
            predicate: &table.during(times.clone()),
            use_indexes: true,
            keys: std::slice::from_ref(&key),
            feeds: &[],
            memory: usize::MAX,
            dense_bytes: 1 << 24,
            check: &|| producer.check_open(),
        };
        let values = distinct.run_through(held.iter().copied(), Ok)?.columns.swap_remove(0);
        conditions.push(match (&key.buckets, values.bounds()) {
            (Some(buckets), _) => Predicate::codes(time, whole_buckets(buckets, values.codes)),
            (None, Some((first, last))) if column.id == time => Predicate::codes(time, Spans::range(first, last + 1)),
            (None, _) => Predicate::one_of(key.value, column.layout, values)?,
        });
    }
    Ok(Predicate::all(conditions))
}
