//! A scalar function as a table of three plain functions.

use std::hash::{Hash, Hasher};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::INTERNAL;
use crate::error::refuse;

#[derive(Debug)]
pub(crate) struct Scalar {
    pub name: &'static str,
    /// A call, to show in an error.
    pub(super) usage: &'static str,
    /// The types to cast the arguments to, unless they do not suit.
    pub(super) coerce: fn(&[DataType]) -> Option<Vec<DataType>>,
    /// Given the types after those casts.
    pub(super) returns: fn(&[DataType]) -> DataType,
    pub(super) run: fn(ScalarFunctionArgs) -> Result<ArrayRef>,
}

impl Scalar {
    pub fn udf(&'static self) -> ScalarUDF {
        let function = Function { scalar: self, signature: Signature::user_defined(Volatility::Immutable) };
        ScalarUDF::new_from_impl(function).with_aliases((self.name == "date_trunc").then_some("datetrunc"))
    }

    pub fn call(&'static self, arguments: Vec<Expr>) -> Expr {
        self.udf().call(arguments)
    }
}

/// Argument `at`, with a value for each row.
pub(super) fn argument(call: &ScalarFunctionArgs, at: usize) -> Result<ArrayRef> {
    call.args[at].to_array(call.number_rows)
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    scalar: &'static Scalar,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.scalar.name
    }

    /// A rewrite must not rename the column that it is in, so its functions leave no trace.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let mut names: Vec<_> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(if self.name().starts_with(INTERNAL) && !names.is_empty() {
            names.swap_remove(0)
        } else {
            format!("{}({})", self.name(), names.join(","))
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match (self.scalar.coerce)(types) {
            Some(types) => Ok(types),
            None => refuse!("call it as {}", self.scalar.usage),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok((self.scalar.returns)(&self.coerce_types(types)?))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let nullable = !self.name().starts_with(INTERNAL) || call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::new(self.name(), self.return_type(&types)?, nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.scalar.run)(call).map(ColumnarValue::Array)
    }
}
