//! Turns subqueries, `LATERAL`, `INTERSECT` and `EXCEPT` into joins, before DataFusion's own rules can see them: those
//! lose NULLs, empty groups and copies of rows.
//!
//! It runs before types are coerced, so the comparisons that it writes mean what a user's would. Only scalar subqueries
//! that use no outer column are left as they are.

mod attach;
mod build;
mod correlated;
mod domain;
mod order;
mod pull;
mod recursion;
mod set_operations;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullHandling};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection, SortExpr, Subquery, SubqueryAlias, lit};
use datafusion::optimizer::AnalyzerRule;

use self::attach::{Attacher, needs_join, subquery_of};
use self::build::{Names, filter, named_as, outer_columns, substitute};
pub(crate) use self::build::{join, join_conditions};
use self::correlated::Outer;
pub(crate) use self::recursion::RECURSIVE_STEP;
use crate::error::refuse;

/// A subquery may be written out more than once, which is exponential in their nesting. This bounds a plan's nodes.
const MOST_NODES: usize = 5_000;

#[derive(Debug)]
pub(crate) struct JoinSubqueries;

impl AnalyzerRule for JoinSubqueries {
    fn name(&self) -> &str {
        "furl_join_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let names = Names::default();
        let lowered = plan.transform_up_with_subqueries(|plan| {
            let lowered = lower(plan, &names)?;
            if lowered.transformed {
                check_size(&lowered.data)?;
            }
            lowered.transform_data(|plan| order::hand_over(plan, &names))
        })?;
        if lowered.transformed
            && let Some(column) = outer_columns(&lowered.data).first()
        {
            refuse!("a subquery cannot use the outer column {column} here; group by that column, or write a join");
        }
        Ok(lowered.data)
    }
}

fn check_size(plan: &LogicalPlan) -> Result<()> {
    let mut nodes = 0;
    let is_too_large = plan.exists(|_| {
        nodes += 1;
        Ok(nodes > MOST_NODES)
    })?;
    if is_too_large {
        refuse!("the statement has too many subqueries inside one another; write some of them as joins");
    }
    Ok(())
}

