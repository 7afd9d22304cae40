//! The pieces that plans are made of. Unlike DataFusion's builder, they take columns exactly as they are named.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, NullHandling, UnnestOptions};
use datafusion::error::Result;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, Filter, Join, LogicalPlan, Operator, Projection, SortExpr, Unnest, Window, binary_expr, lit,
};

use crate::functions::unreversed;

/// The table that all new columns belong to.
const TABLE: &str = "#";

/// Gives out names that no other column of the statement has.
#[derive(Default)]
pub(super) struct Names(Cell<usize>);

impl Names {
    /// Adds `value` to `list` under a new name, and gives the column that it becomes.
    pub fn add(&self, list: &mut Vec<Expr>, value: Expr) -> Expr {
        let name = format!("#s{}", self.0.replace(self.0.get() + 1));
        list.push(value.unalias().alias_qualified(Some(TABLE), &name));
        Expr::Column(Column::new(Some(TABLE), name))
    }

    pub fn add_all(&self, list: &mut Vec<Expr>, values: Vec<Expr>) -> Vec<Expr> {
        values.into_iter().map(|value| self.add(list, value)).collect()
    }

    /// Adds a column to `rows`.
    pub fn extend(&self, rows: &mut LogicalPlan, value: Expr) -> Result<Expr> {
        let mut list = columns(rows.schema());
        let column = self.add(&mut list, value);
        *rows = project(std::mem::take(rows), list)?;
        Ok(column)
    }

    /// Repeats each of `rows` for each item of its `array`, and gives the column of those.
    pub fn unnest(&self, rows: &mut LogicalPlan, array: Expr, empty: NullHandling) -> Result<Expr> {
        let mut list = columns(rows.schema());
        let array = self.extend(rows, array)?.try_as_col().into_iter().cloned().collect();
        let options = UnnestOptions::new().with_null_handling(empty);
        let items = LogicalPlan::Unnest(Unnest::try_new(Arc::new(std::mem::take(rows)), array, options)?);
        let item = Expr::from(items.schema().qualified_field(list.len()));
        let item = self.add(&mut list, item);
        *rows = project(items, list)?;
        Ok(item)
    }

    /// Gives all columns of `rows` new names.
    pub fn rename(&self, rows: &mut LogicalPlan) -> Result<Vec<Expr>> {
        let mut list = Vec::new();
        let renamed = self.add_all(&mut list, columns(rows.schema()));
        if !list.is_empty() {
            *rows = project(std::mem::take(rows), list)?;
        }
        Ok(renamed)
    }

    /// Adds each row's number in its partition to `rows`.
    pub fn number(&self, rows: &mut LogicalPlan, partition: Vec<Expr>, order: Vec<SortExpr>) -> Result<Expr> {
        let mut call = WindowFunction::new(unreversed(row_number_udwf()), Vec::new());
        call.params.partition_by = partition;
        call.params.order_by = order;
        let mut list = Vec::new();
        let number = self.add(&mut list, call.into());
        *rows = LogicalPlan::Window(Window::try_new(list, Arc::new(std::mem::take(rows)))?);
        Ok(number)
    }

    /// Adds to `rows` whether some row of `others`, whose columns all have new names, meets the `conditions`.
    pub fn mark(&self, rows: &mut LogicalPlan, others: LogicalPlan, conditions: Vec<Expr>) -> Result<Expr> {
        let mut list = columns(rows.schema());
        let marked = join(std::mem::take(rows), others, JoinType::LeftMark, conditions)?;
        let mark = Expr::from(marked.schema().qualified_field(list.len()));
        let mark = self.add(&mut list, mark);
        *rows = project(marked, list)?;
        Ok(mark)
    }
}

pub(super) fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.iter().map(Expr::from).collect()
}

pub(super) fn project(rows: LogicalPlan, list: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(list, Arc::new(rows)).map(LogicalPlan::Projection)
}

/// `rows` without the columns that were added to those of `schema`.
pub(super) fn only(rows: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    if rows.schema().columns() == schema.columns() { Ok(rows) } else { project(rows, columns(schema)) }
}

/// `values` of `rows`, under the names that `schema` has.
pub(super) fn named_as(rows: LogicalPlan, values: Vec<Expr>, schema: &DFSchema) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(schema.columns()).map(|(value, name)| match value {
        Expr::Column(ref column) if *column == name => value,
        value => value.alias_qualified(name.relation, name.name),
    });
    project(rows, named.collect())
}

pub(super) fn filter(rows: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(rows)).map(LogicalPlan::Filter),
        None => Ok(rows),
    }
}

pub(crate) fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, on: Vec<Expr>) -> Result<LogicalPlan> {
    let condition = conjunction(on).or_else(|| (kind != JoinType::Inner).then(|| lit(true)));
    let nulls = NullEquality::NullEqualsNothing;
    Join::try_new(left.into(), right.into(), Vec::new(), condition, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// The place of the one array that `node` takes apart, by one level.
pub(super) fn sole_array(node: &Unnest) -> Option<usize> {
    match (&node.list_type_columns[..], &node.struct_type_columns[..]) {
        ([(at, array)], []) if array.depth == 1 => Some(*at),
        _ => None,
    }
}

/// Equality under which NULL equals NULL.
pub(super) fn same(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// All that a pair of rows must meet, with the keys written as comparisons.
pub(crate) fn join_conditions(join: &Join) -> Vec<Expr> {
    let keys = join.on.iter().map(|(left, right)| (left.clone().unalias(), right.clone().unalias()));
    let keys = keys.map(|(left, right)| match join.null_equality {
        NullEquality::NullEqualsNull => same(left, right),
        NullEquality::NullEqualsNothing => left.eq(right),
    });
    keys.chain(join.filter.iter().cloned().flat_map(split_conjunction_owned)).collect()
}

/// Replaces each column that `schema` has by its one of `values`.
pub(super) fn substitute(expr: Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let replaced = expr.transform_up(|expr| match expr {
        Expr::Column(column) if let Some(at) = schema.maybe_index_of_column(&column) => {
            Ok(Transformed::yes(values[at].clone()))
        }
        Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
        other => Ok(Transformed::no(other)),
    })?;
    Ok(replaced.data)
}

pub(super) fn substitute_all(exprs: &[Expr], schema: &DFSchema, values: &[Expr]) -> Result<Vec<Expr>> {
    exprs.iter().map(|expr| substitute(expr.clone(), schema, values)).collect()
}

/// Whether `expr` must be computed once, and not written out wherever its value is needed.
pub(super) fn must_not_repeat(expr: &Expr) -> bool {
    const MOST_NODES: usize = 500;
    let mut nodes = 0;
    let found = expr.exists(|expr| {
        nodes += 1;
        Ok(nodes > MOST_NODES || expr.is_volatile_node())
    });
    found.unwrap_or(true)
}

/// The columns of enclosing queries that `plan` uses.
pub(super) fn outer_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut found = Vec::new();
    let mut note = |expr: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = expr
            && !found.contains(column)
        {
            found.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The closures cannot fail.
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    found
}
