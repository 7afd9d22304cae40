//! Counts what window functions make, and lets them stop between two rows.
//!
//! DataFusion answers a whole partition in one call, and tells a function nothing of its statement. So the watch on a
//! window's rows leaves a [`Meter`] with the thread while the window runs, and functions that start then pick it up.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::ArrayRef;
use datafusion::error::Result;
use datafusion::logical_expr::window_state::WindowAggState;
use datafusion::logical_expr::{Accumulator, PartitionEvaluator, WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::scalar::ScalarValue;
use furldb::Reservation;
use parking_lot::Mutex;

use super::Budget;
use super::paced_rows::Gauge;
use super::pool::exhausted;
use super::widths::{own_bytes, value_bytes};

/// The bytes that a window uses for each byte of the rows that it keeps, and of the values that it makes.
pub(super) const WINDOW_BYTES: usize = 3;
/// What a value takes in its array apart from any text or items, with the copy that joins the arrays of partitions.
const SLOT_BYTES: usize = 16;
/// What an array takes apart from its values. Each partition has one for each function.
const ARRAY_BYTES: usize = 256;
/// Reservations grow by this much, so that few rows need to change them.
const STEP_BYTES: usize = 32 << 10;
/// The clock is read once in this many values.
const LOOK_EVERY: usize = 8;

thread_local! {
    static RUNNING: RefCell<Option<Arc<Meter>>> = const { RefCell::new(None) };
}

/// Whether all rows of a partition have this frame in common, so that DataFusion works out one value and copies it.
pub(crate) fn is_whole_partition(frame: &WindowFrame, is_ordered: bool) -> bool {
    let ends_at_last_peer = frame.units == WindowFrameUnits::Range && frame.end_bound == WindowFrameBound::CurrentRow;
    frame.start_bound.is_unbounded() && (frame.end_bound.is_unbounded() || (ends_at_last_peer && !is_ordered))
}

/// The functions of `node`, if it is a window.
pub(super) fn calls_of(node: &Arc<dyn ExecutionPlan>) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| node.downcast_ref().map(WindowAggExec::window_expr))
}

/// The account of one partition of a plan's window.
pub(super) struct Meter {
    budget: Arc<Budget>,
    /// The names of the calls whose frame is the whole partition.
    whole: Vec<String>,
    gauges: Arc<[Gauge]>,
    partition: usize,
    made: Mutex<Made>,
}

/// The values since the last batch that went out.
struct Made {
    bytes: usize,
    count: usize,
    held: Reservation,
}

impl Meter {
    pub fn new(calls: &[Arc<dyn WindowExpr>], budget: Arc<Budget>, gauges: Arc<[Gauge]>, partition: usize) -> Self {
        let whole =
            calls.iter().filter(|call| is_whole_partition(call.get_window_frame(), !call.order_by().is_empty()));
        let made = Mutex::new(Made { bytes: 0, count: 0, held: budget.memory.reserve() });
        Self { whole: whole.map(|call| call.name().into()).collect(), budget, gauges, partition, made }
    }

    /// Runs `work` with `meter` as that of the functions that start in it.
    pub fn lend<T>(meter: Option<Arc<Self>>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Meter>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                RUNNING.set(self.0.take());
            }
        }
        let _restore = Restore(RUNNING.replace(meter));
        work()
    }

    /// Notes that the values so far have gone out, in a batch of so many `bytes`.
    pub fn settle(&self, bytes: usize) {
        let mut made = self.made.lock();
        made.bytes = 0;
        made.held.resize(bytes);
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        let mut made = self.made.lock();
        made.bytes = made.bytes.saturating_add(bytes);
        made.count += 1;
        if made.bytes > made.held.bytes() {
            let room = made.bytes.saturating_add(STEP_BYTES);
            made.held.try_resize(room).map_err(|_| exhausted(&self.budget.memory))?;
        }
        if made.count.is_multiple_of(LOOK_EVERY) { self.budget.look_outside() } else { self.budget.check() }
    }

    /// Notes that a function has the window keep so many rows, answered or not.
    fn keeps(&self, rows: usize) {
        if let Some(gauge) = self.gauges.get(self.partition)
            && gauge.kept.load(Relaxed) < rows
        {
            gauge.kept.store(rows, Relaxed);
        }
    }
}

/// One function's use of a meter, for one partition of rows.
struct Tab {
    meter: Arc<Meter>,
    /// The bytes of values that are held one by one, until they are put into an array.
    loose: usize,
}

