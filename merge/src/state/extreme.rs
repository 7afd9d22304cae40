//! The least and greatest value, and the first and last by time. Codes sort as values do, so no type matters here.

use furldb_codecs::{Column, Lane, Result, vectorized};

use super::{Cells, column_of, update};
use crate::fold::grouper::Groups;

#[inline(always)]
fn better<const GREATEST: bool, T: Ord>(left: T, right: T) -> T {
    if GREATEST { left.max(right) } else { left.min(right) }
}

const fn worst<const GREATEST: bool>() -> i64 {
    if GREATEST { i64::MIN } else { i64::MAX }
}

#[derive(Default)]
pub(super) struct Extreme<const GREATEST: bool> {
    cells: Vec<i64>,
}

impl<const GREATEST: bool> Cells for Extreme<GREATEST> {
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

    fn take(&mut self, groups: &[u32]) -> Vec<Column> {
        vec![column_of(&std::mem::take(&mut self.cells), groups, |&code| code)]
    }
}

/// The extreme of (time, value).
#[derive(Default)]
pub(super) struct Edge<const GREATEST: bool> {
    cells: Vec<(i64, i64)>,
}

impl<const GREATEST: bool> Cells for Edge<GREATEST> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, (worst::<GREATEST>(), worst::<GREATEST>()));
        let (cells, times, values) = (&mut self.cells[..], lanes[0].codes(), lanes[1].codes());
        let bound = if GREATEST { lanes[0].max } else { lanes[0].min };
        groups.for_each_run(|group, rows| {
            let cell = &mut cells[group];
            if better::<GREATEST, _>(cell.0, bound) == bound {
                *cell = rows.fold(*cell, |best, row| better::<GREATEST, _>(best, (times[row], values[row])));
            }
        });
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Vec<Column> {
        let cells = std::mem::take(&mut self.cells);
        vec![column_of(&cells, groups, |cell| cell.0), column_of(&cells, groups, |cell| cell.1)]
    }
}
