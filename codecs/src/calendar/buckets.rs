//! A grain in a zone.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::grain::{Cuts, Grid};
use super::zone::{Period, REACH, Zone};
use super::{FAR, Grain, HOUR, is_open};

/// A grain in a time zone: it cuts all of time into buckets, each from one boundary up to the next.
///
/// Buckets hold the same times as the groups of PostgreSQL's `date_trunc(unit, time, zone)`, and are named by their
/// first moment. Where a zone changes its offset:
///
/// - Spans of up to an hour follow the offset in force, so the two passes through a repeated hour are separate
///   buckets. A change that is not a whole number of spans ends the bucket. PostgreSQL names the short bucket after
///   such a change by a time before the change.
/// - Longer buckets start when the clock leaves the earlier ones for good, so a day can have 23 or 25 hours. A day
///   with no midnight starts at the change. If the clock is set back to midnight, the day starts at the first
///   midnight; PostgreSQL names it by the second. If the clock is set back across midnight, the day starts at the
///   second, and the moments after the first stay in the day before; PostgreSQL moves them to the day after.
///
/// Serializing records the zone's rules, so a deserialized value cuts time as it did when it was made, whatever a later
/// database says. Equality looks only at the grain and the zone's name; [`Self::nested_in`] looks at the rules.
#[derive(Clone)]
pub struct Buckets {
    grain: Grain,
    zone: Option<Arc<Zone>>,
}

impl Buckets {
    /// Buckets in the zone with an IANA name in any letter case, or in UTC.
    pub fn new(grain: Grain, zone: Option<&str>) -> Result<Self> {
        let zone = zone.filter(|name| !name.eq_ignore_ascii_case("UTC")).map(Zone::bundled).transpose()?;
        Ok(Self { grain: grain.check()?, zone: zone.map(Arc::new) })
    }

    /// Buckets that cut time by [recorded rules](Self::zone_rules), whatever a later zone database says.
    pub fn with_rules(grain: Grain, zone: Option<(String, Vec<u8>)>) -> Result<Self> {
        let zone = zone.map(|(name, tzif)| Zone::recorded(name, tzif)).transpose()?;
        Ok(Self { grain: grain.check()?, zone: zone.map(Arc::new) })
    }

    /// The zone's name and its rules as TZif (RFC 9636), or `None` for UTC.
    pub fn zone_rules(&self) -> Option<(&str, &[u8])> {
        self.zone.as_ref().map(|zone| (&*zone.name, &*zone.tzif))
    }

    /// The length of the buckets.
    #[inline]
    pub fn grain(&self) -> Grain {
        self.grain
    }

    /// The zone's name as IANA spells it, or `None` for UTC.
    pub fn zone(&self) -> Option<&str> {
        self.zone.as_ref().map(|zone| &*zone.name)
    }

    /// The last boundary at or before a time.
    #[inline]
    pub fn floor(&self, time: i64) -> i64 {
        self.around(time).start
    }

    /// The first boundary at or after a time.
    #[inline]
    pub fn ceil(&self, time: i64) -> i64 {
        let bucket = self.around(time);
        if bucket.start == time { time } else { bucket.end }
    }

    /// The first boundary after a time.
    #[inline]
    pub fn next(&self, time: i64) -> i64 {
        self.around(time).end
    }

    /// One boundary and the length of every bucket, for fixed spans, days and weeks in UTC.
    #[inline]
    pub fn uniform(&self) -> Option<(i64, i64)> {
        match (self.grain.cuts(), &self.zone) {
            (Cuts::Grid(grid), None) => Some((grid.origin, grid.step)),
            _ => None,
        }
    }

    /// The mean length of a bucket.
    pub fn typical_micros(&self) -> i64 {
        self.grain.cuts().mean_micros()
    }

