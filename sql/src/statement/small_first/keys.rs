//! The keys of a join's small side, as a filter in a scan of its large one.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, partition, sort};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, lit};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::scalar::ScalarValue;

use crate::value::types::Kind;

/// Of more keys than this, a scan gets only the least and the greatest.
const MOST_LISTED: usize = 20_000;

/// Different values in ascending order, without NULL.
pub(super) struct Keys {
    values: Option<ArrayRef>,
    /// The place in `values` of each.
    places: Vec<usize>,
}

impl Keys {
    /// `None` for a type whose equality is not that of its bits.
    pub fn of(key: &dyn PhysicalExpr, batches: &[RecordBatch]) -> Option<Self> {
        let values = batches.iter().map(|batch| key.evaluate(batch).ok()?.into_array(batch.num_rows()).ok());
        let values = values.collect::<Option<Vec<_>>>()?;
        let Some(of) = values.first().map(|values| values.data_type()) else {
            return Some(Self { values: None, places: Vec::new() });
        };
        let is_plain = matches!(
            Kind::of(of),
            Kind::Integer | Kind::Decimal | Kind::Text | Kind::Bytes | Kind::Timestamp | Kind::Date
        );
        if !is_plain || matches!(of, DataType::Dictionary(..)) {
            return None;
        }
        let values = sort(&concat(&Vec::from_iter(values.iter().map(Arc::as_ref))).ok()?, None).ok()?;
        let runs = partition(std::slice::from_ref(&values)).ok()?.ranges();
        let places = runs.into_iter().map(|run| run.start).filter(|&place| values.is_valid(place)).collect();
        Some(Self { values: Some(values), places })
    }

    fn literal(&self, place: usize) -> Option<Expr> {
        ScalarValue::try_from_array(self.values.as_ref()?, place).ok().map(lit)
    }

    /// The condition that `value` is one of them, unless they are more than `most`.
    pub fn listing(&self, value: Expr, most: usize) -> Option<Expr> {
        match self.places.len() {
            0 => Some(lit(false)),
            count if count > most => None,
            _ => {
                Some(value.in_list(self.places.iter().map(|&place| self.literal(place)).collect::<Option<_>>()?, false))
            }
        }
    }

    /// A condition that holds at least where `value` is one of them.
    fn test(&self, value: Expr) -> Option<Expr> {
        let between =
            || Some(value.clone().between(self.literal(*self.places.first()?)?, self.literal(*self.places.last()?)?));
        self.listing(value.clone(), MOST_LISTED).or_else(between)
    }
}

/// Whether the scan that gives a plan its `column` takes a filter on it.
pub(super) fn scans_by(plan: &LogicalPlan, column: &Expr) -> bool {
    filtered(plan, column, &|column| Some(column.is_not_null())).is_some()
}

/// `plan`, with at least the rows whose `column` is one of `keys`.
pub(super) fn narrowed(plan: &LogicalPlan, column: &Expr, keys: &Keys) -> Option<LogicalPlan> {
    filtered(plan, column, &|column| keys.test(column))
}

/// `plan`, in which the scan that gives `column` has the filter that `test` makes for it.
fn filtered(plan: &LogicalPlan, column: &Expr, test: &dyn Fn(Expr) -> Option<Expr>) -> Option<LogicalPlan> {
    let column = column.clone().unalias();
    let place = plan.schema().maybe_index_of_column(column.try_as_col()?)?;
    let (side, column) = match plan {
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let filter = test(column)?;
            let support = scan.source.supports_filters_pushdown(&[&filter]).ok()?;
            let filters = [&scan.filters[..], &[filter]].concat();
            return (support != [TableProviderFilterPushDown::Unsupported])
                .then(|| LogicalPlan::TableScan(TableScan { filters, ..scan.clone() }));
        }
        LogicalPlan::Filter(_) => (0, column),
        LogicalPlan::Projection(projection) => (0, projection.expr[place].clone()),
        LogicalPlan::SubqueryAlias(alias) => (0, alias.input.schema().qualified_field(place).into()),
        LogicalPlan::Aggregate(aggregate) => (0, aggregate.group_expr.get(place)?.clone()),
        LogicalPlan::Join(join) => match (join.left.schema().has_column(column.try_as_col()?), join.join_type) {
            (true, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) => (0, column),
            (false, JoinType::Inner | JoinType::Right) => (1, column),
            _ => return None,
        },
        _ => return None,
    };
    let mut inputs = [None, None];
    inputs[side] = Some(filtered(plan.inputs()[side], &column, test)?);
    let mut inputs = inputs.into_iter();
    Some(plan.clone().map_children(|old| Ok(Transformed::yes(inputs.next().flatten().unwrap_or(old)))).ok()?.data)
}
