//! Hands aggregates, top-k sorts and paths into JSON to the engine, wherever they are in a plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Sort};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::edge_rows;
use super::fold_first::fold_first;
use super::read_paths::read_paths;
use super::scan_name;
use crate::FurlTable;
use crate::error::refuse;
use crate::functions::follows_series;
use crate::setup::pushes_down;
use crate::translate::{Translation, translate};

#[derive(Debug)]
pub(crate) struct PushDownQueries;

impl OptimizerRule for PushDownQueries {
    fn name(&self) -> &str {
        "furl_push_down"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let pushed = match &plan {
            LogicalPlan::Aggregate(aggregate) if let Some(function) = only_for_engine(aggregate) => {
                Some(by_engine(&plan, aggregate, function)?)
            }
            _ if !pushes_down(&config.options()) => None,
            LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::Window(_)) => {
                edge_rows::numbered(filter)?
            }
            LogicalPlan::Aggregate(aggregate) => match as_scan(&plan)? {
                // Whatever that cannot plan, DataFusion still can.
                None => filtered_afterwards(aggregate)?.or_else(|| fold_first(aggregate).ok()?),
                scan => scan,
            },
            // The sort stays, since only it tells the rest of the plan that the few rows are in order.
            LogicalPlan::Sort(sort) if sort.fetch.is_some() => {
                as_scan(&plan)?.map(|scan| LogicalPlan::Sort(Sort { input: Arc::new(scan), ..sort.clone() }))
            }
            LogicalPlan::Projection(projection) => read_paths(projection)?,
            _ => None,
        };
        Ok(pushed.map_or(Transformed::no(plan), Transformed::yes))
    }
}

/// The name of a function of the aggregate that DataFusion cannot run.
fn only_for_engine(aggregate: &Aggregate) -> Option<&str> {
    aggregate
        .aggr_expr
        .iter()
        .find_map(|call| match if let Expr::Alias(alias) = call { &alias.expr } else { call } {
            Expr::AggregateFunction(call) if follows_series(call.func.name()) => Some(call.func.name()),
            _ => None,
        })
        .or_else(|| looks_back(&aggregate.input).then_some("look_back"))
}

/// Whether these rows are for an aggregate that looks back.
fn looks_back(rows: &LogicalPlan) -> bool {
    match rows {
        LogicalPlan::TableScan(scan) => FurlTable::behind(&*scan.source)
            .is_some_and(|table| table.request.looks_back && table.request.groups.is_none()),
        LogicalPlan::Aggregate(_) => false,
        other => other.inputs().into_iter().any(looks_back),
    }
}

/// The plan in which the engine runs that `function`, whatever the settings.
fn by_engine(plan: &LogicalPlan, aggregate: &Aggregate, function: &str) -> Result<LogicalPlan> {
    match as_scan(plan)?.or_else(|| fold_first(aggregate).ok()?) {
        Some(pushed) => Ok(pushed),
        None => {
            let reason = translate(plan, None).err().unwrap_or_default();
            refuse!("{function} needs a query that the engine runs, but {reason}; do that in an outer query")
        }
    }
}

/// A scan of the engine's answer to `plan`, with the same columns.
pub(super) fn as_scan(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let Ok(Translation { source, request }) = translate(plan, None) else { return Ok(None) };
    // An aggregate that stands for a subquery is about the rows that a listing has, not those that only views still hold.
    let is_aggregate = request.groups.is_some() && request.edge_rows.is_none();
    if is_aggregate && !request.in_full && source.may_lose_raw_rows(&request.table) {
        return Ok(None);
    }
    let table = request.table.name.clone();
    scan_for(plan, &table, |schema| Ok(FurlTable { source, request, schema, pushdown: true })).map(Some)
}

/// A plan with the columns of `plan`, which scans what `provider` makes for a schema of those.
pub(crate) fn scan_for<P: TableProvider>(
    plan: &LogicalPlan,
    table: &str,
    provider: impl FnOnce(SchemaRef) -> Result<P>,
) -> Result<LogicalPlan> {
    let name = |at: usize| format!("#{at}");
    let fields = plan.schema().fields().iter().enumerate().map(|(at, field)| (**field).clone().with_name(name(at)));
    let provider = provider_as_source(Arc::new(provider(Arc::new(Schema::new(fields.collect::<Vec<_>>())))?));
    let columns = plan.schema().iter().enumerate().map(|(at, (qualifier, field))| {
        Expr::Column(Column::from_name(name(at))).alias_qualified(qualifier.cloned(), field.name())
    });
    LogicalPlanBuilder::scan(scan_name(table, plan), provider, None)?.project(columns)?.build()
}

/// An aggregate whose filter the engine cannot run, but which tests only the groups, such as `lower(k) = 'a'`: the
/// engine makes all the groups, and they are filtered then. So any filter on a view still reads its rollup.
fn filtered_afterwards(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = &*aggregate.input else { return Ok(None) };
    let mut reads_rows = aggregate.group_expr.is_empty() || filter.predicate.is_volatile();
    let on_groups = filter.predicate.clone().transform_down(|expr| {
        match aggregate.group_expr.iter().position(|group| group.clone().unalias() == expr) {
            Some(at) => {
                let group = Expr::from(aggregate.schema.qualified_field(at));
                Ok(Transformed::new(group, true, TreeNodeRecursion::Jump))
            }
            None => {
                reads_rows |= matches!(
                    expr,
                    Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Exists(_) | Expr::InSubquery(_)
                ) || matches!(&expr, Expr::ScalarSubquery(query) if !query.outer_ref_columns.is_empty());
                Ok(Transformed::no(expr))
            }
        }
    })?;
    if reads_rows {
        return Ok(None);
    }
    let mut unfiltered = aggregate.clone();
    unfiltered.input = filter.input.clone();
    let scan = as_scan(&LogicalPlan::Aggregate(unfiltered))?;
    scan.map(|scan| LogicalPlanBuilder::from(scan).filter(on_groups.data)?.build()).transpose()
}
