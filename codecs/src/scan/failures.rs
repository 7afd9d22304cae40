//! The rows of a block on which an expression fails.

use std::cmp::Reverse;

use crate::Mask;
use crate::number::Failure;

/// Rows with their failures, in order. There are mostly none, and then it costs nothing. In its lane such a row is null.
#[derive(Default)]
pub(crate) struct Failures(Vec<(usize, Failure)>);

impl Failures {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Failure)> {
        self.0.iter().map(|(row, failure)| (*row, failure))
    }

    pub fn at(&self, row: usize) -> Option<&Failure> {
        self.0.binary_search_by_key(&row, |&(row, _)| row).ok().map(|at| &self.0[at].1)
    }

    /// `row` is after all that it has.
    pub fn push(&mut self, row: usize, failure: Failure) {
        self.0.push((row, failure));
    }

    /// Takes those of `other` that are among `rows`. Of two failures of one row it keeps the same in either order.
    #[inline]
    pub fn add_within(&mut self, other: &Self, rows: &Mask) {
        if other.0.is_empty() {
            return;
        }
        let had_none = self.0.is_empty();
        self.0.extend(other.0.iter().filter(|(row, _)| rows.get(*row)).cloned());
        if !had_none {
            self.0.sort_by_key(|(row, failure)| (*row, Reverse(failure.mark())));
            self.0.dedup_by_key(|(row, _)| *row);
        }
    }

    /// `rows`, and those that have failed.
    #[inline]
    pub fn with(&self, mut rows: Mask) -> Mask {
        self.0.iter().for_each(|(row, _)| rows.set(*row));
        rows
    }

    /// Those of `rows` that have not failed.
    #[inline]
    pub fn without(&self, mut rows: Mask) -> Mask {
        self.0.iter().for_each(|(row, _)| rows.clear(*row));
        rows
    }

    /// Removes the rows outside `kept`, and closes up the others.
    #[inline]
    pub fn retain(&mut self, kept: &Mask) {
        self.0.retain_mut(|(row, _)| {
            let is_kept = kept.get(*row);
            *row = (*kept & Mask::first(*row)).count();
            is_kept
        });
    }

    /// Fails if one of `rows` has.
    #[inline]
    pub fn check(&self, rows: &Mask) -> Result<(), Failure> {
        self.0.iter().find(|(row, _)| rows.get(*row)).map_or(Ok(()), |(_, failure)| Err(failure.clone()))
    }
}
