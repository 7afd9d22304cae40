//! JSON's objects and arrays as the structs and lists that a table declares. Their leaves are read as any other cell is.

use std::sync::Arc;

use arrow::array::{ListArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, FieldRef, Fields};

use super::json::{elements, members};
use crate::Options;
use crate::convert::{Converted, Rules, convert};
use crate::error::Result;
use crate::value::{Cell, Problem};

fn convert_inner(cells: &[Cell], field: &Field, options: &Options) -> Result<Converted> {
    convert(cells, field, Rules::from_flags(options), options, &|_| None)
}

/// What is wrong inside a value, worded to follow the whole of it.
fn within(problem: Problem) -> Problem {
    match problem {
        Problem::Invalid(_) => Problem::Invalid("has a value that does not fit the column's type"),
        ambiguous => ambiguous,
    }
}

/// Keys match exactly, and those that the type lacks are left out.
pub fn structs(cells: &[Cell], fields: &Fields, options: &Options) -> Result<Converted> {
    let mut columns = vec![vec![Cell::NULL; cells.len()]; fields.len()];
    let mut nulls = NullBufferBuilder::new(cells.len());
    let mut problems = Vec::new();
    for (row, cell) in cells.iter().enumerate() {
        let members = cell.value().map(members);
        nulls.append(matches!(members, Some(Some(_))));
        if let Some(None) = members {
            problems.push((row, Problem::Invalid("is not a JSON object")));
        }
        for member in members.into_iter().flatten().flatten() {
            if let Some(position) = fields.iter().position(|field| field.name().as_bytes() == &*member.key) {
                columns[position][row] = member.value;
            }
        }
    }
    let mut arrays = Vec::new();
    for (field, column) in fields.iter().zip(&columns) {
        let converted = convert_inner(column, field, options)?;
        problems.extend(converted.problems.into_iter().map(|(row, problem)| (row, within(problem))));
        arrays.push(converted.array);
    }
    let array = StructArray::try_new_with_length(fields.clone(), arrays, nulls.finish(), cells.len())?;
    Ok(Converted { array: Arc::new(array), problems })
}

pub fn lists(cells: &[Cell], element: &FieldRef, options: &Options) -> Result<Converted> {
    let mut all = Vec::new();
    let mut offsets = vec![0];
    let mut nulls = NullBufferBuilder::new(cells.len());
    let mut problems = Vec::new();
    for (row, cell) in cells.iter().enumerate() {
        let elements = cell.value().map(elements);
        nulls.append(matches!(elements, Some(Some(_))));
        if let Some(None) = elements {
            problems.push((row, Problem::Invalid("is not a JSON array")));
        }
        all.extend(elements.into_iter().flatten().flatten());
        // A block has far fewer bytes than this counts.
        offsets.push(all.len() as i32);
    }
    let converted = convert_inner(&all, element, options)?;
    let row_of = |element: usize| offsets.partition_point(|&offset| offset as usize <= element) - 1;
    problems.extend(converted.problems.into_iter().map(|(element, problem)| (row_of(element), within(problem))));
    let array =
        ListArray::try_new(element.clone(), OffsetBuffer::new(offsets.into()), converted.array, nulls.finish())?;
    Ok(Converted { array: Arc::new(array), problems })
}
