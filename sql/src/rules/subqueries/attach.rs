//! Joins subqueries to the rows that they stand in, and gives their values as expressions over the result.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, FetchType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit, when,
};
use datafusion::scalar::ScalarValue;

use super::build::{Names, filter, join, must_not_repeat, outer_columns};
use super::correlated::{Correlated, Outer};
use crate::error::refuse;
use crate::functions::{ONLY_ROW, max, min};

pub(super) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// Whether `expr` is a subquery, other than a scalar one that is the same for all rows.
pub(super) fn needs_join(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarSubquery(query) => !outer_columns(&query.subquery).is_empty(),
        other => subquery_of(other).is_some(),
    }
}

/// `operand op ANY (subquery)`. `IN` is `= ANY`, and `ALL` is true where the opposite comparison is true for none.
struct Any {
    operand: Expr,
    op: Operator,
    subquery: Subquery,
    negated: bool,
}

impl Any {
    fn of(expr: Expr) -> Result<Self> {
        match expr {
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                Ok(Self { operand: *expr, op: Operator::Eq, subquery, negated })
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let negated = quantifier == SetQuantifier::All;
                match if negated { op.negate() } else { Some(op) } {
                    Some(op) => Ok(Self { operand: *expr, op, subquery, negated }),
                    None => refuse!("ALL cannot follow {op}; write NOT EXISTS instead"),
                }
            }
            _ => refuse!("this is not a comparison with a subquery"),
        }
    }
}

/// The outer rows, with the columns of the subqueries so far.
pub(super) struct Attacher<'a> {
    /// The outer rows without those.
    input: &'a LogicalPlan,
    pub rows: LogicalPlan,
    names: &'a Names,
}

impl<'a> Attacher<'a> {
    pub fn new(input: &'a LogicalPlan, names: &'a Names) -> Self {
        Self { input, rows: input.clone(), names }
    }

    /// Whether a subquery, or what is compared with it, uses these rows.
    pub fn is_used_by(&self, expr: &Expr) -> bool {
        let inside = subquery_of(expr).map(|query| outer_columns(&query.subquery)).unwrap_or_default();
        inside.iter().chain(expr.column_refs()).any(|column| self.rows.schema().has_column(column))
    }

