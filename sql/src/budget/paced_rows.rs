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
use super::pool::exhausted;
use super::repeats::{Forecast, Repeats};
use super::swelling::Swelling;
use super::turns::mark_free;
use super::widths::{own_bytes, width};
use super::windows::{Meter, WINDOW_BYTES};
use crate::stack;

/// A task lets the others of its thread run after this long. A slice that takes less is followed by a larger one.
const TURN: Duration = Duration::from_millis(20);
/// The rows of a first slice, before anything is known of what they cost.
const FIRST_SLICE: usize = 16;
/// Ends the error for rows that are too wide, before the number of them that a batch can have.
const ADVICE: &str = "SET datafusion.execution.batch_size = ";

/// All that is known of the node above.
#[derive(Clone)]
pub(super) struct Watch {
    pub reader: Reader,
    pub repeats: Option<Repeats>,
    pub swelling: Swelling,
    /// Whether it may take very long over one batch, and give nothing meanwhile. It then gets as many rows as are quick.
    pub may_be_slow: bool,
}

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
    /// Looks each row up in a table, and holds one batch at a time.
    Probes,
    /// Keeps rows until it has answered them, and does not count them. Answers that `can_swell` may grow with each row.
    Windows { gauges: Arc<[Gauge]>, can_swell: bool },
}

/// What one partition of a node has given.
#[derive(Default)]
pub(super) struct Gauge {
    rows: AtomicUsize,
    /// The bytes of a row of its latest batch; 0 before the first.
    width: AtomicUsize,
    /// The most rows that it has kept for the frames of a window.
    pub kept: AtomicUsize,
}

