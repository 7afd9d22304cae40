//! What has expired. A *horizon* is the time from which a source holds all its rows; nothing before it is ever read.

use std::time::Duration;

use furldb_codecs::filter::Spans;

use crate::storage::manifest::{Edit, SourceId, TableState};
use crate::timestamp::micros_of;

impl TableState {
    /// How long a source keeps rows. A covering index follows the raw rows.
    pub fn retention(&self, source: SourceId) -> Option<Duration> {
        match source.and_then(|id| self.schema.sidecar(id)) {
            Some(rollup) if rollup.folds => rollup.retention,
            _ => self.schema.def().retention,
        }
    }

    /// The later of what the clock says and what has been purged. Only whole buckets expire: a rollup's own, and for
    /// raw rows those of the finest rollup.
    pub fn horizon(&self, source: SourceId, now: i64) -> i64 {
        let cut = self.retention(source).map(|retention| now.saturating_sub(micros_of(retention)));
        let by_clock = match (source.and_then(|id| self.schema.sidecar(id)), cut) {
            (Some(index), _) if !index.folds => self.horizon(None, now),
            (None, _) if !self.schema.def().keep_raw => i64::MAX,
            (_, None) => i64::MIN,
            (Some(rollup), Some(cut)) => rollup.buckets.as_ref().map_or(cut, |buckets| buckets.floor(cut)),
            (None, Some(cut)) => {
                let buckets = self.schema.sidecars.iter().filter_map(|sidecar| sidecar.buckets.as_ref());
                buckets.min_by_key(|buckets| buckets.typical_micros()).map_or(cut, |finest| finest.floor(cut))
            }
        };
        by_clock.max(self.source(source).complete_from)
    }

    /// The time before which nothing at all is kept.
    pub fn earliest_horizon(&self, now: i64) -> i64 {
        self.sources().map(|(source, _)| self.horizon(source, now)).min().unwrap_or(i64::MIN)
    }

    /// The time from which the raw rows are all that was ever committed: `i64::MIN` if none has expired.
    pub fn raw_is_whole_from(&self, now: i64) -> i64 {
        let horizon = self.horizon(None, now);
        match self.times {
            Some((_, latest)) if !self.schema.def().keep_raw => latest + 1,
            Some((earliest, _)) if earliest < horizon => horizon,
            _ => i64::MIN,
        }
    }

    /// From the earliest time ever committed to the latest.
    pub fn extent(&self) -> Spans<i64> {
        self.times.map_or(Spans::constant(false), |(earliest, latest)| Spans::range(earliest, latest.saturating_add(1)))
    }

    pub fn shortest_retention(&self) -> Option<i64> {
        self.sources().filter_map(|(source, _)| self.retention(source)).min().map(micros_of)
    }

    /// Whether the clock has leapt ahead by more than a retention since it was last believed.
    pub fn clock_has_jumped(&self, now: i64) -> bool {
        self.shortest_retention().is_some_and(|retention| now.saturating_sub(self.trusted_clock) > retention)
    }

    /// The time that anything which destroys rows goes by.
    pub fn purge_clock(&self, now: i64) -> i64 {
        if self.clock_has_jumped(now) { self.trusted_clock } else { now }
    }

    /// The time before which a source's rows may be destroyed. Raw rows outlast their retention by the window of an
    /// event key, so that every row which has not expired can be checked against all that it might repeat.
    pub fn purge_horizon(&self, source: SourceId, now: i64) -> i64 {
        let key = self.schema.def().event_key.as_ref().filter(|_| source.is_none());
        self.horizon(source, self.purge_clock(now).saturating_sub(key.map_or(0, |key| micros_of(key.window))))
    }

    /// The edit that records a believable reading of the clock, for a table that has a use for it.
    pub fn clock_edit(&self, now: i64) -> Option<Edit> {
        let is_news = self.shortest_retention().is_some() && now > self.trusted_clock && !self.clock_has_jumped(now);
        is_news.then_some(Edit::Clock(self.id, now))
    }
}