    pub fn replace_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_up(|expr| match subquery_of(&expr) {
            Some(_) => self.value_of(expr).map(Transformed::yes),
            None => Ok(Transformed::no(expr)),
        })?;
        Ok(replaced.data)
    }

    /// The value of a subquery of any kind.
    pub fn value_of(&mut self, expr: Expr) -> Result<Expr> {
        let negate_if = |negated: bool, value: Expr| if negated { !value } else { value };
        match expr {
            Expr::ScalarSubquery(ref query) if needs_join(&expr) => self.scalar(&query.subquery),
            Expr::ScalarSubquery(ref query) if has_one_row(&query.subquery) => Ok(expr),
            // DataFusion takes it that a subquery of a column without NULLs is never NULL.
            Expr::ScalarSubquery(_) => Ok(ONLY_ROW.call(vec![expr, lit(ScalarValue::Int64(None))])),
            Expr::Exists(Exists { subquery, negated }) => {
                let (outer, subquery) = self.pull(deciding_part(&subquery.subquery))?;
                Ok(negate_if(negated, self.exists(&outer, subquery)?))
            }
            other => {
                let any = Any::of(other)?;
                Ok(negate_if(any.negated, self.any(any, true)?))
            }
        }
    }

    /// Keeps the rows for which `condition` is true.
    pub fn keep_where(&mut self, condition: Expr) -> Result<()> {
        let (outer, subquery, kind) = match condition {
            Expr::Exists(Exists { subquery, negated }) => {
                let (outer, subquery) = self.pull(deciding_part(&subquery.subquery))?;
                (outer, subquery, if negated { JoinType::LeftAnti } else { JoinType::LeftSemi })
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated: false }) => {
                let operand = self.replace_subqueries(*expr)?;
                let operand = self.once(operand)?;
                let (outer, subquery) = self.pull(&subquery.subquery)?;
                let test = operand.eq(only_column(&subquery)?);
                (outer, meeting(subquery, test), JoinType::LeftSemi)
            }
            other => {
                let condition = self.truth_of(other)?;
                return self.filter(condition);
            }
        };
        match self.narrow(&outer, subquery)? {
            Existence::Value(exists) => self.filter(if kind == JoinType::LeftAnti { !exists } else { exists }),
            Existence::Join { rows, conditions } => {
                self.rows = join(std::mem::take(&mut self.rows), rows, kind, conditions)?;
                Ok(())
            }
        }
    }

    fn filter(&mut self, condition: Expr) -> Result<()> {
        self.rows = filter(std::mem::take(&mut self.rows), vec![condition])?;
        Ok(())
    }

    /// An expression that is true where `condition` is. It may be false where that is NULL, which spares a join.
    fn truth_of(&mut self, condition: Expr) -> Result<Expr> {
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                Ok(binary_expr(self.truth_of(*left)?, op, self.truth_of(*right)?))
            }
            Expr::InSubquery(InSubquery { negated: false, .. })
            | Expr::SetComparison(SetComparison { quantifier: SetQuantifier::Any, .. }) => {
                let any = Any::of(condition)?;
                let operand = self.replace_subqueries(any.operand)?;
                self.any(Any { operand, ..any }, false)
            }
            other => self.replace_subqueries(other),
        }
    }

    fn pull(&self, subquery: &LogicalPlan) -> Result<(Outer<'a>, Correlated)> {
        let outer = Outer::new(self.input, subquery, self.names);
        let subquery = outer.pull(subquery)?;
        Ok((outer, subquery))
    }

    /// `value` in a form that may be written out several times.
    fn once(&mut self, value: Expr) -> Result<Expr> {
        if must_not_repeat(&value) { self.names.extend(&mut self.rows, value) } else { Ok(value) }
    }

    /// Joins the row of a subquery that is [single](Correlated::single), and gives its columns and whether it is there.
    fn join_single(&mut self, outer: &Outer, subquery: Correlated) -> Result<Row> {
        let rows = std::mem::take(&mut self.rows);
        self.rows = if subquery.conditions.is_empty() {
            // The left side is the one that is held in memory.
            join(subquery.rows, rows, JoinType::Inner, Vec::new())?
        } else {
            join(rows, subquery.rows, JoinType::Left, outer.resolve(subquery.conditions)?)?
        };
        let having = conjunction(outer.resolve(subquery.single.unwrap_or_default())?);
        Ok(Row { columns: outer.resolve(subquery.columns)?, having })
    }

    /// The values of aggregates over each outer row's rows of `subquery`.
    fn summary<const N: usize>(&mut self, outer: &Outer, subquery: Correlated, calls: [Expr; N]) -> Result<[Expr; N]> {
        let row = self.join_single(outer, outer.aggregate(subquery, Vec::new(), calls.into())?)?;
        Ok(std::array::from_fn(|at| row.columns[at].clone()))
    }

    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        let (outer, subquery) = self.pull(subquery)?;
        let value = only_column(&subquery)?;
        if subquery.single.is_none() {
            return self.only_row(&outer, subquery, value);
        }
        let Row { mut columns, having } = self.join_single(&outer, subquery)?;
        match having {
            Some(having) => when(having, columns.swap_remove(0)).end(),
            None => Ok(columns.swap_remove(0)),
        }
    }

    /// The `value` of the one row that `subquery` has. It is computed after the join, from that row's columns.
    fn only_row(&mut self, outer: &Outer, subquery: Correlated, value: Expr) -> Result<Expr> {
        let used = Vec::from_iter(value.column_refs().into_iter().cloned().map(Expr::Column));
        let mut calls = Vec::from_iter(used.iter().map(|column| first_value(column.clone(), Vec::new())));
        calls.push(count(lit(1i64)));
        let mut row = self.join_single(outer, outer.aggregate(subquery, Vec::new(), calls)?)?;
        let rows = row.columns.swap_remove(used.len());
        let value = value.transform_up(|expr| match used.iter().position(|column| *column == expr) {
            Some(at) => Ok(Transformed::yes(row.columns[at].clone())),
            None => Ok(Transformed::no(expr)),
        })?;
        let value = outer.resolve(vec![value.data])?.swap_remove(0);
        when(rows.clone().gt(lit(0i64)), ONLY_ROW.call(vec![value, rows])).end()
    }

    /// Decides whether `subquery` has a row without a join of its own, if that can be done.
    fn narrow(&mut self, outer: &Outer, subquery: Correlated) -> Result<Existence> {
        if subquery.single.is_some() {
            let having = self.join_single(outer, subquery)?.having;
            return Ok(Existence::Value(having.map_or(lit(true), Expr::is_true)));
        }
        let schema = subquery.rows.schema().clone();
        let is_local = |condition: &Expr| condition.column_refs().iter().all(|column| schema.has_column(column));
        let (local, conditions): (_, Vec<_>) = outer.resolve(subquery.conditions)?.into_iter().partition(is_local);
        let rows = filter(subquery.rows, local)?;
        let is_used = |column: &Column| conditions.iter().any(|condition| condition.column_refs().contains(column));
        let used: Vec<_> = schema.columns().into_iter().filter(is_used).map(Expr::Column).collect();
        if !used.is_empty() {
            // A hash join visits every pair with equal keys, even where one would do.
            let rows = if conditions.iter().all(is_equality) {
                LogicalPlan::Aggregate(Aggregate::try_new(rows.into(), used, Vec::new())?)
            } else {
                rows
            };
            return Ok(Existence::Join { rows, conditions });
        }
        let first = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.build()?;
        let [found] = self.summary(outer, Correlated::new(first, Vec::new(), Vec::new()), [count(lit(1i64))])?;
        let conditions = conditions.into_iter().map(Expr::is_true);
        Ok(Existence::Value(conditions.fold(found.gt(lit(0i64)), Expr::and)))
    }

    fn exists(&mut self, outer: &Outer, subquery: Correlated) -> Result<Expr> {
        match self.narrow(outer, subquery)? {
            Existence::Value(exists) => Ok(exists),
            Existence::Join { rows, conditions } => self.names.mark(&mut self.rows, rows, conditions),
        }
    }

    /// True if some comparison is. Otherwise, `with_nulls`, it is NULL if some comparison is.
    fn any(&mut self, Any { operand, op, subquery, .. }: Any, with_nulls: bool) -> Result<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let operand = self.once(operand)?;
        let (outer, subquery) = self.pull(&subquery.subquery)?;
        let value = only_column(&subquery)?;
        let test = |value: Expr| binary_expr(operand.clone(), op, value);
        if subquery.single.is_some() {
            let Row { mut columns, having } = self.join_single(&outer, subquery)?;
            let test = test(columns.swap_remove(0));
            return having.map_or(Ok(test.clone()), |having| when(having, test).otherwise(lit(false)));
        }
        // Where a few aggregates say all, no row is compared with every row.
        let is_keyed = outer.is_keyed(&subquery, std::slice::from_ref(&value));
        let counts = [count(lit(1i64)), count(value.clone())];
        let has_null =
            |rows: Expr, values: Expr| rows.clone().gt(values).or(rows.gt(lit(0i64)).and(operand.clone().is_null()));
        let (is_true, is_null);
        if is_keyed && matches!(op, NotEq | Lt | LtEq | Gt | GtEq) {
            let [rows, values] = counts;
            let [rows, values, least, greatest] =
                self.summary(&outer, subquery, [rows, values, min(value.clone()), max(value)])?;
            is_true = test(least).or(test(greatest));
            is_null = has_null(rows, values);
        } else {
            is_true = self.exists(&outer, meeting(subquery.clone(), test(value.clone())))?;
            is_null = if !with_nulls {
                return Ok(is_true);
            } else if is_keyed && op == Eq {
                let [rows, values] = self.summary(&outer, subquery, counts)?;
                has_null(rows, values)
            } else {
                self.exists(&outer, meeting(subquery, test(value).is_null()))?
            };
        }
        when(is_true, lit(true)).when(is_null, lit(ScalarValue::Boolean(None))).otherwise(lit(false))
    }
}

