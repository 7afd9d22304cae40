//! How finely a query tells times apart, and so which buckets of a rollup can stand for their events.

use std::ops::Range;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{ColumnId, Expression};
use furldb_merge::fold::{GroupKey, StateFeed};

use crate::catalog::{Timing, cut_buckets};

/// All that some keys, filters and states make of the time column.
#[derive(Clone)]
pub(super) struct TimeUse {
    time: ColumnId,
    /// The buckets that keys are the starts of.
    groups: Vec<Buckets>,
    /// The buckets through which expressions read it.
    steps: Vec<Buckets>,
    /// The times at which a test of it changes its mind.
    cuts: Vec<i64>,
    /// Whether a test looks at it, if only to see that it is not NULL.
    is_tested: bool,
    /// Whether anything tells single times apart.
    is_exact: bool,
}

impl TimeUse {
    pub fn of(time: ColumnId) -> Self {
        Self { time, groups: Vec::new(), steps: Vec::new(), cuts: Vec::new(), is_tested: false, is_exact: false }
    }

    pub fn add_value(&mut self, value: &Expression) {
        self.is_exact |= !value.list_time_steps(self.time, &mut self.steps);
    }

    pub fn add_key(&mut self, key: &GroupKey) {
        match &key.buckets {
            Some(buckets) => self.groups.push(buckets.clone()),
            None => self.add_value(&key.value),
        }
    }

    pub fn add_predicate(&mut self, predicate: &Predicate) {
        predicate.for_each_test(&mut |tested, test| match &test.values {
            Values::Codes(times) if *tested == self.time => {
                self.cuts.extend(times.cuts());
                self.is_tested = true;
            }
            _ => self.add_value(tested),
        });
    }

    pub fn add_feed(&mut self, feed: &StateFeed) {
        feed.inputs().iter().for_each(|input| self.add_value(input));
        self.add_predicate(&feed.filter);
    }

    /// The buckets that those of a rollup must lie in; `None` if no bucket will do.
    pub fn finest(&self) -> Option<&Buckets> {
        self.groups.iter().chain(&self.steps).min_by_key(|buckets| buckets.typical_micros()).filter(|_| !self.is_exact)
    }

    /// Whether some rows of such a source may do.
    pub fn suits(&self, timing: &Timing) -> bool {
        let is_too_fine = self.finest().is_some_and(|finest| finest.typical_micros() < timing.typical_micros());
        match timing {
            Timing::Instant => true,
            Timing::Bucket(_) => !self.is_exact && !is_too_fine,
            Timing::Always => !self.is_exact && !is_too_fine && !self.is_tested,
        }
    }

    /// Whether it may tell apart the events of some buckets of such a source.
    pub fn may_cut(&self, timing: &Timing) -> bool {
        !self.steps.is_empty() || self.cuts.iter().any(|&cut| timing.floor(cut) != cut)
    }

    /// Those of the `whole` buckets that lie inside one of each of its own.
    pub fn nested(&self, buckets: &Buckets, mut whole: Vec<Range<i64>>) -> Vec<Range<i64>> {
        for outer in self.groups.iter().chain(&self.steps) {
            whole = whole.into_iter().flat_map(|range| buckets.nested_in(Some(outer), range)).collect();
        }
        whole
    }

    /// The times of those `nested` buckets within which no test changes its mind and no clock leaps.
    pub fn uncut(&self, buckets: &Buckets, nested: &[Range<i64>]) -> Spans<i64> {
        let times = Spans::from_cuts(false, nested.iter().flat_map(|range| [range.start, range.end]));
        let span = nested.first().zip(nested.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let leaps = self.steps.iter().flat_map(|steps| steps.leaps(span.clone()));
        let cuts: Vec<_> = self.cuts.iter().copied().chain(leaps).filter(|cut| times.contains(cut)).collect();
        if cuts.is_empty() { times } else { times.minus(&cut_buckets(buckets, cuts)) }
    }
}
