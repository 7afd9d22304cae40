//! `now()` in the type of furl's times. DataFusion's has nanoseconds, which reach only from 1677 to 2262.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::scalar::ScalarValue;
use furldb::{ColumnType, arrow_type};

use crate::error::refuse;

pub(super) fn now() -> ScalarUDF {
    ScalarUDF::new_from_impl(Now(Signature::nullary(Volatility::Stable))).with_aliases(["current_timestamp"])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Now(Signature);

impl ScalarUDFImpl for Now {
    fn name(&self) -> &str {
        "now"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(arrow_type(ColumnType::Timestamp))
    }

    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let Some(start) = context.query_execution_start_time() else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let micros = ScalarValue::Int64(Some(start.timestamp_micros()));
        Ok(ExprSimplifyResult::Simplified(lit(micros.cast_to(&self.return_type(&[])?)?)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        refuse!("now() has no value outside a statement")
    }
}
