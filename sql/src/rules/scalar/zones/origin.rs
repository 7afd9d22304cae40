//! What a value that comes from `AT TIME ZONE` would be in PostgreSQL. Its type here does not tell.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Column;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::rules::scalar::sources::{Source, sources_of};
use crate::rules::scalar::type_of;
use crate::value::types::{instant_in, zone_of};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// It was made of an instant, so PostgreSQL has the reading of the zone's clock.
    Reading,
    /// It was made of a reading, so PostgreSQL has an instant, which is in the session's zone like any other.
    Instant,
}

/// The operand and the zone of `AT TIME ZONE`, which is planned as a cast to nanoseconds.
pub(super) fn at_time_zone(expr: &Expr) -> Option<(&Expr, &str)> {
    let Expr::Cast(cast) = expr else { return None };
    match cast.field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, Some(zone)) => Some((&cast.expr, zone)),
        _ => None,
    }
}

/// The type of an instant, in the one spelling that its zone has.
pub(super) fn shown_as(expr: &Expr, inputs: &[&LogicalPlan]) -> Option<DataType> {
    zone_of(&type_of(expr, &merge_schema(inputs))).map(instant_in)
}

/// The origin of an expression over `inputs`, if it has its zone from `AT TIME ZONE`.
pub(super) fn origin_of(expr: &Expr, inputs: &[&LogicalPlan]) -> Option<Origin> {
    shown_as(expr, inputs)?;
    if let Some((time, _)) = at_time_zone(expr) {
        let is_instant = shown_as(time, inputs).is_some() && origin_of(time, inputs) != Some(Origin::Reading);
        return Some(if is_instant { Origin::Reading } else { Origin::Instant });
    }
    match expr {
        Expr::Alias(alias) => origin_of(&alias.expr, inputs),
        Expr::Column(column) => of_column(column, inputs.iter().find(|input| input.schema().has_column(column))?),
        Expr::ScalarSubquery(query) => of_column(&query.subquery.schema().qualified_field(0).into(), &query.subquery),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| &**then);
            of_first_instant(results.chain(case.else_expr.as_deref()), inputs)
        }
        Expr::BinaryExpr(pair) => of_first_instant([&*pair.left, &*pair.right], inputs),
        Expr::ScalarFunction(call) => of_first_instant(&call.args, inputs),
        Expr::AggregateFunction(call) => of_first_instant(&call.params.args, inputs),
        Expr::WindowFunction(call) => of_first_instant(&call.params.args, inputs),
        _ => None,
    }
}

/// Choices for one result have met already, so the first stands for all.
fn of_first_instant<'a>(operands: impl IntoIterator<Item = &'a Expr>, inputs: &[&LogicalPlan]) -> Option<Origin> {
    origin_of(operands.into_iter().find(|operand| shown_as(operand, inputs).is_some())?, inputs)
}

fn of_column(column: &Column, plan: &LogicalPlan) -> Option<Origin> {
    if let LogicalPlan::Values(values) = plan {
        let at = values.schema.maybe_index_of_column(column)?;
        return values.values.iter().find_map(|row| origin_of(&row[at], &[]));
    }
    let is_instant = |source: &Source| shown_as(&source.expr, &source.inputs).is_some();
    let source = sources_of(column, plan).into_iter().find(is_instant)?;
    origin_of(&source.expr, &source.inputs)
}
