//! `INTERSECT` and `EXCEPT`. DataFusion plans them as semi and anti joins, which do not count copies.

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Join, LogicalPlan};

use super::build::{Names, columns, join, only, same};

/// Whether SQL's planner made this join of a set operation.
pub(super) fn is_one(node: &Join) -> bool {
    matches!(node.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && node.null_equality == NullEquality::NullEqualsNull
        && node.filter.is_none()
        && [&node.left, &node.right].iter().all(|side| side.schema().fields().len() == node.on.len())
}

/// With `ALL`, the copies of a row are numbered on each side, and the number is one more column to match.
pub(super) fn lower(node: &Join, names: &Names) -> Result<LogicalPlan> {
    let mut left = (*node.left).clone();
    let mut right = (*node.right).clone();
    let mut left_keys = columns(left.schema());
    let mut right_keys = names.rename(&mut right)?;
    if !matches!(left, LogicalPlan::Distinct(Distinct::All(_))) {
        left_keys.push(names.number(&mut left, left_keys.clone(), Vec::new())?);
        right_keys.push(names.number(&mut right, right_keys.clone(), Vec::new())?);
    }
    let conditions = left_keys.into_iter().zip(right_keys).map(|(left, right)| same(left, right));
    only(join(left, right, node.join_type, conditions.collect())?, &node.schema)
}
