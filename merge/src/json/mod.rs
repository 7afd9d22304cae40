//! Writes JSON columns: from rows in memory, and in a merge.

mod buffer;
mod merge;
mod tally;

pub use self::buffer::Fields;
pub(crate) use self::merge::JsonMerge;
pub use self::tally::PathTally;
