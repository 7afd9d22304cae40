//! Counts.

use furldb_codecs::{Column, ColumnType, Lane, Layout, Result, vectorized};

use super::cells::{FEW_GROUPS, column_of, update, wrapping_sum};
use super::{Cells, Finished, Kind, Reading, StatePlan};
use crate::fold::grouper::Groups;

pub(super) struct Count;

impl Kind for Count {
    fn describe(&self, column: &str) -> String {
        format!("count({column})")
    }

    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::Integers]
    }

    fn group_bytes(&self) -> usize {
        size_of::<i64>()
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        Ok(Box::new(Counts { stored: plan.stored, cells: Vec::new() }))
    }

    fn read(&self, _: Reading, columns: &[&Column]) -> Result<Finished> {
        let counts = columns[0];
        let without_nulls = match counts.has_nulls() {
            true => (0..counts.rows()).map(|row| counts.get(row).or(Some(0))).collect(),
            false => counts.clone(),
        };
        Ok(Finished::Plain(ColumnType::Int64, without_nulls))
    }
}

struct Counts {
    stored: bool,
    cells: Vec<i64>,
}

impl Cells for Counts {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, 0);
        let cells = &mut self.cells[..];
        let add = |cell: &mut i64, count: i64| *cell = cell.wrapping_add(count);
        if self.stored {
            vectorized!(update(
                cells,
                groups,
                lanes[0].codes(),
                add,
                #[inline(always)]
                |cell, run| add(cell, wrapping_sum(run, 0))
            ));
        } else if let (Groups::Rows(groups), ..=FEW_GROUPS) = (groups, slots) {
            vectorized!(for (group, cell) in cells.iter_mut().enumerate() {
                add(cell, groups.iter().map(|&own| u32::from(own == group as u32)).sum::<u32>().into());
            });
        } else {
            groups.for_each_run(|group, rows| add(&mut cells[group], rows.len() as i64));
        }
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        Ok(vec![column_of(&std::mem::take(&mut self.cells), groups, |&count| count)])
    }
}
