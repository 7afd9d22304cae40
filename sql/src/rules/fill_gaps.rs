//! Puts a step that fills gaps between a `GROUP BY time_bucket_gapfill(...)` and its `SELECT`.
//!
//! As in TimescaleDB, `HAVING` comes before that step, and windows and other expressions after it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, cast,
    ident, lit, when,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;
use furldb::plumbing::gaps::Method;

use super::scalar::rewrite_keeping_names;
use crate::FurlTable;
use crate::error::refuse;
use crate::functions::{FilledColumn, Filling, GAPFILL, INTERPOLATE, LOCF, TIME_BUCKET};

const ROWS: &str = "#filled";

/// It runs before subqueries become joins, while the plan is as it was written.
#[derive(Debug)]
pub(crate) struct FillGaps;

impl AnalyzerRule for FillGaps {
    fn name(&self) -> &str {
        "furl_fill_gaps"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let fill = |plan: LogicalPlan| match &plan {
            LogicalPlan::Projection(select) if fills_gaps(&select.input) => {
                Gaps::default().rewrite(plan).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(plan)),
        };
        Ok(plan.transform_up_with_subqueries(fill)?.data)
    }
}

/// The place of the key that fills gaps, and its arguments.
fn gapfill_of(aggregate: &Aggregate) -> Option<(usize, &[Expr])> {
    aggregate.group_expr.iter().enumerate().find_map(|(at, key)| {
        Some((at, GAPFILL.arguments_of(if let Expr::Alias(alias) = key { &alias.expr } else { key })?))
    })
}

fn fills_gaps(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Window(_) => fills_gaps(plan.inputs()[0]),
        LogicalPlan::Aggregate(aggregate) => gapfill_of(aggregate).is_some(),
        _ => false,
    }
}

/// A comparison of the time with a constant.
struct Bound {
    operator: Operator,
    value: Expr,
}

/// Those that the `WHERE` of `rows` has for `time`.
fn bounds_in_filter(rows: &LogicalPlan, time: &Expr) -> Vec<Bound> {
    let LogicalPlan::Filter(filter) = rows else { return Vec::new() };
    let mut bounds = Vec::new();
    let mut add = |operator: Option<Operator>, value: &Expr| {
        if let Some(operator @ (Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq)) = operator
            && !value.any_column_refs()
        {
            bounds.push(Bound { operator, value: value.clone() });
        }
    };
    for condition in split_conjunction(&filter.predicate) {
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if **left == *time => add(Some(*op), right),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if **right == *time => add(op.swap(), left),
            Expr::Between(Between { expr, negated: false, low, high }) if **expr == *time => {
                add(Some(Operator::GtEq), low);
                add(Some(Operator::LtEq), high);
            }
            _ => {}
        }
    }
    bounds
}

/// The bounds of a call. A `start` or an `end` that it is given takes the place of those in `WHERE`.
fn bounds(rows: &LogicalPlan, time: &Expr, start: &Expr, end: &Expr) -> Result<Vec<Bound>> {
    let (starts, ends): (Vec<_>, Vec<_>) = bounds_in_filter(rows, time)
        .into_iter()
        .partition(|bound| matches!(bound.operator, Operator::Gt | Operator::GtEq));
    let mut bounds = Vec::new();
    for (given, operator, found) in [(start, Operator::GtEq, starts), (end, Operator::Lt, ends)] {
        if !given.as_literal().is_some_and(ScalarValue::is_null) {
            bounds.push(Bound { operator, value: given.clone() });
        } else if found.is_empty() {
            refuse!(
                "time_bucket_gapfill needs a start and an end; write WHERE time >= start AND time < end, or give them as arguments"
            );
        } else {
            bounds.extend(found);
        }
    }
    Ok(bounds)
}

/// The columns that one `SELECT` has filled.
#[derive(Default)]
struct Gaps {
    columns: Vec<(Expr, FilledColumn)>,
}

fn column_name(at: usize) -> String {
    format!("#gaps{at}")
}

fn switch(value: &Expr) -> Result<bool> {
    match value.as_literal() {
        Some(&ScalarValue::Boolean(is_on)) => Ok(is_on == Some(true)),
        _ => refuse!("treat_null_as_missing and look_back are true or false"),
    }
}

impl Gaps {
    fn add(&mut self, value: Expr, method: Method, looks_back: bool) -> Expr {
        self.columns.push((value, FilledColumn { method, looks_back }));
        ident(column_name(self.columns.len() - 1))
    }

    /// The filled column that `expr` stands for, if it is a call of `locf` or `interpolate` over the columns of `input`.
    fn take_call(&mut self, expr: &Expr, input: &LogicalPlan) -> Result<Option<Expr>> {
        if let Some([value, looks_back]) = INTERPOLATE.arguments_of(expr) {
            let number = cast(value.clone(), expr.get_type(input.schema())?);
            return Ok(Some(self.add(number, Method::Line, switch(looks_back)?)));
        }
        let Some([value, before, skips_nulls, looks_back]) = LOCF.arguments_of(expr) else { return Ok(None) };
        let (skips_nulls, looks_back) = (switch(skips_nulls)?, switch(looks_back)?);
        let filled =
            self.add(value.clone(), if skips_nulls { Method::PreviousValue } else { Method::Previous }, looks_back);
        if before.as_literal().is_some_and(ScalarValue::is_null) {
            return Ok(Some(filled));
        }
        let witness = if skips_nulls { filled.clone() } else { self.add(lit(true), Method::Previous, looks_back) };
        let before = cast(before.clone(), value.get_type(input.schema())?);
        when(witness.is_null(), before).otherwise(filled).map(Some)
    }

