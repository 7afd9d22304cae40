//! DataFusion's functions that make a value of any size from a count. They are asked for none that memory cannot hold.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::error::Result;
use datafusion::functions::{string, unicode};
use datafusion::functions_nested::{range, repeat, resize};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::scalar::{argument, null_rows};
use crate::MemoryLimit;
use crate::error::refuse;

/// A value is held about this many times while it passes through a plan.
const COPIES: usize = 4;
const ELEMENT_BYTES: i128 = 8;

/// How the size of a result follows from the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Size {
    /// The first is a text, and the second its copies.
    Repeats,
    /// The second is the characters.
    Characters,
    /// The second is the elements.
    Elements,
    /// `[start,] stop [, step]`
    Steps,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    builtin: Arc<ScalarUDF>,
    size: Size,
}

pub(super) fn functions() -> impl Iterator<Item = ScalarUDF> {
    let all = [
        (string::repeat(), Size::Repeats),
        (unicode::lpad(), Size::Characters),
        (unicode::rpad(), Size::Characters),
        (repeat::array_repeat_udf(), Size::Elements),
        (resize::array_resize_udf(), Size::Elements),
        (range::range_udf(), Size::Steps),
        (range::gen_series_udf(), Size::Steps),
    ];
    all.into_iter().map(|(builtin, size)| Bounded { builtin, size }.into())
}

/// Argument `at` of each row, if the call has it and it is an integer.
fn integers(call: &ScalarFunctionArgs, at: usize) -> Result<Option<Vec<i128>>> {
    if !call.args.get(at).is_some_and(|values| values.data_type().is_integer()) {
        return Ok(None);
    }
    let values = cast(&argument(call, at)?, &DataType::Int64)?;
    Ok(Some(values.as_primitive::<Int64Type>().values().iter().map(|&value| value.into()).collect()))
}

impl Size {
    /// About the bytes of each row's result. It is empty if they cannot be told.
    fn bytes(self, call: &ScalarFunctionArgs) -> Result<Vec<i128>> {
        let Some(second) = integers(call, 1)? else {
            let stops = if self == Self::Steps { integers(call, 0)? } else { None };
            return Ok(stops.into_iter().flatten().map(|stop| stop * ELEMENT_BYTES).collect());
        };
        Ok(match self {
            Self::Characters => second,
            Self::Elements => second.into_iter().map(|count| count * ELEMENT_BYTES).collect(),
            Self::Repeats => {
                let texts = cast(&argument(call, 0)?, &DataType::LargeUtf8)?;
                let texts = texts.as_string::<i64>();
                (0..texts.len()).zip(second).map(|(row, count)| count * i128::from(texts.value_length(row))).collect()
            }
            Self::Steps => {
                let starts = integers(call, 0)?.unwrap_or_default();
                let steps = integers(call, 2)?.unwrap_or_else(|| vec![1; second.len()]);
                let spans = starts.into_iter().zip(second).map(|(start, stop)| stop - start);
                spans.zip(steps).map(|(span, step)| span.checked_div(step).unwrap_or(0) * ELEMENT_BYTES).collect()
            }
        })
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn aliases(&self) -> &[String] {
        self.builtin.aliases()
    }

    fn signature(&self) -> &Signature {
        self.builtin.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.builtin.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.builtin.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.builtin.return_field_from_args(arguments)
    }

    fn documentation(&self) -> Option<&datafusion::logical_expr::Documentation> {
        self.builtin.documentation()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let limit = MemoryLimit::of(&call.config_options);
        let nulls = null_rows(&call);
        let counts = |&(row, _): &(usize, i128)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let largest = self.size.bytes(&call)?.into_iter().enumerate().filter(counts).map(|(_, bytes)| bytes).max();
        if let Some(bytes) = largest.filter(|&bytes| bytes > (limit.bytes() / COPIES) as i128) {
            let advice = if self.size == Size::Steps { "call it in FROM, where it streams" } else { "ask for less" };
            refuse!(
                "{} would make one value of {bytes} bytes, too much for a memory limit of {limit}; raise {}, or {advice}",
                self.name(),
                MemoryLimit::SETTING
            );
        }
        self.builtin.invoke_with_args(call)
    }
}
