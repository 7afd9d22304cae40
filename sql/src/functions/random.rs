//! `gen_random_uuid()`.

use std::sync::Arc;

use datafusion::arrow::array::FixedSizeBinaryArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use crate::value::types::UUID;

pub(super) fn random_uuid() -> ScalarUDF {
    ScalarUDF::new_from_impl(RandomUuid(Signature::nullary(Volatility::Volatile)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RandomUuid(Signature);

impl ScalarUDFImpl for RandomUuid {
    fn name(&self) -> &str {
        "gen_random_uuid"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(UUID)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ids = (0..call.number_rows).map(|_| Some(uuid::Uuid::new_v4().into_bytes()));
        Ok(ColumnarValue::Array(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids, 16)?)))
    }
}
