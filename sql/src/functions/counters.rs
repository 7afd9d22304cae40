//! `increase`, `rate` and `time_weighted_avg`. They read samples beyond a group's rows, so only the engine can run them.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use furldb::plumbing::arrow_type;

use super::stored_type;
use crate::error::refuse;

const NAMES: [&str; 3] = ["increase", "rate", "time_weighted_avg"];

/// Whether the aggregate with this name is one of these.
pub(crate) fn follows_series(name: &str) -> bool {
    NAMES.contains(&name)
}

pub(super) fn all() -> impl Iterator<Item = AggregateUDF> {
    NAMES.into_iter().map(|name| Function { name, signature: Signature::user_defined(Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: &'static str,
    signature: Signature,
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [number, DataType::Timestamp(..)] if number.is_numeric() => Ok(types.to_vec()),
            _ => refuse!("call it as {}(number, time column)", self.name),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match self.coerce_types(types)?.swap_remove(0) {
            _ if self.name != "increase" => DataType::Float64,
            DataType::Decimal128(_, scale) => DataType::Decimal128(38, scale),
            of => arrow_type(stored_type(&of)),
        })
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        refuse!("{} follows the series of a table, so it cannot be taken over a window; use GROUP BY", self.name)
    }
}
