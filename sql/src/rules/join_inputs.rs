//! Hides from a join what is true of its input and would be taken, wrongly, to be true of its result.
//!
//! DataFusion holds that a constant column is still constant where an outer join has added NULLs, and that the result of
//! a hash join is in the order of one side and then of the other, even where rows of the first are tied. It then drops
//! the keys of sorts and closes groups early. An input that is passed through a function has no such properties.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::functions::OPAQUE;

type Plan = Arc<dyn ExecutionPlan>;

/// It runs once the sides of each join are settled, and before any sort is.
#[derive(Debug)]
pub(super) struct HideFromJoins;

impl PhysicalOptimizerRule for HideFromJoins {
    fn name(&self) -> &str {
        "furl_hide_from_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        Ok(plan.transform_up(|plan| hide_from(plan, config))?.data)
    }
}

fn hide_from(plan: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    // Grouping sets add NULLs to their keys, as an outer join does to a side.
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>()
        && aggregate.group_expr().has_grouping_set()
        && has_known_values(aggregate.input())
    {
        return plan.map_children(|input| hidden(input, config).map(Transformed::yes));
    }
    let kind = if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        *join.join_type()
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        *join.join_type()
    } else if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
        join.join_type()
    } else {
        return Ok(Transformed::no(plan));
    };
    let mut sides = [JoinType::Right, JoinType::Left].into_iter();
    plan.map_children(|input| {
        // The kind of join that adds NULLs to this side, which is `Right` for the left one.
        let pads = sides.next();
        let is_padded = kind == JoinType::Full || pads == Some(kind);
        let breaks_ties = pads == Some(JoinType::Right) && matches!(kind, JoinType::Inner | JoinType::Right);
        if (is_padded && has_known_values(&input)) || (breaks_ties && may_be_sorted(&input)) {
            hidden(input, config).map(Transformed::yes)
        } else {
            Ok(Transformed::no(input))
        }
    })
}

/// Whether a column is known to equal anything but other columns, which become NULL together with it.
fn has_known_values(plan: &Plan) -> bool {
    let properties = plan.equivalence_properties();
    let mut known = properties.eq_group().iter().flat_map(|class| class.iter());
    !properties.constants().is_empty() || known.any(|expr| expr.downcast_ref::<Column>().is_none())
}

/// The sort below a window is not there yet.
fn may_be_sorted(plan: &Plan) -> bool {
    let kept = plan.children().into_iter().zip(plan.maintains_input_order());
    plan.output_ordering().is_some()
        || plan.is::<BoundedWindowAggExec>()
        || plan.is::<WindowAggExec>()
        || kept.into_iter().any(|(input, keeps_order)| keeps_order && may_be_sorted(input))
}

fn hidden(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let (function, config) = (Arc::new(OPAQUE.udf()), Arc::new(config.clone()));
    let call = |arguments, field: FieldRef| -> Arc<dyn PhysicalExpr> {
        Arc::new(ScalarFunctionExpr::new(OPAQUE.name, function.clone(), arguments, field, config.clone()))
    };
    // A function of constants is a constant too, unless it has an argument of which nothing is known.
    let unknown = call(Vec::new(), Field::new(OPAQUE.name, DataType::Null, true).into());
    let schema = plan.schema();
    let columns = schema.fields().iter().enumerate().map(|(at, field)| {
        (call(vec![Arc::new(Column::new(field.name(), at)), unknown.clone()], field.clone()), field.name().clone())
    });
    Ok(Arc::new(ProjectionExec::try_new(columns.collect::<Vec<_>>(), plan)?))
}
