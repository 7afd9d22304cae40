//! What the time of a stored row stands for.

use furldb_codecs::calendar::Buckets;
use furldb_codecs::filter::Spans;

#[derive(Clone)]
pub(crate) enum Timing {
    /// One instant, as for raw rows and covering indexes.
    Instant,
    /// A bucket, by its start.
    Bucket(Buckets),
    /// All time: the row is of a rollup with no grain, and has no time column.
    Always,
}

impl Timing {
    pub fn buckets(&self) -> Option<&Buckets> {
        if let Self::Bucket(buckets) = self { Some(buckets) } else { None }
    }

    pub fn has_time(&self) -> bool {
        !matches!(self, Self::Always)
    }

    /// The usual length of time that a row stands for.
    pub fn typical_micros(&self) -> i64 {
        match self {
            Self::Instant => 1,
            Self::Bucket(buckets) => buckets.typical_micros(),
            Self::Always => i64::MAX,
        }
    }

    /// The start of the row that would hold `time`. An open end stays as it is.
    pub fn floor(&self, time: i64) -> i64 {
        match self {
            Self::Bucket(buckets) => buckets.floor(time),
            Self::Always if time != i64::MAX => i64::MIN,
            Self::Instant | Self::Always => time,
        }
    }

    /// The first time at or after `time` at which a row can start. An open end stays as it is.
    pub fn ceil(&self, time: i64) -> i64 {
        match self {
            Self::Bucket(buckets) => buckets.ceil(time),
            Self::Always if time != i64::MIN => i64::MAX,
            Self::Instant | Self::Always => time,
        }
    }
}

/// The times of the buckets that have these `starts`.
pub(crate) fn whole_buckets(buckets: &Buckets, starts: impl IntoIterator<Item = i64>) -> Spans<i64> {
    let mut starts: Vec<_> = starts.into_iter().collect();
    starts.sort_unstable();
    starts.dedup();
    Spans::from_cuts(false, starts.into_iter().flat_map(|start| [start, buckets.next(start)]))
}

/// The times of the buckets that have one of these `cuts` inside them, and not at their start.
pub(crate) fn cut_buckets(buckets: &Buckets, cuts: Vec<i64>) -> Spans<i64> {
    let inner = cuts.into_iter().filter(|&cut| buckets.floor(cut) != cut);
    whole_buckets(buckets, inner.map(|cut| buckets.floor(cut)))
}
