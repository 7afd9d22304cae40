//! Small summaries of many values, which fold in any order to the same state.
//!
//! Sketches hash a value's canonical form: 8 little-endian bytes for a number, UTF-8 for a string. The empty string
//! is a value like any other.

mod bloom;
mod bloom_key;
mod bloom_set;
mod coupon;
mod distribution;
mod histogram;
mod hll;
mod hll_image;
mod quantiles;

pub use bloom::BloomFilter;
pub use bloom_key::BloomKey;
pub use bloom_set::BloomSet;
pub use distribution::{Distribution, Rank, TextCounts};
pub use histogram::Histogram;
pub use hll::Hll;
pub use quantiles::Quantiles;

pub use crate::Error;
use crate::Result;

/// A summary that can be stored and folded. An empty one is small and owns no memory, so it is cheap to clone.
pub trait Sketch: Clone + Send {
    /// What the sketch takes in place of a value: its hash, or the number itself.
    type Item: Copy + Default;

    /// Adds one item.
    fn add(&mut self, item: Self::Item);

    /// Adds every item.
    fn add_all(&mut self, items: &[Self::Item]) {
        items.iter().for_each(|&item| self.add(item));
    }

    /// Adds everything in a sketch that [`store`](Self::store) wrote.
    ///
    /// Bad bytes, or a sketch with other parameters, give [`Error::Damaged`]. Part of them may
    /// have been added by then.
    fn fold(&mut self, stored: &[u8]) -> Result<()>;

    /// As [`Self::fold`], but it may append items to `waiting`, for the caller to [add](Self::add_all) with those of
    /// other sketches. One long loop is much faster than many of a length that cannot be predicted.
    fn fold_or_list(&mut self, stored: &[u8], _waiting: &mut Vec<Self::Item>) -> Result<()> {
        self.fold(stored)
    }

    /// Appends the sketch to `out`. The bytes depend only on what was added, never on its order or how it was split.
    fn store(&mut self, out: &mut Vec<u8>);

    /// The memory that the sketch owns.
    fn heap_bytes(&self) -> usize {
        0
    }
}
