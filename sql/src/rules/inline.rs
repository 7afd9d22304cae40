//! An aggregate's expressions, written over the rows that the engine can give.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan};

use super::join_conditions;
use crate::provider::expected_rows;
use crate::translate::translate;

/// Each level of subqueries can multiply the size of an expression, so inlining stops at this many nodes.
const MOST_NODES: usize = 2_000;

/// An aggregate, with the filters, projections and joins between it and the engine's rows taken in.
pub(super) struct Inlined<'a> {
    pub rows: &'a LogicalPlan,
    /// What is joined to those rows, from the first join on. The filters come after all of them.
    pub joins: Vec<Joined<'a>>,
    pub filters: Vec<Expr>,
    pub groups: Vec<Expr>,
    pub aggregates: Vec<Expr>,
}

/// The other side of a join.
pub(super) struct Joined<'a> {
    pub other: &'a LogicalPlan,
    /// With the engine's rows on the left.
    pub kind: JoinType,
    pub conditions: Vec<Expr>,
}

/// The rows of the largest table of events that a plan lists through joins.
fn events_in(plan: &LogicalPlan) -> f64 {
    match (plan, translate(plan, None)) {
        (_, Ok(translation)) if translation.request.groups.is_some() || translation.request.table.is_lookup() => 0.0,
        (_, Ok(_)) => expected_rows(plan).unwrap_or(0.0),
        (LogicalPlan::Join(join), _) => events_in(&join.left).max(events_in(&join.right)),
        _ => 0.0,
    }
}

impl<'a> Inlined<'a> {
    /// `None` if something else stands between, or if an expression depends on more than its row's values.
    pub fn of(aggregate: &'a Aggregate) -> Option<Self> {
        let (groups, aggregates) = (aggregate.group_expr.clone(), aggregate.aggr_expr.clone());
        let mut inlined = Self { rows: &aggregate.input, joins: Vec::new(), filters: Vec::new(), groups, aggregates };
        while inlined.is_small_and_pure() {
            if translate(inlined.rows, None).is_ok() {
                return Some(inlined);
            }
            inlined.rows = match inlined.rows {
                LogicalPlan::Join(join) if !join.null_aware => inlined.take_join(join)?,
                _ if !inlined.joins.is_empty() => return None,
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

    /// Takes in the side of a join that has fewer events, and gives the other.
    fn take_join(&mut self, join: &'a Join) -> Option<&'a LogicalPlan> {
        let (on_left, on_right) = (events_in(&join.left), events_in(&join.right));
        let (rows, other, kind) = if on_left >= on_right {
            (&join.left, &join.right, join.join_type)
        } else {
            (&join.right, &join.left, join.join_type.swap())
        };
        let keeps_copies = matches!(
            kind,
            JoinType::Inner
                | JoinType::Left
                | JoinType::Right
                | JoinType::Full
                | JoinType::LeftSemi
                | JoinType::LeftAnti
        );
        self.joins.insert(0, Joined { other, kind, conditions: join_conditions(join) });
        (keeps_copies && on_left.max(on_right) > 0.0).then_some(rows)
    }

    fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let conditions = self.joins.iter_mut().flat_map(|join| &mut join.conditions);
        conditions.chain(&mut self.filters).chain(&mut self.groups).chain(&mut self.aggregates)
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
