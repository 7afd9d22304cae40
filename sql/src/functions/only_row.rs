//! The value of a scalar subquery.

use datafusion::arrow::array::AsArray;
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