/// One node, whose inputs and subqueries have been lowered already.
fn lower(plan: LogicalPlan, names: &Names) -> Result<Transformed<LogicalPlan>> {
    let mut has_subquery = false;
    plan.apply_expressions(|expr| {
        has_subquery |= expr.exists(|expr| Ok(subquery_of(expr).is_some()))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    let lowered = match plan {
        LogicalPlan::Join(node) if set_operations::is_one(&node) => set_operations::lower(&node, names)?,
        LogicalPlan::Join(node) if has_subquery => lower_join(node, names)?,
        LogicalPlan::Join(node) if is_lateral(&node.right) => lateral(&node, names)?,
        LogicalPlan::SubqueryAlias(ref node)
            if let LogicalPlan::Subquery(marked) = &*node.input
                && outer_columns(&marked.subquery).is_empty() =>
        {
            LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(marked.subquery.clone(), node.alias.clone())?)
        }
        LogicalPlan::RecursiveQuery(ref node) => return recursion::check_types(node).map(|()| Transformed::no(plan)),
        _ if !has_subquery => return Ok(Transformed::no(plan)),
        LogicalPlan::Filter(node) => lower_filter(Arc::unwrap_or_clone(node.input), node.predicate, names)?,
        _ => lower_expressions(plan, names)?,
    };
    Ok(Transformed::yes(lowered))
}

/// Splits a condition into the parts that need a join, and the rest.
fn split(condition: Expr) -> (Vec<Expr>, Vec<Expr>) {
    let has_join = |part: &Expr| part.exists(|expr| Ok(needs_join(expr))).unwrap_or(true);
    split_conjunction_owned(condition).into_iter().partition(has_join)
}

fn lower_filter(input: LogicalPlan, predicate: Expr, names: &Names) -> Result<LogicalPlan> {
    let schema = input.schema().clone();
    let (joined, plain) = split(predicate);
    let plain = plain.into_iter().map(|part| Attacher::new(&input, names).replace_subqueries(part));
    let input = filter(input.clone(), plain.collect::<Result<_>>()?)?;
    let mut attacher = Attacher::new(&input, names);
    for condition in joined {
        attacher.keep_where(condition)?;
    }
    build::only(attacher.rows, &schema)
}

fn lower_expressions(plan: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let schema = plan.schema().clone();
    let input = match (&plan, &plan.inputs()[..]) {
        (LogicalPlan::Limit(_), _) => refuse!("LIMIT and OFFSET cannot have a subquery; write the number"),
        (LogicalPlan::Sort(sort), [LogicalPlan::Projection(selected)]) => with_sorted_columns(selected, &sort.expr)?,
        (_, [input]) => (*input).clone(),
        _ => refuse!("VALUES cannot have a subquery; write SELECT instead"),
    };
    let mut attacher = Attacher::new(&input, names);
    let preserver = NamePreserver::new(&plan);
    let is_sort = matches!(plan, LogicalPlan::Sort(_));
    let plan = plan.map_expressions(|expr| {
        let name = preserver.save(&expr);
        let replaced = attacher.replace_subqueries(expr)?;
        Ok(Transformed::yes(if is_sort { replaced } else { name.restore(replaced) }))
    })?;
    let plan = plan.data.map_children(|_| Ok(Transformed::yes(attacher.rows.clone())))?;
    build::only(plan.data.recompute_schema()?, &schema)
}

/// A `SELECT`, with the columns of its input that only the subqueries in its `ORDER BY` use.
fn with_sorted_columns(selected: &Projection, keys: &[SortExpr]) -> Result<LogicalPlan> {
    let mut list = selected.expr.clone();
    for key in keys {
        key.expr.apply(|expr| {
            for column in subquery_of(expr).map(|query| outer_columns(&query.subquery)).unwrap_or_default() {
                let is_missing = !selected.schema.has_column(&column) && selected.input.schema().has_column(&column);
                if is_missing && !list.contains(&Expr::Column(column.clone())) {
                    list.push(Expr::Column(column));
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    build::project((*selected.input).clone(), list)
}

/// A join with a subquery in its `ON`. Unless it is an inner join, each subquery must belong to one of its sides.
fn lower_join(mut node: Join, names: &Names) -> Result<LogicalPlan> {
    let condition = conjunction(node.filter.take()).unwrap_or_default();
    if node.join_type == JoinType::Inner {
        return lower_filter(lower(LogicalPlan::Join(node), names)?.data, condition, names);
    }
    if is_lateral(&node.right) {
        refuse!("the ON of a LEFT JOIN LATERAL cannot have a subquery; move it into the lateral query's WHERE");
    }
    let mut left = Attacher::new(&node.left, names);
    let mut right = Attacher::new(&node.right, names);
    let condition = condition.transform_up(|expr| {
        if subquery_of(&expr).is_none() {
            Ok(Transformed::no(expr))
        } else if !right.is_used_by(&expr) {
            left.value_of(expr).map(Transformed::yes)
        } else if !left.is_used_by(&expr) {
            right.value_of(expr).map(Transformed::yes)
        } else {
            refuse!("a subquery in the ON of an outer join cannot use both of its sides; join that table as well")
        }
    })?;
    let mut conditions = join_conditions(&node);
    conditions.push(condition.data);
    build::only(join(left.rows, right.rows, node.join_type, conditions)?, &node.schema)
}

/// DataFusion marks a `LATERAL` query only if it uses an outer column itself, and not just in its subqueries.
pub(super) fn mark_lateral(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::SubqueryAlias(node) = &plan else { return Ok(plan) };
    if !outer_columns(&plan).is_empty() {
        return Ok(plan);
    }
    let marked = Subquery { subquery: node.input.clone(), outer_ref_columns: Vec::new(), spans: Default::default() };
    SubqueryAlias::try_new(Arc::new(LogicalPlan::Subquery(marked)), node.alias.clone()).map(LogicalPlan::SubqueryAlias)
}

fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) => is_lateral(input),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

/// The array of a plan that is just `SELECT unnest(array)`.
fn unnested_array(plan: &LogicalPlan) -> Option<&Expr> {
    match plan {
        LogicalPlan::Subquery(node) => unnested_array(&node.subquery),
        LogicalPlan::SubqueryAlias(node) => unnested_array(&node.input),
        LogicalPlan::Projection(node) => match &node.expr[..] {
            [item] if matches!(item.clone().unalias_nested().data, Expr::Column(_)) => unnested_array(&node.input),
            _ => None,
        },
        LogicalPlan::Unnest(node) => match (build::sole_array(node), &*node.input) {
            (Some(0), LogicalPlan::Projection(Projection { expr, input, .. })) if expr.len() == 1 => {
                matches!(&**input, LogicalPlan::EmptyRelation(rows) if rows.produce_one_row).then(|| &expr[0])
            }
            _ => None,
        },
        _ => None,
    }
}

/// A lateral join with the items of an `array` of each left row. It needs no join, unless it is an outer one with a condition.
fn with_items(node: &Join, array: Expr, names: &Names) -> Result<Option<LogicalPlan>> {
    let mut conditions = join_conditions(node);
    conditions.retain(|condition| *condition != lit(true));
    let empty = match node.join_type {
        JoinType::Inner => NullHandling::Drop,
        JoinType::Left if conditions.is_empty() => NullHandling::PreserveAndExpandEmpty,
        _ => return Ok(None),
    };
    let mut rows = (*node.left).clone();
    let mut columns = build::columns(node.left.schema());
    columns.push(names.unnest(&mut rows, array, empty)?);
    filter(named_as(rows, columns, &node.schema)?, conditions).map(Some)
}

fn lateral(node: &Join, names: &Names) -> Result<LogicalPlan> {
    let outer = Outer::new(&node.left, &node.right, names);
    if let Some(array) = unnested_array(&node.right)
        && let Some(rows) = with_items(node, outer.resolve(vec![array.clone()])?.swap_remove(0), names)?
    {
        return Ok(rows);
    }
    let mut right = outer.plural(outer.pull(&node.right)?)?;
    let mut conditions = std::mem::take(&mut right.conditions);
    for condition in join_conditions(node) {
        conditions.push(substitute(condition, node.right.schema(), &right.columns)?);
    }
    if node.join_type == JoinType::Left {
        right = right.nullable(names)?;
    }
    let rows = join((*node.left).clone(), right.rows, node.join_type, outer.resolve(conditions)?)?;
    let mut columns = build::columns(node.left.schema());
    columns.extend(outer.resolve(right.columns)?);
    named_as(rows, columns, &node.schema)
}
