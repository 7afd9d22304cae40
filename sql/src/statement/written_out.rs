//! Refuses a condition that would grow beyond bounds as the optimiser moves it down a plan.
//!
//! On the way, each computed column that it names is written out. Over `SELECT v + v AS v`, that doubles it at each level.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::refuse;
use crate::limits::WRITTEN_OUT;

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    sizes(plan).map(drop)
}

/// For each column of `plan`, how many times it names a stored column once it is written out.
fn sizes(plan: &LogicalPlan) -> Result<Vec<usize>> {
    plan.apply_subqueries(|subquery| check(subquery).map(|()| TreeNodeRecursion::Continue))?;
    let inputs = plan.inputs().into_iter().map(|input| Ok((input.schema(), sizes(input)?)));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let size = |expr: &Expr| {
        let references = expr.column_refs_counts().into_iter().map(|(column, count)| {
            let size = inputs.iter().find_map(|(schema, sizes)| sizes.get(schema.maybe_index_of_column(column)?));
            size.map_or(count, |size| size.saturating_mul(count))
        });
        references.fold(0, usize::saturating_add).max(1)
    };
    if matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_))
        && plan
            .expressions()
            .iter()
            .any(|condition| size(condition) > WRITTEN_OUT.max(condition.column_refs_counts().values().sum()))
    {
        refuse!(
            "a condition names columns more than {WRITTEN_OUT} times once the subqueries that compute them are written out; use each computed column fewer times"
        );
    }
    let width = plan.schema().fields().len();
    Ok(match plan {
        LogicalPlan::Projection(projection) => projection.expr.iter().map(size).collect(),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().map(size).collect(),
        LogicalPlan::Union(_) => {
            let largest = |at: usize| inputs.iter().filter_map(|(_, sizes)| sizes.get(at).copied()).max().unwrap_or(1);
            (0..width).map(largest).collect()
        }
        _ => {
            let padded = inputs.iter().flat_map(|(schema, sizes)| {
                sizes.iter().copied().chain(std::iter::repeat(1)).take(schema.fields().len())
            });
            padded.take(width).collect()
        }
    })
}
