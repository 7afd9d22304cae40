//! What to tell the user of a table that a clock which was ahead has purged past the present.

use std::fmt;

use furldb_codecs::filter::Spans;

use crate::catalog::{RollupPart, SourceId};
use crate::storage::manifest::TableState;
use crate::stretches::NEAR;
use crate::timestamp::Timestamp;

/// The delete that makes every source complete from the present again.
#[derive(Clone)]
pub(crate) struct WayOut {
    delete_from: i64,
    /// The rollups that would refuse it, because one of their rows holds purged events from both sides of that time.
    obstacles: Vec<String>,
}

impl WayOut {
    pub fn by_deleting_from(table: &TableState, time: i64) -> Self {
        let raw_from = if table.schema.def().keep_raw { table.purged_before() } else { i64::MAX };
        let has_rows = |start, end| !table.seen.and(&Spans::range(start, end)).is_empty();
        let refuses = |part: &RollupPart| {
            let start = part.rollup.timing.floor(time);
            let end = part.rollup.timing.ceil(time);
            let is_held = table.source(SourceId::Sidecar(part.id)).complete_from <= start;
            is_held && has_rows(start, time) && has_rows(time, end.min(raw_from))
        };
        let mut obstacles: Vec<_> =
            table.schema.rollup_parts().filter(refuses).map(|part| format!("rollup {:?}", part.rollup.name)).collect();
        obstacles.dedup();
        Self { delete_from: time, obstacles }
    }

    /// `Some` if a source that queries rely on is complete only from well after `now`.
    pub fn if_purged_ahead(table: &TableState, now: i64) -> Option<Self> {
        let is_ahead = |source| table.source(source).complete_from > table.ceil(source, now.saturating_add(NEAR));
        let is_purged_ahead = if table.schema.def().keep_raw {
            is_ahead(SourceId::Raw)
        } else {
            table.schema.rollup_parts().any(|part| is_ahead(SourceId::Sidecar(part.id)))
        };
        is_purged_ahead.then(|| Self::by_deleting_from(table, now))
    }
}

impl fmt::Display for WayOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Timestamp::from_micros(self.delete_from);
        write!(
            f,
            "correct the clock or, if it is right now, delete every row with a time >= '{time}', which opens the table \
             again"
        )?;
        if !self.obstacles.is_empty() {
            let obstacles = self.obstacles.join(" and ");
            write!(f, "; {obstacles} cannot tell those rows from earlier ones and must be dropped first, ")?;
            f.write_str("unless you go on in a new table")?;
        }
        Ok(())
    }
}
