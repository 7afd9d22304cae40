//! Division by a literal such as 100, which leaves a decimal exact.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{Divide, Multiply};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::scalar::ScalarValue;

use super::arithmetic::{self, typing};
use super::scalar::Scalar;
use crate::error::refuse;
use crate::value::decimal::{Decimal, decimal_of, literal_of};
use crate::value::types::{Digits, Kind};

/// `/` with a literal divisor. It is a function of its own, so that no quotient changes its type when the optimiser
/// finds its divisor to be constant. A dividend that turns out to be a float is divided as ever.
pub(crate) static EXACT_QUOTIENT: Scalar = Scalar {
    name: "furl_exact_quotient",
    usage: "",
    coerce: |types| typing(Divide, types).map(|typing| vec![typing.left, typing.right]),
    returns: |types| typing(Divide, types).map_or(DataType::Null, |typing| typing.result),
    run,
};

/// The decimal type that holds every quotient of such a dividend, if there is one. Integers alone have none: they cut.
pub(crate) fn exact_quotient_type(dividend: &DataType, divisor: &ScalarValue) -> Option<DataType> {
    let has_decimal = Kind::of(dividend) == Kind::Decimal || divisor.data_type().is_decimal();
    let factor = reciprocal(divisor).filter(|_| has_decimal)?;
    if Digits::of(dividend)?.scale + factor.scale > Decimal::MOST_QUOTIENT_SCALE {
        return None;
    }
    Some(typing(Multiply, &[dividend.clone(), literal_of(factor).data_type()])?.result)
}

fn reciprocal(divisor: &ScalarValue) -> Option<Decimal> {
    decimal_of(divisor)?.reciprocal()
}

fn run(mut call: ScalarFunctionArgs) -> Result<ArrayRef> {
    if !call.return_type().is_decimal() {
        return arithmetic::run(Divide, &call);
    }
    let factor = if let ColumnarValue::Scalar(divisor) = &call.args[1] { reciprocal(divisor) } else { None };
    let Some(factor) = factor else { refuse!("an exact quotient needs a literal divisor; write the division with /") };
    call.args[1] = ColumnarValue::Scalar(literal_of(factor));
    arithmetic::run(Multiply, &call)
}
