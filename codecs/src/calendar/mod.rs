//! Time buckets of any grain in any IANA zone.
//!
//! A time is a count of microseconds since 1970-01-01 UTC. `i64::MIN` and `i64::MAX` are the open ends of a range, and
//! every function returns them unchanged, like any time more than 70,000 years away.

mod buckets;
mod day;
mod floor_all;
mod grain;
mod nesting;
mod part;
mod zone;

pub use crate::value::EPOCH;
pub use buckets::Buckets;
pub use day::Day;
pub use grain::Grain;
pub use part::Part;
pub(crate) use zone::REACH;
pub use zone::zone;

/// The earliest time that a table accepts: 0001-01-01 00:00 UTC.
pub const MIN_TIME: i64 = -62_135_596_800 * SECOND;
/// The latest time that a table accepts: the last of the year 9999 in UTC.
pub const MAX_TIME: i64 = 253_402_300_800 * SECOND - 1;

/// The days in 400 years, after which the calendar repeats, weekdays included.
pub const CYCLE_DAYS: i64 = 146_097;

const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// Times this far from 1970 count as open ends, so that arithmetic on the others cannot overflow.
const FAR: i64 = 1 << 61;

#[inline]
pub(crate) fn is_open(time: i64) -> bool {
    !(-FAR..FAR).contains(&time)
}
