//! The parts of expressions that can be far larger than the rows they are made of, as in `length(repeat(s, 10000))`.
//!
//! No batch shows those values, so they are worked out for a few rows beforehand.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::widths::{has_any_size, own_bytes, value_bytes};

/// A smaller constant does no harm if it is copied for each row of a batch.
const LARGE_CONSTANT: usize = 256;

/// Whether the function of this name can make a large value of small ones.
pub(crate) fn can_swell(function: &str) -> bool {
    let of_text = matches!(function, "repeat" | "lpad" | "rpad" | "replace" | "regexp_replace" | "array_to_string");
    of_text || matches!(function, "range" | "generate_series" | "array_repeat" | "array_resize")
}

#[derive(Clone, Default)]
pub(super) struct Swelling(Vec<Arc<dyn PhysicalExpr>>);

impl Swelling {
    /// The parts that `node` works out for each row of its input.
    pub fn of(node: &Arc<dyn ExecutionPlan>) -> Result<Self> {
        let mut parts = Vec::new();
        for expr in expressions(node) {
            expr.apply(|part| {
                if is_swelling(part) {
                    parts.push(part.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(Self(parts))
    }

    /// The most bytes that one of them takes for the first, the middle or the last row of `batch`.
    pub fn width(&self, batch: &RecordBatch) -> usize {
        let rows = batch.num_rows();
        if self.0.is_empty() || rows < 2 {
            return 0;
        }
        let samples = [0, rows / 2, rows - 1].map(|row| batch.slice(row, 1));
        let bytes = |part: &Arc<dyn PhysicalExpr>, sample| match part.evaluate(sample) {
            Ok(ColumnarValue::Array(value)) => own_bytes(&value),
            Ok(ColumnarValue::Scalar(value)) => value_bytes(&value),
            // The node reports it, if it needs the value.
            Err(_) => 0,
        };
        self.0.iter().flat_map(|part| samples.iter().map(move |sample| bytes(part, sample))).max().unwrap_or(0)
    }
}

/// Whether `node` calls a function on texts or arrays, which may take any time for a row, as `levenshtein` does.
pub(super) fn may_be_slow(node: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    let [input] = node.children()[..] else { return Ok(false) };
    let schema = input.schema();
    let is_long = |argument: &Arc<dyn PhysicalExpr>| {
        !argument.is::<Literal>() && argument.data_type(&schema).is_ok_and(|of| has_any_size(&of))
    };
    let is_slow = |part: &Arc<dyn PhysicalExpr>| {
        Ok(part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.args().iter().any(is_long)))
    };
    expressions(node).iter().try_fold(false, |found, expr| Ok(found || expr.exists(is_slow)?))
}

fn expressions(node: &Arc<dyn ExecutionPlan>) -> Vec<Arc<dyn PhysicalExpr>> {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        projection.expr().iter().map(|output| output.expr.clone()).collect()
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        vec![filter.predicate().clone()]
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>()
        && aggregate.mode().input_mode() == AggregateInputMode::Raw
    {
        let arguments = aggregate.aggr_expr().iter().flat_map(|call| call.expressions());
        let filters = aggregate.filter_expr().iter().flatten().cloned();
        aggregate.group_expr().input_exprs().into_iter().chain(arguments).chain(filters).collect()
    } else {
        Vec::new()
    }
}

fn is_swelling(part: &Arc<dyn PhysicalExpr>) -> bool {
    if let Some(call) = part.downcast_ref::<ScalarFunctionExpr>() {
        can_swell(call.name())
    } else if let Some(constant) = part.downcast_ref::<Literal>() {
        value_bytes(constant.value()) > LARGE_CONSTANT
    } else {
        part.is::<ScalarSubqueryExpr>() && part.data_type(&Schema::empty()).is_ok_and(|of| has_any_size(&of))
    }
}
