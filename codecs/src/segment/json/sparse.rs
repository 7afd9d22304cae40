//! A column in memory that few rows have a value in.

use crate::{BLOCK_ROWS, Lane, Mask, kernels};

pub(crate) struct Sparse {
    /// Ascending.
    rows: Vec<u32>,
    codes: Vec<i64>,
    /// For each block and for the end, how many values come before it.
    starts: Vec<u32>,
    /// The rows of the segment.
    length: usize,
    /// The least and the greatest code.
    pub bounds: (i64, i64),
}

impl Sparse {
    /// `None` unless `rows` ascend. They are below `length`.
    pub fn new(rows: Vec<u32>, codes: Vec<i64>, length: usize) -> Option<Self> {
        let mut starts = vec![0; length.div_ceil(BLOCK_ROWS) + 1];
        rows.iter().for_each(|&row| starts[row as usize / BLOCK_ROWS + 1] += 1);
        (1..starts.len()).for_each(|block| starts[block] += starts[block - 1]);
        let bounds = kernels::bounds(&codes);
        rows.is_sorted_by(|left, right| left < right).then_some(Self { rows, codes, starts, length, bounds })
    }

    /// The number of values of `block`.
    #[inline]
    pub fn count_in(&self, block: usize) -> usize {
        (self.starts[block + 1] - self.starts[block]) as usize
    }

    /// As [`ColumnReader::read`](crate::ColumnReader::read).
    pub fn read(&self, block: usize, kept: Option<&Mask>, lane: &mut Lane) {
        let rows = (self.length - block * BLOCK_ROWS).min(BLOCK_ROWS);
        let values = self.starts[block] as usize..self.starts[block + 1] as usize;
        let mut valid = Mask::NONE;
        lane.fill(Some(self.bounds.0), rows);
        for (&row, &code) in self.rows[values.clone()].iter().zip(&self.codes[values]) {
            valid.set(row as usize % BLOCK_ROWS);
            if code != self.bounds.0 {
                lane.codes_mut()[row as usize % BLOCK_ROWS] = code;
            }
        }
        lane.max = self.bounds.1;
        lane.valid = (valid != Mask::first(rows)).then_some(valid);
        if let Some(kept) = kept {
            lane.retain(kept);
        }
    }
}
