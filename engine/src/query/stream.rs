//! A result that is read as it is asked for.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use furldb_codecs::ScanPlan;
use furldb_merge::Collector;

use super::answer::Origin;
use super::batches::{Batches, Cutter, batch_bytes};
use super::{Answer, Query};
use crate::control::{Memory, Reads};
use crate::error::Result;
use crate::execute::{Open, Reader, Work};
use crate::plan::{Explanation, Task};
use crate::spill::Texts;

/// The rows that a listing gathers for a batch, unless they are very wide.
const BATCH_ROWS: usize = 8192;
/// A listing with a limit computes texts of about this size for just so many rows at a time, or for a few.
const TEXT_BYTES: usize = 256;
const FEW_ROWS: usize = 512;

/// The batches of a result. After an error it ends.
pub struct RowStream {
    origin: Arc<Origin>,
    schema: SchemaRef,
    source: Source,
}

struct Source {
    /// Has been made, but not given out.
    first: Option<RecordBatch>,
    /// `None` once it has ended.
    rest: Option<Batches>,
    progress: Progress,
}

#[derive(Clone)]
enum Progress {
    Read(Vec<Reads>),
    Reading(Arc<Listing>),
}

/// What the streams that share a listing share.
struct Listing {
    origin: Arc<Origin>,
    work: Work<Prepared>,
    use_indexes: bool,
    /// A batch is complete once it has this many rows.
    batch_rows: usize,
    /// What is left of the limit.
    rows_left: AtomicUsize,
}

struct Prepared {
    collector: Collector,
    /// Each column's whole dictionary. It is decoded once a segment has filled a batch: from then on that is cheaper
    /// than finding each batch's strings in its pages.
    texts: OnceLock<Result<Arc<Texts>>>,
}

impl RowStream {
    /// A result whose segments have been read.
    pub(super) fn gathered(mut batches: Batches, reads: Vec<Reads>, origin: &Origin) -> Result<Self> {
        let first = batches.next().unwrap_or_else(|| origin.bound.empty_batch())?;
        let schema = first.schema();
        let source = Source { first: Some(first), rest: Some(batches), progress: Progress::Read(reads) };
        Ok(Self { origin: origin.without_segments(), schema, source })
    }

    pub(super) fn listing(origin: Origin, query: &Query) -> Result<Self> {
        let origin = Arc::new(origin);
        let control = query.control();
        let row_bytes = size_of::<i64>() * origin.bound.outputs.len().max(1);
        let listing = Listing {
            origin: origin.clone(),
            batch_rows: (batch_bytes(&control) / row_bytes).clamp(1, BATCH_ROWS),
            work: Work::new(origin.route.tasks(&origin.table, &origin.bound.demand)?, control),
            use_indexes: query.use_indexes,
            rows_left: query.limit.into(),
        };
        Ok(Self { schema: origin.bound.empty_batch()?.schema(), origin, source: Arc::new(listing).source() })
    }

    pub(super) fn into_answer(mut self, memory: &Memory) -> Result<Answer> {
        let mut batches = Vec::new();
        let mut held = memory.reserve();
        while let Some(batch) = self.next().transpose()? {
            held.try_resize(held.bytes() + batch.get_array_memory_size())?;
            batches.push(batch);
        }
        if batches.is_empty() {
            batches.push(RecordBatch::new_empty(self.schema()));
        }
        Ok(Answer::new(batches, self.reads(), &self.origin))
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Another stream over the same result, for another thread. Each row comes from just one of them.
    pub fn share(&self) -> Self {
        let source = match &self.source.progress {
            Progress::Read(_) => Source { first: None, rest: None, progress: self.source.progress.clone() },
            Progress::Reading(listing) => listing.clone().source(),
        };
        Self { origin: self.origin.clone(), schema: self.schema(), source }
    }

    /// What this stream and those that it is shared with have read so far. The raw rows come first.
    pub fn reads(&self) -> Vec<Reads> {
        match &self.source.progress {
            Progress::Read(reads) => reads.clone(),
            Progress::Reading(listing) => listing.work.reads(),
        }
    }

    /// The plan that is being followed, with what it has read so far.
    pub fn explain(&self) -> Explanation {
        self.origin.explain(self.reads())
    }
}

impl Listing {
    /// The source of one of the streams that share it.
    fn source(self: Arc<Self>) -> Source {
        let listing = self.clone();
        let mut reader = Box::<Reader>::default();
        let mut open = None;
        let supply = Box::new(move || listing.next_rows(&mut reader, &mut open));
        let batches = Batches::new(self.origin.bound.names(), self.work.control.clone(), supply);
        Source { first: None, rest: Some(batches), progress: Progress::Reading(self) }
    }

    fn open(&self, task: &Task) -> Result<Option<Open<Prepared>>> {
        let mut scan = ScanPlan::new(task.rows()?, &task.predicate, self.use_indexes)?;
        let blocks = scan.blocks();
        let columns = self.origin.bound.demand.listed.as_deref().filter(|_| !blocks.is_empty());
        let wanted_bytes = self.rows_left.load(Relaxed).max(FEW_ROWS).saturating_mul(TEXT_BYTES);
        scan.limit_texts(batch_bytes(&self.work.control).min(wanted_bytes));
        let collector = Collector::new(&mut scan, columns.unwrap_or_default())?;
        Ok(Open::new(task, scan, blocks, Prepared { collector, texts: OnceLock::new() }))
    }

    /// The next rows, which all come from one segment.
    fn next_rows(&self, reader: &mut Reader, current: &mut Option<Arc<Open<Prepared>>>) -> Result<Option<Cutter>> {
        while let wanted @ 1.. = self.rows_left.load(Relaxed).min(self.batch_rows) {
            let Some(open) =
                current.take().map_or_else(|| self.work.next(|task| self.open(task)), |open| Ok(Some(open)))?
            else {
                break;
            };
            let mut frame = open.prepared.collector.empty();
            while let Some(rows) = reader.next(&self.work, &open, |_| true)? {
                open.prepared.collector.push(reader.lanes(), rows, &mut frame);
                if frame.rows >= wanted {
                    reader.settle(&self.work, &open);
                    *current = Some(open.clone());
                    break;
                }
            }
            let left = self
                .rows_left
                .fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(frame.rows)))
                .unwrap_or(0);
            if left < frame.rows {
                frame = frame.take(&(0..left as u32).collect::<Vec<_>>());
            }
            if frame.rows > 0 {
                let control = &self.work.control;
                let whole = &open.prepared.texts;
                let decode = || whole.get_or_init(|| Texts::all_of(&frame, control).map(Arc::new)).clone();
                let is_worthwhile = frame.rows >= self.batch_rows || whole.get().is_some();
                let texts = is_worthwhile.then(decode).transpose()?;
                return self.origin.bound.columns(frame)?.into_batches(texts, control).map(Some);
            }
        }
        Ok(None)
    }
}

impl Iterator for RowStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(first) = self.source.first.take() {
            return Some(Ok(first));
        }
        let batch = self.source.rest.as_mut()?.next();
        if !matches!(batch, Some(Ok(_))) {
            self.source = Source { first: None, rest: None, progress: Progress::Read(self.reads()) };
            self.origin = self.origin.without_segments();
        }
        batch
    }
}

impl std::fmt::Debug for RowStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RowStream").field("schema", &self.schema).finish_non_exhaustive()
    }
}
