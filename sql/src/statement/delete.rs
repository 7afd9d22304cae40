//! `DELETE`. The engine takes the filter whole if it can, and otherwise the values of the rows that DataFusion finds.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{self, Case, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::create_physical_expr;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Delete, FromTable};
use furldb::{Filter, Metric, Query, Routing, Value, col};

use super::Context;
use super::target::Target;
use crate::functions::convert_value;
use crate::provider::unblock;
use crate::translate::{Scope, Translated, translate};
use crate::value::json::{self, is_json};
use crate::{FurlTable, Result};

/// The first error of an expression that the engine had DataFusion evaluate.
type Failure = Arc<OnceLock<Arc<DataFusionError>>>;

/// Deletes the rows, and counts them.
pub(super) async fn delete(context: &mut Context<'_>, statement: Delete) -> Result<u64> {
    let Delete {
        from: FromTable::WithFromKeyword(mut from) | FromTable::WithoutKeyword(mut from),
        using,
        selection,
        ..
    } = statement;
    let target = Target::new(context, from.swap_remove(0)).await?;
    let rows = context.plan_query(target.rows_where(using.unwrap_or_default(), selection)?).await?;
    let resolved = context.resolved(&rows).await?;
    let chosen = match translate(&resolved, None) {
        Ok(translation) => Chosen::Passing(Filter::all(translation.request.filters)),
        Err(_) if let Some(filter) = with_own_tests(context, &resolved).await? => Chosen::Passing(filter),
        Err(_) => matching(context, &rows).await?,
    };
    // The commit counts them, if that is now.
    let count = if context.block.is_open() { context.count(rows).await? } else { 0 };
    let mut transaction = context.start_writing()?;
    let table = target.def.name.clone();
    let transaction = unblock(move || match chosen {
        Chosen::Passing(filter) => transaction.delete(table, filter).map(|()| transaction),
        Chosen::Matching(rows) => transaction.delete_matching(table, &rows).map(|()| transaction),
    });
    Ok(context.finish_writing(transaction.await??).await?.map_or(count, |commit| commit.deleted))
}

enum Chosen {
    Passing(Filter),
    /// The rows that have these values in some columns.
    Matching(Vec<RecordBatch>),
}

/// The `WHERE` of a `SELECT *`.
fn condition_of(rows: &LogicalPlan) -> Option<&logical_expr::Filter> {
    match rows {
        LogicalPlan::Projection(projection) => condition_of(&projection.input),
        LogicalPlan::Filter(filter) => Some(filter),
        _ => None,
    }
}

/// Has DataFusion find the `rows`, as the combinations of the values that their filter reads.
async fn matching(context: &Context<'_>, rows: &LogicalPlan) -> Result<Chosen> {
    let mut read = HashSet::new();
    let mut is_random = false;
    let mut note = |expr: &Expr| {
        if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr {
            read.insert(column.clone());
        }
        is_random |= expr.is_volatile_node();
        Ok(TreeNodeRecursion::Continue)
    };
    let filtered = condition_of(rows).map_or(LogicalPlan::default(), |filter| LogicalPlan::Filter(filter.clone()));
    filtered.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
    let is_read = |column: &Column| is_random || read.contains(column);
    let columns: Vec<_> = rows.schema().columns().into_iter().filter(is_read).map(Expr::Column).collect();
    let rows = LogicalPlanBuilder::from(rows.clone());
    if columns.is_empty() {
        let takes_all = context.count(rows.limit(0, Some(1))?.build()?).await? > 0;
        return Ok(Chosen::Passing(if takes_all { Filter::all([]) } else { Filter::any([]) }));
    }
    let batches = context.rows_to_change(&rows.project(columns)?.distinct()?.build()?).await?;
    Ok(Chosen::Matching(batches.into_iter().map(json::as_shown).collect::<Result<_, _>>()?))
}

