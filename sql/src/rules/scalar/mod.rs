//! Gives expressions PostgreSQL's meaning, in four steps.
//!
//! 1. While SQL is planned, [`Operators`] replaces what DataFusion would give another type.
//! 2. [`Align`] settles the types of values that meet, and writes out what is only another spelling.
//! 3. After DataFusion has coerced the rest, [`Lower`] turns each cast and operator that Arrow would run its own way
//!    into a call of furl's.
//! 4. [`Simplify`] works out constants, and makes only rewrites that keep every value, NULLs included.
//!
//! None of them reads the session's settings. A time's zone is part of its type, so it reaches views and workers.

mod align;
mod dashboards;
mod intervals;
mod json;
mod lazy;
mod lower;
mod operators;
mod rounding;
mod simplify;
mod sources;
mod spellings;
mod unwrap;
mod zones;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use self::align::Align;
pub(crate) use self::lazy::GuardAggregates;
use self::lower::Lower;
pub(crate) use self::lower::as_written;
use self::operators::Operators;
pub(crate) use self::simplify::{Simplify, simplify};
pub(crate) use self::spellings::regex_test;
pub(crate) use self::zones::{MeetZones, with_plain_instants};

/// Adds all four steps. The optimiser's rules must be there already, since this replaces DataFusion's simplifier.
pub(crate) fn install(builder: &mut SessionStateBuilder) {
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(Operators));
    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    let coercion = rules.iter().position(|rule| rule.name() == "type_coercion");
    rules.insert(coercion.map_or(rules.len(), |at| at + 1), Arc::new(Lower));
    rules.insert(coercion.unwrap_or(0), Arc::new(Align));
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    for rule in rules.iter_mut().filter(|rule| rule.name() == "simplify_expressions") {
        *rule = Arc::new(Simplify);
    }
    builder.physical_optimizers().get_or_insert_default().rules.push(Arc::new(lazy::GuardFilters));
}

/// An expression that stands alone, as the analyser would leave it in a plan.
pub(crate) fn prepared(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    prepared_over(expr, schema, &[])
}

/// The same for one over `schema`, the columns of `inputs`.
pub(crate) fn prepared_over(expr: Expr, schema: &DFSchema, inputs: &[LogicalPlan]) -> Result<Expr> {
    let aligned = align::expression(expr, schema, inputs)?;
    lower::expression(aligned.rewrite(&mut TypeCoercionRewriter::new(schema))?.data, schema)
}

/// The type of an expression. One that has none is taken as NULL and so left alone, for coercion to refuse.
fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

fn replace(expr: &mut Expr, change: impl FnOnce(Expr) -> Expr) {
    *expr = change(std::mem::take(expr));
}

/// The columns that the expressions of a plan's top node can name.
pub(crate) fn columns_for(plan: &LogicalPlan) -> Result<DFSchema> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
        }
        _ => Ok(merge_schema(&plan.inputs())),
    }
}

/// Rewrites each expression of a plan's top node, which keeps the names of its columns.
pub(crate) fn rewrite_keeping_names(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&plan);
    let mut keeping_name = |expr: Expr| {
        crate::interrupt::check_planning()?;
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut keeping_name),
        _ => keeping_name(expr),
    })
}
