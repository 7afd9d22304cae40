//! Guesses at the size of what the engine gives, by which joins are planned.

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::{ColumnStatistics, Precision, Statistics};
use datafusion::logical_expr::{FetchType, LogicalPlan};
use datafusion::scalar::ScalarValue;
use furldb::SplitQuery;
use furldb::plumbing::Extent;

use super::{FurlTable, HeldRows};
use crate::translate::Request;

/// A filter on anything but the time is taken to leave one row of this many.
const ROWS_PER_MATCH: f64 = 5.0;

/// What a request is expected to read. It takes no account of filters but the time.
pub(crate) struct Size {
    pub rows: f64,
    pub groups: f64,
}

impl Size {
    pub fn of(request: &Request, extents: &[Extent]) -> Option<Self> {
        let split = SplitQuery::new(request.table.bare(), request.to_query(Schema::empty().into()).query).ok()?;
        Some(Self {
            rows: extents.iter().map(|extent| split.expected_rows(extent)).sum(),
            groups: extents.iter().map(|extent| split.expected_groups(extent)).sum(),
        })
    }
}

fn result_rows(request: &Request, extents: &[Extent]) -> f64 {
    let all = extents.iter().map(|extent| extent.rows() as f64).sum();
    let size = (request.groups.is_some() || !request.filters.is_empty()).then(|| Size::of(request, extents)).flatten();
    let rows = match (&request.groups, size) {
        (Some(keys), _) if keys.is_empty() => 1.0,
        (Some(_), Some(size)) => size.groups,
        (None, Some(size)) => size.rows.min(all / ROWS_PER_MATCH),
        (_, None) => all,
    };
    request.limit.map_or(rows, |limit| rows.min(limit as f64)).max(1.0)
}

/// For DataFusion to order joins by. None of it is exact, so it changes no answer.
pub(super) fn statistics(request: &Request, extent: &Extent, schema: &Schema) -> Statistics {
    let rows = result_rows(request, std::slice::from_ref(extent)) as usize;
    let of_column = |name: &str, of: &DataType| {
        let ends = match of {
            DataType::Timestamp(_, zone) if name == request.table.time => extent.times().map(|(first, last)| {
                [first, last].map(|time| ScalarValue::TimestampMicrosecond(Some(time.micros()), zone.clone()))
            }),
            DataType::Int64 => extent.bounds(name).map(|(least, greatest)| [least.into(), greatest.into()]),
            _ => None,
        };
        let [min_value, max_value] =
            ends.map_or([Precision::Absent, Precision::Absent], |ends| ends.map(Precision::Inexact));
        let distinct_count =
            extent.distinct(name).map_or(Precision::Absent, |values| Precision::Inexact(rows.min(values as usize)));
        ColumnStatistics { min_value, max_value, distinct_count, ..ColumnStatistics::new_unknown() }
    };
    let mut statistics = Statistics::new_unknown(schema).with_num_rows(Precision::Inexact(rows));
    for ((term, field), column) in request.outputs.iter().zip(schema.fields()).zip(&mut statistics.column_statistics) {
        if let Some(name) = term.as_column() {
            *column = of_column(name, field.data_type());
        }
    }
    statistics
}

/// About how many rows a plan gives; `None` if that depends on files or functions.
pub(crate) fn expected_rows(plan: &LogicalPlan) -> Option<f64> {
    let inputs = || plan.inputs().into_iter().map(expected_rows).collect::<Option<Vec<_>>>();
    match plan {
        LogicalPlan::TableScan(scan) if let Some(held) = HeldRows::behind(&*scan.source) => Some(held.rows() as f64),
        LogicalPlan::TableScan(scan) => {
            let table = FurlTable::behind(&*scan.source)?;
            let request = table.narrowed(Some(&[]), &scan.filters, scan.fetch)?;
            Some(result_rows(&request, &table.source.extents(&request.table.name).ok()?))
        }
        LogicalPlan::Values(values) => Some(values.values.len() as f64),
        LogicalPlan::EmptyRelation(_) => Some(1.0),
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => Some(1.0),
        LogicalPlan::Limit(limit) if let Ok(FetchType::Literal(Some(most))) = limit.get_fetch_type() => {
            Some(expected_rows(&limit.input).unwrap_or(f64::INFINITY).min(most as f64))
        }
        LogicalPlan::Sort(sort) if let Some(most) = sort.fetch => Some(most as f64),
        LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_) => Some(inputs()?[0] / ROWS_PER_MATCH),
        LogicalPlan::Union(_) => Some(inputs()?.iter().sum()),
        _ => inputs()?.into_iter().reduce(f64::max),
    }
}
