//! Functions that change no value, and are in a plan for what they check or hide.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, new_null_array};
use datafusion::arrow::compute::max;
use datafusion::arrow::datatypes::{DataType, Int64Type};

use super::scalar::{Scalar, argument};
use crate::error::refuse;

/// The first argument, unless the second says that it came from more than one row. It may be NULL if either may.
pub(crate) static ONLY_ROW: Scalar = Scalar {
    name: "furl_only_row",
    usage: "furl_only_row(value, rows)",
    coerce: |types| matches!(types, [_, DataType::Int64]).then(|| types.to_vec()),
    returns: |types| types[0].clone(),
    run: |call| match max(argument(&call, 1)?.as_primitive::<Int64Type>()) {
        Some(2..) => refuse!("a subquery that is used as a value gave more than one row; aggregate it, or add LIMIT 1"),
        _ => argument(&call, 0),
    },
};

/// True, unless a key of the table has several versions.
pub(crate) static ONE_VERSION: Scalar = Scalar {
    name: "furl_one_version",
    usage: "furl_one_version(versions, table)",
    coerce: |types| (types.len() == 2).then(|| vec![DataType::Int64, DataType::Utf8]),
    returns: |_| DataType::Boolean,
    run: |call| {
        let (versions, tables) = (argument(&call, 0)?, argument(&call, 1)?);
        if let Some(row) = versions.as_primitive::<Int64Type>().iter().position(|count| count > Some(1)) {
            let table = tables.as_string::<i32>().value(row);
            refuse!("the workers have different rows for one primary key of table {table:?}; make them agree");
        }
        Ok(Arc::new(BooleanArray::from(vec![true; versions.len()])))
    },
};

/// The first argument, of which the optimiser then knows nothing. Without arguments it is NULL.
pub(crate) static OPAQUE: Scalar = Scalar {
    name: "furl_opaque",
    usage: "furl_opaque(value, unknown)",
    coerce: |types| Some(types.to_vec()),
    returns: |types| types.first().cloned().unwrap_or(DataType::Null),
    run: |call| {
        if call.args.is_empty() { Ok(new_null_array(&DataType::Null, call.number_rows)) } else { argument(&call, 0) }
    },
};
