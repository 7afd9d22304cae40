//! What has expired. A *horizon* is the time from which a source holds all its rows; nothing before it is ever read.

use std::time::Duration;

use furldb_codecs::filter::Spans;

use crate::catalog::SourceId;
use crate::clock::{Clock, Retentions, slack};
use crate::storage::manifest::{Edit, TableState};
use crate::timestamp::micros_of;

const SECOND: i64 = 1_000_000;
/// What raw rows expire by where the buckets of the rollups are too long.
const STEPS: [i64; 4] = [3_600 * SECOND, 60 * SECOND, SECOND, 1_000];

/// How long raw rows may be listed past their retention. The rest of the [`slack`] is for the lag of purges.
pub(crate) fn raw_slack(retention: Duration) -> i64 {
    slack(micros_of(retention)) / 2
}

impl TableState {
    /// How long a source keeps rows. A covering index follows the raw rows, and a sealed copy its rollup.
    pub fn retention(&self, source: SourceId) -> Option<Duration> {
        match self.schema.part_of(source) {
            Some(_) if source.is_sealed() => None,
            Some(part) => part.rollup.retention,
            None => self.schema.def().retention,
        }
    }

    /// Where the clock alone puts a source's horizon. A rollup loses only whole buckets.
    pub fn horizon_by_clock(&self, source: SourceId, now: i64) -> i64 {
        match (self.schema.part_of(source), self.retention(source)) {
            (None, _) if !self.schema.def().keep_raw => i64::MAX,
            (_, None) => i64::MIN,
            (Some(part), Some(retention)) => part.rollup.timing.floor(now.saturating_sub(micros_of(retention))),
            (None, Some(retention)) => {
                self.round_raw_cut(now.saturating_sub(micros_of(retention)), raw_slack(retention))
            }
        }
    }

    /// Raw rows go by the buckets of the finest rollup, so that the two meet, unless that keeps them more than `slack`
    /// too long. They then go by round times, so that a filter which an error names stays good for a while.
    fn round_raw_cut(&self, cut: i64, slack: i64) -> i64 {
        let timings = self.schema.rollups().map(|rollup| &rollup.timing);
        let Some(finest) = timings.min_by_key(|timing| timing.typical_micros()) else { return cut };
        let start = finest.floor(cut);
        if cut.saturating_sub(start) <= slack {
            return start;
        }
        let step = STEPS.into_iter().find(|&step| step <= slack).unwrap_or(1);
        cut.saturating_sub(cut.rem_euclid(step))
    }

    /// The latest of what the clock says, what a cap has given up and what has been purged.
    pub fn horizon(&self, source: SourceId, now: i64) -> i64 {
        let leader = match source {
            SourceId::Sealed(id) => SourceId::Sidecar(id),
            SourceId::Sidecar(_) if self.schema.part_of(source).is_none() => SourceId::Raw,
            _ => source,
        };
        let purged_before = self.source(source).complete_from.max(self.source(leader).complete_from);
        let capped_before = if source.is_sealed() { i64::MIN } else { self.source(leader).capped_before };
        self.horizon_by_clock(source, now).max(purged_before).max(capped_before)
    }

    /// The time before which the rows of `source` may be destroyed now.
    pub fn purge_horizon(&self, source: SourceId, now: i64) -> i64 {
        let horizon = self.horizon(source, self.purge_time(source, now));
        if source == SourceId::Raw { horizon.min(self.series_need_raw_from()) } else { horizon }
    }

    /// The sources that queries read.
    pub fn readable_sources(&self) -> impl Iterator<Item = SourceId> {
        self.sources().map(|(source, _)| source).filter(|source| !source.is_sealed())
    }

    /// The time before which nothing at all is kept.
    pub fn earliest_horizon(&self, now: i64) -> i64 {
        self.readable_sources().map(|source| self.horizon(source, now)).min().unwrap_or(i64::MIN)
    }

    /// The time from which the raw rows are all that was ever committed, by the clock that purges go by: `i64::MIN` if
    /// none has expired.
    pub fn raw_is_whole_from(&self, now: i64) -> i64 {
        let horizon = self.steady_horizon(SourceId::Raw, now);
        match self.times {
            Some(_) if !self.schema.def().keep_raw => self.end(),
            Some((earliest, _)) if earliest < horizon => horizon,
            _ => i64::MIN,
        }
    }

    /// The first time after all its rows.
    pub fn end(&self) -> i64 {
        self.times.map_or(i64::MIN, |(_, latest)| latest.saturating_add(1))
    }

