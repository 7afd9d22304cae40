//! Has the engine fold rows before DataFusion computes with them.
//!
//! Where the engine cannot compute all of an aggregate, as in `GROUP BY initcap(city)` or `sum(sqrt(status))`, it may still
//! group by the few things that the rest is made of, from a rollup if there is one. DataFusion then computes once for each
//! group, and aggregates again. Likewise the engine groups by the keys of a join, and only those groups are joined.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::{AggregateFunction, Case};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use furldb::Rollup;
use furldb::plumbing::Extent;

use super::inline::{Inlined, Joined};
use super::push_down::as_scan;
use super::subqueries::join;
use crate::functions::{CANONICAL, COALESCE, NARROW_SUM, hll_part, sum, to_char_of_bucket};
use crate::provider::Size;
use crate::translate::{Scope, Term, Translation, translate};

/// Folding first pays if it is expected to leave one group for this many rows, or this few in any case.
const ROWS_PER_GROUP: f64 = 4.0;
const FEW_GROUPS: f64 = 4096.0;
/// More groups than this would cost memory that reading the rows does not.
const MOST_GROUPS: f64 = 1e6;

/// A plan with the rows and columns of `aggregate` in which the engine folds first, if there is one that pays.
pub(super) fn fold_first(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let is_second_stage = aggregate.schema.fields().iter().any(|field| field.name().starts_with(&name(AGAIN, 0)));
    let Some(Inlined { rows, mut joins, filters, groups, aggregates }) =
        Inlined::of(aggregate).filter(|_| !is_second_stage)
    else {
        return Ok(None);
    };
    // DataFusion would take a constant key of grouping sets for a constant of the result, where it is NULL at times.
    if let [Expr::GroupingSet(sets)] = &groups[..]
        && sets.distinct_expr().iter().any(|key| !key.any_column_refs())
    {
        return Ok(None);
    }
    let Ok(Translation { source, request }) = translate(rows, None) else { return Ok(None) };
    let extents = source.extents(&request.table.name)?;
    let mut columns = DFSchema::clone(rows.schema());
    joins.iter().for_each(|join| columns.merge(join.other.schema()));
    let mut stages = Stages {
        rows,
        columns,
        is_padded: joins.iter().any(|join| matches!(join.kind, JoinType::Right | JoinType::Full)),
        scope: Scope::new(&request, rows.schema()),
        is_filtered: !filters.is_empty() || !joins.is_empty(),
        keys: vec![],
        metrics: vec![],
        again: vec![],
    };
    let (Some(filters), Some(groups)) = (stages.all_on_keys(filters), stages.all_on_keys(groups)) else {
        return Ok(None);
    };
    for join in &mut joins {
        let Some(conditions) = stages.all_on_keys(std::mem::take(&mut join.conditions)) else { return Ok(None) };
        join.conditions = conditions;
    }
    let Some(results) = aggregates.iter().map(|call| stages.result(call)).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    // With no key the engine gives a row even for no rows, which must not become a group.
    if stages.keys.is_empty() && (stages.metrics.is_empty() || !groups.is_empty() || !joins.is_empty()) {
        return Ok(None);
    }
    let named = |prefix: &str, exprs: Vec<Expr>| {
        Vec::from_iter((0..).zip(exprs).map(|(at, expr)| expr.alias(name(prefix, at))))
    };
    let folded = Aggregate::try_new(rows.clone().into(), named(KEY, stages.keys), named(METRIC, stages.metrics));
    let folded = LogicalPlan::Aggregate(folded?);
    let Some(mut scan) = as_scan(&folded)?.filter(|_| is_worthwhile(&folded, &extents)) else { return Ok(None) };
    for Joined { other, kind, conditions } in joins {
        scan = join(scan, other.clone(), kind, conditions)?;
    }

    let filtered =
        conjunction(filters).into_iter().try_fold(LogicalPlanBuilder::from(scan), LogicalPlanBuilder::filter)?;
    // Groups that are equal would become one column unless they had names. Those in grouping sets are meant to.
    let groups = if matches!(groups[..], [Expr::GroupingSet(_)]) { groups } else { named(GROUP, groups) };
    let again = Aggregate::try_new(filtered.build()?.into(), groups, named(AGAIN, stages.again))?;
    let groups = again.schema.columns().into_iter().take(aggregate.schema.fields().len() - results.len());
    let outputs =
        groups.map(Expr::Column).chain(results).zip(aggregate.schema.iter()).map(|(output, (table, field))| {
            Ok(output.cast_to(field.data_type(), &again.schema)?.alias_qualified(table.cloned(), field.name()))
        });
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    LogicalPlanBuilder::from(LogicalPlan::Aggregate(again)).project(outputs)?.build().map(Some)
}

