//! Calls of aggregates and window functions, as they are planned.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawAggregateExpr, RawWindowExpr};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition, cast, lit, when};

use crate::error::refuse;
use crate::functions::is_ordered_set;

#[derive(Debug)]
pub(crate) struct PlanCalls;

impl ExprPlanner for PlanCalls {
    fn plan_aggregate(&self, mut call: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        if is_ordered_set(&call.func) && call.order_by.pop().is_some_and(|key| !key.asc) {
            call.args.push(lit(true));
        }
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let WindowFunctionDefinition::WindowUDF(function) = call.func_def.clone() else {
            return Ok(PlannerResult::Original(call));
        };
        let name = function.name();
        let (least, most) = match name {
            "lag" | "lead" => (1, 3),
            "nth_value" => (2, 2),
            "first_value" | "last_value" | "ntile" => (1, 1),
            "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist" => (0, 0),
            _ => return Ok(PlannerResult::Original(call)),
        };
        let RawWindowExpr { func_def, args, partition_by, order_by, window_frame, filter, null_treatment, distinct } =
            call;
        if !(least..=most).contains(&args.len()) {
            refuse!("{name} cannot take {} arguments", args.len());
        }
        if distinct || filter.is_some() {
            refuse!("{name} is not an aggregate, so it takes neither DISTINCT nor FILTER");
        }
        if null_treatment.is_some() && (most == 0 || name == "ntile") {
            refuse!("{name} reads no values, so it takes neither IGNORE NULLS nor RESPECT NULLS");
        }
        let params =
            WindowFunctionParams { args, partition_by, order_by, window_frame, filter, null_treatment, distinct };
        let call = WindowFunction { fun: func_def, params };
        Ok(PlannerResult::Planned(match name {
            // They are unsigned, which would make a decimal of any arithmetic with them.
            "row_number" | "rank" | "dense_rank" | "ntile" => cast(call.into(), DataType::Int64),
            "lag" | "lead" if call.params.args.len() == 3 => with_default(call)?,
            _ => call.into(),
        }))
    }
}

/// `lag(value, offset, default)`. DataFusion takes only a constant default, and cuts it to the value's type.
fn with_default(mut call: WindowFunction) -> Result<Expr> {
    let name = Expr::from(call.clone()).schema_name().to_string();
    let default = call.params.args.swap_remove(2);
    let mut witness = call.clone();
    if call.params.null_treatment != Some(NullTreatment::IgnoreNulls) {
        witness.params.args[0] = lit(true);
    }
    Ok(when(Expr::from(witness).is_null(), default).otherwise(call.into())?.alias(name))
}
