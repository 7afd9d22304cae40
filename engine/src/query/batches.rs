//! Turns the columns of a result into Arrow batches, each of a bounded size.

use std::sync::{Arc, LazyLock};

use arrow_array::RecordBatch;
use furldb_codecs::ColumnType;
use furldb_merge::{Finished, Frame};

use crate::control::{Control, Reservation};
use crate::error::{Error, Result};
use crate::rows::export;
use crate::spill::{Portions, Texts};

/// The most rows of a batch. One that has a block of rows more than [a listing asks for](super::stream) is not cut.
const BATCH_ROWS: usize = 10 << 10;
/// The bounds on the bytes of a batch, if it has more than one row.
const LEAST_BATCH_BYTES: usize = 64 << 10;
const MOST_BATCH_BYTES: usize = 16 << 20;

/// The most bytes for a batch. Whoever reads a result on many threads holds several on each.
pub(super) fn batch_bytes(control: &Control) -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let share = control.memory.limit() / 128;
    // Asking for the threads takes longer than a small query does.
    if share >= MOST_BATCH_BYTES { MOST_BATCH_BYTES } else { (share * 2 / THREADS.max(2)).max(LEAST_BATCH_BYTES) }
}

#[derive(Clone, Copy)]
enum Kind {
    Plain(ColumnType),
    /// Takes two columns of a frame.
    Wide {
        scale: u8,
    },
}

/// Rows of a result, whose strings are still codes.
pub(super) struct Columns {
    kinds: Vec<Kind>,
    frame: Frame,
}

impl Columns {
    pub fn new(finished: Vec<Finished>, rows: usize) -> Self {
        let mut columns = Self { kinds: Vec::new(), frame: Frame { columns: Vec::new(), rows } };
        for column in finished {
            match column {
                Finished::Plain(of, column) => {
                    columns.kinds.push(Kind::Plain(of));
                    columns.frame.columns.push(column);
                }
                Finished::Wide { scale, high, low } => {
                    columns.kinds.push(Kind::Wide { scale });
                    columns.frame.columns.extend([high, low]);
                }
            }
        }
        columns
    }

    /// One batch, whatever its size.
    pub fn into_batch(self, names: &[String]) -> Result<RecordBatch> {
        batch(&self.kinds, self.frame, names)
    }

    /// One batch, if that fits in the memory that is left.
    pub fn into_batch_within(self, names: &[String], control: &Control) -> Result<RecordBatch> {
        let mut portions = Portions::of(self.frame, control)?;
        match portions.next(usize::MAX, control.memory.available() / 2) {
            Some(all) if portions.is_finished() => batch(&self.kinds, all, names),
            _ => Err(Error::OutOfMemory(control.memory.limit())),
        }
    }

    /// `texts` has the dictionaries of the rows' segment, if those have been decoded.
    pub fn into_batches(self, texts: Option<Arc<Texts>>, control: &Control) -> Result<Cutter> {
        let mut held = control.memory.reserve();
        held.resize(self.frame.heap_bytes());
        let portions = match texts {
            Some(texts) => Portions::with_texts(self.frame, texts)?,
            None => Portions::of(self.frame, control)?,
        };
        Ok(Cutter { kinds: self.kinds, portions, bytes: batch_bytes(control), _held: held })
    }
}

fn batch(kinds: &[Kind], frame: Frame, names: &[String]) -> Result<RecordBatch> {
    let mut columns = frame.columns.into_iter();
    let mut next = || columns.next().unwrap_or_default();
    let finished = kinds.iter().map(|kind| match *kind {
        Kind::Plain(of) => Finished::Plain(of, next()),
        Kind::Wide { scale } => Finished::Wide { scale, high: next(), low: next() },
    });
    export::batch(names.iter().map(String::as_str).zip(finished), frame.rows)
}

/// The batches of some [`Columns`]. There is one at least.
pub(super) struct Cutter {
    kinds: Vec<Kind>,
    portions: Portions,
    bytes: usize,
    _held: Reservation,
}

/// The next rows of a result, or `None` at its end.
pub(super) type Supply = Box<dyn FnMut() -> Result<Option<Cutter>> + Send + Sync>;

/// The batches of a whole result.
pub(super) struct Batches {
    names: Vec<String>,
    control: Control,
    supply: Supply,
    current: Option<Cutter>,
}

impl Batches {
    pub fn new(names: Vec<String>, control: Control, supply: Supply) -> Self {
        Self { names, control, supply, current: None }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let cutter = match self.current.take() {
            Some(cutter) => self.control.check().map(|()| Some(cutter))?,
            None => (self.supply)()?,
        };
        let Some(mut cutter) = cutter else { return Ok(None) };
        let portion = cutter.portions.next(BATCH_ROWS, cutter.bytes).unwrap_or_default();
        let batch = batch(&cutter.kinds, portion, &self.names)?;
        if !cutter.portions.is_finished() {
            self.current = Some(cutter);
        }
        Ok(Some(batch))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
