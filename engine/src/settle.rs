//! Keeps the traces of a rollup right without the raw rows, before those are purged.
//!
//! Traces that overlap need the raw rows of their bucket. So a purge goes no further than every such rollup is *closed*:
//! before that time each of its groups is one untangled row, and the table takes no new rows. The time is a boundary of its
//! buckets. It is kept as the start of its [sealed copy](crate::seal), which is thus always empty.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::{Feed, StateFeed};
use furldb_merge::{Frame, State, Trace};

use crate::catalog::{HeldState, RollupPart, SourceId, whole_buckets};
use crate::draft::Draft;
use crate::error::Result;
use crate::fold::Folding;
use crate::produce::Producer;
use crate::storage::manifest::{Edit, Entry, TableState};

/// The most buckets that are closed at a time, which bounds the memory for their groups.
const MOST_BUCKETS: usize = 128;

impl TableState {
    /// The time before which `part`, which has traces, is closed.
    fn closed_before(&self, part: RollupPart) -> i64 {
        self.source(SourceId::Sealed(part.id)).complete_from
    }

    /// The time before which a new row could not be placed in its series.
    pub(crate) fn series_closed_before(&self) -> i64 {
        self.schema.series_parts().map(|part| self.closed_before(part)).max().unwrap_or(i64::MIN)
    }

    /// The time from which rollups with traces still need the raw rows.
    pub(crate) fn series_need_raw_from(&self) -> i64 {
        self.schema.series_parts().map(|part| self.closed_before(part)).min().unwrap_or(i64::MAX)
    }
}

/// The parts that hold up a purge and can be closed further now, each with the time to close it before.
pub(crate) fn due(table: &TableState, now: i64) -> impl Iterator<Item = (RollupPart<'_>, i64)> {
    table.schema.series_parts().filter_map(move |part| {
        let timing = &part.rollup.timing;
        let closed = table.closed_before(part);
        let horizon = table.horizon(SourceId::Raw, table.purge_time(SourceId::Raw, now));
        let open = || table.raw().iter().filter(|entry| entry.times.1 >= closed);
        let first = open().map(|entry| entry.times.0.max(closed)).min()?;
        let wanted = timing.floor(horizon).min(timing.ceil(table.end()));
        let furthest =
            (0..MOST_BUCKETS).fold(first, |time, _| if time < wanted { timing.ceil(time + 1) } else { time });
        let until = wanted.min(furthest);
        let is_covered = open().all(|entry| entry.times.0 >= until || entry.is_covered_by(part.id));
        (first < until && is_covered).then_some((part, until))
    })
}

/// Closes the parts that are [`due`].
pub(crate) fn close(producer: &Producer, draft: &mut Draft, now: i64) -> Result<()> {
    let table = draft.table().clone();
    for (part, until) in due(&table, now) {
        let groups = groups_of(
            producer,
            &table,
            part,
            &table.during(open_times(&table, part).minus(&Spans::starting_at(until))),
        )?;
        let keys = part.rollup.keys.len();
        let is_tangled = |row| {
            count_places(part, keys + 1).any(|place| groups.columns[place].get(row).is_some_and(|count| count < 0))
        };
        let stale = groups.filter(|row| groups.columns[keys].codes[row] > 1 || is_tangled(row));
        rebuild(producer, draft, part, &stale)?;
        draft.apply([Edit::CompleteFrom(table.id, SourceId::Sealed(part.id), until)])?;
    }
    Ok(())
}

/// Whether the table has gained a raw segment since `base`, at a time that `closed` has closed.
pub(crate) fn is_overtaken(base: &TableState, closed: &TableState, current: &TableState) -> bool {
    let mut gained = current.raw().iter().filter(|entry| base.source(SourceId::Raw).find(entry.id).is_none());
    gained.any(|entry| entry.times.0 < closed.series_closed_before())
}

/// Whether a new segment of `source` has a tangled trace.
pub(crate) fn has_tangles(table: &TableState, source: SourceId, entry: &Entry) -> bool {
    let mut traces = table.schema.part_of(source).into_iter().flat_map(RollupPart::traces);
    traces.any(|held| {
        let segment = entry.file.segment().ok();
        segment
            .and_then(|segment| segment.stats(held.columns[Trace::COUNT])?.bounds())
            .is_some_and(|(least, _)| least < 0)
    })
}

