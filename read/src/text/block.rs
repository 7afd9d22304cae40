//! Some records of a chunk, split into cells.

use std::ops::Range;

use crate::value::Cell;

/// Few enough cells to stay in the processor's cache between splitting and converting, even for a narrow file.
const BLOCK_ROWS: usize = 8 << 10;
/// This bounds the memory of a wide one.
const BLOCK_CELLS: usize = 250_000;

#[derive(Default)]
pub struct Block<'a> {
    /// For each of the file's columns, a cell for each row.
    pub columns: Vec<Vec<Cell<'a>>>,
    /// Where each row is in the chunk.
    pub rows: Vec<Range<usize>>,
    /// The records that could not be split, and why.
    pub malformed: Vec<(Range<usize>, String)>,
}

impl Block<'_> {
    pub fn is_full(&self) -> bool {
        self.rows.len() + self.malformed.len() >= BLOCK_ROWS || self.rows.len() * self.columns.len() >= BLOCK_CELLS
    }

    /// Takes back the cells of a record that is not to become a row.
    pub fn discard_record(&mut self) {
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows.len()));
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.malformed.clear();
        self.discard_record();
    }
}
