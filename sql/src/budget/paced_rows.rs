//! The watch on the rows that pass from one node of a plan to the next.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, make_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::scalar::copy_array_data;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{RecordBatchStream, SendableRecordBatchStream};
use furldb::Reservation;
use futures::{Stream, StreamExt};

use super::Budget;
use super::join_filter::mark_free;
use super::pool::exhausted;
use crate::stack;

/// A task lets the others of its thread run after this long. A slice that takes less is followed by a larger one.
const TURN: Duration = Duration::from_millis(20);
/// The rows of a first slice, before anything is known of what they cost.
const FIRST_SLICE: usize = 16;
/// The bytes that a window uses for each byte of the rows that it has not answered yet.
const WINDOW_BYTES: usize = 3;
/// Ends the error for rows that are too wide, before the number of them that a batch can have.
const ADVICE: &str = "SET datafusion.execution.batch_size = ";

/// What the node above does with the rows. Gauges are those of that node's own rows.
#[derive(Clone)]
pub(super) enum Reader {
    /// Holds one batch at a time.
    Passes,
    /// Holds one at a time, but may make it far larger.
    Swells(Arc<[Gauge]>),
    /// Makes batches of a fixed number of rows.
    Gathers,
    /// Does that, and keeps batches whole, so that it counts all the memory that they point into.
    Keeps,
    /// May take very long over one batch, and give nothing meanwhile.
    Probes,
    /// Keeps rows until it has answered them, and does not count them.
    Windows(Arc<[Gauge]>),
}

/// What one partition of a node has given.
#[derive(Default)]
pub(super) struct Gauge {
    rows: AtomicUsize,
    /// The bytes of a row of its latest batch; 0 before the first.
    width: AtomicUsize,
}

/// The rows that batches should have, if `error` says that the present ones are too large.
pub(crate) fn smaller_batches(error: &DataFusionError) -> Option<usize> {
    let message = error.find_root().to_string();
    let (_, advice) = message.split_once(ADVICE)?;
    advice.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// The bytes of an array's own rows, which may be a small part of the memory that it points into.
fn own_bytes(array: &ArrayRef) -> usize {
    let all = array.get_buffer_memory_size();
    array.to_data().get_slice_memory_size().map_or(all, |own| own.min(all))
}

fn width(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(own_bytes).sum::<usize>() / batch.num_rows().max(1) + 1
}

/// The same rows, with copies of those columns that are small parts of large arrays.
fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    let is_small_part = |array: &ArrayRef| {
        let all = array.get_buffer_memory_size();
        all > 128 << 10 && all > 3 * own_bytes(array)
    };
    if !batch.columns().iter().any(is_small_part) {
        return Ok(batch);
    }
    let compact = |array: &ArrayRef| {
        if is_small_part(array) { make_array(copy_array_data(&array.to_data())) } else { array.clone() }
    };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?)
}

pub(super) struct PacedRows {
    input: SendableRecordBatchStream,
    reader: Reader,
    budget: Arc<Budget>,
    /// Those of the node below.
    gauges: Arc<[Gauge]>,
    partition: usize,
    batch_rows: usize,
    /// What is left of a batch that goes out in slices.
    rest: Option<RecordBatch>,
    slice_rows: usize,
    turn_start: Instant,
    last_given: Instant,
    rows_given: usize,
    bytes_given: usize,
    /// For the rows that a window keeps.
    held: Reservation,
}

impl PacedRows {
    pub fn new(
        input: SendableRecordBatchStream,
        reader: Reader,
        budget: Arc<Budget>,
        gauges: Arc<[Gauge]>,
        partition: usize,
        batch_rows: usize,
    ) -> Self {
        if let Some(gauge) = gauges.get(partition) {
            gauge.rows.store(0, Relaxed);
        }
        Self {
            held: budget.memory.reserve(),
            input,
            reader,
            budget,
            gauges,
            partition,
            batch_rows,
            rest: None,
            slice_rows: FIRST_SLICE,
            turn_start: Instant::now(),
            last_given: Instant::now(),
            rows_given: 0,
            bytes_given: 0,
        }
    }