/// Makes the tangled rows of rollups again, so that queries need not read their raw rows.
pub(crate) fn untangle(producer: &Producer, draft: &mut Draft) -> Result<()> {
    let table = draft.table().clone();
    for part in table.schema.series_parts() {
        let is_negative = |held: &HeldState| Predicate::codes(held.columns[Trace::COUNT], Spans::range(i64::MIN, 0));
        let tangled =
            Predicate::all([Predicate::any(part.traces().map(is_negative)), table.during(open_times(&table, part))]);
        rebuild(producer, draft, part, &groups_of(producer, &table, part, &tangled)?)?;
    }
    Ok(())
}

/// The buckets of `part` that have all their raw rows.
fn open_times(table: &TableState, part: RollupPart) -> Spans<i64> {
    let whole_from = table.purged_before().max(table.source(SourceId::Sidecar(part.id)).complete_from);
    Spans::starting_at(table.closed_before(part).max(part.rollup.timing.ceil(whole_from)))
}

/// The places of the counts of the traces of `part`, if their columns follow each other from `first`.
fn count_places(part: RollupPart, first: usize) -> impl Iterator<Item = usize> {
    part.traces().scan(first, |next, held| {
        *next += held.columns.len();
        Some(*next - held.columns.len() + Trace::COUNT)
    })
}

/// The groups of the rows of `part` that pass `predicate`: their keys, the number of their rows, and their traces.
fn groups_of(producer: &Producer, table: &TableState, part: RollupPart, predicate: &Predicate) -> Result<Frame> {
    let count = StateFeed { state: State::Count, feed: Feed::Rows(Vec::new()), filter: Predicate::TRUE };
    let feeds: Vec<_> = [count].into_iter().chain(part.traces().map(HeldState::stored_feed)).collect();
    let check = || producer.check_open();
    let dense_bytes = producer.options.fold_bytes() / 2;
    let folding = Folding {
        predicate,
        use_indexes: true,
        keys: &part.rollup.keys,
        feeds: &feeds,
        memory: usize::MAX,
        dense_bytes,
        check: &check,
    };
    folding.run_through(table.source(SourceId::Sidecar(part.id)).segments.iter().map(Arc::as_ref), Ok)
}

/// Makes one untangled row of each of these `groups`, a bucket at a time. Its raw rows are first merged into one segment.
fn rebuild(producer: &Producer, draft: &mut Draft, part: RollupPart, groups: &Frame) -> Result<()> {
    let source = SourceId::Sidecar(part.id);
    let Some((time, dimensions)) = part.rollup.keys.split_last() else { return Ok(()) };
    let Some(buckets) = &time.buckets else { return Ok(()) };
    let starts = &groups.columns[dimensions.len()].codes;
    let mut rows: Vec<_> = (0..groups.rows as u32).collect();
    rows.sort_by_key(|&row| starts[row as usize]);
    for rows in rows.chunk_by(|&left, &right| starts[left as usize] == starts[right as usize]) {
        let table = draft.table().clone();
        let times = whole_buckets(buckets, [starts[rows[0] as usize]]);
        let mut conditions = vec![table.during(times.clone())];
        for ((key, column), values) in dimensions.iter().zip(&part.shape.columns).zip(&groups.columns) {
            conditions.push(Predicate::one_of(key.value.clone(), column.layout, values.take(rows))?);
        }
        let stale = Predicate::all(conditions);
        let raw = table.covered_by(part.id).filter(|entry| entry.touches(&times)).map(|entry| entry.rows_once());
        let raw = raw.collect::<Result<Vec<_>>>()?;
        let merged = producer.merge(&table.schema, SourceId::Raw, &raw, &stale, rows.len())?;
        let whole = producer.roll_up_at_once(&table.schema, part, &Vec::from_iter(&merged))?;
        draft.mark(source, |entry| producer.rows_within(entry, &stale, &times))?;
        draft.apply(whole.into_iter().map(|entry| entry.into_edit(table.id, source)))?;
    }
    Ok(())
}