/// The rows that batches should have, if `error` says that the present ones are too large.
pub(crate) fn smaller_batches(error: &DataFusionError) -> Option<usize> {
    let message = error.find_root().to_string();
    let (_, advice) = message.split_once(ADVICE)?;
    advice.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// The error for batches of so many `rows` of this `width`, which should be of about `aim` bytes.
pub(super) fn too_wide(width: usize, rows: usize, aim: usize) -> DataFusionError {
    DataFusionError::Execution(format!(
        "rows of about {width} bytes cannot be handled {rows} at a time within the memory limit; first {ADVICE}{}",
        (aim / width).max(1)
    ))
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
    may_be_slow: bool,
    forecast: Option<Forecast>,
    swelling: Swelling,
    /// The bytes that `swelling` makes of a row of the latest batch.
    swollen_width: usize,
    /// That of the node below, if it is a window.
    meter: Option<Arc<Meter>>,
    budget: Arc<Budget>,
    /// Those of the node below.
    gauges: Arc<[Gauge]>,
    partition: usize,
    batch_rows: usize,
    /// What is left of a batch that goes out in slices.
    rest: Option<RecordBatch>,
    slice_rows: usize,
    /// When the first rows since the last pause came. Pauses without rows between them would starve a deep plan.
    turn_start: Option<Instant>,
    last_given: Instant,
    rows_given: usize,
    bytes_given: usize,
    /// For the rows that a window keeps.
    held: Reservation,
}

impl PacedRows {
    pub fn new(
        input: SendableRecordBatchStream,
        watch: Watch,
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
            may_be_slow: watch.may_be_slow || matches!(watch.reader, Reader::Probes),
            reader: watch.reader,
            forecast: watch.repeats.map(|repeats| Forecast::new(repeats, batch_rows)),
            swelling: watch.swelling,
            swollen_width: 0,
            meter: None,
            budget,
            gauges,
            partition,
            batch_rows,
            rest: None,
            slice_rows: FIRST_SLICE,
            turn_start: None,
            last_given: Instant::now(),
            rows_given: 0,
            bytes_given: 0,
        }
    }

    pub fn with_meter(self, meter: Option<Arc<Meter>>) -> Self {
        Self { meter, ..self }
    }

    fn poll_input(&mut self, context: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        let mut poll = || stack::with_room(|| self.input.poll_next_unpin(context));
        // What lies below a window must not find its meter.
        if self.meter.is_some() || matches!(self.reader, Reader::Windows { .. }) {
            Meter::lend(self.meter.clone(), poll)
        } else {
            poll()
        }
    }

    fn measure(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(meter) = &self.meter {
            meter.settle(batch.columns().iter().map(own_bytes).sum());
        }
        if let Some(forecast) = &mut self.forecast {
            forecast.check(batch, &self.budget)?;
        }
        self.swollen_width = self.swelling.width(batch);
        if let Some(gauge) = self.gauges.get(self.partition).filter(|_| batch.num_rows() > 0) {
            gauge.rows.fetch_add(batch.num_rows(), Relaxed);
            gauge.width.store(width(batch), Relaxed);
        }
        let aim = self.budget.batch_bytes();
        // A reader that groups by such values makes whole batches of them.
        let is_swollen = self.swollen_width.saturating_mul(self.batch_rows) > aim && self.batch_rows > 1;
        if is_swollen && matches!(self.reader, Reader::Gathers) && !self.budget.has_delivered() {
            return Err(too_wide(self.swollen_width, self.batch_rows, aim / 2));
        }
        // A few wide rows among many narrow ones do no harm, so only a batch that is large already counts.
        if matches!(self.reader, Reader::Passes | Reader::Swells(_)) || batch.get_array_memory_size() < aim / 4 {
            return Ok(());
        }
        let width = width(batch);
        let most = self.budget.tolerated(aim);
        if width * batch.num_rows() < aim / 4 || width.saturating_mul(self.batch_rows) <= most || self.batch_rows == 1 {
            return Ok(());
        }
        Err(too_wide(width, self.batch_rows, aim / 2))
    }

    /// The rows of this `width` that make a batch.
    fn rows_of(&self, width: usize) -> usize {
        (self.budget.batch_bytes() / 2 / width.max(1)).max(1)
    }

    /// The most rows that the reader should get next.
    fn next_rows(&self) -> usize {
        let made_width = |gauges: &[Gauge]| gauges.get(self.partition).map_or(0, |gauge| gauge.width.load(Relaxed));
        match &self.reader {
            Reader::Swells(gauges) => match made_width(gauges) {
                0 => FIRST_SLICE,
                width => self.rows_of(width),
            },
            // Where an answer grows with the rows before it, it then at most doubles in one slice.
            Reader::Windows { gauges, can_swell: true } => {
                self.rows_of(made_width(gauges)).min(self.rows_given.max(FIRST_SLICE))
            }
            Reader::Probes => usize::MAX,
            // A join without keys copies a row of its other side for all of these at once.
            Reader::Keeps if matches!(self.forecast, Some(Forecast { repeats: Repeats::AtMost(_), .. })) => {
                self.batch_rows
            }
            // A window over whole partitions gives all its rows as one batch.
            _ => self.batch_rows.max(16 << 10),
        }
    }

    /// The most rows that the reader should get next, by the time that it took over the last.
    fn quick_rows(&mut self) -> usize {
        if !self.may_be_slow {
            return usize::MAX;
        }
        let elapsed = std::mem::replace(&mut self.last_given, Instant::now()).elapsed();
        if self.rows_given > 0 && elapsed < TURN {
            self.slice_rows = (self.slice_rows * 4).min(16 * self.batch_rows);
        } else if self.rows_given > 0 && elapsed > 8 * TURN {
            self.slice_rows = self.slice_rows.div_ceil(4);
        }
        self.slice_rows
    }

    fn give(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let rows = self.next_rows().min(self.quick_rows()).min(self.rows_of(self.swollen_width));
        if batch.num_rows() > rows {
            self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
            batch = batch.slice(0, rows);
        }
        self.rows_given += batch.num_rows();
        match &self.reader {
            Reader::Keeps => return compacted(batch),
            Reader::Windows { gauges, .. } => {
                self.bytes_given += width(&batch) * batch.num_rows();
                let kept_rows = gauges.get(self.partition).map_or(self.rows_given, |gauge| {
                    self.rows_given.saturating_sub(gauge.rows.load(Relaxed)).max(gauge.kept.load(Relaxed))
                });
                let kept = kept_rows * (self.bytes_given / self.rows_given.max(1));
                self.held.try_resize(kept * WINDOW_BYTES).map_err(|_| exhausted(&self.budget.memory))?;
            }
            Reader::Passes | Reader::Swells(_) | Reader::Gathers | Reader::Probes => {}
        }
        Ok(batch)
    }
}

impl Stream for PacedRows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.budget.check()?;
        if self.turn_start.take_if(|start| start.elapsed() > TURN).is_some() {
            mark_free();
            // The first poll asks to be woken once the runtime has seen to its other tasks, timers and sockets.
            ready!(pin!(tokio::task::yield_now()).poll(context));
        }
        let batch = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let Some(batch) = ready!(self.poll_input(context)?) else {
                    return Poll::Ready(None);
                };
                self.measure(&batch)?;
                batch
            }
        };
        self.turn_start.get_or_insert_with(Instant::now);
        Poll::Ready(Some(self.give(batch)))
    }
}

impl RecordBatchStream for PacedRows {
    fn schema(&self) -> SchemaRef {
        self.input.schema()
    }
}