/// A filter in which the engine has DataFusion test single values, if each condition that it lacks reads one column. That
/// also reaches the groups of views whose raw rows are gone.
async fn with_own_tests(context: &Context<'_>, rows: &LogicalPlan) -> Result<Option<Filter>> {
    let Some(condition) = condition_of(rows).filter(|_| !context.block.is_open()) else { return Ok(None) };
    let scan = if let LogicalPlan::SubqueryAlias(alias) = &*condition.input { &alias.input } else { &condition.input };
    let LogicalPlan::TableScan(scan) = &**scan else { return Ok(None) };
    let Some((table, local)) = FurlTable::behind(&*scan.source).zip(context.source.as_local()) else { return Ok(None) };
    let failure = Failure::default();
    let filter = Scope::new(&table.request, condition.input.schema())
        .filter_or(&condition.predicate, &|expr, wanted| {
            by_value(context, table, &guarded(expr, &condition.predicate), wanted, failure.clone())
        });
    let Ok(filter) = filter else { return Ok(None) };
    // A predicate cannot fail a commit, so it is tried on the rows first.
    let trial = Query::on(&table.request.table.name).filter(filter.clone()).cancel_with(&context.signal.cancel);
    let snapshot = local.snapshot.clone();
    unblock(move || match snapshot.query(&trial.clone().metric(Metric::count())) {
        Err(furldb::Error::Expired(_)) => {
            let kept = trial.select([""; 0]).routing(Routing::ForbidRollups);
            snapshot.stream(&kept)?.try_for_each(|batch| batch.map(drop))
        }
        counted => counted.map(drop),
    })
    .await??;
    match failure.get() {
        Some(error) => Err(DataFusionError::Shared(error.clone()).into()),
        None => Ok(Some(filter)),
    }
}

/// A part of the `whole` filter, evaluated only for the values that pass the earlier conditions on its column. So
/// `n <> 0 AND 10 / n > 1` does not fail. For other values the whole is not true whatever the part gives.
fn guarded(part: &Expr, whole: &Expr) -> Expr {
    let has_part = |condition: &Expr| condition.exists(|inner| Ok(inner == part)).unwrap_or(true);
    let earlier = split_conjunction(whole).into_iter().take_while(|condition| !has_part(condition));
    match conjunction(earlier.filter(|guard| guard.column_refs() == part.column_refs()).cloned()) {
        Some(guard) => Expr::Case(Case::new(None, vec![(guard.into(), part.clone().into())], None)),
        None => part.clone(),
    }
}

/// A filter that has DataFusion evaluate a condition for each value of its one column.
fn by_value(
    context: &Context,
    table: &FurlTable,
    condition: &Expr,
    wanted: bool,
    failure: Failure,
) -> Translated<Filter> {
    let unsuitable = || String::from("it does not test one column against constants");
    let columns = Vec::from_iter(condition.column_refs());
    let column = match columns[..] {
        [column] if !condition.is_volatile() => table.request.table.find_column(&column.name),
        _ => None,
    };
    let column = column.ok_or_else(unsuitable)?;
    let data_type = table.schema.field_with_name(&column.name).map_err(|_| unsuitable())?.data_type().clone();
    let schema = Arc::new(Schema::new(vec![Field::new(&column.name, data_type.clone(), true)]));
    let named = DFSchema::try_from(schema.clone()).map_err(|_| unsuitable())?;
    let (condition, properties) = (unnormalize_col(condition.clone()), context.state.execution_props());
    let evaluator =
        create_physical_expr(&condition, &named, properties, &Default::default()).map_err(|_| unsuitable())?;
    let cancel = context.signal.cancel.clone();
    let passes = move |value: &Value| {
        // The engine looks only between blocks, and a whole dictionary is tested before the first.
        if cancel.is_cancelled() {
            return false;
        }
        let truth = scalar(value, &data_type).and_then(|value| {
            let row = RecordBatch::try_new(schema.clone(), vec![value.to_array()?])?;
            ScalarValue::try_from_array(&evaluator.evaluate(&row)?.into_array(1)?, 0)
        });
        match truth {
            Ok(truth) => truth == ScalarValue::Boolean(Some(wanted)),
            Err(error) => {
                failure.get_or_init(|| error.into());
                false
            }
        }
    };
    let nulls = (column.nullable && passes(&Value::Null)).then(|| col(&column.name).is_null());
    Ok(Filter::any([col(&column.name).satisfies(passes)].into_iter().chain(nulls)))
}

fn scalar(value: &Value, of: &DataType) -> datafusion::error::Result<ScalarValue> {
    match value.clone() {
        Value::Null => return of.try_into(),
        Value::Boolean(value) => value.into(),
        Value::Int64(value) | Value::Timestamp(value) => value.into(),
        Value::UInt64(value) => value.into(),
        Value::Decimal { units, scale } => ScalarValue::Decimal128(Some(units), 18, scale as i8),
        Value::Float64(value) => value.into(),
        Value::String(value) if is_json(of) => return convert_value(&value.into(), of),
        Value::String(value) => value.into(),
        Value::Bytes(value) => ScalarValue::Binary(Some(value)),
        other => return datafusion::common::plan_err!("a DELETE cannot test the value {other}"),
    }
    .cast_to(of)
}