    /// From the earliest time ever committed to the latest.
    pub fn extent(&self) -> Spans<i64> {
        self.times.map_or(Spans::constant(false), |(earliest, _)| Spans::range(earliest, self.end()))
    }

    /// `None` if nothing expires.
    pub fn retentions(&self) -> Option<Retentions> {
        let kept = || self.sources().filter_map(|(source, _)| self.retention(source)).map(micros_of);
        Some(Retentions { shortest: kept().min()?, longest: kept().max()? })
    }

    /// What it knows of the clock once that has read `now`. Where nothing expires, nothing is a leap.
    pub fn clock_at(&self, now: i64) -> Clock {
        match self.retentions() {
            Some(retentions) => self.clock.advanced(now, retentions),
            None => Clock::trusted_at(now),
        }
    }

    /// The edits that make `clock` what it knows.
    pub fn edits_for(&self, clock: Clock) -> Vec<Edit> {
        let mut edits = Vec::new();
        if clock.latest != self.clock.latest {
            edits.push(Edit::Clock(self.id, clock.latest));
        }
        if clock.marks != self.clock.marks {
            edits.push(Edit::Marks(self.id, clock.marks));
        }
        if clock.leaps != self.clock.leaps {
            edits.push(Edit::Leaps(self.id, clock.leaps));
        }
        edits
    }

    /// How long the rows of `source` outlast their retention, so that every row which has not expired can be checked
    /// against all that it might repeat.
    fn key_window(&self, source: SourceId) -> i64 {
        match &self.schema.def().event_key {
            Some(key) if source == SourceId::Raw => micros_of(key.window),
            _ => 0,
        }
    }

    /// How long after a leap `source` believes it. `None` if its rows never expire.
    fn wait_after_leap(&self, source: SourceId) -> Option<i64> {
        self.retention(source).map(|retention| micros_of(retention).saturating_add(self.key_window(source)))
    }

    /// The time that anything which destroys rows of `source` goes by.
    pub fn purge_clock(&self, source: SourceId, now: i64) -> i64 {
        let Some(wait) = self.wait_after_leap(source) else { return now };
        let clock = self.clock_at(now);
        clock.without_leaps(clock.marks.settled, now, wait)
    }

    /// Whether the clock has leapt less than the shortest retention ago.
    pub fn purge_is_held(&self, now: i64) -> bool {
        self.retentions().is_some_and(|kept| self.clock_at(now).without_leaps(now, now, kept.shortest) < now)
    }

    /// Whether a segment will be purged whole as soon as `now` has settled.
    pub fn awaits_purge(&self, now: i64) -> bool {
        let clock = self.clock_at(now);
        self.sources().any(|(id, source)| {
            let Some(wait) = self.wait_after_leap(id) else { return false };
            let horizon = self.horizon(id, clock.without_leaps(now, now, wait).saturating_sub(self.key_window(id)));
            let mut expired = source.segments.iter().filter(|entry| entry.times.1 < horizon);
            expired.any(|entry| id != SourceId::Raw || self.is_covered(entry))
        })
    }

    /// The time before which a new row is too old for everything. While a step of the clock is in doubt, this leaves
    /// out the rows that would be seen again if it were undone.
    pub fn too_old_before(&self, now: i64) -> i64 {
        let usual_lag = self.retentions().map_or(0, |kept| slack(kept.shortest));
        let horizon = |source| match self.purge_clock(source, now) {
            steady if now.saturating_sub(steady) > usual_lag => self.horizon(source, steady),
            _ => self.horizon(source, now),
        };
        self.readable_sources().map(horizon).min().unwrap_or(i64::MIN)
    }

    /// The horizon by the clock that purges go by. Rows before it never come back, and those after it may.
    pub fn steady_horizon(&self, source: SourceId, now: i64) -> i64 {
        self.horizon(source, self.purge_clock(source, now))
    }

    /// The time whose horizon a purge of `source` takes.
    pub fn purge_time(&self, source: SourceId, now: i64) -> i64 {
        self.purge_clock(source, now).saturating_sub(self.key_window(source))
    }

    /// From when a source is complete once its rows before `horizon` are destroyed. It cannot lose rows that the table
    /// has never had, so a clock that is ahead closes no time to new ones.
    pub fn complete_after_purge(&self, source: SourceId, horizon: i64) -> i64 {
        horizon.min(self.ceil(source, self.end())).max(self.source(source).complete_from)
    }
}
