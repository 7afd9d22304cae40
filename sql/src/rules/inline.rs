//! An aggregate's expressions, written over the rows that the engine can give.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use crate::translate::translate;

/// Each level of subqueries can multiply the size of an expression, so inlining stops at this many nodes.
const MOST_NODES: usize = 2_000;

/// An aggregate, with the filters and projections between it and the engine's rows taken in.
pub(super) struct Inlined<'a> {
    pub rows: &'a LogicalPlan,
    pub filters: Vec<Expr>,
    pub groups: Vec<Expr>,
    pub aggregates: Vec<Expr>,
}

impl<'a> Inlined<'a> {
    /// `None` if something else stands between, or if an expression depends on more than its row's values.
    pub fn of(aggregate: &'a Aggregate) -> Option<Self> {
        let (groups, aggregates) = (aggregate.group_expr.clone(), aggregate.aggr_expr.clone());
        let mut inlined = Self { rows: &aggregate.input, filters: Vec::new(), groups, aggregates };
        while inlined.is_small_and_pure() {
            if translate(inlined.rows, None).is_ok() {
                return Some(inlined);
            }
            inlined.rows = match inlined.rows {
                LogicalPlan::Filter(filter) => {
                    // Conditions further in come first: those outside may rely on them.
                    inlined.filters.insert(0, filter.predicate.clone());
                    &filter.input
                }
                LogicalPlan::Projection(projection) => {
                    inlined.substitute(&projection.schema, &projection.expr)?;
                    &projection.input
                }
                LogicalPlan::SubqueryAlias(alias) => {
                    let columns = Vec::from_iter(alias.input.schema().columns().into_iter().map(Expr::Column));
                    inlined.substitute(&alias.schema, &columns)?;
                    &alias.input
                }
                _ => return None,
            };
        }
        None
    }

    fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.filters.iter_mut().chain(&mut self.groups).chain(&mut self.aggregates)
    }

    fn is_small_and_pure(&mut self) -> bool {
        let mut nodes = 0;
        let mut rules_out = |expr: &Expr| {
            nodes += 1;
            let has_subquery = matches!(
                expr,
                Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_)
            );
            Ok(nodes > MOST_NODES
                || has_subquery
                || expr.is_volatile_node()
                || matches!(expr, Expr::OuterReferenceColumn(..)))
        };
        self.exprs().all(|expr| expr.exists(&mut rules_out).is_ok_and(|is_ruled_out| !is_ruled_out))
    }

    /// Replaces each column of `schema` by its one of `values`.
    fn substitute(&mut self, schema: &DFSchema, values: &[Expr]) -> Option<()> {
        let replace = |expr: Expr| match &expr {
            Expr::Column(column) => {
                let value = values[schema.index_of_column(column)?].clone().unalias();
                Ok(Transformed::new(value, true, TreeNodeRecursion::Jump))
            }
            _ => Ok(Transformed::no(expr)),
        };
        for expr in self.exprs() {
            *expr = std::mem::take(expr).transform_down(replace).ok()?.data;
        }
        Some(())
    }
}
