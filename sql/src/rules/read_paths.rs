//! Has the engine read the paths that a plan uses of a JSON column, in place of its whole values.
//!
//! DataFusion has moved each path into a projection above its scan by then, as its function [asks](crate::functions).

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, ExpressionPlacement, LogicalPlan, Projection, ident};

use super::push_down::as_scan;
use super::scalar::rewrite_keeping_names;
use crate::functions::json_operation;
use crate::value::json::is_json;

/// The same projection over a scan that gives its paths, if it has any.
pub(super) fn read_paths(projection: &Projection) -> Result<Option<LogicalPlan>> {
    let input = &projection.input;
    let has_json = || input.schema().fields().iter().any(|field| is_json(field.data_type()));
    if !matches!(**input, LogicalPlan::TableScan(_)) || !has_json() {
        return Ok(None);
    }
    let is_path = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) if json_operation(call.name()).is_some() => {
            let is_on_json =
                |column: &&_| Expr::Column(Clone::clone(*column)).get_type(input.schema()).is_ok_and(|of| is_json(&of));
            expr.placement() == ExpressionPlacement::MoveTowardsLeafNodes && expr.column_refs().iter().all(is_on_json)
        }
        _ => false,
    };
    let name = |at: usize| format!("#path{at}");
    let mut paths = Vec::new();
    let mut take_path = |expr: Expr| {
        if !is_path(&expr) {
            return Ok(Transformed::no(expr));
        }
        let at = paths.iter().position(|known| *known == expr).unwrap_or_else(|| {
            paths.push(expr);
            paths.len() - 1
        });
        Ok(Transformed::new(ident(name(at)), true, TreeNodeRecursion::Jump))
    };
    let whole = LogicalPlan::Projection(projection.clone());
    let rest = rewrite_keeping_names(whole, |expr| expr.transform_down(&mut take_path))?.data;
    if paths.is_empty() {
        return Ok(None);
    }
    let columns = input.schema().iter().map(Expr::from);
    let named = paths.into_iter().enumerate().map(|(at, path)| path.alias(name(at)));
    let read = LogicalPlan::Projection(Projection::try_new(columns.chain(named).collect(), input.clone())?);
    let Some(scan) = as_scan(&read)? else { return Ok(None) };
    Ok(Some(LogicalPlan::Projection(Projection::try_new(rest.expressions(), Arc::new(scan))?)))
}
