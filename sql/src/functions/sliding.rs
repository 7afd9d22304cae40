//! Aggregates over a frame whose start moves. Neither kind subtracts, so a row that has left leaves no trace.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::scalar::ScalarValue;
use furldb::sketch::Sketch;

use super::folder::Folder;
use crate::error::{from_engine, refuse};

fn never_split<T>() -> Result<T> {
    refuse!("a moving window cannot be computed in parts")
}

/// A queue of small states as two stacks, which takes three folds for a row however wide the frame is.
///
/// With rows `a b c | d e`, `older` is `[c, b+c, a+b+c]`, `newer` is `[d, e]` and `newer_total` is `d+e`. A row leaves
/// from the top of `older`, which is made again from `newer` when it is empty.
pub(super) struct TwoStacks<S> {
    folder: Box<Folder<S>>,
    older: Vec<Option<S>>,
    newer: Vec<Option<S>>,
    newer_total: Option<S>,
    scratch: Vec<u8>,
}

impl<S: Sketch> TwoStacks<S> {
    pub fn new(folder: Box<Folder<S>>) -> Self {
        Self { folder, older: Vec::new(), newer: Vec::new(), newer_total: None, scratch: Vec::new() }
    }
}

/// The state of the rows of both. `None` has no values.
fn combined<S: Sketch>(total: Option<S>, more: Option<S>, scratch: &mut Vec<u8>) -> Result<Option<S>> {
    match (total, more) {
        (Some(mut total), Some(mut more)) => {
            scratch.clear();
            more.store(scratch);
            total.fold(scratch).map_err(from_engine)?;
            Ok(Some(total))
        }
        (total, more) => Ok(total.or(more)),
    }
}

impl<S> fmt::Debug for TwoStacks<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TwoStacks of {} rows", self.older.len() + self.newer.len())
    }
}

impl<S: Sketch + Sync + 'static> Accumulator for TwoStacks<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for row in self.folder.each_row(values, None)? {
            self.newer_total = combined(self.newer_total.take(), row.clone(), &mut self.scratch)?;
            self.newer.push(row);
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.older.is_empty() {
                self.newer_total = None;
                while let Some(row) = self.newer.pop() {
                    let total = combined(row, self.older.last().cloned().flatten(), &mut self.scratch)?;
                    self.older.push(total);
                }
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = combined(self.older.last().cloned().flatten(), self.newer_total.clone(), &mut self.scratch)?;
        self.folder.result(total)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older.capacity() + self.newer.capacity()) * size_of::<Option<S>>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        never_split()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        never_split()
    }
}

/// Keeps the frame's rows, and aggregates them afresh for each result.
#[derive(Debug)]
pub(super) struct Recomputed {
    function: Arc<AggregateUDF>,
    name: String,
    schema: Schema,
    return_field: FieldRef,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
    ignore_nulls: bool,
    is_distinct: bool,
    /// One for each argument, once there has been a row.
    frame: Vec<ArrayRef>,
}

impl Recomputed {
    pub fn new(function: Arc<AggregateUDF>, call: &AccumulatorArgs) -> Self {
        Self {
            function,
            name: call.name.into(),
            schema: call.schema.clone(),
            return_field: call.return_field.clone(),
            exprs: call.exprs.to_vec(),
            expr_fields: call.expr_fields.to_vec(),
            ignore_nulls: call.ignore_nulls,
            is_distinct: call.is_distinct,
            frame: Vec::new(),
        }
    }
}

impl Accumulator for Recomputed {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.frame.is_empty() {
            self.frame = values.to_vec();
            return Ok(());
        }
        for (column, more) in self.frame.iter_mut().zip(values) {
            *column = concat(&[column, more])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (column, gone) in self.frame.iter_mut().zip(values) {
            *column = column.slice(gone.len(), column.len() - gone.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut fresh = self.function.accumulator(AccumulatorArgs {
            return_field: self.return_field.clone(),
            schema: &self.schema,
            ignore_nulls: self.ignore_nulls,
            order_bys: &[],
            is_reversed: false,
            name: &self.name,
            is_distinct: self.is_distinct,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })?;
        if !self.frame.is_empty() {
            fresh.update_batch(&self.frame)?;
        }
        fresh.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.frame.iter().map(|column| column.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        never_split()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        never_split()
    }
}
