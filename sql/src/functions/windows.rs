//! Functions as they are safe to use over windows.
//!
//! To spare a sort, DataFusion runs a window backwards. That turns a running total into one that subtracts, reverses
//! lists, and fails for what cannot subtract. So no function here says that it has a reverse.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{
    AccumulatorArgs, ExpressionArgs, PartitionEvaluatorArgs, StateFieldsArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, PartitionEvaluator, Signature, StatisticsArgs,
    WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::scalar::ScalarValue;

use super::sliding::Recomputed;
use crate::budget::windows::{metered_aggregate, metered_function};
use crate::error::refuse;

pub(crate) fn unreversed(function: Arc<WindowUDF>) -> Arc<WindowUDF> {
    Arc::new(Unreversed(function).into())
}

/// An aggregate that can be taken over any frame. It promises no order of its results either: DataFusion takes a moving
/// `count` to rise.
pub(super) fn framed(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Framed(function).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Unreversed(Arc<WindowUDF>);

impl WindowUDFImpl for Unreversed {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    /// All of them, since a worker makes the call again from these.
    fn expressions(&self, call: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        let rest = call.input_exprs();
        let mut expressions = self.0.expressions(call);
        expressions.extend(rest.iter().skip(expressions.len()).cloned());
        expressions
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        if let Some(place) = call.input_exprs().get(1) {
            let Some(place) = place.downcast_ref::<Literal>().map(Literal::value).filter(|place| !place.is_null())
            else {
                refuse!("the second argument of {} must be a constant whole number", self.name())
            };
            if self.name() == "nth_value" && place.to_string() == "0" {
                refuse!("nth_value counts rows from 1, not from 0");
            }
        }
        metered_function(self.0.partition_evaluator_factory(call)?)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(call)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.0.sort_options()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Framed(Arc<AggregateUDF>);

impl AggregateUDFImpl for Framed {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        self.0.return_field(fields)
    }

    fn is_nullable(&self) -> bool {
        self.0.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.0.default_value(data_type)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let name = call.name;
        metered_aggregate(self.0.accumulator(call)?, name, false)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        // That of `bit_xor` passes over DISTINCT.
        !(call.is_distinct && self.name() == "bit_xor") && self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.0.create_groups_accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        // `bit_xor` gives 0 once its last value has left, and only `count` knows when a distinct value has.
        if self.name() == "count" || !(call.is_distinct || self.name() == "bit_xor") {
            let own = self.0.create_sliding_accumulator(call.clone())?;
            if own.supports_retract_batch() {
                return metered_aggregate(own, call.name, true);
            }
        }
        metered_aggregate(Box::new(Recomputed::new(self.0.clone(), &call)), call.name, true)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }

    fn with_beneficial_ordering(self: Arc<Self>, is_sorted: bool) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        self.0.inner().clone().with_beneficial_ordering(is_sorted)
    }

    fn value_from_stats(&self, statistics: &StatisticsArgs) -> Option<ScalarValue> {
        self.0.value_from_stats(statistics)
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.0.supports_null_handling_clause()
    }

    fn supports_within_group_clause(&self) -> bool {
        self.0.supports_within_group_clause()
    }
}
