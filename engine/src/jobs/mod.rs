//! Background work: merges, rolling up what merges have left, and expiry.
//!
//! A job reserves its input segments, works from the state in which it found them, and commits only if they and the
//! table's definition are still the same. Otherwise it is thrown away, and picked again later.

mod board;
mod compact;
mod job;
mod pick;
mod runner;
mod source;
mod started;

pub(crate) use compact::compact;
pub(crate) use pick::backlog;
pub(crate) use runner::Runner;
pub use started::StartedJob;
