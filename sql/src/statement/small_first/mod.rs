//! Runs the small parts of a query first, so that the scans of its large parts know which keys to look for.

mod keys;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator, lit};
use datafusion::scalar::ScalarValue;
use futures::future::BoxFuture;

use self::keys::{Keys, narrowed, scans_by};
use super::execution::{Job, Stage};
use crate::MemoryLimit;
use crate::provider::{HeldRows, expected_rows};
use crate::rules::{join_conditions, scan_for};

/// The most rows of a part that is run first, and the share of the statement's memory that they may take.
const MOST_ROWS: usize = 100_000;
const MEMORY_SHARE: usize = 16;
/// The other side of its join must have this many times its rows.
const LARGER: f64 = 4.0;
/// An `IN (SELECT ...)` with up to this many values becomes a list, which the optimiser then goes through many times.
const MOST_WRITTEN_OUT: usize = 2_000;

/// Rewrites the plan of a job. An analysed plan gets the values of its subqueries, and an optimised one those of its joins.
pub(super) struct SmallFirst<'a> {
    pub job: &'a Job,
    pub stage: Stage,
}

impl SmallFirst<'_> {
    pub fn rewrite(&self, plan: LogicalPlan) -> BoxFuture<'_, Result<LogicalPlan>> {
        Box::pin(async move {
            let plan = match (plan, self.stage) {
                // Its step gives other rows each time.
                (plan @ LogicalPlan::RecursiveQuery(_), _) => return Ok(plan),
                (LogicalPlan::Filter(filter), Stage::Analysed) => self.with_values(filter).await?,
                (LogicalPlan::Join(join), Stage::Analysed) => self.with_list(join).await?,
                (LogicalPlan::Join(join), Stage::Optimised) => self.with_keys(join).await?,
                (plan, _) => plan,
            };
            let mut inputs = Vec::new();
            for input in Vec::from_iter(plan.inputs().into_iter().cloned()) {
                inputs.push(self.rewrite(input).await?);
            }
            let mut inputs = inputs.into_iter();
            Ok(plan.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data)
        })
    }

    /// The rows of `plan`, unless they are too many. A failure is left for the whole query, which may never meet it.
    async fn rows(&self, plan: &LogicalPlan) -> Option<Vec<RecordBatch>> {
        let job = Job { plan: plan.clone(), stage: self.stage, ..self.job.clone() };
        let most_bytes = MemoryLimit::of(job.state.config_options()).bytes() / MEMORY_SHARE;
        job.start().await.ok()?.collect_within(MOST_ROWS, most_bytes).await.ok()?
    }

    /// A filter with the values of its scalar subqueries in their place.
    async fn with_values(&self, mut filter: Filter) -> Result<LogicalPlan> {
        let mut subqueries = Vec::new();
        filter.predicate.apply(|expr| {
            if let Expr::ScalarSubquery(query) = expr {
                subqueries.push(query.subquery.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for subquery in subqueries {
            let Some(batches) = self.rows(&subquery).await else { continue };
            let value = match &batches[..] {
                [] => subquery.schema().field(0).data_type().try_into()?,
                [batch] if batch.num_rows() == 1 => ScalarValue::try_from_array(batch.column(0), 0)?,
                _ => continue,
            };
            let replace = |expr: Expr| match &expr {
                Expr::ScalarSubquery(query) if Arc::ptr_eq(&query.subquery, &subquery) => {
                    Ok(Transformed::yes(lit(value.clone())))
                }
                _ => Ok(Transformed::no(expr)),
            };
            filter.predicate = filter.predicate.transform_down(replace)?.data;
        }
        Ok(LogicalPlan::Filter(filter))
    }

    /// What `value IN (SELECT ...)` has become, as a filter with a list.
    async fn with_list(&self, mut join: Join) -> Result<LogicalPlan> {
        let is_small = || expected_rows(&join.right).is_none_or(|rows| rows <= MOST_ROWS as f64);
        let Some((value, listed)) = membership(&join).filter(|_| is_small()) else {
            return Ok(LogicalPlan::Join(join));
        };
        let Some(batches) = self.rows(&join.right).await else { return Ok(LogicalPlan::Join(join)) };
        match self.keys(&listed, &join.right, &batches).and_then(|keys| keys.listing(value, MOST_WRITTEN_OUT)) {
            Some(is_listed) => Filter::try_new(is_listed, join.left).map(LogicalPlan::Filter),
            None => {
                join.right = held(&join.right, &batches).map_or(join.right, Arc::new);
                Ok(LogicalPlan::Join(join))
            }
        }
    }

    /// The values of `key` in the `batches` that `plan` gave.
    fn keys(&self, key: &Expr, plan: &LogicalPlan, batches: &[RecordBatch]) -> Option<Keys> {
        Keys::of(&*self.job.state.create_physical_expr(key.clone().unalias(), plan.schema()).ok()?, batches)
    }

    /// A join whose large side looks only for the keys of the other.
    async fn with_keys(&self, mut join: Join) -> Result<LogicalPlan> {
        use JoinType::*;
        if join.null_equality == NullEquality::NullEqualsNull || join.null_aware {
            return Ok(LogicalPlan::Join(join));
        }
        let either = matches!(join.join_type, Inner | LeftSemi | RightSemi);
        let keys = join.on.clone();
        if either || matches!(join.join_type, Left | LeftAnti | LeftMark) {
            self.pass_keys(&mut join.left, &mut join.right, keys.clone()).await;
        }
        if either || matches!(join.join_type, Right | RightAnti | RightMark) {
            let swapped = keys.into_iter().map(|(left, right)| (right, left)).collect();
            self.pass_keys(&mut join.right, &mut join.left, swapped).await;
        }
        Ok(LogicalPlan::Join(join))
    }

    /// `keys` are pairs of one from `small` and one from `large`. It changes nothing unless the sides are as they are named.
    async fn pass_keys(&self, small: &mut Arc<LogicalPlan>, large: &mut Arc<LogicalPlan>, mut keys: Vec<(Expr, Expr)>) {
        keys.retain(|(own, other)| !own.is_volatile() && scans_by(large, other));
        let pays = || match (expected_rows(small), expected_rows(large)) {
            (Some(few), many) => few <= MOST_ROWS as f64 && many.is_none_or(|many| many >= LARGER * few),
            (None, many) => many.is_some_and(|many| many >= LARGER * MOST_ROWS as f64),
        };
        if keys.is_empty() || !pays() {
            return;
        }
        let Some(batches) = self.rows(small).await else { return };
        let Some(rows) = held(small, &batches) else { return };
        for (own, other) in keys {
            if let Some(plan) = self.keys(&own, small, &batches).and_then(|keys| narrowed(large, &other, &keys)) {
                *large = Arc::new(plan);
            }
        }
        *small = Arc::new(rows);
    }
}

/// A plan that gives again the `batches` that `plan` gave.
fn held(plan: &LogicalPlan, batches: &[RecordBatch]) -> Option<LogicalPlan> {
    scan_for(plan, "held", |schema| HeldRows::new(schema, batches)).ok()
}

/// For a join that only asks whether a value of the left side is among those of the right, both values.
fn membership(join: &Join) -> Option<(Expr, Expr)> {
    let [Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })] = &join_conditions(join)[..] else {
        return None;
    };
    let is_of = |value: &Expr, side: &LogicalPlan| {
        !value.is_volatile()
            && value.any_column_refs()
            && value.column_refs().iter().all(|column| side.schema().has_column(column))
    };
    let (value, listed) = if is_of(left, &join.left) { (left, right) } else { (right, left) };
    let suits = join.join_type == JoinType::LeftSemi && is_of(value, &join.left) && is_of(listed, &join.right);
    let is_alike = || value.get_type(join.left.schema()).ok() == listed.get_type(join.right.schema()).ok();
    (suits && is_alike()).then(|| (*value.clone(), *listed.clone()))
}