/// Whether the engine's aggregate leaves few groups, or may be the only way to the answer.
fn is_worthwhile(folded: &LogicalPlan, extents: &[Extent]) -> bool {
    let Ok(Translation { source, request }) = translate(folded, None) else { return false };
    let (table, keys) = (&request.table, request.groups.iter().flatten());
    let has_keys = |rollup: &Rollup| {
        keys.clone().all(|key| if let Term::Column(name) = key { rollup.dimensions.contains(name) } else { true })
    };
    if source.may_lose_raw_rows(table) && table.rollups.iter().any(has_keys) {
        return true;
    }
    let follows_series = |term: &Term| matches!(term, Term::Metric(metric, _) if metric.parts().0.follows_series());
    request.looks_back
        || request.outputs.iter().any(follows_series)
        || Size::of(&request, extents)
            .is_some_and(|size| size.groups <= (size.rows / ROWS_PER_GROUP).clamp(FEW_GROUPS, MOST_GROUPS))
}

const KEY: &str = "key";
const METRIC: &str = "metric";
const GROUP: &str = "group";
const AGAIN: &str = "again";

fn name(prefix: &str, at: usize) -> String {
    format!("#{prefix}{at}")
}

/// The column of a stage that has `expr`, which is added to its `exprs` if need be.
fn column_for(prefix: &str, exprs: &mut Vec<Expr>, expr: Expr) -> Expr {
    let at = exprs.iter().position(|known| *known == expr).unwrap_or_else(|| {
        exprs.push(expr);
        exprs.len() - 1
    });
    ident(name(prefix, at))
}

fn only_where(mut call: Expr, filter: Option<Expr>) -> Expr {
    if let Expr::AggregateFunction(call) = &mut call {
        call.params.filter = filter.map(Box::new);
    }
    call
}

/// What adds up over groups.
#[derive(Clone, Copy)]
enum Total {
    Sum,
    Count,
}

/// The two aggregates that take the place of one. Its methods give `None` for what cannot be split so.
struct Stages<'a> {
    rows: &'a LogicalPlan,
    /// Those of the rows, and of what is joined to them.
    columns: DFSchema,
    scope: Scope<'a>,
    /// Whether an outer join adds rows in which all that the engine gives is NULL.
    is_padded: bool,
    /// Whether DataFusion filters the engine's groups.
    is_filtered: bool,
    /// Of the engine's.
    keys: Vec<Expr>,
    metrics: Vec<Expr>,
    /// The aggregates of DataFusion's.
    again: Vec<Expr>,
}

