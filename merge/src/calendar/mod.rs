//! Time buckets of any grain in any IANA zone.
//!
//! A time is a count of microseconds since 1970-01-01 UTC. `i64::MIN` and `i64::MAX` are the open ends of a range, and
//! every function returns them unchanged, like any time more than 70,000 years away.

mod buckets;
mod floor_all;
mod grain;
mod nesting;
mod zone;

pub use buckets::Buckets;
pub use furldb_codecs::value::EPOCH;
pub use grain::Grain;
pub use zone::zone;

/// The earliest time that a table accepts: 0001-01-01 00:00 UTC.
pub const MIN_TIME: i64 = -62_135_596_800 * SECOND;
/// The latest time that a table accepts: the last of the year 9999 in UTC.
pub const MAX_TIME: i64 = 253_402_300_800 * SECOND - 1;

const SECOND: i64 = 1_000_000;
const HOUR: i64 = 3_600 * SECOND;
const DAY: i64 = 24 * HOUR;

/// Times this far from 1970 count as open ends, so that arithmetic on the others cannot overflow.
const FAR: i64 = 1 << 61;

#[inline]
fn is_open(time: i64) -> bool {
    !(-FAR..FAR).contains(&time)
}
