//! Rows in memory, as columns.

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, Expression, Lane, Result, ScanPlan, Scanner};

use crate::{Direction, sorted_rows};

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

    /// The rows for which `keep` is true.
    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        self.take(&Vec::from_iter((0..self.rows as u32).filter(|&row| keep(row as usize))))
    }

    /// The columns at these places.
    pub fn select(&self, places: impl IntoIterator<Item = usize>) -> Self {
        Self { columns: places.into_iter().map(|place| self.columns[place].clone()).collect(), rows: self.rows }
    }

    /// Whether two rows are alike in the columns at these places.
    #[inline]
    pub fn are_alike(&self, places: std::ops::Range<usize>, left: u32, right: u32) -> bool {
        self.columns[places].iter().all(|column| column.get(left as usize) == column.get(right as usize))
    }

    /// The numbers of the rows, in the ascending order of the first `keys` columns with nulls first, as in a segment.
    pub fn order_by_keys(&self, keys: usize) -> Vec<u32> {
        let order: Vec<_> = self.columns[..keys].iter().map(|key| (key, Direction::default())).collect();
        sorted_rows(&order, self.rows, usize::MAX)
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

/// Copies columns of one segment from lanes into a frame.
pub struct Collector(Vec<(usize, Option<Words>)>);

impl Collector {
    /// Makes `columns` outputs of `scan`.
    pub fn new(scan: &mut ScanPlan, columns: &[Expression]) -> Result<Self> {
        let output = |column: &Expression| {
            let lane = scan.output(column)?;
            Ok((lane, scan.words(lane)?))
        };
        columns.iter().map(output).collect::<Result<_>>().map(Self)
    }

    /// These `columns` of all the rows that `scan` takes.
    pub fn read_all(scan: &mut ScanPlan, columns: &[Expression], scanner: &mut Scanner) -> Result<Frame> {
        if scan.blocks().is_empty() {
            return Ok(Frame::empty(columns.len()));
        }
        let collector = Self::new(scan, columns)?;
        let mut frame = collector.empty();
        for block in scan.blocks() {
            let rows = scanner.read(scan, block)?;
            collector.push(scanner.lanes(), rows, &mut frame);
        }
        Ok(frame)
    }

    /// A frame with its columns and no rows.
    pub fn empty(&self) -> Frame {
        Frame {
            columns: self.0.iter().map(|(_, words)| Column::default().with_words(words.clone())).collect(),
            rows: 0,
        }
    }

    /// Adds the `rows` that a scanner has just read to `frame`.
    pub fn push(&self, lanes: &[Lane], rows: usize, frame: &mut Frame) {
        if rows > 0 {
            frame
                .columns
                .iter_mut()
                .zip(&self.0)
                .for_each(|(column, &(lane, _))| column.push_block(lanes[lane].codes(), lanes[lane].valid));
            frame.rows += rows;
        }
    }
}
