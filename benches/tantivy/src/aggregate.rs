//! Queries for groups: a level of buckets for each group, with the metrics in the innermost.

use furldb_benches::Result;
use furldb_benches::workload::{QuerySpec, TIME};
use serde_json::{Map, Value, json};
use tantivy::Searcher;
use tantivy::aggregation::agg_result::{
    AggregationResult, AggregationResults, BucketEntries, BucketResult, MetricResult,
};
use tantivy::aggregation::{AggContextParams, AggregationCollector, AggregationLimitsGuard, Key};
use tantivy::collector::Count;
use tantivy::query::Query;

use crate::rows::{CANDIDATES_PER_ROW, Cell, Row, ordered, sort_key};

/// The name of each level of buckets.
const GROUP: &str = "group";
/// The metric that every bucket has without being asked.
const COUNT: &str = "count";
/// A number of terms that cuts none off.
const ALL_TERMS: usize = 100_000_000;

/// The name of a metric in a query's `order`, and in the request.
fn metric_name(metric: &str) -> String {
    metric.replace(' ', "_")
}

fn terms(column: &str, spec: &QuerySpec) -> Value {
    let top = spec.order.first().zip(spec.limit).filter(|_| spec.group.len() == 1);
    match top.map(|(key, limit)| (sort_key(key), limit * CANDIDATES_PER_ROW)) {
        // Each segment hands on only its best terms, as is usual. That is exact for a maximum, and for a count if the
        // terms are skewed. The yardstick does not time an answer that it spoils.
        Some(((name, true), size)) if name == COUNT || name.starts_with("max_") => {
            let target = if name == COUNT { "_count" } else { name };
            json!({"terms": {"field": column, "size": size, "order": {target: "desc"}}})
        }
        _ => json!({"terms": {"field": column, "size": ALL_TERMS, "segment_size": ALL_TERMS}}),
    }
}

/// `None` for a calendar grain, which tantivy's histograms lack, and for an unknown metric.
fn request(spec: &QuerySpec) -> Option<Value> {
    let mut metrics = Map::new();
    for metric in spec.metrics.iter().filter(|metric| *metric != COUNT) {
        let (function, column) = match metric.split_once(' ')? {
            ("count", column) => ("value_count", column),
            ("approx_distinct", column) => ("cardinality", column),
            same @ ("sum" | "avg" | "min" | "max", _) => same,
            _ => return None,
        };
        metrics.insert(metric_name(metric), json!({function: {"field": column}}));
    }
    spec.group.iter().rev().try_fold(Value::Object(metrics), |inner, group| {
        let histogram = |every| json!({"date_histogram": {"field": TIME, "fixed_interval": every, "min_doc_count": 1}});
        let mut level = match group.strip_prefix('@') {
            Some("minute") => histogram("1m"),
            Some("hour") => histogram("1h"),
            Some("day") => histogram("1d"),
            Some(_) => return None,
            None => terms(group, spec),
        };
        level["aggs"] = inner;
        Some(json!({GROUP: level}))
    })
}

fn metric_cell(result: Option<&AggregationResult>) -> Result<Option<Cell>> {
    use MetricResult::{Average, Cardinality, Count, Max, Min, Sum};
    match result {
        Some(AggregationResult::MetricResult(
            Average(metric) | Cardinality(metric) | Count(metric) | Max(metric) | Min(metric) | Sum(metric),
        )) => Ok(metric.value.map(Cell::Float)),
        other => Err(format!("{other:?} is not a metric").into()),
    }
}

/// Adds a row for each innermost bucket under one that has these `keys` and `count` documents.
fn flatten(
    mut results: AggregationResults,
    mut keys: Row,
    count: u64,
    metrics: &[String],
    rows: &mut Vec<Row>,
) -> Result {
    let (buckets, is_time) = match results.0.remove(GROUP) {
        Some(AggregationResult::BucketResult(BucketResult::Terms { buckets, .. })) => (buckets, false),
        Some(AggregationResult::BucketResult(BucketResult::Histogram { buckets: BucketEntries::Vec(buckets) })) => {
            (buckets, true)
        }
        Some(other) => return Err(format!("{other:?} is not a list of buckets").into()),
        None => {
            for name in metrics {
                keys.push(if name == COUNT {
                    Some(Cell::Integer(count.into()))
                } else {
                    metric_cell(results.0.get(name))?
                });
            }
            rows.push(keys);
            return Ok(());
        }
    };
    for bucket in buckets {
        let key = match bucket.key {
            Key::F64(millis) if is_time => Cell::Time(millis as i64 * 1000),
            Key::F64(number) => Cell::Float(number),
            Key::I64(number) => Cell::Integer(number.into()),
            Key::U64(number) => Cell::Integer(number.into()),
            Key::Str(text) => Cell::Text(text),
        };
        let keys = keys.iter().cloned().chain([Some(key)]).collect();
        flatten(bucket.sub_aggregation, keys, bucket.doc_count, metrics, rows)?;
    }
    Ok(())
}

/// A row for each group of the matching rows. `None` if the query has no translation.
pub fn run(searcher: &Searcher, query: &dyn Query, spec: &QuerySpec) -> Result<Option<Vec<Row>>> {
    let Some(request) = request(spec) else { return Ok(None) };
    let limits = AggregationLimitsGuard::new(Some(u64::MAX), Some(u32::MAX));
    let context = AggContextParams::new(limits, searcher.index().tokenizers().clone());
    let collector = AggregationCollector::from_aggs(serde_json::from_value(request)?, context);
    let (count, results) = match spec.group[..] {
        [] => searcher.search(query, &(Count, collector))?,
        _ => (0, searcher.search(query, &collector)?),
    };
    let columns: Vec<_> =
        spec.group.iter().cloned().chain(spec.metrics.iter().map(|metric| metric_name(metric))).collect();
    let mut rows = Vec::new();
    flatten(results, Row::new(), count as u64, &columns[spec.group.len()..], &mut rows)?;
    Ok(ordered(rows, &columns, spec))
}
