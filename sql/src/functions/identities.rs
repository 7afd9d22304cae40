//! Functions that hand a value on as it is, for what else they say of it.

use datafusion::arrow::array::{AsArray, new_null_array};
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
