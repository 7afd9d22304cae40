//! DataFusion's accumulators, for any state that can be stored and folded.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, StructArray, new_empty_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::StateFieldsArgs;
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::scalar::ScalarValue;
use furldb::sketch::Sketch;

use super::sliding::TwoStacks;
use crate::error::{from_engine, refuse};

/// An accumulator of either kind.
pub(super) trait Folding: Accumulator + GroupsAccumulator {
    /// One for a window that slides. It keeps a state for each row of the frame, so those should be small.
    fn sliding(self: Box<Self>) -> Box<dyn Accumulator>;
}

impl<S: Sketch + Sync + 'static> Folding for Folder<S> {
    fn sliding(self: Box<Self>) -> Box<dyn Accumulator> {
        Box::new(TwoStacks::new(self))
    }
}

/// The one column in which a [`Folder`]'s states travel.
pub(super) fn state_fields(call: &StateFieldsArgs) -> Vec<FieldRef> {
    vec![Field::new(format_state_name(call.name, "state"), DataType::LargeBinary, true).into()]
}

/// The rows of a batch that count, with the states of their groups.
pub(super) struct Targets<'a, S> {
    rows: usize,
    passing: Option<BooleanBuffer>,
    /// `None` if there is only one.
    groups: Option<&'a [usize]>,
    cells: &'a mut [Option<S>],
    empty: &'a S,
}

impl<S: Sketch> Targets<'_, S> {
    #[inline]
    pub fn try_each(self, mut visit: impl FnMut(&mut S, usize) -> Result<()>) -> Result<()> {
        let Self { rows, passing, groups, cells, empty } = self;
        #[inline(always)]
        fn each(rows: usize, passing: Option<BooleanBuffer>, visit: impl FnMut(usize) -> Result<()>) -> Result<()> {
            match passing {
                Some(passing) => passing.set_indices().try_for_each(visit),
                None => (0..rows).try_for_each(visit),
            }
        }
        match groups {
            Some(groups) => {
                each(rows, passing, |row| visit(cells[groups[row]].get_or_insert_with(|| empty.clone()), row))
            }
            None if passing.as_ref().map_or(rows, BooleanBuffer::count_set_bits) == 0 => Ok(()),
            None => {
                // A state of its own can stay in registers.
                let mut cell = cells[0].take().unwrap_or_else(|| empty.clone());
                let outcome = each(rows, passing, |row| visit(&mut cell, row));
                cells[0] = Some(cell);
                outcome
            }
        }
    }

    /// Adds the `item` of each row.
    #[inline]
    pub fn add(self, item: impl Fn(usize) -> S::Item) -> Result<()> {
        self.try_each(|cell, row| {
            cell.add(item(row));
            Ok(())
        })
    }
}

pub(super) type Feed<S> = fn(&dyn Array, Targets<S>) -> Result<()>;
type Finish<S> = Box<dyn Fn(&mut S) -> Result<ScalarValue> + Send + Sync>;

/// A state for each group that has had a value. Between DataFusion's stages a state travels as its stored bytes.
pub(super) struct Folder<S> {
    empty: S,
    add: Feed<S>,
    retract: Option<Feed<S>>,
    finish: Finish<S>,
    /// Whether all arguments are values. Otherwise those after the first are constants.
    takes_all: bool,
    /// The result of a group without values.
    none: ScalarValue,
    cells: Vec<Option<S>>,
    /// What the cells own. It is counted again after as many rows as there are cells.
    heap_bytes: usize,
    uncounted_rows: usize,
}

