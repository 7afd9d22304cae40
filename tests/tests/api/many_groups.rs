//! Aggregates with so many groups that the engine runs them in pieces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use furldb::arrow::array::{Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use furldb::{ColumnType, Direction, Grain, Metric, Options, Query, TableDef, col};

use crate::scene::*;

const SEGMENTS: u64 = 3;
const SEGMENT_ROWS: u64 = 300_000;
const SECOND: i64 = 1_000_000;

/// `sorted` and `dense` have about as many values as there are rows, and `sparse` as many spread over 64 bits.
struct Row {
    ts: i64,
    sorted: i64,
    dense: Option<i64>,
    sparse: Option<i64>,
    few: String,
    many: String,
    v: i64,
}

fn row(n: u64) -> Row {
    let pick = |salt: u64, values: u64| (scatter(n * 8 + salt) % values) as i64;
    Row {
        ts: START.micros() + pick(0, 700_000) * SECOND + pick(1, 1000),
        sorted: pick(2, 700_000),
        dense: (!n.is_multiple_of(50)).then(|| pick(3, 700_000) - 1000),
        sparse: (!n.is_multiple_of(70)).then(|| pick(4, 700_000).wrapping_mul(0x2545_f491_4f6c_dd1d)),
        // Each segment has other strings, so their ordinals disagree.
        few: format!("f{}", pick(5, 3) + (n / SEGMENT_ROWS) as i64),
        many: format!("m{}", pick(6, 700_000)),
        v: pick(7, 1000),
    }
}

static DATA: LazyLock<(Scene, Vec<Row>)> = LazyLock::new(|| {
    let table = ["sorted", "dense", "sparse", "v"]
        .into_iter()
        .fold(TableDef::new("t", "ts"), |table, name| table.column(name, ColumnType::Int64));
    let table = table.column("few", ColumnType::String).column("many", ColumnType::String).order_by(["sorted"]);
    let scene = Scene::with(table, Options::default().background_merges(false).threads(3));
    let rows: Vec<_> = (0..SEGMENTS * SEGMENT_ROWS).map(row).collect();
    for rows in rows.chunks(SEGMENT_ROWS as usize) {
        let numbers = |of: fn(&Row) -> Option<i64>| array(rows.iter().map(of).collect::<Int64Array>());
        let batch = RecordBatch::try_from_iter([
            ("ts", array(TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| row.ts)))),
            ("sorted", numbers(|row| Some(row.sorted))),
            ("dense", numbers(|row| row.dense)),
            ("sparse", numbers(|row| row.sparse)),
            ("v", numbers(|row| Some(row.v))),
            ("few", array(StringArray::from_iter_values(rows.iter().map(|row| &row.few)))),
            ("many", array(StringArray::from_iter_values(rows.iter().map(|row| &row.many)))),
        ]);
        scene.t().append(&batch.unwrap()).unwrap();
    }
    (scene, rows)
});

/// Compares the groups with the largest sums, and how many groups there are, with a plain map's.
#[track_caller]
fn agrees<K: Ord>(groups: Query, key: impl Fn(&'static Row) -> K, show: impl Fn(&K) -> String) {
    let (scene, rows) = &*DATA;
    let mut sums = BTreeMap::<K, (i64, u64)>::new();
    for row in rows.iter().filter(|row| row.v != 7) {
        let (sum, count) = sums.entry(key(row)).or_default();
        (*sum, *count) = (*sum + row.v, *count + 1);
    }
    let query = groups.filter(col("v").ne(7)).metrics([Metric::sum("v"), Metric::count()]);
    let whole = scene.query(&query).unwrap();
    assert_eq!(whole.batches().iter().map(RecordBatch::num_rows).sum::<usize>(), sums.len());
    let mut expected: Vec<_> = sums.iter().collect();
    expected.sort_by_key(|(_, (sum, _))| -sum);
    let expected: Vec<_> =
        expected[..500].iter().map(|(key, (sum, count))| format!("{} {sum} {count}", show(key))).collect();
    let top = query.order_with("sum_v", Direction { descending: true, nulls_last: true }).limit(500);
    assert_eq!(lines(&scene.query(&top).unwrap()), expected);
    assert_eq!(lines(&scene.query(&top.memory_limit(48 << 20)).unwrap()), expected);
}

/// Sorts as a group does, with NULL last.
fn nulls_last(number: Option<i64>) -> (bool, i64) {
    (number.is_none(), number.unwrap_or(0))
}

fn number(&(is_null, number): &(bool, i64)) -> String {
    if is_null { "NULL".into() } else { number.to_string() }
}

#[test]
fn by_the_sort_key() {
    agrees(all().group_by("sorted"), |row| row.sorted, i64::to_string);
}

#[test]
fn by_numbers_that_lie_close_together() {
    agrees(all().group_by("dense"), |row| nulls_last(row.dense), number);
    let start = |second: &i64| furldb::Timestamp::from_seconds(*second).to_string();
    agrees(all().bucket(Grain::SECOND), |row| row.ts / SECOND, start);
}

#[test]
fn by_numbers_that_lie_far_apart_and_a_few_strings() {
    let key = |row: &'static Row| (nulls_last(row.sparse), &row.few);
    agrees(all().group_by("sparse").group_by("few"), key, |(sparse, few)| format!("{} {few:?}", number(sparse)));
}

#[test]
fn by_many_strings() {
    agrees(all().group_by("many"), |row| &row.many, |many| format!("{many:?}"));
}

#[test]
fn distinct_values_are_counted_across_the_pieces() {
    let (scene, rows) = &*DATA;
    let mut values = BTreeMap::<_, [BTreeSet<i64>; 2]>::new();
    for row in rows {
        let [sparse, dense] = values.entry(&row.few).or_default();
        sparse.extend(row.sparse);
        dense.extend(row.dense);
    }
    let one = all().group_by("few").metric(Metric::count_distinct("sparse"));
    let expected = values.iter().map(|(few, [sparse, _])| format!("{few:?} {}", sparse.len()));
    assert_eq!(lines(&scene.query(&one).unwrap()), Vec::from_iter(expected));
    let expected = values.iter().map(|(few, [sparse, dense])| format!("{few:?} {} {}", sparse.len(), dense.len()));
    assert_eq!(lines(&scene.query(&one.metric(Metric::count_distinct("dense"))).unwrap()), Vec::from_iter(expected));
}
