//! The times for which a table can no longer take rows, though they are inside its retention.

use std::fmt;

use furldb_codecs::filter::Spans;

use crate::catalog::SourceId;
use crate::storage::manifest::TableState;
use crate::timestamp::{Timestamp, micros_of};
use crate::way_out::WayOut;

/// A row with one of these times is rejected, where it would be lost or counted twice in silence.
#[derive(Clone, Default)]
pub(crate) struct ClosedTimes(Vec<(Spans<i64>, Reason)>);

#[derive(Clone)]
pub(crate) enum Reason {
    /// What it might repeat has been purged. Rows from this time on can be checked.
    Unchecked { safe_from: i64 },
    /// The same for a row of the present, since a clock that was ahead has purged those of the last window.
    UncheckedAhead { safe_from: i64 },
    /// A rollup follows its series, whose raw rows before `until` are gone.
    Unplaced { until: i64 },
    /// A clock that was ahead has purged up to `until`.
    PurgedAhead { until: i64, way_out: WayOut },
    /// A shorter retention has purged up to `until`.
    Purged { until: i64 },
}

impl ClosedTimes {
    pub fn of(table: &TableState, now: i64) -> Self {
        let mut closed = Vec::new();
        let kept_from = table.earliest_horizon(now);
        if table.schema.def().keep_raw {
            let from = table.horizon_by_clock(SourceId::Raw, now);
            let until = table.purged_before();
            // Rows that a rollup still counts are taken, unless no new row at all would be listed.
            closed.push(if until > now {
                (
                    Spans::range(from, until),
                    Reason::PurgedAhead { until, way_out: WayOut::by_deleting_from(table, now) },
                )
            } else {
                (Spans::range(from, kept_from), Reason::Purged { until: kept_from })
            });
        } else if kept_from > now {
            let from = table.readable_sources().map(|source| table.horizon_by_clock(source, now)).min();
            let open_from = table.schema.rollups().map(|rollup| rollup.timing.floor(now)).min().unwrap_or(now);
            closed.push((
                Spans::range(from.unwrap_or(now), kept_from),
                Reason::PurgedAhead { until: kept_from, way_out: WayOut::by_deleting_from(table, open_from) },
            ));
        }
        let unchecked = table.unchecked_times(now);
        if let Some((_, last)) = unchecked.ranges().next() {
            let safe_from = last.saturating_add(1);
            let reason =
                if safe_from > now { Reason::UncheckedAhead { safe_from } } else { Reason::Unchecked { safe_from } };
            closed.push((unchecked.clone(), reason));
        }
        closed.push((table.unplaced_times(now), Reason::Unplaced { until: table.series_closed_before() }));
        closed.retain(|(times, _)| !times.is_empty());
        Self(closed)
    }

    pub fn reason(&self, time: i64) -> Option<&Reason> {
        self.0.iter().find(|(times, _)| times.contains(&time)).map(|(_, reason)| reason)
    }

    /// Whether any time from `first` to `last` is closed.
    pub fn touch(&self, first: i64, last: i64) -> bool {
        self.0.iter().any(|(times, _)| times.covers(first, last) != Some(false))
    }
}

impl TableState {
    /// The times of rows that something would keep, and that could no longer be placed in their series.
    pub(crate) fn unplaced_times(&self, now: i64) -> Spans<i64> {
        match self.series_closed_before() {
            i64::MIN => Spans::constant(false),
            closed => Spans::range(self.too_old_before(now), closed),
        }
    }

    /// The times of rows that a rollup would count, and that could repeat the event key of a row that has been purged.
    pub(crate) fn unchecked_times(&self, now: i64) -> Spans<i64> {
        let purged_before = self.purged_before();
        match (&self.schema.def().event_key, self.times) {
            (Some(key), Some((earliest, _))) if earliest < purged_before => {
                let window = micros_of(key.window);
                let from = earliest.saturating_sub(window).max(self.too_old_before(now));
                Spans::range(from, purged_before.min(self.end()).saturating_add(window))
            }
            _ => Spans::constant(false),
        }
    }
}

/// What follows the row's time in a message.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Timestamp::from_micros;
        match *self {
            Self::Unchecked { safe_from } => write!(
                f,
                "may repeat an event whose raw row has expired; leave out rows from before {}, or load old rows \
                 before giving the table a retention",
                time(safe_from)
            ),
            Self::UncheckedAhead { safe_from } => write!(
                f,
                "may repeat an event whose raw row was purged by a later clock; the table takes rows dated from {} on, \
                 so write earlier ones to a new table",
                time(safe_from)
            ),
            Self::Unplaced { until } => write!(
                f,
                "cannot be placed in its series, because the raw rows around it have expired; leave out rows from before {}, \
                 or load old rows before giving the table a retention",
                time(until)
            ),
            Self::PurgedAhead { until, ref way_out } => {
                write!(f, "is before {}, up to which the table was purged by a later clock; {way_out}", time(until))
            }
            Self::Purged { until } => write!(
                f,
                "is before {}, up to which the table was purged under a cap, a shorter retention or a later clock; leave \
                 such rows out, or load them into a new table",
                time(until)
            ),
        }
    }
}
