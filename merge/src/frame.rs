//! Rows in memory, as columns.

use furldb_codecs::{Column, Result};

/// Columns of one length.
#[derive(Clone, Default)]
pub struct Frame {
    /// The columns.
    pub columns: Vec<Column>,
    /// The length of each, which a frame with no columns has too.
    pub rows: usize,
}

impl Frame {
    /// A frame of this many columns and no rows.
    pub fn empty(columns: usize) -> Self {
        Self { columns: vec![Column::default(); columns], rows: 0 }
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self { columns: self.columns.iter().map(|column| column.take(rows)).collect(), rows: rows.len() }
    }

    /// The memory in use.
    pub fn heap_bytes(&self) -> usize {
        self.columns.iter().map(Column::heap_bytes).sum()
    }

    /// Joins frames of `width` columns end to end. None holds blobs.
    pub fn concat(frames: Vec<Self>, width: usize) -> Result<Self> {
        let rows = frames.iter().map(|frame| frame.rows).sum();
        Ok(Self { columns: Self::by_column(frames, width).map(Column::concat).collect::<Result<_>>()?, rows })
    }

    /// For each of `width` columns, its part from each frame.
    pub(crate) fn by_column(frames: Vec<Self>, width: usize) -> impl Iterator<Item = Vec<Column>> {
        let mut frames: Vec<_> = frames.into_iter().map(|frame| frame.columns.into_iter()).collect();
        (0..width).map(move |_| frames.iter_mut().filter_map(Iterator::next).collect())
    }
}
