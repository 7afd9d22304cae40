//! Notices that a delete has taken a table's latest rows.
//!
//! Rows that a wrong clock has dated years ahead hold up more than themselves: a source that never had them, or has
//! purged them, is complete only after them. Once they are deleted, every source is complete from where the rows end.

use furldb_codecs::filter::{Predicate, Spans};

use super::erase::mark_times;
use super::method::wholly_deleted_times;
use crate::clock::Clock;
use crate::draft::Draft;
use crate::error::Result;
use crate::produce::Producer;
use crate::storage::manifest::Edit;
use crate::{seal, stretches};

/// Moves the table's end back, if that is known to have moved now that the rows which pass `filter` are marked.
pub(super) fn truncate(producer: &Producer, draft: &mut Draft, filter: &Predicate, now: i64) -> Result<()> {
    let table = draft.table().clone();
    let left = stretches::occupied(&table, now)?.minus(&wholly_deleted_times(&table, filter));
    let end = left.ranges().last().map_or(i64::MIN, |(_, latest)| latest.saturating_add(1));
    if end >= table.end() {
        return Ok(());
    }
    // Expired rows were not looked at, and they would count again.
    for (source, _) in table.sources() {
        mark_times(producer, draft, source, Spans::range(table.ceil(source, end), i64::MAX))?;
    }
    draft.apply([Edit::Truncate(table.id, end)])?;
    if table.clock.latest > now {
        draft.apply(table.edits_for(Clock::trusted_at(now)))?;
    }
    // If a later clock has purged past the new end, the bucket of that end is the cut one again.
    draft.apply(seal::make_missing(producer, draft.table(), now)?)
}