    /// The bucket that holds a time. An open end gives an empty range.
    #[inline]
    pub(crate) fn around(&self, time: i64) -> Range<i64> {
        match (self.grain.cuts(), &self.zone) {
            _ if is_open(time) => time..time,
            (cuts, None) => cuts.around(time),
            (Cuts::Grid(grid), Some(zone)) if !self.follows_clock() => around_by_offset(zone, grid, time),
            (cuts, Some(zone)) => around_by_clock(zone, cuts, time),
        }
    }

    /// How far the zone's clock is ahead of UTC at a time, and the times around it for which that holds.
    pub(crate) fn offset_around(&self, time: i64) -> (i64, Range<i64>) {
        match &self.zone {
            _ if is_open(time) => (0, time..time),
            Some(zone) => {
                let period = zone.period_at(time);
                (period.offset, period.start.max(-FAR)..period.end.min(FAR))
            }
            None => (0, -FAR..FAR),
        }
    }

    /// The changes of offset within `times` at which the zone's clock leaps from one span of the grain into another.
    /// Between these and the boundaries of the buckets, the clock shows one and the same day, hour or the like.
    pub fn leaps(&self, times: Range<i64>) -> Vec<i64> {
        let span_shown = |time: i64| self.grain.cuts().around(time + self.offset_around(time).0).start;
        let next_change =
            |&time: &i64| Some(self.offset_around(time).1.end).filter(|&end| end > time && end < times.end);
        let changes = std::iter::successors(next_change(&times.start), next_change);
        changes.filter(|&change| !is_open(change) && span_shown(change - 1) != span_shown(change)).collect()
    }

    /// Whether these are zoned buckets that stretch and shrink when the offset changes.
    pub(super) fn follows_clock(&self) -> bool {
        self.zone.is_some() && self.typical_micros() > HOUR
    }

    pub(super) fn same_rules(&self, other: &Self) -> bool {
        self.zone.as_ref().map(|zone| &zone.tzif) == other.zone.as_ref().map(|zone| &zone.tzif)
    }

    /// The times near `time` in which the boundaries are just the grain's cuts, moved by one offset.
    /// Close to a change of offset, `time` itself may lie outside.
    pub(super) fn steady_near(&self, time: i64) -> Period {
        let period = self.zone.as_ref().map_or(Period::UTC, |zone| zone.period_at(time));
        let margin = if self.follows_clock() { REACH } else { 0 };
        Period { start: period.start + margin, end: period.end - margin, ..period }
    }
}

fn around_by_offset(zone: &Zone, grid: Grid, time: i64) -> Range<i64> {
    let period = zone.period_at(time);
    let Range { start, end } = grid.in_utc(period.offset).around(time);
    let shifted_at = |time| (zone.offset_at(time) - period.offset) % grid.step != 0;
    let start = if start < period.start && shifted_at(period.start - 1) { period.start } else { start };
    start..if end > period.end && shifted_at(period.end) { period.end } else { end }
}

fn around_by_clock(zone: &Zone, cuts: Cuts, time: i64) -> Range<i64> {
    let mut readings = cuts.around(time + zone.offset_at(time));
    loop {
        let start = zone.passes(readings.start);
        if start <= time {
            return start..zone.passes(readings.end);
        }
        readings = cuts.around(readings.start - 1);
    }
}

impl PartialEq for Buckets {
    fn eq(&self, other: &Self) -> bool {
        (self.grain, self.zone()) == (other.grain, other.zone())
    }
}

impl Eq for Buckets {}

impl Hash for Buckets {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.grain, self.zone()).hash(state);
    }
}

impl fmt::Display for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.grain)?;
        self.zone().map_or(Ok(()), |zone| write!(f, " in {zone}"))
    }
}

impl fmt::Debug for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buckets({self})")
    }
}

impl Serialize for Buckets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.grain, self.zone_rules()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Buckets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (grain, zone) = <(Grain, Option<(String, Vec<u8>)>)>::deserialize(deserializer)?;
        Self::with_rules(grain, zone).map_err(de::Error::custom)
    }
}