struct Row {
    columns: Vec<Expr>,
    having: Option<Expr>,
}

enum Existence {
    Value(Expr),
    Join { rows: LogicalPlan, conditions: Vec<Expr> },
}

fn is_equality(condition: &Expr) -> bool {
    matches!(condition, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq | Operator::IsNotDistinctFrom, .. }))
}

fn meeting(mut subquery: Correlated, condition: Expr) -> Correlated {
    subquery.single.as_mut().unwrap_or(&mut subquery.conditions).push(condition);
    subquery
}

fn only_column(subquery: &Correlated) -> Result<Expr> {
    match &subquery.columns[..] {
        [column] => Ok(column.clone()),
        columns => refuse!("this subquery must have one column, not {}", columns.len()),
    }
}

fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(node) => has_one_row(&node.input),
        LogicalPlan::Aggregate(node) => node.group_expr.is_empty(),
        _ => false,
    }
}

/// The part of `plan` that decides whether it has a row.
fn deciding_part(plan: &LogicalPlan) -> &LogicalPlan {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Sort(_) | LogicalPlan::Distinct(_) => deciding_part(plan.inputs()[0]),
        LogicalPlan::Limit(node)
            if node.skip.is_none() && matches!(node.get_fetch_type(), Ok(FetchType::Literal(Some(1..)))) =>
        {
            deciding_part(&node.input)
        }
        other => other,
    }
}
