//! Gathers matching rows, and keeps the first of them in an order.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, ColumnId, ColumnReader, Lane, ScanPlan};
use furldb_merge::{Direction, Frame, sorted_rows};

use super::Open;
use super::parallel::{Operator, Thread};
use crate::Result;
use crate::plan::Task;

/// Copies columns of one segment from lanes into a frame.
pub(crate) struct Collector(Vec<(usize, Option<Words>)>);

impl Collector {
    pub fn new(scan: &mut ScanPlan, columns: &[ColumnId]) -> Result<Self> {
        let column = |&id: &ColumnId| Ok((scan.output(id)?, scan.segment().dictionary(id)?.map(Words::Stored)));
        columns.iter().map(column).collect::<Result<_>>().map(Self)
    }

    pub fn empty(&self) -> Frame {
        Frame {
            columns: self.0.iter().map(|(_, words)| Column::default().with_words(words.clone())).collect(),
            rows: 0,
        }
    }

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

pub(crate) struct SortedListing {
    columns: Vec<ColumnId>,
    /// Places in `columns`. Those that the caller did not name break ties.
    order: Vec<(usize, Direction)>,
    limit: usize,
    use_indexes: bool,
    /// Set if the first sort column is the time and there is a limit: the latest (or earliest) rows are then wanted.
    by_time: Option<ColumnId>,
    /// The [rank](Self::rank) of a time that `limit` rows are known to reach. No block that falls short is read.
    bar: AtomicI64,
}

impl SortedListing {
    pub fn new(
        columns: Vec<ColumnId>,
        mut order: Vec<(usize, Direction)>,
        limit: usize,
        time: ColumnId,
        use_indexes: bool,
    ) -> Self {
        let by_time =
            order.first().map(|&(first, _)| columns[first]).filter(|&first| first == time && limit < usize::MAX);
        let ties: Vec<_> = (0..columns.len()).filter(|at| order.iter().all(|(named, _)| named != at)).collect();
        order.extend(ties.into_iter().map(|at| (at, crate::query::ASCENDING)));
        Self { columns, order, limit, use_indexes, by_time, bar: i64::MAX.into() }
    }

    /// The best of the times in these bounds, as a number that is less for a time that comes sooner in the order.
    fn rank(&self, (earliest, latest): (i64, i64)) -> i64 {
        if self.order[0].1.descending { !latest } else { earliest }
    }

    /// Puts first the segments that can raise the bar most.
    pub fn arrange(&self, tasks: &mut [Task]) {
        if self.by_time.is_some() {
            tasks.sort_by_key(|task| self.rank(task.times));
        }
    }

    fn best(&self, frame: &Frame) -> Frame {
        let keys: Vec<_> = self.order.iter().map(|&(at, direction)| (&frame.columns[at], direction)).collect();
        let best = frame.take(&sorted_rows(&keys, frame.rows, self.limit));
        if self.by_time.is_some() && best.rows == self.limit && best.rows > 0 {
            let last = best.columns[self.order[0].0].codes[best.rows - 1];
            self.bar.fetch_min(self.rank((last, last)), Relaxed);
        }
        best
    }
}

impl Operator for SortedListing {
    type Prepared = (Collector, Option<ColumnReader>);

    fn open(&self, task: &Task) -> Result<Option<Open<Self::Prepared>>> {
        if self.by_time.is_some() && self.rank(task.times) > self.bar.load(Relaxed) {
            return Ok(None);
        }
        let mut scan = ScanPlan::new(task.rows.clone(), &task.predicate, self.use_indexes)?;
        let mut blocks = scan.blocks();
        if blocks.is_empty() {
            return Ok(None);
        }
        let times = self.by_time.map(|time| scan.segment().column(time)).transpose()?.flatten();
        if let Some(times) = &times {
            blocks.sort_by_cached_key(|&block| self.rank(times.bounds(block as usize)));
        }
        let collector = Collector::new(&mut scan, &self.columns)?;
        Ok(Open::new(task, scan, blocks, (collector, times)))
    }

    fn consume(&self, open: &Open<Self::Prepared>, thread: &mut Thread<Self>) -> Result<()> {
        let (collector, times) = &open.prepared;
        let can_win = |block: u32| {
            times.as_ref().is_none_or(|times| self.rank(times.bounds(block as usize)) <= self.bar.load(Relaxed))
        };
        let (mut frame, thin_at) = (collector.empty(), self.limit.saturating_mul(2).max(4096));
        while let Some(rows) = thread.reader.next(thread.work, open, can_win)? {
            collector.push(thread.reader.lanes(), rows, &mut frame);
            if frame.rows >= thin_at {
                frame = self.best(&frame);
            }
            thread.hold(frame.heap_bytes())?;
        }
        thread.keep(if frame.rows > self.limit { self.best(&frame) } else { frame })
    }

    fn reduce(&self, frames: Vec<Frame>) -> Result<Frame> {
        Ok(self.best(&Frame::concat(frames, self.columns.len())?))
    }
}
