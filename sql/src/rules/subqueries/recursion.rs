//! `WITH RECURSIVE`. DataFusion casts each step to the first query's types, which can cut its values and never end.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, RecursiveQuery};

use crate::error::refuse;

/// The name of the subquery that a step is put in, which tells its own casts from DataFusion's.
pub(crate) const RECURSIVE_STEP: &str = "recursive step";

pub(super) fn check_types(node: &RecursiveQuery) -> Result<()> {
    let LogicalPlan::Projection(casts) = &*node.recursive_term else { return Ok(()) };
    let LogicalPlan::SubqueryAlias(step) = &*casts.input else { return Ok(()) };
    if step.alias.table() != RECURSIVE_STEP {
        return Ok(());
    }
    for (first, next) in node.static_term.schema().fields().iter().zip(step.schema.fields()) {
        if !holds(first.data_type(), next.data_type()) {
            let (table, column) = (&node.name, first.name());
            refuse!("column {column:?} of {table} changes its type in the recursive step; cast both parts to one type");
        }
    }
    Ok(())
}

/// Whether a cast from `next` to `first` keeps each value or fails.
fn holds(first: &DataType, next: &DataType) -> bool {
    use DataType::*;
    match (first, next) {
        (_, Null) | (Timestamp(..), Timestamp(..) | Date32) | (List(_), List(_)) => true,
        (Decimal128(_, scale), Decimal128(_, next_scale)) => scale >= next_scale,
        (_, Decimal128(_, 0)) => first.is_numeric(),
        _ if next.is_integer() => first.is_numeric(),
        _ if first.is_floating() => next.is_numeric(),
        _ => first == next || (first.is_string() && next.is_string()),
    }
}
