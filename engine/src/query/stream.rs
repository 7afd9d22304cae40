//! A result that is read as it is asked for.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use furldb_codecs::ScanPlan;
use furldb_codecs::dictionary::Words;
use furldb_merge::{Collector, Frame};

use super::answer::Origin;
use super::{Answer, Query};
use crate::execute::{Open, Reader, Work};
use crate::plan::Task;
use crate::{Explanation, Reads, Result};

/// A batch is complete once it has this many rows.
const BATCH_ROWS: usize = 8192;

/// The batches of a result. After an error it ends.
pub struct RowStream {
    origin: Arc<Origin>,
    schema: SchemaRef,
    source: Source,
}

enum Source {
    Finished(std::vec::IntoIter<RecordBatch>, Vec<Reads>),
    Listing { shared: Arc<Listing>, reader: Box<Reader>, open: Option<Arc<Open<Prepared>>> },
}

/// What the streams that share a listing share.
struct Listing {
    work: Work<Prepared>,
    use_indexes: bool,
    /// What is left of the limit.
    rows_left: AtomicUsize,
}

struct Prepared {
    collector: Collector,
    /// Each column's whole dictionary. It is decoded once a segment has filled a batch: from then on that is cheaper
    /// than finding each batch's strings in its pages.
    strings: OnceLock<Result<Vec<Option<Words>>>>,
}

impl RowStream {
    pub(super) fn finished(answer: Answer) -> Self {
        Self {
            schema: answer.schema(),
            origin: answer.origin,
            source: Source::Finished(answer.batches.into_iter(), answer.reads),
        }
    }

    pub(super) fn listing(origin: Origin, query: &Query) -> Result<Self> {
        let work = Work::new(origin.route.tasks(&origin.table, &origin.bound.demand)?, query.control());
        let shared = Arc::new(Listing { work, use_indexes: query.use_indexes, rows_left: query.limit.into() });
        let source = Source::Listing { shared, reader: Box::default(), open: None };
        Ok(Self { schema: origin.bound.empty_batch()?.schema(), origin: Arc::new(origin), source })
    }

    pub(super) fn into_answer(mut self) -> Result<Answer> {
        let (mut batches, mut held) = (Vec::new(), 0);
        while let Some(batch) = self.next().transpose()? {
            if let Source::Listing { shared, .. } = &self.source {
                let bytes = held + batch.get_array_memory_size();
                shared.work.control.account(&mut held, bytes)?;
            }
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
        let source = match &self.source {
            Source::Finished(_, reads) => Source::Finished(Vec::new().into_iter(), reads.clone()),
            Source::Listing { shared, .. } => {
                Source::Listing { shared: shared.clone(), reader: Box::default(), open: None }
            }
        };
        Self { origin: self.origin.clone(), schema: self.schema(), source }
    }

    /// What this stream and those that it is shared with have read so far. The raw rows come first.
    pub fn reads(&self) -> Vec<Reads> {
        match &self.source {
            Source::Finished(_, reads) => reads.clone(),
            Source::Listing { shared, .. } => shared.work.reads(),
        }
    }

    /// The plan that is being followed, with what it has read so far.
    pub fn explain(&self) -> Explanation {
        self.origin.explain(self.reads())
    }
}

impl Listing {
    fn open(&self, origin: &Origin, task: &Task) -> Result<Option<Open<Prepared>>> {
        let mut scan = ScanPlan::new(task.rows()?, &task.predicate, self.use_indexes)?;
        let blocks = scan.blocks();
        let columns = origin.bound.demand.listed.as_deref().filter(|_| !blocks.is_empty());
        let collector = Collector::new(&mut scan, columns.unwrap_or_default())?;
        Ok(Open::new(task, scan, blocks, Prepared { collector, strings: OnceLock::new() }))
    }

    /// The next rows, which all come from one segment.
    fn next_frame(
        &self,
        origin: &Origin,
        reader: &mut Reader,
        current: &mut Option<Arc<Open<Prepared>>>,
    ) -> Result<Option<Frame>> {
        while let wanted @ 1.. = self.rows_left.load(Relaxed).min(BATCH_ROWS) {
            let Some(open) =
                current.take().map_or_else(|| self.work.next(|task| self.open(origin, task)), |open| Ok(Some(open)))?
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
            if frame.rows >= BATCH_ROWS || open.prepared.strings.get().is_some() {
                let decode = || {
                    frame
                        .columns
                        .iter()
                        .map(|column| Ok(column.words.as_ref().map(Words::in_memory).transpose()?))
                        .collect()
                };
                let strings = open.prepared.strings.get_or_init(decode).clone()?;
                frame.columns.iter_mut().zip(strings).for_each(|(column, words)| column.words = words);
            }
            if frame.rows > 0 {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}

impl Iterator for RowStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (shared, reader, open) = match &mut self.source {
            Source::Finished(batches, _) => return batches.next().map(Ok),
            Source::Listing { shared, reader, open } => (shared, reader, open),
        };
        let frame = shared.next_frame(&self.origin, reader, open).transpose();
        let batch = frame.map(|frame| self.origin.bound.batch(frame?, shared.work.control.memory_limit));
        if !matches!(batch, Some(Ok(_))) {
            self.source = Source::Finished(Vec::new().into_iter(), self.reads());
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
