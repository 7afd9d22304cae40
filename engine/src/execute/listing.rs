//! Gathers matching rows, and keeps the first of them in an order.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{ColumnId, ColumnReader, Expression, ScanPlan, Scanner, Segment};
use furldb_merge::{Collector, Direction, Frame, sorted_rows};

use super::parallel::{Operator, Thread};
use super::{Open, Reader, Work};
use crate::control::{Control, Reads};
use crate::error::Result;
use crate::plan::{Task, Tasks};
use crate::spill::Sorter;

pub(crate) struct SortedListing {
    columns: Vec<Expression>,
    /// Places in `columns`.
    order: Vec<(usize, Direction)>,
    limit: usize,
    use_indexes: bool,
    /// The most memory for the texts that one expression gives at a time.
    text_bytes: usize,
    /// The [rank](Self::rank) that `limit` rows are known to reach in the first sort column. No segment or block that
    /// falls short of it is read.
    bar: AtomicI64,
}

impl SortedListing {
    /// `order` is not empty, and names every column.
    pub fn new(
        columns: Vec<Expression>,
        order: Vec<(usize, Direction)>,
        limit: usize,
        use_indexes: bool,
        text_bytes: usize,
    ) -> Self {
        Self { columns, order, limit, use_indexes, text_bytes, bar: i64::MAX.into() }
    }

    /// The best of the codes in these bounds, as a number that is less for one that comes sooner in the order.
    fn rank(&self, (least, greatest): (i64, i64)) -> i64 {
        if self.order[0].1.descending { !greatest } else { least }
    }

    /// The best rank of a segment's rows, and their column. `None` where bounds say nothing: with no limit, for what is computed,
    /// for strings, whose codes are the segment's own, and where nulls come first or are all there is.
    fn segment_rank(&self, segment: &Arc<Segment>) -> Option<(i64, ColumnId)> {
        let (first, direction) = self.order[0];
        let column = segment.column_of(&self.columns[first]).ok()??;
        let stats = segment.stats(column).filter(|stats| self.limit < usize::MAX && stats.strings().0 == 0)?;
        let bounds = stats.bounds().filter(|_| direction.nulls_last || stats.nulls() == 0)?;
        Some((self.rank(bounds), column))
    }

    /// Puts first the segments that can raise the bar most.
    pub fn arrange(&self, tasks: &mut [Task]) {
        // A segment that cannot be opened comes first, and fails there.
        tasks.sort_by_cached_key(|task| self.segment_rank(&task.rows().ok()?.segment));
    }

    /// Reads on this thread alone, and hands `sorter` the rows whenever they fill its buffer.
    pub fn spill(&self, tasks: Tasks, control: &Control, sorter: &mut Sorter) -> Result<Vec<Reads>> {
        let work = Work::new(tasks, control.clone());
        let mut reader = Reader::default();
        while let Some(open) = work.next(|task| self.open(task))? {
            let (collector, _) = &open.prepared;
            let mut frame = collector.empty();
            let mut texts = None;
            while let Some(rows) = reader.next(&work, &open, |_| true)? {
                collector.push(reader.lanes(), rows, &mut frame);
                if frame.heap_bytes() > sorter.buffer_bytes() {
                    sorter.push_early(self.thinned(std::mem::replace(&mut frame, collector.empty())), &mut texts)?;
                }
            }
            sorter.push_last(self.thinned(frame), texts)?;
        }
        Ok(work.reads())
    }

    /// The rows that it holds before it thins them.
    fn thin_at(&self) -> usize {
        self.limit.saturating_mul(2).max(4096)
    }

