//! Tells apart expressions that DataFusion would give one name, such as `min(ts)` and `min(ts::date)`.
//!
//! Its names leave out casts, brackets and subqueries, and it finds groups, aggregates and windows by their names. A statement in
//! which two of them clash is planned again, with a call around each of those that puts it in the name. The calls
//! are then taken out of the plan and only the names stay, so the engine and the rules see the expressions as written.

use std::collections::HashSet;
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{SchemaError, internal_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Query, Select, UnaryOperator, VisitMut, VisitorMut};

use crate::rules::scalar::rewrite_keeping_names;
use crate::statement::clauses::walk;
use crate::statement::grammar::call;

const MARK: &str = "furl_bracket";

/// Whether planning has failed, or the optimiser would, for two columns with one name.
pub(in crate::statement) fn has_twins(planned: &Result<LogicalPlan>) -> bool {
    match planned.as_ref().map_err(DataFusionError::find_root) {
        Ok(plan) => plan.apply_with_subqueries(stop_at_twin_groups).is_ok_and(|end| end == TreeNodeRecursion::Stop),
        Err(DataFusionError::SchemaError(error, _)) => !matches!(**error, SchemaError::FieldNotFound { .. }),
        Err(DataFusionError::Plan(message)) => message.contains("require unique expression names"),
        Err(_) => false,
    }
}

/// A schema can hold both the column `k` of `t` and a cast that is named `t.k`, but a projection cannot.
fn stop_at_twin_groups(node: &LogicalPlan) -> Result<TreeNodeRecursion> {
    if let LogicalPlan::Aggregate(aggregate) = node {
        let names: HashSet<String> = aggregate.schema.field_names().into_iter().collect();
        if names.len() < aggregate.schema.fields().len() {
            return Ok(TreeNodeRecursion::Stop);
        }
    }
    Ok(TreeNodeRecursion::Continue)
}

/// The plan of a statement, with its casts and brackets in the names of its groups, aggregates and windows.
pub(in crate::statement) async fn plan_apart(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    walk(&mut statement, &mut Clauses)?;
    let mut state = state.clone();
    state.register_udf(Arc::new(ScalarUDF::new_from_impl(Mark(Signature::variadic_any(Volatility::Immutable)))))?;
    let marked = state.statement_to_plan(statement).await?;
    let plan = marked.transform_up_with_subqueries(|node| rewrite_keeping_names(node, without_marks))?;
    Ok(plan.data)
}

fn without_marks(mut expr: Expr) -> Result<Transformed<Expr>> {
    // Its arguments must equal the groups, which keep their names.
    if let Expr::AggregateFunction(call) = &mut expr
        && call.func.name() == "grouping"
    {
        for group in &mut call.params.args {
            let name = NamePreserver::new_for_projection().save(group);
            *group = name.restore(without_marks(std::mem::take(group))?.data);
        }
        return Ok(Transformed::yes(expr));
    }
    expr.transform_up(|part| match part {
        Expr::ScalarFunction(mut call) if call.name() == MARK => Ok(Transformed::yes(call.args.swap_remove(0))),
        other => Ok(Transformed::no(other)),
    })
}

/// Marks the clauses that can hold or repeat a group, an aggregate or a window.
struct Clauses;

impl VisitorMut for Clauses {
    type Break = DataFusionError;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        mark_in(&mut select.distinct);
        mark_in(&mut select.projection);
        mark_in(&mut select.group_by);
        mark_in(&mut select.having);
        mark_in(&mut select.named_window);
        mark_in(&mut select.qualify);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        mark_in(&mut query.order_by);
        ControlFlow::Continue(())
    }
}

fn mark_in(clause: &mut impl VisitMut) {
    _ = VisitMut::visit(clause, &mut Marker::default());
}

/// Marks one clause, but for its subqueries. It goes by an expression's shape and not by its spelling, so a group still
/// equals its repeats in other clauses.
#[derive(Default)]
struct Marker {
    open_subqueries: usize,
    /// The operands of `ANY` and `ALL`, by their addresses. A subquery there is no single value.
    sets: Vec<*const ast::Expr>,
}

impl VisitorMut for Marker {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.open_subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.open_subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        if let ast::Expr::AnyOp { right, .. } | ast::Expr::AllOp { right, .. } = expr {
            self.sets.push(std::ptr::from_ref(&**right));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        use ast::Expr::*;
        let is_set = self.sets.pop_if(|set| std::ptr::eq(*set, &*expr)).is_some();
        match expr {
            _ if self.open_subqueries > 0 => {}
            Subquery(_) if is_set => {}
            Subquery(_) | Exists { .. } | InSubquery { .. } | AnyOp { .. } | AllOp { .. } => mark_by_text(expr),
            Cast { .. } | TypedString(_) | AtTimeZone { .. } => mark(expr),
            // A name then reads from left to right, so first operands need no brackets, and long chains get no deeper.
            BinaryOp { right: last, .. }
            | UnaryOp { op: UnaryOperator::Not, expr: last }
            | IsDistinctFrom(_, last)
            | IsNotDistinctFrom(_, last)
            | Between { high: last, .. }
            | Like { pattern: last, .. }
            | ILike { pattern: last, .. }
                if is_operation(last) =>
            {
                mark(last)
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn is_operation(expr: &ast::Expr) -> bool {
    use ast::Expr::*;
    match expr {
        Nested(inner) => is_operation(inner),
        BinaryOp { .. } | UnaryOp { op: UnaryOperator::Not, .. } => true,
        Between { .. } | InList { .. } | Like { .. } | ILike { .. } | SimilarTo { .. } => true,
        IsNull(_) | IsNotNull(_) | IsDistinctFrom(..) | IsNotDistinctFrom(..) => true,
        IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) | IsUnknown(_) | IsNotUnknown(_) => true,
        _ => false,
    }
}

fn mark(expr: &mut ast::Expr) {
    let inner = std::mem::replace(expr, ast::Expr::value(ast::Value::Null));
    *expr = call(MARK, vec![inner]);
}

/// No name shows a subquery, so a digest of the text stands for it.
fn mark_by_text(expr: &mut ast::Expr) {
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(expr.to_string());
    let digest = ast::Expr::value(ast::Value::SingleQuotedString(format!("{digest:x}")));
    let inner = std::mem::replace(expr, ast::Expr::value(ast::Value::Null));
    *expr = call(MARK, vec![inner, digest]);
}

/// Its first argument, under a name that shows the cast, the brackets or the digest.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Mark(Signature);

impl ScalarUDFImpl for Mark {
    fn name(&self) -> &str {
        MARK
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(match arguments {
            [Expr::Cast(cast)] => format!("CAST({} AS {})", cast.expr.schema_name(), cast.field.data_type()),
            [Expr::TryCast(cast)] => format!("TRY_CAST({} AS {})", cast.expr.schema_name(), cast.field.data_type()),
            [operation] => format!("({})", operation.schema_name()),
            [_, digest] => format!("subquery {digest}"),
            _ => MARK.into(),
        })
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{MARK} was left in a plan")
    }
}
