//! JSON's objects and arrays as Arrow's structs and lists. Their leaves are read as any other cell is.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ListArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::evidence::Evidence;
use super::json::{MAX_KEYS, elements, members};
use crate::Options;
use crate::convert::{Converted, Rules, convert};
use crate::error::Result;
use crate::value::{Cell, Kind, Mark, Marks, Problem};

/// What lies deeper stays JSON text.
const MAX_DEPTH: usize = 16;

/// The type that holds all of `cells`, which is text if they differ in shape. Members are in the order of their keys.
pub fn data_type(cells: &[Cell], options: &Options) -> DataType {
    type_within(cells, options, MAX_DEPTH)
}

fn type_within(cells: &[Cell], options: &Options, depth: usize) -> DataType {
    let values = || cells.iter().filter(|cell| cell.kind != Kind::Null);
    let are_nested = depth > 0 && values().next().is_some() && values().all(|cell| cell.kind == Kind::Nested);
    if are_nested && let Some(arrays) = values().map(|cell| elements(&cell.text)).collect::<Option<Vec<_>>>() {
        return DataType::new_list(type_within(&arrays.concat(), options, depth - 1), true);
    }
    if are_nested && let Some(objects) = values().map(|cell| members(&cell.text)).collect::<Option<Vec<_>>>() {
        let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for member in objects.into_iter().flatten() {
            by_key.entry(String::from_utf8_lossy(&member.key).into_owned()).or_default().push(member.value);
        }
        if (1..MAX_KEYS).contains(&by_key.len()) {
            let field = |(key, cells): (String, Vec<_>)| Field::new(key, type_within(&cells, options, depth - 1), true);
            return DataType::Struct(by_key.into_iter().map(field).collect());
        }
    }
    let mut evidence = Evidence::default();
    evidence.observe(cells, options);
    match evidence.guess("", Marks::Known(Mark::Point), false).data_type {
        DataType::Null | DataType::Timestamp(..) => DataType::Utf8,
        other => other,
    }
}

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