impl Stages<'_> {
    /// Whether the engine can work out an expression before any join. In a padded row it must then be NULL.
    fn is_of_rows(&self, expr: &Expr) -> bool {
        let is_own = expr.column_refs().iter().all(|column| self.rows.schema().has_column(column));
        is_own && (!self.is_padded || matches!(self.scope.term(expr), Ok(Term::Column(_) | Term::Bucket(..))))
    }

    fn all_on_keys(&mut self, exprs: Vec<Expr>) -> Option<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.on_keys(expr)).collect()
    }

    /// An expression over rows as one over the engine's groups.
    fn on_keys(&mut self, expr: Expr) -> Option<Expr> {
        let rewritten = expr.transform_down(|expr| {
            // One that can fail may stand where not every row needs it.
            if self.is_of_rows(&expr) && self.scope.is_safe_term(&expr) {
                let key = column_for(KEY, &mut self.keys, expr.unalias());
                return Ok(Transformed::new(key, true, TreeNodeRecursion::Jump));
            }
            Ok(to_char_of_bucket(&expr, &self.columns).map_or(Transformed::no(expr), Transformed::yes))
        });
        Some(rewritten.ok()?.data)
    }

    /// Whether the engine can take an aggregate of `value`. That must not fail on rows which are filtered out only later.
    fn is_metric(&self, call: &Expr, value: &Expr) -> bool {
        self.is_of_rows(value)
            && self.scope.metric(call).is_ok()
            && (!self.is_filtered || !value.any_column_refs() || self.scope.is_safe_term(value))
    }

    fn is_filter(&self, condition: &Expr) -> bool {
        self.is_of_rows(condition)
            && self.scope.filter(condition).is_ok_and(|filter| !self.is_filtered || !self.scope.can_fail(&filter))
    }

    /// The value of an aggregate, from the columns of the second stage.
    fn result(&mut self, call: &Expr) -> Option<Expr> {
        let call = call.clone().unalias();
        let Expr::AggregateFunction(AggregateFunction { func, params }) = &call else { return None };
        let (value, filter) = (params.args.first()?, params.filter.as_deref());
        if !params.order_by.is_empty() || filter.is_some_and(|filter| self.is_padded || !self.is_filter(filter)) {
            return None;
        }
        let ignores_repeats = !matches!(func.name(), "count" | "sum" | "avg");
        let is_plain = !params.distinct && params.args.len() == 1;
        let mut total = |total| self.total(total, value, filter.cloned());
        match func.name() {
            "count" if is_plain => Some(COALESCE.call(vec![total(Total::Count)?, lit(0i64)])),
            "sum" if is_plain => {
                let sum = total(Total::Sum)?;
                Some(match value.get_type(&self.columns).ok()? {
                    DataType::Float64 => CANONICAL.call(vec![sum]),
                    of if of.is_integer() => NARROW_SUM.call(vec![sum, cast(lit(0), of)]),
                    _ => sum,
                })
            }
            "avg" if is_plain => {
                let [sum, count] =
                    [total(Total::Sum)?, total(Total::Count)?].map(|total| cast(total, DataType::Float64));
                Some(CANONICAL.call(vec![sum / count]))
            }
            "min" | "max" if self.is_metric(&call, value) => {
                let extremes = column_for(METRIC, &mut self.metrics, call.clone());
                Some(column_for(AGAIN, &mut self.again, func.call(vec![extremes])))
            }
            "increase" if self.is_metric(&call, value) => {
                let increases = column_for(METRIC, &mut self.metrics, call.clone());
                Some(column_for(AGAIN, &mut self.again, sum(increases)))
            }
            "approx_count_distinct" | "hll_sketch" if self.is_metric(&call, value) => {
                let image = Expr::AggregateFunction(AggregateFunction { func: hll_part(), params: params.clone() });
                let mut arguments = params.args.clone();
                arguments[0] = column_for(METRIC, &mut self.metrics, image);
                Some(column_for(AGAIN, &mut self.again, func.call(arguments)))
            }
            "count" | "sum" | "avg" | "min" | "max" | "approx_count_distinct" | "hll_sketch"
                if params.distinct || ignores_repeats =>
            {
                // Repeats do not count, so one row can stand for a group.
                let (mut params, has_rows) = (params.clone(), self.rows_where(filter.cloned()).gt(lit(0i64)));
                params.args = self.all_on_keys(params.args)?;
                let call = Expr::AggregateFunction(AggregateFunction { func: func.clone(), params });
                Some(column_for(AGAIN, &mut self.again, only_where(call, Some(has_rows))))
            }
            _ => None,
        }
    }

    /// How many rows of each of the engine's groups pass `filter`.
    fn rows_where(&mut self, filter: Option<Expr>) -> Expr {
        let rows = column_for(METRIC, &mut self.metrics, only_where(count(lit(1i64)), filter));
        if self.is_padded { COALESCE.call(vec![rows, lit(1i64)]) } else { rows }
    }

    /// The total of `value` over the rows that pass `filter`. It may be NULL where there are none. Integers are summed
    /// as decimals, since a part of a sum may not fit where the whole does.
    fn total(&mut self, total: Total, value: &Expr, filter: Option<Expr>) -> Option<Expr> {
        let of = value.get_type(&self.columns).ok()?;
        let exact = |value: Expr, digits: u8| {
            if of.is_integer() { cast(value, DataType::Decimal128(digits, 0)) } else { value }
        };
        let whole = match total {
            Total::Sum => only_where(sum(exact(value.clone(), 38)), filter.clone()),
            Total::Count => only_where(count(value.clone()), filter.clone()),
        };
        let of_groups = if self.is_metric(&whole, value) {
            column_for(METRIC, &mut self.metrics, whole)
        } else {
            let (value, rows) = (self.on_keys(value.clone())?, self.rows_where(filter));
            let weighted = match (total, &of) {
                (Total::Count, _) => when(value.is_not_null(), rows.clone()),
                (_, DataType::Float64) => value * cast(rows.clone(), DataType::Float64),
                (_, DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..)) => {
                    exact(value, 20) * cast(rows.clone(), DataType::Decimal128(18, 0))
                }
                _ => return None,
            };
            // The value is computed only where a row would have had it computed, since that may fail.
            when(rows.gt(lit(0i64)), weighted)
        };
        Some(column_for(AGAIN, &mut self.again, sum(of_groups)))
    }
}

fn when(condition: Expr, value: Expr) -> Expr {
    Expr::Case(Case::new(None, vec![(condition.into(), value.into())], None))
}
