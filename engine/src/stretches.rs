//! Tells apart the stretches of time that have rows, so that a row dated far ahead does not make the years before it
//! count as having any.

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{ScanPlan, Scanner};

use crate::catalog::SourceId;
use crate::error::Result;
use crate::storage::manifest::{Entry, TableState};

/// Rows that are no further ahead of the clock than this are not told apart from the others.
pub(crate) const NEAR: i64 = 3_600_000_000;

/// The first and last time of each stretch of a new segment's rows. They are read only if a wrong clock may have dated
/// some.
pub(crate) fn of_segment(table: &TableState, raw: &Entry, now: i64) -> Result<Vec<(i64, i64)>> {
    let (first, last) = raw.times;
    let spans_leap = table.clock.leaps.iter().any(|leap| first < leap.to && leap.to <= last);
    let trusted_until = match table.clock.leaps.last() {
        Some(leap) if spans_leap => leap.from.min(now),
        _ => now,
    };
    if last.saturating_sub(trusted_until.max(first)) <= NEAR {
        return Ok(vec![raw.times]);
    }
    read(table, [raw], &Predicate::TRUE, trusted_until)
}

/// The times that the table has [seen](TableState::seen), less those ahead of the clock that are shown to have no rows.
pub(crate) fn occupied(table: &TableState, now: i64) -> Result<Spans<i64>> {
    let Some(witness) = witness(table, now).filter(|_| table.end() > now) else { return Ok(table.seen.clone()) };
    let timing = table.schema.timing_of(witness);
    let from = timing.ceil(now);
    let mut empty = Spans::range(from, i64::MAX);
    // The raw segments stand in for what a rollup does not hold yet.
    let stand_ins = if witness == SourceId::Raw { &[] } else { table.raw() };
    let entries = table.source(witness).segments.iter().chain(stand_ins).filter(|entry| entry.touches(&empty));
    for (first, last) in read(table, entries.map(|entry| &**entry), &table.during(empty.clone()), from)? {
        empty = empty.minus(&Spans::range(timing.floor(first), timing.ceil(last.saturating_add(1))));
    }
    Ok(table.seen.minus(&empty))
}

/// The finest source that has every row from `now` on, with its time.
fn witness(table: &TableState, now: i64) -> Option<SourceId> {
    let raw = table.schema.def().keep_raw.then_some(SourceId::Raw);
    let parts = table.schema.rollup_parts();
    let rollups = parts.filter(|part| part.rollup.timing.has_time() && part.rollup.filter == Predicate::TRUE);
    let sources = raw.into_iter().chain(rollups.map(|part| SourceId::Sidecar(part.id)));
    let whole = sources.filter(|&id| table.source(id).complete_from <= now && table.source(id).lacks.is_empty());
    whole.min_by_key(|&id| table.schema.timing_of(id).typical_micros())
}

/// The stretches of the rows that pass `only`: one for those that are trusted, and the others by how many binary digits
/// their hours ahead have.
fn read<'a>(
    table: &TableState,
    entries: impl IntoIterator<Item = &'a Entry>,
    only: &Predicate,
    trusted_until: i64,
) -> Result<Vec<(i64, i64)>> {
    let mut stretches: [Option<(i64, i64)>; 64] = [None; 64];
    let mut scanner = Scanner::default();
    for entry in entries {
        let mut plan = ScanPlan::new(entry.rows_once()?, only, false)?;
        let lane = plan.output(&table.schema.time.into())?;
        for block in plan.blocks() {
            let rows = scanner.read(&plan, block)?;
            for &time in scanner.lanes()[lane].codes().iter().take(rows) {
                let hours_ahead = time.saturating_sub(trusted_until).max(0) / NEAR;
                let digits = (i64::BITS - hours_ahead.leading_zeros()) as usize;
                let (first, last) = stretches[digits].get_or_insert((time, time));
                *first = time.min(*first);
                *last = time.max(*last);
            }
        }
    }
    Ok(stretches.into_iter().flatten().collect())
}
