//! `now()` and its kin, in the session's zone. DataFusion's have nanoseconds, which reach only from 1677 to 2262.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::scalar::ScalarValue;

use super::convert_value;
use crate::error::refuse;
use crate::value::types::{READING, TIME_OF_DAY, instant_in};

pub(super) fn functions(zone: &str) -> [ScalarUDF; 4] {
    let function = |name, gives, alias: Option<&str>| {
        let signature = Signature::nullary(Volatility::Stable);
        let aliases = alias.into_iter().map(Into::into).collect();
        ScalarUDF::new_from_impl(Now { name, aliases, signature, instant: instant_in(zone), gives })
    };
    [
        function("now", instant_in(zone), Some("current_timestamp")),
        function("localtimestamp", READING, None),
        function("current_date", DataType::Date32, Some("today")),
        function("current_time", TIME_OF_DAY, Some("localtime")),
    ]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Now {
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
    /// The type of the session's instants.
    instant: DataType,
    gives: DataType,
}

impl ScalarUDFImpl for Now {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.gives.clone())
    }

    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let Some(start) = context.query_execution_start_time() else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let instant = ScalarValue::Int64(Some(start.timestamp_micros())).cast_to(&self.instant)?;
        Ok(ExprSimplifyResult::Simplified(lit(convert_value(&instant, &self.gives)?)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        refuse!("{}() has no value outside a statement", self.name)
    }
}
