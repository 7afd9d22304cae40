//! `DELETE`. The engine takes the filter whole, so a condition that it cannot compute must test one column.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Case, Expr, LogicalPlan};
use datafusion::physical_expr::create_physical_expr;
use datafusion::scalar::ScalarValue;
use furldb::{Filter, Metric, Query, Routing, Value, col};

use super::Context;
use crate::error::refuse;
use crate::functions::convert_value;
use crate::provider::unblock;
use crate::rules::scalar::as_written;
use crate::translate::{Scope, Translated};
use crate::value::json::is_json;
use crate::{FurlTable, Local, Result};

/// The first error of an expression that the engine had DataFusion evaluate.
type Failure = Arc<OnceLock<Arc<DataFusionError>>>;

/// Deletes the rows of `table` that the plan `rows` gives, and counts them.
pub(super) async fn delete(context: &Context<'_>, local: Local, table: &FurlTable, rows: &LogicalPlan) -> Result<u64> {
    let (failure, name) = (Failure::default(), table.request.table.name.clone());
    let has_expressions = std::sync::atomic::AtomicBool::new(false);
    let filter = match context.simplified(rows.clone())? {
        LogicalPlan::TableScan(_) => Ok(Filter::all([])),
        LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::TableScan(_)) => {
            Scope::new(&table.request, filter.input.schema()).filter_or(&filter.predicate, &|expr, wanted| {
                has_expressions.store(true, std::sync::atomic::Ordering::Relaxed);
                by_value(context, table, &guarded(expr, &filter.predicate), wanted, failure.clone())
            })
        }
        _ => Err("it has a LIMIT".into()),
    };
    let filter = match filter {
        Ok(filter) => filter,
        Err(reason) => refuse!("cannot delete from {name:?}: {reason}"),
    };
    let cancel = context.signal.cancel.clone();
    unblock(move || {
        // A predicate cannot fail a commit, so it is tried on the rows first.
        if has_expressions.into_inner() {
            let trial = Query::on(&name).filter(filter.clone()).cancel_with(&cancel);
            match local.snapshot.query(&trial.clone().metric(Metric::count())) {
                Err(furldb::Error::Expired(_)) => {
                    let kept = trial.select([""; 0]).routing(Routing::ForbidRollups);
                    local.snapshot.stream(&kept)?.try_for_each(|batch| batch.map(drop))?
                }
                counted => drop(counted?),
            }
        }
        match failure.get() {
            Some(error) => Err(DataFusionError::Shared(error.clone()).into()),
            None => {
                let mut transaction = local.database.transaction();
                transaction.cancel_with(&cancel);
                transaction.delete(&name, filter)?;
                Ok(transaction.commit()?.deleted)
            }
        }
    })
    .await?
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
    let unsuitable = || {
        format!(
            "a condition that a view could not have must test one column against constants, and {} does not",
            as_written(condition)
        )
    };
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
