//! What counters and gauges are read from: the first sample of a series, its last, and the total between them.
//!
//! Samples are in the order of their times, and at one time of their values. Traces that follow each other fold. Those that
//! overlap become *tangled*: their ends and their count are still right, but only the raw rows can give their total.
//!
//! The columns are the first time and value, the last time and value, the count, which is negated if it is tangled, and
//! the total as a [sum](super::State::Sum) has it.

use furldb_codecs::expression::{join_halves, split_halves};
use furldb_codecs::value::{code_to_float, code_to_unsigned, float_to_code};
use furldb_codecs::{Column, ColumnType, Lane, Layout, Result};

use super::{Cells, Finished, Kind, Reading, State, StatePlan};
use crate::fold::grouper::Groups;

/// What is added up between the samples of a series, whose values have this type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// Each value less the one before, or the value itself where it has fallen.
    Increase(ColumnType),
    /// Each value times the microseconds until the next.
    Area(ColumnType),
}

/// One value of a series.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    /// Its time.
    pub time: i64,
    /// The code of its value.
    pub code: i64,
}

/// A total. Only the part that [its type](Measure::total_type) calls for is used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    /// The units of an integer or a decimal.
    pub exact: i128,
    /// A float.
    pub float: f64,
}

/// Consecutive samples of a series.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trace {
    /// The first.
    pub first: Sample,
    /// The last.
    pub last: Sample,
    /// How many there are.
    pub samples: u64,
    /// The total between them; `None` if it is tangled.
    pub total: Option<Amount>,
}

impl std::ops::Add for Amount {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { exact: self.exact.wrapping_add(other.exact), float: self.float + other.float }
    }
}

impl Amount {
    /// The columns of a sum of type `of` that has these totals.
    pub fn columns(totals: impl Iterator<Item = Self>, of: ColumnType) -> Vec<Column> {
        if of == ColumnType::Float64 {
            return vec![Vec::from_iter(totals.map(|total| float_to_code(total.float))).into()];
        }
        let (highs, lows): (Vec<_>, Vec<_>) = totals.map(|total| split_halves(total.exact)).unzip();
        vec![lows.into(), highs.into()]
    }
}

impl Measure {
    /// The type of its values.
    pub fn value_type(self) -> ColumnType {
        let (Self::Increase(of) | Self::Area(of)) = self;
        of
    }

    /// The type of its totals.
    pub fn total_type(self) -> ColumnType {
        if let Self::Increase(of) = self { of } else { ColumnType::Float64 }
    }

    /// What lies between two consecutive samples.
    #[inline]
    pub fn between(self, before: Sample, after: Sample) -> Amount {
        let is_reset = after.code < before.code;
        match self {
            Self::Area(of) => {
                let micros = after.time.wrapping_sub(before.time);
                // A value that is held for no time does not count, even if it is infinite.
                Amount { exact: 0, float: if micros == 0 { 0.0 } else { of.to_float(before.code) * micros as f64 } }
            }
            Self::Increase(ColumnType::Float64) => {
                let start = if is_reset { 0.0 } else { code_to_float(before.code) };
                Amount { exact: 0, float: code_to_float(after.code) - start }
            }
            Self::Increase(ColumnType::UInt64) if is_reset => {
                Amount { exact: code_to_unsigned(after.code).into(), float: 0.0 }
            }
            Self::Increase(_) => {
                let start = if is_reset { 0 } else { before.code };
                Amount { exact: i128::from(after.code) - i128::from(start), float: 0.0 }
            }
        }
    }

    /// The trace of samples that are in order.
    fn trace(self, samples: &[Sample]) -> Trace {
        let (Some(&first), Some(&last)) = (samples.first(), samples.last()) else { return Trace::default() };
        let steps = samples.array_windows().map(|&[before, after]| self.between(before, after));
        Trace {
            first,
            last,
            samples: samples.len() as u64,
            total: Some(steps.fold(Amount::default(), |sum, step| sum + step)),
        }
    }

    /// The trace of two, of which `later` does not start before `earlier`.
    fn join(self, earlier: Trace, later: Trace) -> Trace {
        let totals = earlier.total.zip(later.total).filter(|_| earlier.last <= later.first);
        Trace {
            first: earlier.first,
            last: earlier.last.max(later.last),
            samples: earlier.samples.wrapping_add(later.samples),
            total: totals.map(|(one, other)| one + self.between(earlier.last, later.first) + other),
        }
    }
}