    fn measure(&self, batch: &RecordBatch) -> Result<()> {
        if let Some(gauge) = self.gauges.get(self.partition).filter(|_| batch.num_rows() > 0) {
            gauge.rows.fetch_add(batch.num_rows(), Relaxed);
            gauge.width.store(width(batch), Relaxed);
        }
        let aim = self.budget.batch_bytes();
        // A few wide rows among many narrow ones do no harm, so only a batch that is large already counts.
        if matches!(self.reader, Reader::Passes | Reader::Swells(_)) || batch.get_array_memory_size() < aim / 4 {
            return Ok(());
        }
        let width = width(batch);
        let most = if self.budget.has_delivered() { aim.max(self.budget.memory.limit() / 4) } else { aim };
        if width * batch.num_rows() < aim / 4 || width.saturating_mul(self.batch_rows) <= most || self.batch_rows == 1 {
            return Ok(());
        }
        Err(DataFusionError::Execution(format!(
            "rows of about {width} bytes cannot be handled {} at a time within the memory limit; first {ADVICE}{}",
            self.batch_rows,
            (aim / 2 / width).max(1)
        )))
    }

    /// The most rows that the reader should get next.
    fn next_rows(&mut self) -> usize {
        match &self.reader {
            Reader::Swells(gauges) => match gauges.get(self.partition).map_or(0, |gauge| gauge.width.load(Relaxed)) {
                0 => FIRST_SLICE,
                width => (self.budget.batch_bytes() / 2 / width).max(1),
            },
            Reader::Probes if self.rows_given > 0 => {
                let elapsed = self.last_given.elapsed();
                if elapsed < TURN {
                    self.slice_rows = (self.slice_rows * 4).min(16 * self.batch_rows);
                } else if elapsed > 8 * TURN {
                    self.slice_rows = self.slice_rows.div_ceil(4);
                }
                self.slice_rows
            }
            Reader::Probes => self.slice_rows,
            // A window over whole partitions gives all its rows as one batch.
            _ => self.batch_rows.max(16 << 10),
        }
    }

    fn give(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let rows = self.next_rows();
        if batch.num_rows() > rows {
            self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
            batch = batch.slice(0, rows);
        }
        self.rows_given += batch.num_rows();
        match &self.reader {
            Reader::Keeps => return compacted(batch),
            Reader::Probes => self.last_given = Instant::now(),
            Reader::Windows(gauges) => {
                self.bytes_given += width(&batch) * batch.num_rows();
                let answered = gauges.get(self.partition).map_or(0, |gauge| gauge.rows.load(Relaxed));
                let kept = self.rows_given.saturating_sub(answered) * (self.bytes_given / self.rows_given.max(1));
                self.held.try_resize(kept * WINDOW_BYTES).map_err(|_| exhausted(&self.budget.memory))?;
            }
            Reader::Passes | Reader::Swells(_) | Reader::Gathers => {}
        }
        Ok(batch)
    }
}

impl Stream for PacedRows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.budget.check()?;
        if self.turn_start.elapsed() > TURN {
            self.turn_start = Instant::now();
            mark_free();
            // The first poll asks to be woken once the runtime has seen to its other tasks, timers and sockets.
            ready!(pin!(tokio::task::yield_now()).poll(context));
        }
        let batch = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let Some(batch) = ready!(stack::with_room(|| self.input.poll_next_unpin(context))?) else {
                    return Poll::Ready(None);
                };
                self.measure(&batch)?;
                batch
            }
        };
        Poll::Ready(Some(self.give(batch)))
    }
}

impl RecordBatchStream for PacedRows {
    fn schema(&self) -> SchemaRef {
        self.input.schema()
    }
}
