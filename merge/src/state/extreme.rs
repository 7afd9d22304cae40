//! The least and greatest value, and the first and last by time. Codes sort as values do, so folding needs no type.

use furldb_codecs::{Column, ColumnType, Lane, Layout, Result, vectorized};

use super::cells::{column_of, update};
use super::{Cells, Finished, Kind, Reading, StatePlan};
use crate::fold::grouper::Groups;

pub(super) struct Extreme<const GREATEST: bool>(pub Of);

/// What is compared.
#[derive(Clone, Copy)]
pub(super) enum Of {
    Value(ColumnType),
    TimeAndValue(ColumnType),
    /// What is compared first, and the value that goes with it.
    Pair(ColumnType, ColumnType),
    /// The high and the low half of a decimal.
    Halves {
        scale: u8,
    },
}

impl<const GREATEST: bool> Kind for Extreme<GREATEST> {
    fn describe(&self, column: &str) -> String {
        let name = match (self.0, GREATEST) {
            (Of::TimeAndValue(_), false) => "first",
            (Of::TimeAndValue(_), true) => "last",
            (Of::Pair(..), false) => "arg_min",
            (Of::Pair(..), true) => "arg_max",
            (_, false) => "min",
            (_, true) => "max",
        };
        format!("{name}({column})")
    }

    fn layouts(&self) -> Vec<Layout> {
        match self.0 {
            Of::Value(of) => vec![of.into()],
            Of::TimeAndValue(of) => vec![Layout::Integers, of.into()],
            Of::Pair(by, of) => vec![by.into(), of.into()],
            Of::Halves { .. } => vec![Layout::Integers; 2],
        }
    }

    fn group_bytes(&self) -> usize {
        if matches!(self.0, Of::Value(_)) { size_of::<i64>() } else { size_of::<(i64, i64)>() }
    }

    fn ignores_repeats(&self) -> bool {
        !matches!(self.0, Of::TimeAndValue(_))
    }

    fn cells<'a>(&self, _: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        Ok(match self.0 {
            Of::Value(_) => Box::new(Singles::<GREATEST>::default()),
            Of::TimeAndValue(_) | Of::Pair(..) | Of::Halves { .. } => Box::new(Pairs::<GREATEST>::default()),
        })
    }

    fn read(&self, _: Reading, columns: &[&Column]) -> Result<Finished> {
        Ok(match self.0 {
            Of::Value(of) => Finished::Plain(of, columns[0].clone()),
            Of::TimeAndValue(of) | Of::Pair(_, of) => Finished::Plain(of, columns[1].clone()),
            Of::Halves { scale } => Finished::of_halves(scale, columns[0], columns[1]),
        })
    }
}

#[inline(always)]
fn better<const GREATEST: bool, T: Ord>(left: T, right: T) -> T {
    if GREATEST { left.max(right) } else { left.min(right) }
}

const fn worst<const GREATEST: bool>() -> i64 {
    if GREATEST { i64::MIN } else { i64::MAX }
}

#[derive(Default)]
struct Singles<const GREATEST: bool> {
    cells: Vec<i64>,
}

impl<const GREATEST: bool> Cells for Singles<GREATEST> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, worst::<GREATEST>());
        let (cells, lane) = (&mut self.cells[..], lanes[0]);
        let bound = if GREATEST { lane.max } else { lane.min };
        let one = |cell: &mut i64, code| *cell = better::<GREATEST, _>(*cell, code);
        vectorized!(update(
            cells,
            groups,
            lane.codes(),
            one,
            #[inline(always)]
            |cell, run| {
                if better::<GREATEST, _>(*cell, bound) != *cell {
                    *cell = run.iter().fold(*cell, |best, &code| better::<GREATEST, _>(best, code));
                }
            }
        ));
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        Ok(vec![column_of(&std::mem::take(&mut self.cells), groups, |&code| code)])
    }
}

/// The extreme of a pair: a time and a value, or the halves of a decimal.
#[derive(Default)]
struct Pairs<const GREATEST: bool> {
    cells: Vec<(i64, i64)>,
}

impl<const GREATEST: bool> Cells for Pairs<GREATEST> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, (worst::<GREATEST>(), worst::<GREATEST>()));
        let (cells, times, values) = (&mut self.cells[..], lanes[0].codes(), lanes[1].codes());
        let bound = if GREATEST { lanes[0].max } else { lanes[0].min };
        vectorized!(groups.for_each_run(
            #[inline(always)]
            |group, rows| {
                let (cell, times, values) = (&mut cells[group], &times[rows.clone()], &values[rows]);
                if better::<GREATEST, _>(cell.0, bound) == bound {
                    // Two passes that vectorise beat one that compares pairs.
                    let best = |best, code| better::<GREATEST, _>(best, code);
                    let time = times.iter().copied().fold(worst::<GREATEST>(), best);
                    let then = times
                        .iter()
                        .zip(values)
                        .map(|(&at, &value)| if at == time { value } else { worst::<GREATEST>() });
                    *cell = better::<GREATEST, _>(*cell, (time, then.fold(worst::<GREATEST>(), best)));
                }
            }
        ));
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let cells = std::mem::take(&mut self.cells);
        Ok(vec![column_of(&cells, groups, |cell| cell.0), column_of(&cells, groups, |cell| cell.1)])
    }
}