    /// Those of the rows in `blocks` that can be among the first, by the first sort column alone. Texts are worked out
    /// before a scan, so this spares it those of all other rows. `bounds` is that column, if the blocks are in its order.
    fn contenders(&self, mut scan: ScanPlan, blocks: &[u32], bounds: Option<&ColumnReader>) -> Result<Predicate> {
        let (at, direction) = self.order[0];
        let first = &self.columns[at];
        if first.is_computed_text() {
            return Ok(Predicate::TRUE);
        }
        let collector = Collector::new(&mut scan, std::slice::from_ref(first))?;
        let best = |frame: &Frame| frame.take(&sorted_rows(&[(&frame.columns[0], direction)], frame.rows, self.limit));
        let last =
            |best: &Frame| (best.rows == self.limit && best.rows > 0).then(|| best.columns[0].get(best.rows - 1));
        let (mut frame, mut scanner, mut bar) = (collector.empty(), Scanner::default(), None);
        if frame.columns[0].words.is_some() {
            return Ok(Predicate::TRUE);
        }
        for &block in blocks {
            if bounds.zip(bar).is_some_and(|(first, bar)| self.rank(first.bounds(block as usize)) > bar) {
                break;
            }
            let rows = scanner.read(&scan, block)?;
            collector.push(scanner.lanes(), rows, &mut frame);
            if frame.rows >= self.thin_at() {
                frame = best(&frame);
                bar = last(&frame).flatten().map(|code| self.rank((code, code)));
            }
        }
        let codes = match last(&best(&frame)) {
            Some(Some(code)) if direction.descending => Spans::starting_at(code),
            Some(Some(code)) => Spans::above(&code).complement(),
            Some(None) if !direction.nulls_last => Spans::constant(false),
            _ => return Ok(Predicate::TRUE),
        };
        Ok(Predicate::column(first.clone(), !direction.nulls_last, Values::Codes(codes)))
    }

    /// No more rows than the limit, in any order.
    fn thinned(&self, frame: Frame) -> Frame {
        if frame.rows > self.limit { self.best(&frame) } else { frame }
    }

    fn best(&self, frame: &Frame) -> Frame {
        let keys: Vec<_> = self.order.iter().map(|&(at, direction)| (&frame.columns[at], direction)).collect();
        let best = frame.take(&sorted_rows(&keys, frame.rows, self.limit));
        let first = &best.columns[self.order[0].0];
        if let Some(last) = self
            .limit
            .checked_sub(1)
            .filter(|&last| last < best.rows && first.words.is_none())
            .and_then(|last| first.get(last))
        {
            self.bar.fetch_min(self.rank((last, last)), Relaxed);
        }
        best
    }
}

impl Operator for SortedListing {
    /// With the first sort column, where its bounds can be held against the bar.
    type Prepared = (Collector, Option<ColumnReader>);

    fn open(&self, task: &Task) -> Result<Option<Open<Self::Prepared>>> {
        let rows = task.rows()?;
        let rank = self.segment_rank(&rows.segment);
        if rank.is_some_and(|(rank, _)| rank > self.bar.load(Relaxed)) {
            return Ok(None);
        }
        let mut scan = ScanPlan::new(rows.clone(), &task.predicate, self.use_indexes)?;
        let mut blocks = scan.blocks();
        if blocks.is_empty() {
            return Ok(None);
        }
        let first = rank.map(|(_, first)| scan.segment().column(first)).transpose()?.flatten();
        if let Some(first) = &first {
            blocks.sort_by_cached_key(|&block| self.rank(first.bounds(block as usize)));
        }
        if self.limit < rows.count() / 2 && self.columns.iter().any(Expression::is_computed_text) {
            let contenders = self.contenders(scan, &blocks, first.as_ref())?;
            scan = ScanPlan::new(rows, &Predicate::all([(*task.predicate).clone(), contenders]), self.use_indexes)?;
            let open = scan.blocks();
            blocks.retain(|block| open.binary_search(block).is_ok());
        }
        scan.limit_texts(self.text_bytes);
        let collector = Collector::new(&mut scan, &self.columns)?;
        Ok(Open::new(task, scan, blocks, (collector, first)))
    }

    fn consume(&self, open: &Open<Self::Prepared>, thread: &mut Thread<Self>) -> Result<()> {
        let (collector, first) = &open.prepared;
        let can_win = |block: u32| {
            first.as_ref().is_none_or(|first| self.rank(first.bounds(block as usize)) <= self.bar.load(Relaxed))
        };
        let mut frame = collector.empty();
        while let Some(rows) = thread.reader.next(thread.work, open, can_win)? {
            collector.push(thread.reader.lanes(), rows, &mut frame);
            if frame.rows >= self.thin_at() {
                frame = self.best(&frame);
            }
            thread.hold(frame.heap_bytes())?;
        }
        thread.keep(self.thinned(frame))
    }

    fn reduce(&self, frames: Vec<Frame>) -> Result<Frame> {
        Ok(self.best(&Frame::concat(frames, self.columns.len())?))
    }
}
