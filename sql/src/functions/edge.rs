//! `first(value, time)` and `last(value, time)`: the least or greatest pair of a time and a value, neither NULL.

use std::cmp::Ordering;

use datafusion::arrow::array::{ArrayRef, make_comparator};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::scalar::ScalarValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Edge {
    First,
    Last,
}

impl Edge {
    pub fn udf(self) -> AggregateUDF {
        let aliases = if self == Self::First { ["arg_min", "min_by"] } else { ["arg_max", "max_by"] };
        let signature = Signature::any(2, Volatility::Immutable);
        Function { edge: self, aliases: aliases.map(String::from), signature }.into()
    }

    /// How a better pair compares with a worse one.
    fn better(self) -> Ordering {
        if self == Self::First { Ordering::Less } else { Ordering::Greater }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    edge: Edge,
    aliases: [String; 2],
    signature: Signature,
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        if self.edge == Edge::First { "first" } else { "last" }
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(input, name): (&FieldRef, _)| {
            Field::new(format_state_name(call.name, name), input.data_type().clone(), true)
        };
        Ok(call.input_fields.iter().zip(["value", "time"]).map(field).map(Into::into).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let null = |at: usize| ScalarValue::try_from(call.expr_fields[at].data_type());
        Ok(Box::new(Best { better: self.edge.better(), value: null(0)?, time: null(1)? }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Best {
    better: Ordering,
    value: ScalarValue,
    time: ScalarValue,
}

impl Accumulator for Best {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (values, times) = (&columns[0], &columns[1]);
        let by_time = make_comparator(times, times, Default::default())?;
        let by_value = make_comparator(values, values, Default::default())?;
        let nulls = NullBuffer::union(values.logical_nulls().as_ref(), times.logical_nulls().as_ref());
        let rows = (0..values.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let is_better = |row, best| by_time(row, best).then_with(|| by_value(row, best)) == self.better;
        if let Some(row) = rows.reduce(|best, row| if is_better(row, best) { row } else { best }) {
            let (time, value) = (ScalarValue::try_from_array(times, row)?, ScalarValue::try_from_array(values, row)?);
            if self.time.is_null() || (&time, &value).partial_cmp(&(&self.time, &self.value)) == Some(self.better) {
                (self.time, self.value) = (time, value);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone(), self.time.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn size(&self) -> usize {
        size_of::<Ordering>() + self.value.size() + self.time.size()
    }
}
