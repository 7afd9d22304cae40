//! Refuses the few short forms that planning would multiply out beyond all bounds.

use std::collections::HashSet;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, Select, VisitorMut};

use super::{Flow, flow};
use crate::error::refuse;
use crate::limits::{GROUPING_SETS, NESTED_TESTS};

/// DataFusion goes through the condition of a `WHEN`, and what stands before `BETWEEN`, several times for each time that
/// it goes through the whole. These are called tests here.
#[derive(Default)]
pub(super) struct Growth {
    /// The addresses of the tests that have been seen from above.
    tests: HashSet<usize>,
    /// How many tests the visit is inside.
    depth: usize,
}

fn address(expr: &Expr) -> usize {
    std::ptr::from_ref(expr).addr()
}

impl Growth {
    fn enter(&mut self, expr: &Expr) -> Result<()> {
        self.depth += usize::from(self.tests.contains(&address(expr)));
        if self.depth > NESTED_TESTS {
            refuse!(
                "CASE and BETWEEN test the results of one another more than {NESTED_TESTS} levels deep; work out the inner ones in a subquery"
            );
        }
        match expr {
            Expr::Case { operand: None, conditions, .. } => {
                self.tests.extend(conditions.iter().map(|branch| address(&branch.condition)));
            }
            Expr::Between { expr, .. } => self.tests.extend([address(expr)]),
            _ => {}
        }
        Ok(())
    }
}

fn check_grouping_sets(select: &Select) -> Result<()> {
    let GroupByExpr::Expressions(groups, _) = &select.group_by else { return Ok(()) };
    let sets = |group: &Expr| match group {
        Expr::Cube(items) => 2usize.saturating_pow(items.len().try_into().unwrap_or(u32::MAX)),
        Expr::Rollup(items) => items.len() + 1,
        Expr::GroupingSets(sets) => sets.len(),
        _ => 1,
    };
    if groups.iter().map(sets).fold(1, usize::saturating_mul) > GROUPING_SETS {
        refuse!(
            "GROUP BY has more than {GROUPING_SETS} grouping sets; give CUBE fewer columns, or list the sets that you need"
        );
    }
    Ok(())
}

impl VisitorMut for Growth {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(check_grouping_sets(select))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(self.enter(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        self.depth -= usize::from(self.tests.remove(&address(expr)));
        Flow::Continue(())
    }
}
