//! Values in the protocol's text and binary formats.

mod numeric;
mod read;
mod write;

pub(crate) use self::read::parameter;
pub(crate) use self::write::RowWriter;

/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
/// The first byte of a `jsonb`.
const JSONB_VERSION: u8 = 1;
