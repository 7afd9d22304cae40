//! Metric states: how events are added to them, how they fold, and how they become answers.
//!
//! A state that has seen no value is null in all its columns. Each kind of state is a file that implements [`Kind`],
//! and a line in [`State::with_kind`].

mod accumulator;
mod bloom;
mod cells;
mod count;
mod distribution;
mod extreme;
mod finish;
mod heap;
mod histogram;
mod hll;
mod moments;
mod quantiles;
mod rows;
mod sketches;
mod sum;
mod trace;

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, ColumnType, Layout, Result};

pub(crate) use self::accumulator::{Accumulator, Input, Scratch, StatePlan};
use self::cells::Cells;
use self::extreme::{Extreme, Of};
pub use self::finish::{Finished, Reading};
pub(crate) use self::heap::Heap;
pub use self::rows::{Edge, fields_of_rows};
use self::sketches::Prepared;
pub use self::trace::{Amount, Measure, Sample, Trace};

/// What is kept of a group's values. Most variants carry the type of those values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// The number of rows.
    Count,
    /// A float, or a 128-bit integer in two columns: the low 64 bits as a signed number, and the rest over 2^64.
    Sum(ColumnType),
    /// The least value.
    Min(ColumnType),
    /// The greatest value.
    Max(ColumnType),
    /// The count, the mean, and the sum of squared distances from it.
    Moments(ColumnType),
    /// The earliest time, and the least value at that time.
    First(ColumnType),
    /// The latest time, and the greatest value at that time.
    Last(ColumnType),
    /// An HLL sketch of this precision.
    Hll(ColumnType, u8),
    /// The union, at this precision, of values that are DataSketches HLL images.
    HllUnion(u8),
    /// A bloom set of this capacity and false-positive rate.
    Bloom(ColumnType, u64, f64),
    /// A quantile sketch.
    Quantiles(ColumnType),
    /// The least decimal of this scale that may pass 64 bits, as its high and low half.
    WideMin(u8),
    /// The greatest such decimal.
    WideMax(u8),
    /// The least value of the first type, and the least of the second that comes with it. It is fed both.
    ArgMin(ColumnType, ColumnType),
    /// The same for the greatest.
    ArgMax(ColumnType, ColumnType),
    /// All the values.
    Values(ColumnType),
    /// Counts between bounds. It is fed the value, and as constant bytes the bounds, which are little-endian floats.
    Histogram(ColumnType),
    /// The time at one edge, and the greatest of the rows that have it. It is fed the time and the fields of the row.
    /// From a state that has ties, it also takes as constant bytes which fields to keep, as little-endian `u16`s.
    Row(Edge),
    /// The same with all the different rows that have that time, so that it can give any choice of fields.
    TiedRows(Edge),
    /// A [`Trace`] of the samples of one series. It is fed their time and value.
    Trace(Measure),
}

/// All that is particular to one kind of [`State`].
trait Kind {
    /// What messages and statistics call this state of `column`.
    fn describe(&self, column: &str) -> String;

    /// The columns that hold it.
    fn layouts(&self) -> Vec<Layout>;

    /// Empty states, to be fed as `plan` says.
    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>>;

    /// The answers that its `columns` give.
    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished>;

    /// See [`State::ignores_repeats`].
    fn ignores_repeats(&self) -> bool {
        false
    }

    /// What it works out once for each string of a dictionary, and not for each row.
    fn prepare(&self, _words: &Words) -> Result<Prepared> {
        Ok(Prepared::Nothing)
    }

    /// How many of its first inputs an event must have a value in.
    fn required_inputs(&self) -> usize {
        usize::MAX
    }

    /// About the memory of an empty one.
    fn group_bytes(&self) -> usize;

    /// See [`State::is_sketch`].
    fn is_sketch(&self) -> bool {
        false
    }
}

impl State {
    fn with_kind<T>(self, ask: impl FnOnce(&dyn Kind) -> T) -> T {
        match self {
            Self::Count => ask(&count::Count),
            Self::Sum(of) => ask(&sum::Sum { of }),
            Self::Min(of) => ask(&Extreme::<false>(Of::Value(of))),
            Self::Max(of) => ask(&Extreme::<true>(Of::Value(of))),
            Self::First(of) => ask(&Extreme::<false>(Of::TimeAndValue(of))),
            Self::Last(of) => ask(&Extreme::<true>(Of::TimeAndValue(of))),
            Self::WideMin(scale) => ask(&Extreme::<false>(Of::Halves { scale })),
            Self::WideMax(scale) => ask(&Extreme::<true>(Of::Halves { scale })),
            Self::ArgMin(by, of) => ask(&Extreme::<false>(Of::Pair(by, of))),
            Self::ArgMax(by, of) => ask(&Extreme::<true>(Of::Pair(by, of))),
            Self::Values(of) => ask(&distribution::Values { of }),
            Self::Histogram(of) => ask(&histogram::Counts { of }),
            Self::Row(edge) => ask(&rows::Rows { edge, keeps_ties: false }),
            Self::TiedRows(edge) => ask(&rows::Rows { edge, keeps_ties: true }),
            Self::Trace(measure) => ask(&measure),
            Self::Moments(of) => ask(&moments::Moments { of }),
            Self::Hll(of, precision) => ask(&hll::Distinct { of: Some(of), precision }),
            Self::HllUnion(precision) => ask(&hll::Distinct { of: None, precision }),
            Self::Bloom(of, capacity, rate) => ask(&bloom::Bloom { of, capacity, rate }),
            Self::Quantiles(of) => ask(&quantiles::Quantile { of }),
        }
    }

    /// The columns that hold it.
    pub fn layouts(&self) -> Vec<Layout> {
        self.with_kind(|kind| kind.layouts())
    }

    /// What messages and statistics call this state of `column`.
    pub fn describe(&self, column: &str) -> String {
        self.with_kind(|kind| kind.describe(column))
    }

    /// Whether a value counts the same however often it is added. A rollup's dimension can then feed it.
    pub fn ignores_repeats(&self) -> bool {
        self.with_kind(|kind| kind.ignores_repeats())
    }

    /// Whether it is a sketch, which costs far more to fold than a number.
    pub fn is_sketch(&self) -> bool {
        self.with_kind(|kind| kind.is_sketch())
    }

    /// Reads the state from its `columns`. Fails with [`Error::Invalid`](furldb_codecs::Error::Invalid) if a sum does
    /// not fit its type.
    pub fn finish(self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        self.with_kind(|kind| kind.read(reading, columns))
    }

    /// How many of its first inputs a row must have a value in, to feed it.
    pub(crate) fn required_inputs(&self, stored: bool) -> usize {
        if stored { usize::MAX } else { self.with_kind(|kind| kind.required_inputs()) }
    }

    /// About the memory of an empty one.
    pub(crate) fn group_bytes(&self) -> usize {
        self.with_kind(|kind| kind.group_bytes())
    }
}