impl Trace {
    /// The places of the first of the columns that hold its first sample, its last, and its count.
    pub const FIRST: usize = 0;
    /// See [`Self::FIRST`].
    pub const LAST: usize = 2;
    /// See [`Self::FIRST`].
    pub const COUNT: usize = 4;
    const TOTAL: usize = 5;

    /// The trace whose columns have these codes.
    #[inline]
    pub fn read(measure: Measure, code: impl Fn(usize) -> i64) -> Self {
        let sample = |at: usize| Sample { time: code(at), code: code(at + 1) };
        let total = match measure.total_type() {
            ColumnType::Float64 => Amount { exact: 0, float: code_to_float(code(Self::TOTAL)) },
            _ => Amount { exact: join_halves(code(Self::TOTAL + 1), code(Self::TOTAL)), float: 0.0 },
        };
        let count = code(Self::COUNT);
        Self {
            first: sample(Self::FIRST),
            last: sample(Self::LAST),
            samples: count.unsigned_abs(),
            total: (count > 0).then_some(total),
        }
    }

    /// The columns of `traces`.
    pub fn columns(traces: &[Self], measure: Measure) -> Vec<Column> {
        let count = |trace: &Self| (trace.samples as i64).wrapping_mul(if trace.total.is_some() { 1 } else { -1 });
        let parts: [fn(&Self) -> i64; _] =
            [|it| it.first.time, |it| it.first.code, |it| it.last.time, |it| it.last.code, count];
        let mut columns = Vec::from(parts.map(|part| Column::from(Vec::from_iter(traces.iter().map(part)))));
        columns
            .extend(Amount::columns(traces.iter().map(|trace| trace.total.unwrap_or_default()), measure.total_type()));
        columns
    }
}

impl Kind for Measure {
    fn describe(&self, column: &str) -> String {
        format!("{}({column})", if matches!(self, Self::Increase(_)) { "increase" } else { "time_weighted_avg" })
    }

    fn layouts(&self) -> Vec<Layout> {
        let value = self.value_type().into();
        let ends = [Layout::Integers, value, Layout::Integers, value, Layout::Integers];
        [&ends[..], &State::Sum(self.total_type()).layouts()].concat()
    }

    fn group_bytes(&self) -> usize {
        size_of::<Vec<Sample>>()
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        let measure = *self;
        Ok(match plan.stored {
            true => Box::new(Gathered::<Trace> { measure, cells: Vec::new(), count: 0 }),
            false => Box::new(Gathered::<Sample> { measure, cells: Vec::new(), count: 0 }),
        })
    }

    fn read(&self, reading: Reading, _: &[&Column]) -> Result<Finished> {
        Err(reading.not_of("a trace without its neighbours"))
    }
}

/// What a trace is made of.
trait Piece: Sized {
    fn at(measure: Measure, lanes: &[&Lane], row: usize) -> Self;
    fn joined(measure: Measure, pieces: &mut [Self]) -> Trace;
}

impl Piece for Sample {
    #[inline]
    fn at(_: Measure, lanes: &[&Lane], row: usize) -> Self {
        Self { time: lanes[0].codes()[row], code: lanes[1].codes()[row] }
    }

    fn joined(measure: Measure, samples: &mut [Self]) -> Trace {
        samples.sort_unstable();
        measure.trace(samples)
    }
}

impl Piece for Trace {
    #[inline]
    fn at(measure: Measure, lanes: &[&Lane], row: usize) -> Self {
        Self::read(measure, |column| lanes[column].codes()[row])
    }

    fn joined(measure: Measure, traces: &mut [Self]) -> Self {
        traces.sort_unstable_by_key(|trace| (trace.first, trace.last));
        traces.iter().copied().reduce(|earlier, later| measure.join(earlier, later)).unwrap_or_default()
    }
}

/// Keeps the pieces of each group until the end, so that the order in which they come does not tangle them.
struct Gathered<P> {
    measure: Measure,
    cells: Vec<Vec<P>>,
    count: usize,
}

impl<P: Piece> Cells for Gathered<P> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize_with(slots, Vec::new);
        self.count += lanes[0].codes().len();
        groups.for_each_run(|group, rows| self.cells[group].extend(rows.map(|row| P::at(self.measure, lanes, row))));
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let mut cells = std::mem::take(&mut self.cells);
        self.count = 0;
        let traces = groups.iter().map(|&group| P::joined(self.measure, &mut cells[group as usize]));
        Ok(Trace::columns(&traces.collect::<Vec<_>>(), self.measure))
    }

    fn heap_bytes(&self) -> usize {
        self.count * size_of::<P>()
    }
}