    /// The `SELECT` or a step below it, over rows that have been filled.
    fn rewrite(mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let input = plan.inputs().first().map(|&input| input.clone()).unwrap_or_default();
        match (&plan, &input) {
            (LogicalPlan::Aggregate(aggregate), _) | (LogicalPlan::Filter(_), LogicalPlan::Aggregate(aggregate)) => {
                self.fill(&plan, aggregate)
            }
            _ => {
                let mut take = |expr: Expr| {
                    Ok(match self.take_call(&expr, &input)? {
                        Some(column) => Transformed::new(column, true, TreeNodeRecursion::Jump),
                        None => Transformed::no(expr),
                    })
                };
                let plan = rewrite_keeping_names(plan, |expr| expr.transform_down(&mut take))?.data;
                plan.with_new_exprs(plan.expressions(), vec![self.rewrite(input)?])
            }
        }
    }

    /// The `groups` of an aggregate that pass its `HAVING`, with their gaps filled, and then the filled columns.
    fn fill(self, groups: &LogicalPlan, aggregate: &Aggregate) -> Result<LogicalPlan> {
        let Some((place, [width, time, zone, start, end])) = gapfill_of(aggregate) else { return Ok(groups.clone()) };
        let bounds = bounds(&aggregate.input, time, start, end)?;
        let of = aggregate.schema.field(place).data_type().clone();
        let mut keys = aggregate.group_expr.clone();
        let (table, field) = aggregate.schema.qualified_field(place);
        keys[place] = TIME_BUCKET
            .call(vec![width.clone(), time.clone(), zone.clone()])
            .alias_qualified(table.cloned(), field.name());
        let mut rows = Arc::unwrap_or_clone(aggregate.input.clone());
        if self.columns.iter().any(|(_, column)| column.looks_back) {
            rows = looking_back(rows)?;
        }
        let mut plain = LogicalPlan::Aggregate(Aggregate::try_new(rows.into(), keys, aggregate.aggr_expr.clone())?);
        if let LogicalPlan::Filter(having) = groups {
            plain = LogicalPlanBuilder::from(plain).filter(having.predicate.clone())?.build()?;
        }

        // The bucket goes first, then the other keys, the aggregates, and what is filled.
        let key_count = aggregate.schema.fields().len() - aggregate.aggr_expr.len();
        let mut own = aggregate.schema.columns();
        own[..=place].rotate_right(1);
        let unfilled = vec![FilledColumn { method: Method::Nothing, looks_back: false }; aggregate.aggr_expr.len()];
        let (values, filled): (Vec<_>, Vec<_>) = self.columns.into_iter().unzip();
        let names = own.iter().cloned().chain((0..values.len()).map(|at| Column::from_name(column_name(at))));
        let outputs = names
            .enumerate()
            .map(|(at, name)| get_field(ident(ROWS), at.to_string()).alias_qualified(name.relation, name.name));
        let mut outputs: Vec<_> = outputs.collect();
        outputs[..=place].rotate_left(1);

        let filling = Filling::new(
            key_count - 1,
            [unfilled, filled].concat(),
            bounds.iter().map(|bound| bound.operator).collect(),
        );
        let constants = [width.clone(), cast(zone.clone(), DataType::Utf8)];
        let bounds = bounds.into_iter().map(|bound| cast(bound.value, of.clone()));
        let arguments = own.into_iter().map(Expr::Column).chain(values).chain(constants).chain(bounds).collect();
        let all = Aggregate::try_new(
            plain.into(),
            Vec::new(),
            vec![AggregateUDF::from(filling).call(arguments).alias(ROWS)],
        )?;
        LogicalPlanBuilder::from(LogicalPlan::Aggregate(all))
            .unnest_column_with_options(
                Column::from_name(ROWS),
                UnnestOptions::new().with_null_handling(NullHandling::Drop),
            )?
            .project(outputs)?
            .build()
    }
}

/// The same rows, whose aggregate [looks back](furldb::Query::look_back).
fn looking_back(rows: LogicalPlan) -> Result<LogicalPlan> {
    if rows.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))? {
        refuse!("look_back cannot read through a view or another GROUP BY; name the table, which its views serve");
    }
    let mut has_events = false;
    let rows = FurlTable::change_scans(rows, |request| {
        request.looks_back = !request.table.is_lookup();
        has_events |= request.looks_back;
    })?;
    if !has_events {
        refuse!("look_back reads a table with a time column; for other rows, give locf the value before as prev");
    }
    Ok(rows)
}
