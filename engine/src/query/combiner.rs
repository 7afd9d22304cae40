//! Folds the partials of several databases into one result.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use furldb_codecs::dictionary::Interner;
use furldb_codecs::{Column, Layout, Strings};
use furldb_merge::Frame;
use furldb_merge::fold::{combine, regroup};

use super::SplitQuery;
use crate::error::invalid;
use crate::{Error, Result};

/// Batches are folded once they take this much, and as much as the groups so far.
const FOLD_BYTES: usize = 16 << 20;

/// Folds [partials](crate::Snapshot::partial), in any order and however they were cut up or joined, and gives what one
/// database with all their rows would. It checks what it is given: bad bytes are an error, never a panic.
///
/// The query's [memory limit](crate::Query::memory_limit) holds for it too. After an error it is of no further use.
pub struct Combiner {
    split: SplitQuery,
    folded: Frame,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

impl Combiner {
    pub(super) fn new(split: SplitQuery) -> Self {
        Self { folded: Frame::empty(split.layouts.len()), split, waiting: Vec::new(), waiting_bytes: 0 }
    }

    /// Takes a batch of a partial.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let expected = self.split.partial_schema();
        let types = expected.fields().iter().map(|field| field.data_type());
        if !batch.columns().iter().map(|array| array.data_type()).eq(types) {
            invalid!("a batch is not a partial of this query: it has the columns {}", batch.schema());
        }
        let bytes = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0));
        self.waiting_bytes += bytes.sum::<usize>();
        self.waiting.push(batch.clone());
        let limit = self.split.query.memory_limit;
        if self.waiting_bytes > FOLD_BYTES.min(limit / 8).max(self.folded.heap_bytes()) || self.heap_bytes() > limit {
            self.fold()?;
        }
        Ok(())
    }

    /// The memory in use.
    pub fn heap_bytes(&self) -> usize {
        self.folded.heap_bytes() + self.waiting_bytes
    }

    /// The result, with the query's order and limit.
    pub fn finish(mut self) -> Result<RecordBatch> {
        self.fold()?;
        self.split.bound.batch(self.split.bound.count_distinct(self.folded)?, self.split.query.memory_limit)
    }

    fn fold(&mut self) -> Result<()> {
        let (bound, batches) = (&self.split.bound, std::mem::take(&mut self.waiting));
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        self.waiting_bytes = 0;
        if rows == 0 {
            return Ok(());
        }
        let columns = self.split.layouts.iter().enumerate().map(|(at, &layout)| column(&batches, at, layout));
        let arrived = Frame { columns: columns.collect(), rows };
        let (keys, states) = (bound.demand.keys.len(), bound.states());
        let kept: Vec<_> = states.iter().copied().zip(bound.starts(keys)).collect();
        let folded = regroup(&arrived, &Vec::from_iter(0..keys), &kept, &[])
            .and_then(|arrived| combine(vec![std::mem::take(&mut self.folded), arrived], keys, &states));
        self.folded = folded.map_err(|error| Error::Invalid(format!("a partial cannot be folded: {error}")))?;
        match self.split.query.memory_limit {
            limit if self.heap_bytes() > limit => Err(Error::OutOfMemory(limit)),
            _ => Ok(()),
        }
    }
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
