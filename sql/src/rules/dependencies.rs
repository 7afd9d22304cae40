//! Makes DataFusion forget which columns it takes to be keys.
//!
//! It holds that the keys of a grouped subquery still determine all columns after a join and another `GROUP BY`. It then
//! adds columns to a `GROUP BY` or drops them, and leaves out joins and frames' peers.

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Distinct, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias, TableFactor, TableWithJoins};

/// It runs on each subquery in `FROM` as that is planned, and again before each rule that would use them.
#[derive(Debug)]
pub(crate) struct ForgetDependencies;

fn forget(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = match &mut plan {
        LogicalPlan::Projection(node) => &mut node.schema,
        LogicalPlan::Aggregate(node) => &mut node.schema,
        LogicalPlan::Window(node) => &mut node.schema,
        LogicalPlan::Join(node) => &mut node.schema,
        LogicalPlan::Union(node) => &mut node.schema,
        LogicalPlan::SubqueryAlias(node) => &mut node.schema,
        LogicalPlan::Distinct(Distinct::On(node)) => &mut node.schema,
        LogicalPlan::Unnest(node) => &mut node.schema,
        LogicalPlan::RecursiveQuery(node) => &mut node.schema,
        LogicalPlan::EmptyRelation(node) => &mut node.schema,
        _ => return Ok(Transformed::no(plan)),
    };
    if schema.functional_dependencies().is_empty() {
        return Ok(Transformed::no(plan));
    }
    *schema = Arc::new((**schema).clone().with_functional_dependencies(FunctionalDependencies::empty())?);
    Ok(Transformed::yes(plan))
}

impl OptimizerRule for ForgetDependencies {
    fn name(&self) -> &str {
        "furl_forget_dependencies"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        forget(plan)
    }
}

/// Marks a relation that this planner has asked DataFusion to plan. No statement can have a name in these quotes.
const MARK: char = '\0';

impl RelationPlanner for ForgetDependencies {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        match relation {
            TableFactor::NestedJoin { table_with_joins, alias: Some(alias) }
                if alias.name.quote_style == Some(MARK) =>
            {
                return Ok(RelationPlanning::Original(Box::new(table_with_joins.relation)));
            }
            TableFactor::Derived { .. } | TableFactor::Table { args: None, .. } => {}
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        }
        let is_lateral = matches!(relation, TableFactor::Derived { lateral: true, .. });
        let name = Ident { quote_style: Some(MARK), ..Ident::new("") };
        let alias = Some(TableAlias { explicit: false, name, columns: Vec::new(), at: None });
        let table_with_joins = Box::new(TableWithJoins { relation, joins: Vec::new() });
        let mut plan = context.plan(TableFactor::NestedJoin { table_with_joins, alias })?;
        if !plan.schema().functional_dependencies().is_empty() {
            plan = plan.transform_up(forget)?.data;
        }
        if is_lateral {
            plan = super::subqueries::mark_lateral(plan)?;
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}
