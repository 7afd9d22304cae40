//! Tells the queries that take less time to plan and to start than to hand to another thread.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;

use super::LARGE_BYTES;
use crate::budget::{can_swell, value_bytes};

/// The most nodes of a slight plan, and the most parts of all its expressions.
const NODES: usize = 10;
const PARTS: usize = crate::stack::SHALLOW;

/// Whether `plan` is planned in a moment, on any thread's stack.
pub(super) fn is_slight(plan: &LogicalPlan) -> bool {
    let go_on_if = |is_fine: bool| Ok(if is_fine { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop });
    let mut nodes = 0;
    let mut parts = 0;
    let mut visit_part = |part: &Expr| {
        parts += 1;
        match part {
            Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => go_on_if(false),
            // Constants are worked out as a part of planning.
            Expr::ScalarFunction(call) if can_swell(call.name()) => go_on_if(false),
            Expr::Literal(value, _) if value_bytes(value) > LARGE_BYTES => go_on_if(false),
            _ => go_on_if(parts <= PARTS),
        }
    };
    let end = plan.apply(|node| {
        nodes += 1;
        if nodes > NODES || node.inputs().len() > 1 {
            return go_on_if(false);
        }
        node.apply_expressions(|expr| expr.apply(&mut visit_part))
    });
    end.is_ok_and(|end| end == TreeNodeRecursion::Continue)
}

/// Whether `plan` reads nothing, so that its one row was worked out as it was planned.
pub(super) fn is_constant(plan: &Arc<dyn ExecutionPlan>) -> bool {
    matches!(plan.name(), "ProjectionExec" | "PlaceholderRowExec" | "EmptyExec")
        && plan.children().into_iter().all(is_constant)
}