impl Tab {
    fn open() -> Result<Option<Self>> {
        let Some(meter) = RUNNING.with_borrow(Clone::clone) else { return Ok(None) };
        meter.charge(ARRAY_BYTES)?;
        Ok(Some(Self { meter, loose: 0 }))
    }

    fn charge(&mut self, value: &ScalarValue, copies: usize) -> Result<()> {
        let bytes = value_bytes(value);
        let is_array = bytes > 0 && value.data_type().is_nested();
        let loose = size_of::<ScalarValue>() + if is_array { 2 * ARRAY_BYTES } else { 0 };
        self.loose += loose;
        self.meter.charge((SLOT_BYTES + WINDOW_BYTES * bytes).saturating_mul(copies).saturating_add(loose))
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let mut made = self.meter.made.lock();
        made.bytes = made.bytes.saturating_sub(self.loose);
    }
}

impl fmt::Debug for Tab {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tab").finish_non_exhaustive()
    }
}

/// The accumulator of the call `name`, which is metered if it is a window's.
pub(crate) fn metered_aggregate(inner: Box<dyn Accumulator>, name: &str, slides: bool) -> Result<Box<dyn Accumulator>> {
    let Some(tab) = Tab::open()? else { return Ok(inner) };
    let is_whole = !slides && tab.meter.whole.iter().any(|whole| whole == name);
    let state = tab.meter.budget.memory.reserve();
    Ok(Box::new(Aggregate { inner, tab, is_whole, slides, rows: 0, weighed_rows: 0, state }))
}

#[derive(Debug)]
struct Aggregate {
    inner: Box<dyn Accumulator>,
    tab: Tab,
    is_whole: bool,
    slides: bool,
    /// Those in the frame.
    rows: usize,
    /// How many that were when `state` last took the accumulator's size, which can take long to find.
    weighed_rows: usize,
    state: Reservation,
}

impl Accumulator for Aggregate {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.update_batch(values)?;
        self.rows += values.first().map_or(0, |column| column.len());
        let meter = &self.tab.meter;
        if self.slides {
            meter.keeps(self.rows);
        }
        if self.rows > self.weighed_rows + self.weighed_rows / 8 + 64 {
            self.weighed_rows = self.rows;
            self.state.try_resize(2 * self.inner.size()).map_err(|_| exhausted(&meter.budget.memory))?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows = self.rows.saturating_sub(values.first().map_or(0, |column| column.len()));
        self.inner.retract_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let value = self.inner.evaluate()?;
        self.tab.charge(&value, if self.is_whole { self.rows } else { 1 })?;
        Ok(value)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }
}

/// The same for a function that is no aggregate.
pub(crate) fn metered_function(inner: Box<dyn PartitionEvaluator>) -> Result<Box<dyn PartitionEvaluator>> {
    Ok(match Tab::open()? {
        Some(tab) => Box::new(Function { inner, tab }),
        None => inner,
    })
}

#[derive(Debug)]
struct Function {
    inner: Box<dyn PartitionEvaluator>,
    tab: Tab,
}

impl Function {
    fn charged(&self, values: ArrayRef) -> Result<ArrayRef> {
        self.tab.meter.charge(2 * own_bytes(&values)).map(|()| values)
    }
}

impl PartitionEvaluator for Function {
    fn evaluate(&mut self, values: &[ArrayRef], range: &Range<usize>) -> Result<ScalarValue> {
        self.tab.meter.keeps(values.first().map_or(0, |column| column.len()));
        let value = self.inner.evaluate(values, range)?;
        self.tab.charge(&value, 1)?;
        Ok(value)
    }

    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let all = self.inner.evaluate_all(values, rows)?;
        self.charged(all)
    }

    fn evaluate_all_with_rank(&self, rows: usize, ranks: &[Range<usize>]) -> Result<ArrayRef> {
        self.charged(self.inner.evaluate_all_with_rank(rows, ranks)?)
    }

    fn memoize(&mut self, state: &mut WindowAggState) -> Result<()> {
        self.inner.memoize(state)
    }

    fn get_range(&self, row: usize, rows: usize) -> Result<Range<usize>> {
        self.inner.get_range(row, rows)
    }

    fn is_causal(&self) -> bool {
        self.inner.is_causal()
    }

    fn supports_bounded_execution(&self) -> bool {
        self.inner.supports_bounded_execution()
    }

    fn uses_window_frame(&self) -> bool {
        self.inner.uses_window_frame()
    }

    fn include_rank(&self) -> bool {
        self.inner.include_rank()
    }
}
