//! Tells each scan what only the whole statement shows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, TableScan, WindowFunctionDefinition};
use datafusion::optimizer::AnalyzerRule;

use crate::setup::{pushes_down, widens_ranges};
use crate::{FurlTable, Source};

/// Gives all scans of one database the same snapshot, and makes those under an aggregate or its kin read in full or fail.
#[derive(Debug)]
pub(crate) struct BindScans;

impl AnalyzerRule for BindScans {
    fn name(&self) -> &str {
        "furl_bind_scans"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(Binder { pushdown: pushes_down(config), widens: widens_ranges(config), snapshots: Vec::new() }
            .bind(plan, false)?
            .data)
    }
}

struct Binder {
    pushdown: bool,
    widens: bool,
    snapshots: Vec<Arc<dyn Source>>,
}

/// Whether rows that are missing below `plan` could change the rows that it gives, and not only leave some out.
fn needs_all_rows(plan: &LogicalPlan) -> bool {
    let is_aggregate = |expr: &Expr| {
        let Expr::WindowFunction(call) = expr else { return Ok(false) };
        let is_rank =
            ["row_number", "rank", "dense_rank"].contains(&call.fun.name()) && !call.params.order_by.is_empty();
        Ok(is_rank || matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_)))
    };
    match plan {
        LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) | LogicalPlan::Subquery(_) => true,
        LogicalPlan::Join(join) => matches!(join.join_type, JoinType::LeftAnti | JoinType::RightAnti),
        LogicalPlan::Window(window) => window.window_expr.iter().any(|expr| expr.exists(is_aggregate).unwrap_or(true)),
        _ => false,
    }
}

impl Binder {
    fn bind(&mut self, plan: LogicalPlan, in_full: bool) -> Result<Transformed<LogicalPlan>> {
        plan.transform_down_with_subqueries(|plan| match plan {
            LogicalPlan::TableScan(ref scan) if let Some(table) = FurlTable::behind(&*scan.source) => {
                let mut table =
                    FurlTable { source: self.shared(&table.source), pushdown: self.pushdown, ..table.clone() };
                table.request.in_full |= in_full;
                table.request.widens = self.widens;
                let source = provider_as_source(Arc::new(table));
                Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })))
            }
            plan if !in_full && needs_all_rows(&plan) => {
                let bound = self.bind(plan, true)?.data;
                Ok(Transformed::new(bound, true, TreeNodeRecursion::Jump))
            }
            plan => Ok(Transformed::no(plan)),
        })
    }

    /// The first snapshot that the statement has of the same database.
    fn shared(&mut self, source: &Arc<dyn Source>) -> Arc<dyn Source> {
        let Some(local) = source.as_local() else { return source.clone() };
        let is_same =
            |other: &&Arc<dyn Source>| other.as_local().is_some_and(|other| other.database.is_same_as(&local.database));
        self.snapshots.iter().find(is_same).cloned().unwrap_or_else(|| {
            self.snapshots.push(source.clone());
            source.clone()
        })
    }
}
