//! Queries that do not fit in their memory limit give the answers of a plain model all the same.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use furldb::{ColumnType, Direction, Error, Memory, Metric, Query, SplitQuery, TableDef, Timestamp, col, rows_of};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::scene::*;

const ROWS: u64 = 30_000;
/// The strings alone take some forty times this.
const LIMIT: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Row {
    ts: Timestamp,
    few: Option<String>,
    many: Option<String>,
    v: Option<i64>,
}

fn table() -> TableDef {
    TableDef::new("t", "ts")
        .column("few", ColumnType::String)
        .column("many", ColumnType::String)
        .column("v", ColumnType::Int64)
}

fn row(number: u64) -> Row {
    let word = scatter(number) % 20_000;
    Row {
        ts: Timestamp::from_micros(START.micros() + number as i64),
        few: (!number.is_multiple_of(11)).then(|| format!("few {}", scatter(number + 1) % 5)),
        many: (!number.is_multiple_of(13)).then(|| format!("{:x}", scatter(word)).repeat(1 + word as usize % 20)),
        v: (!number.is_multiple_of(7)).then(|| (scatter(number + 2) % 9_000) as i64 - 100),
    }
}

fn load(rows: &[Row], commits: usize) -> Scene {
    let scene = Scene::new(table());
    for rows in rows.chunks(rows.len() / commits) {
        let mut transaction = scene.transaction();
        rows.iter().for_each(|row| transaction.insert("t", row).unwrap());
        transaction.commit().unwrap();
    }
    scene
}

static DATA: LazyLock<(Scene, Vec<Row>)> = LazyLock::new(|| {
    let rows: Vec<_> = (0..ROWS).map(row).collect();
    (load(&rows, 3), rows)
});

fn streamed<T: DeserializeOwned>(query: Query) -> Vec<T> {
    let memory = Memory::new(LIMIT);
    let batches = DATA.0.snapshot().unwrap().stream(&query.share_memory(&memory)).unwrap();
    let rows = batches.flat_map(|batch| rows_of(&batch.unwrap()).unwrap()).collect();
    assert_eq!(memory.available(), LIMIT, "all is given back");
    rows
}

/// Sorts as a group does.
fn nulls_last<T: Clone>(value: &Option<T>) -> (bool, Option<T>) {
    (value.is_none(), value.clone())
}

#[test]
fn rows_are_sorted() {
    let mut expected = DATA.1.clone();
    expected.sort_by_key(|row| (row.v.is_some(), row.v.map(|v| -v), nulls_last(&row.many), row.ts));
    let query = all().order_with("v", Direction { descending: true, nulls_last: false }).order_by("many");
    assert_eq!(streamed::<Row>(query.clone()), expected);
    assert_eq!(streamed::<Row>(query.clone().limit(12_345)), expected[..12_345]);
    assert_eq!(
        DATA.0.query(&query.clone().limit(50).memory_limit(LIMIT)).unwrap().rows::<Row>().unwrap(),
        expected[..50]
    );
    assert!(matches!(DATA.0.query(&query.memory_limit(LIMIT)), Err(Error::OutOfMemory(LIMIT))));
}

type Group = (Option<String>, i64, Option<i64>, Option<String>);

fn groups() -> (Query, Vec<Group>) {
    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    DATA.1.iter().for_each(|row| groups.entry(nulls_last(&row.many)).or_default().push(row));
    let group = |((_, many), rows): (_, Vec<&Row>)| {
        let sum = rows.iter().filter_map(|row| row.v).reduce(|sum, v| sum + v);
        (many, rows.len() as i64, sum, rows.iter().filter_map(|row| row.few.clone()).max())
    };
    let query = all().group_by("many").metrics([Metric::count(), Metric::sum("v"), Metric::max("few")]);
    (query, groups.into_iter().map(group).collect())
}

#[test]
fn groups_are_folded_and_sorted() {
    let (query, mut expected) = groups();
    assert_eq!(streamed::<Group>(query.clone()), expected);
    assert_eq!(streamed::<Group>(query.clone().limit(700)), expected[..700]);
    expected.sort_by_key(|(_, count, _, few)| (nulls_last(few), -count));
    let query = query.order_by("max_few").order_by_desc("count");
    assert_eq!(streamed::<Group>(query.clone()), expected);
    assert_eq!(DATA.0.query(&query.limit(9).memory_limit(LIMIT)).unwrap().rows::<Group>().unwrap(), expected[..9]);
}

#[test]
fn distinct_values_are_counted() {
    let distinct = |rows: &[&Row]| {
        let many = rows.iter().filter_map(|row| row.many.as_ref()).collect::<BTreeSet<_>>().len();
        let large = rows.iter().filter_map(|row| row.v).filter(|&v| v > 4_000).collect::<BTreeSet<_>>().len();
        (many, large, rows.len())
    };
    let metrics =
        [Metric::count_distinct("many"), Metric::count_distinct("v").filter(col("v").gt(4_000)), Metric::count()];
    let whole = distinct(&Vec::from_iter(&DATA.1));
    assert_eq!(streamed::<(usize,)>(all().metric(metrics[0].clone())), [(whole.0,)]);
    assert_eq!(streamed::<(usize, usize, usize)>(all().metrics(metrics.clone())), [whole]);

    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    DATA.1.iter().for_each(|row| groups.entry(nulls_last(&row.few)).or_default().push(row));
    let counts = groups.into_iter().map(|((_, few), rows)| (few, distinct(&rows)));
    let expected: Vec<_> = counts.map(|(few, (many, large, count))| (few, many, large, count)).collect();
    assert_eq!(streamed::<(Option<String>, usize, usize, usize)>(all().group_by("few").metrics(metrics)), expected);
}

#[test]
fn sketches_survive_the_disk() {
    let query = all().group_by("v").metrics([Metric::approx_distinct("many").named("n"), Metric::quantile("v", 0.5)]);
    let query = query.order_by_desc("n");
    let in_memory: Vec<(Option<i64>, i64, Option<f64>)> = DATA.0.query(&query).unwrap().rows().unwrap();
    assert_eq!(streamed::<(Option<i64>, i64, Option<f64>)>(query), in_memory);
}

#[test]
fn partials_spill_where_they_are_made_and_where_they_are_combined() {
    let (query, expected) = groups();
    let split = SplitQuery::new(table(), query.memory_limit(LIMIT)).unwrap();
    let mut combiner = split.combiner().unwrap();
    for half in DATA.1.chunks(ROWS as usize / 2) {
        for batch in load(half, 1).snapshot().unwrap().partial(&split).unwrap() {
            combiner.add(&batch.unwrap()).unwrap();
        }
    }
    assert!(combiner.has_spilled());
    let batches = combiner.finish_in_batches().unwrap();
    assert_eq!(Vec::from_iter(batches.flat_map(|batch| rows_of::<Group>(&batch.unwrap()).unwrap())), expected);
}

#[test]
fn large_values_that_repeat_are_listed_in_small_batches() {
    let large = |number: u64| Row { many: Some(["a", "b"][number as usize % 2].repeat(40_000)), ..row(number) };
    let rows: Vec<_> = (0..1_000).map(large).collect();
    let scene = load(&rows, 1);
    for query in [all(), all().order_by("ts")] {
        let mut listed: Vec<Row> = Vec::new();
        for batch in scene.snapshot().unwrap().stream(&query.memory_limit(4 << 20)).unwrap() {
            let batch = batch.unwrap();
            assert!(batch.get_array_memory_size() < 1 << 20);
            listed.extend(rows_of(&batch).unwrap());
        }
        assert!(listed == rows);
    }
}
