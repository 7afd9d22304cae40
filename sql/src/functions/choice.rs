//! The functions that choose one of their arguments. They compare intervals by length, and widen no float to a decimal.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{SortOptions, is_not_null, is_null, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarFunctionArgs;

use super::json::sort_keys;
use super::scalar::Scalar;
use super::time_arithmetic::lengths;
use crate::value::json::is_json;
use crate::value::types::{common_type, unpacked};

fn all_alike(types: &[DataType]) -> Option<Vec<DataType>> {
    let common = common_type(types).filter(|_| !types.is_empty())?;
    // DataFusion refuses to cast a text to JSON, so that is left to `Align`.
    let own = |of: &DataType| if is_json(&common) && of.is_string() { of.clone() } else { unpacked(&common).clone() };
    Some(types.iter().map(own).collect())
}

fn chosen_type(types: &[DataType]) -> DataType {
    types.iter().find(|of| is_json(of)).unwrap_or(&types[0]).clone()
}

/// An argument in the type of the result.
fn argument(call: &ScalarFunctionArgs, at: usize) -> Result<ArrayRef> {
    let values = super::scalar::argument(call, at)?;
    if is_json(call.return_type()) { super::cast::convert(&values, call.return_type()) } else { Ok(values) }
}

/// It evaluates all its arguments. Where one could fail, the simplifier writes a `CASE` instead.
pub(crate) static COALESCE: Scalar = Scalar {
    name: "coalesce",
    usage: "coalesce(value, ...), with values of one type",
    coerce: all_alike,
    returns: chosen_type,
    run: |call| choose(&call, |_, _| Ok(None)),
};

pub(crate) static NULLIF: Scalar = Scalar {
    name: "nullif",
    usage: "nullif(value, other), with values of one type",
    coerce: |types| all_alike(types).filter(|_| types.len() == 2),
    returns: chosen_type,
    run: |call| {
        let values = argument(&call, 0)?;
        Ok(nullif(&values, &compare(&values, &argument(&call, 1)?, Ordering::Equal)?)?)
    },
};

pub(super) static EXTREMES: [Scalar; 2] = [
    Scalar {
        name: "greatest",
        usage: "greatest(value, ...), with values of one type",
        coerce: all_alike,
        returns: chosen_type,
        run: |call| choose(&call, |next, chosen| compare(next, chosen, Ordering::Greater).map(Some)),
    },
    Scalar {
        name: "least",
        usage: "least(value, ...), with values of one type",
        coerce: all_alike,
        returns: chosen_type,
        run: |call| choose(&call, |next, chosen| compare(next, chosen, Ordering::Less).map(Some)),
    },
];

/// The first argument, replaced by each next one where it is NULL or the next one `beats` it.
fn choose(
    call: &ScalarFunctionArgs,
    beats: impl Fn(&ArrayRef, &ArrayRef) -> Result<Option<BooleanArray>>,
) -> Result<ArrayRef> {
    let mut chosen = argument(call, 0)?;
    for at in 1..call.args.len() {
        let next = argument(call, at)?;
        let mut replaces = is_null(&chosen)?.values().clone();
        if let Some(wins) = beats(&next, &chosen)? {
            replaces = &replaces | &(wins.values() & is_not_null(&next)?.values());
        }
        if !chosen.data_type().is_null() && replaces.count_set_bits() > 0 {
            chosen = zip(&BooleanArray::new(replaces, None), &next, &chosen)?;
        }
    }
    Ok(chosen)
}

/// Where `left` is in that order to `right`.
fn compare(left: &ArrayRef, right: &ArrayRef, order: Ordering) -> Result<BooleanArray> {
    let (left, right) = (&sort_keys(left)?, &sort_keys(right)?);
    if left.data_type().is_nested() {
        let compare = make_comparator(left, right, SortOptions { descending: false, nulls_first: false })?;
        return Ok(BooleanBuffer::collect_bool(left.len(), |row| compare(row, row) == order).into());
    }
    let kernel = match order {
        Ordering::Less => cmp::lt,
        Ordering::Equal => cmp::eq,
        Ordering::Greater => cmp::gt,
    };
    Ok(kernel(&lengths(left), &lengths(right))?)
}
