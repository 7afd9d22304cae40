//! Metric states: how events are added to them, how they fold, and how they become answers.
//!
//! A state that has seen no value is null in all its columns.

mod accumulator;
mod extreme;
mod finish;
mod heap;
mod moments;
mod sketches;
mod totals;

use furldb_codecs::{Column, ColumnType, Lane, Layout, Result};

pub(crate) use self::accumulator::{Accumulator, Input, Scratch, StatePlan};
pub use self::finish::{Finished, Reading};
pub(crate) use self::heap::Heap;
use crate::fold::grouper::Groups;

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
}

impl State {
    /// The columns that hold it.
    pub fn layouts(&self) -> Vec<Layout> {
        match *self {
            Self::Count => vec![Layout::Integers],
            Self::Sum(ColumnType::Float64) => vec![Layout::Floats],
            Self::Sum(_) | Self::WideMin(_) | Self::WideMax(_) => vec![Layout::Integers; 2],
            Self::Min(of) | Self::Max(of) => vec![of.into()],
            Self::Moments(_) => vec![Layout::Integers, Layout::Floats, Layout::Floats],
            Self::First(of) | Self::Last(of) => vec![Layout::Integers, of.into()],
            Self::Hll(..) | Self::HllUnion(_) | Self::Bloom(..) | Self::Quantiles(_) => vec![Layout::Blobs],
        }
    }

    /// What messages and statistics call this state of `column`.
    pub fn describe(&self, column: &str) -> String {
        let name = match self {
            Self::Count => "count",
            Self::Sum(_) => "sum",
            Self::Min(_) | Self::WideMin(_) => "min",
            Self::Max(_) | Self::WideMax(_) => "max",
            Self::Moments(_) => "variance",
            Self::First(_) => "first",
            Self::Last(_) => "last",
            Self::Hll(_, bits) | Self::HllUnion(bits) => return format!("approx_distinct({column}, precision {bits})"),
            Self::Bloom(_, capacity, rate) => return format!("bloom({column}, {capacity} values at {rate})"),
            Self::Quantiles(_) => "quantile",
        };
        format!("{name}({column})")
    }

    /// Whether a value counts the same however often it is added. A rollup's dimension can then feed it.
    pub fn ignores_repeats(&self) -> bool {
        let is_extreme = matches!(self, Self::Min(_) | Self::Max(_) | Self::WideMin(_) | Self::WideMax(_));
        is_extreme || matches!(self, Self::Hll(..) | Self::HllUnion(_) | Self::Bloom(..))
    }

    /// Whether it is a sketch, which costs far more to fold than a number.
    pub fn is_sketch(&self) -> bool {
        matches!(self, Self::Hll(..) | Self::HllUnion(_) | Self::Bloom(..) | Self::Quantiles(_))
    }

    /// About the memory of an empty one.
    pub(crate) fn group_bytes(&self) -> usize {
        match self {
            Self::Count | Self::Min(_) | Self::Max(_) | Self::Sum(ColumnType::Float64) => 8,
            Self::Sum(_) | Self::First(_) | Self::Last(_) | Self::WideMin(_) | Self::WideMax(_) => 16,
            Self::Moments(_) => 24,
            _ => 48,
        }
    }
}

/// One state for each group. It never sees a null.
trait Cells {
    /// Makes room for `slots` groups and adds a block, whose lanes are in the order of the plan's inputs.
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()>;

    /// The columns of these groups. All groups are then forgotten.
    fn take(&mut self, groups: &[u32]) -> Vec<Column>;

    /// The memory in use beyond [`State::group_bytes`] for each slot.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// Adds `codes` to the cells of their groups: by `run` where there are runs, and by `one` where not.
#[inline(always)]
fn update<T>(cells: &mut [T], groups: Groups, codes: &[i64], one: impl Fn(&mut T, i64), run: impl Fn(&mut T, &[i64])) {
    match groups {
        Groups::Rows(groups) => {
            groups.iter().zip(codes).for_each(|(&group, &code)| one(&mut cells[group as usize], code))
        }
        Groups::Runs(runs) => {
            let mut start = 0;
            for &(group, end) in runs {
                run(&mut cells[group as usize], &codes[start..end as usize]);
                start = end as usize;
            }
        }
    }
}

/// A column of one part of the cells of `groups`.
fn column_of<T>(cells: &[T], groups: &[u32], part: impl Fn(&T) -> i64) -> Column {
    let is_every_cell = groups.len() == cells.len() && groups.is_sorted();
    Column::from(match is_every_cell {
        true => Vec::from_iter(cells.iter().map(part)),
        false => Vec::from_iter(groups.iter().map(|&group| part(&cells[group as usize]))),
    })
}
