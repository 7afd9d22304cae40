//! Folds the partials of several databases into one result.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use furldb_codecs::dictionary::Interner;
use furldb_codecs::{Column, Layout, Strings};
use furldb_merge::Frame;
use furldb_merge::fold::{combine, regroup};

use super::SplitQuery;
use super::gather::Gathered;
use crate::control::{Control, Reservation};
use crate::error::{Error, Result, invalid};
use crate::spill::{Room, Sorter};

/// Batches are folded once they take this much, and as much as the groups so far.
const FOLD_BYTES: usize = 16 << 20;

/// Folds [partials](crate::Snapshot::partial), in any order and however they were cut up or joined, and gives what one
/// database with all their rows would. It checks what it is given: bad bytes are an error, never a panic.
///
/// The query's [memory limit](crate::Query::memory_limit) holds for it too, and what does not fit goes to the
/// system's temporary folder. After an error it is of no further use.
pub struct Combiner {
    split: SplitQuery,
    control: Control,
    folded: Frame,
    held: Reservation,
    /// Takes the place of `folded` once that has grown too large.
    spilled: Option<(Sorter, Arc<Room>)>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    /// A hash of each series that a database has said it has.
    series: HashSet<[u8; 8]>,
}

impl Combiner {
    pub(super) fn new(split: SplitQuery) -> Self {
        let control = split.query.control();
        let folded = Frame::empty(split.layouts.len());
        let held = control.memory.reserve();
        Self {
            split,
            control,
            folded,
            held,
            spilled: None,
            waiting: Vec::new(),
            waiting_bytes: 0,
            series: HashSet::new(),
        }
    }

    /// Takes a batch of a partial.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let expected = self.split.partial_schema();
        let types = expected.fields().iter().map(|field| field.data_type());
        if !batch.columns().iter().map(|array| array.data_type()).eq(types) {
            invalid!("a batch is not a partial of this query: it has the columns {}", batch.schema());
        }
        let censuses = batch.columns().get(self.split.layouts.len()).map(|censuses| censuses.as_binary::<i32>());
        let mut hashes = censuses.into_iter().flatten().flatten().flat_map(|census| census.as_chunks().0);
        if !hashes.all(|&hash| self.series.insert(hash)) {
            invalid!(
                "a series has samples in more than one database, so its steps cannot be worked out; keep all rows of a \
                 series in one"
            );
        }
        let bytes = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0));
        self.waiting_bytes += bytes.sum::<usize>();
        self.waiting.push(batch.clone());
        let is_due =
            self.waiting_bytes > FOLD_BYTES.min(self.control.memory.limit() / 64).max(self.folded.heap_bytes());
        if self.spilled.is_none() && self.held.hold(self.heap_bytes()).is_err() {
            self.spill()?;
        }
        if is_due {
            self.fold()?;
        }
        Ok(())
    }

    /// The memory in use.
    pub fn heap_bytes(&self) -> usize {
        self.folded.heap_bytes() + self.waiting_bytes
    }

    /// Whether it has had to go to the temporary folder, so that any call may take a while.
    pub fn has_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    /// The result, with the query's order and limit. It must fit in the query's memory.
    pub fn finish(self) -> Result<RecordBatch> {
        let bound = self.split.bound.clone();
        let control = self.control.clone();
        self.groups()?.into_batch(&bound, &control)
    }

    /// The same result in batches, whatever its size.
    pub fn finish_in_batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let bound = self.split.bound.clone();
        let control = self.control.clone();
        Ok(self.groups()?.into_result_batches(&bound, control))
    }

    fn groups(mut self) -> Result<Gathered> {
        self.fold()?;
        let bound = &self.split.bound;
        match self.spilled {
            Some((sorter, room)) => bound.sorted_groups(sorter, &room).map(Gathered::OnDisk),
            None => bound.count_distinct(self.folded).map(Gathered::InMemory),
        }
    }

    fn spill(&mut self) -> Result<()> {
        if self.split.bound.needs_all_groups() {
            return Err(Error::OutOfMemory(self.control.memory.limit()));
        }
        self.held.resize(self.heap_bytes());
        let room = self.split.bound.room_to_spill(&self.control);
        let mut sorter = self.split.bound.partial_sorter(&room);
        sorter.push(std::mem::take(&mut self.folded))?;
        // What waits can be as large as what was folded.
        for batch in std::mem::take(&mut self.waiting) {
            sorter.push(self.partial_of(&[batch])?)?;
        }
        self.waiting_bytes = 0;
        self.held.resize(0);
        self.spilled = Some((sorter, room));
        Ok(())
    }

    fn fold(&mut self) -> Result<()> {
        self.control.check()?;
        let batches = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        let arrived = self.partial_of(&batches)?;
        drop(batches);
        if let Some((sorter, _)) = &mut self.spilled {
            return sorter.push(arrived);
        }
        let bound = &self.split.bound;
        let partials = vec![std::mem::take(&mut self.folded), arrived];
        self.folded = combine(partials, bound.demand.keys.len(), &bound.states()).map_err(malformed)?;
        Ok(())
    }

    fn partial_of(&self, batches: &[RecordBatch]) -> Result<Frame> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        if rows == 0 {
            return Ok(Frame::empty(self.split.layouts.len()));
        }
        let columns = self.split.layouts.iter().enumerate().map(|(at, &layout)| column(batches, at, layout));
        let mut arrived = Frame { columns: columns.collect(), rows };
        let bound = &self.split.bound;
        if !bound.series.is_empty() {
            let censuses = column(batches, self.split.layouts.len(), Layout::Blobs);
            arrived = arrived.filter(|row| censuses.get(row).is_none());
        }
        regroup(&arrived, &Vec::from_iter(0..bound.demand.keys.len()), &bound.placed_states(), &[]).map_err(malformed)
    }
}

fn malformed(error: furldb_codecs::Error) -> Error {
    Error::Invalid(format!("a partial cannot be folded: {error}"))
}

/// One column of all the `batches`, whose types have been checked.
fn column(batches: &[RecordBatch], at: usize, layout: Layout) -> Column {
    let arrays = batches.iter().map(|batch| batch.column(at));
    let strings = || arrays.clone().flat_map(|array| array.as_binary::<i32>());
    match layout {
        Layout::Text => {
            let mut interner = Interner::default();
            let ids = strings().map(|string| Some(interner.intern(string?).into())).collect();
            interner.resolve(ids)
        }
        Layout::Blobs => {
            let mut blobs = Strings::default();
            let code = |blob: Option<&[u8]>| {
                blobs.push(blob?);
                Some(blobs.len() as i64 - 1)
            };
            strings().map(code).collect::<Column>().with_words(Some(blobs.into()))
        }
        _ => arrays.flat_map(|array| array.as_primitive::<Int64Type>()).collect(),
    }
}
