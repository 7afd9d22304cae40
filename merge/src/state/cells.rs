//! The states of all groups while they are being folded, and the loops that most kinds share.

use furldb_codecs::{Column, Lane, Result};

use crate::fold::grouper::Groups;

/// Up to this many groups, one pass in vectors for each of them is quicker than adding each row to its own.
pub(super) const FEW_GROUPS: usize = 8;

/// One state for each group. It sees a null only if its kind [takes them](super::Kind::required_inputs).
pub(super) trait Cells {
    /// Makes room for `slots` groups and adds a block, whose lanes are in the order of the plan's inputs.
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()>;

    /// The columns of these groups. All groups are then forgotten.
    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>>;

    /// The memory in use beyond [`State::group_bytes`](super::State::group_bytes) for each slot.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// Adds `codes` to the cells of their groups: by `run` where there are runs, and by `one` where not.
#[inline(always)]
pub(super) fn update<T>(
    cells: &mut [T],
    groups: Groups,
    codes: &[i64],
    one: impl Fn(&mut T, i64),
    run: impl Fn(&mut T, &[i64]),
) {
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
pub(super) fn column_of<T>(cells: &[T], groups: &[u32], part: impl Fn(&T) -> i64) -> Column {
    let is_every_cell = groups.len() == cells.len() && groups.is_sorted();
    Column::from(match is_every_cell {
        true => Vec::from_iter(cells.iter().map(part)),
        false => Vec::from_iter(groups.iter().map(|&group| part(&cells[group as usize]))),
    })
}

/// The sum of `codes`, each with the bits of `flip` inverted.
#[inline(always)]
pub(super) fn wrapping_sum(codes: &[i64], flip: i64) -> i64 {
    codes.iter().fold(0, |sum: i64, &code| sum.wrapping_add(code ^ flip))
}