impl<S: Sketch + Sync + 'static> Folder<S> {
    pub fn new(
        empty: S,
        add: Feed<S>,
        none: ScalarValue,
        finish: impl Fn(&mut S) -> Result<ScalarValue> + Send + Sync + 'static,
    ) -> Box<Self> {
        let finish = Box::new(finish);
        Box::new(Self {
            empty,
            add,
            retract: None,
            finish,
            takes_all: false,
            none,
            cells: Vec::new(),
            heap_bytes: 0,
            uncounted_rows: 0,
        })
    }

    /// Lets it serve a window that slides.
    pub fn retracting(mut self: Box<Self>, retract: Feed<S>) -> Box<Self> {
        self.retract = Some(retract);
        self
    }

    /// Has several arguments fed as one struct, which is NULL where any of them is.
    pub fn of_all_arguments(mut self: Box<Self>) -> Box<Self> {
        self.takes_all = true;
        self
    }

    fn input(&self, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        if !self.takes_all || arguments.len() == 1 {
            return Ok(arguments[0].clone());
        }
        let fields = arguments.iter().map(|values| Field::new("", values.data_type().clone(), true));
        let nulls = arguments.iter().fold(None, |nulls, values| NullBuffer::union(nulls.as_ref(), values.nulls()));
        Ok(Arc::new(StructArray::try_new(fields.collect(), arguments.to_vec(), nulls)?))
    }

    /// A state for each row that counts.
    pub fn each_row(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<Option<S>>> {
        let values = self.input(arguments)?;
        let (mut cells, groups) = (vec![None; values.len()], Vec::from_iter(0..values.len()));
        (self.add)(&values, Self::targets(&self.empty, &mut cells, &values, Some(&groups), filter))?;
        Ok(cells)
    }

    pub fn result(&self, cell: Option<S>) -> Result<ScalarValue> {
        cell.map_or_else(|| Ok(self.none.clone()), |mut cell| (self.finish)(&mut cell))
    }

    fn targets<'a>(
        empty: &'a S,
        cells: &'a mut [Option<S>],
        values: &dyn Array,
        groups: Option<&'a [usize]>,
        filter: Option<&BooleanArray>,
    ) -> Targets<'a, S> {
        let valid = [values.nulls(), filter.and_then(Array::nulls)].into_iter().flatten().map(|nulls| nulls.inner());
        let passing = valid.chain(filter.map(BooleanArray::values)).cloned().reduce(|all, one| &all & &one);
        Targets { rows: values.len(), passing, groups, cells, empty }
    }

    fn feed(
        &mut self,
        feed: Feed<S>,
        values: &dyn Array,
        groups: Option<(&[usize], usize)>,
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        self.cells.resize(groups.map_or(1, |(_, count)| count), None);
        feed(values, Self::targets(&self.empty, &mut self.cells, values, groups.map(|(groups, _)| groups), filter))?;
        self.uncounted_rows += values.len();
        if self.uncounted_rows >= self.cells.len() {
            (self.heap_bytes, self.uncounted_rows) = (self.cells.iter().flatten().map(S::heap_bytes).sum(), 0);
        }
        Ok(())
    }

    fn fold(states: &dyn Array, targets: Targets<S>) -> Result<()> {
        let states = states.as_binary::<i64>();
        targets.try_each(|cell, row| cell.fold(states.value(row)).map_err(from_engine))
    }

    fn stored(cells: &mut [Option<S>]) -> Vec<ArrayRef> {
        vec![Arc::new(cells.iter_mut().map(|cell| cell.as_mut().map(stored)).collect::<LargeBinaryArray>())]
    }
}

pub(super) fn stored(state: &mut impl Sketch) -> Vec<u8> {
    let mut bytes = Vec::new();
    state.store(&mut bytes);
    bytes
}

impl<S> fmt::Debug for Folder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Folder of {} groups", self.cells.len())
    }
}

impl<S: Sketch + Sync + 'static> GroupsAccumulator for Folder<S> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.feed(self.add, &self.input(values)?, Some((groups, count)), filter)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.feed(Self::fold, &states[0], Some((groups, count)), None)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        match emit.take_needed(&mut self.cells).into_iter().map(|cell| self.result(cell)).collect::<Result<Vec<_>>>()? {
            results if results.is_empty() => Ok(new_empty_array(&self.none.data_type())),
            results => ScalarValue::iter_to_array(results),
        }
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(Self::stored(&mut emit.take_needed(&mut self.cells)))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(Self::stored(&mut self.each_row(values, filter)?))
    }

    fn size(&self) -> usize {
        self.cells.capacity() * size_of::<Option<S>>() + self.heap_bytes
    }
}

impl<S: Sketch + Sync + 'static> Accumulator for Folder<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.feed(self.add, &self.input(values)?, None, None)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.feed(Self::fold, &states[0], None, None)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let Some(retract) = self.retract else { refuse!("this aggregate cannot be taken over a window that slides") };
        self.feed(retract, &values[0], None, None)
    }

    fn supports_retract_batch(&self) -> bool {
        self.retract.is_some()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.cells.iter_mut().flatten().next().map_or_else(|| Ok(self.none.clone()), &self.finish)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(self.cells.iter_mut().flatten().next().map(stored))])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + GroupsAccumulator::size(self)
    }
}
