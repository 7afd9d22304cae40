//! Columns, rollups and tables that come and go.

use furldb::{ColumnDef, ColumnType, IndexKind, Metric, TableDef, col};
use serde_json::json;

use crate::scene::*;

#[test]
fn an_added_column_is_null_in_the_rows_so_far() {
    let (scene, _) = Scene::with_history(t(), 1);
    let mut straddling = scene.transaction();
    straddling.insert("t", &event(START, "a", 1)).unwrap();
    scene.t().add_column(ColumnDef::new("note", ColumnType::String)).unwrap();
    scene.t().add_index("note", IndexKind::BLOOM).unwrap();
    straddling.commit().unwrap();
    let mut transaction = scene.transaction();
    transaction.insert("t", &json!({"ts": "2024-05-06", "note": "new"})).unwrap();
    transaction.commit().unwrap();
    let count = all().metric(Metric::count());
    for _ in 0..2 {
        assert_eq!(scene.rows(&count.clone().group_by("note")), [r#""new" 1"#, "NULL 433"]);
        assert_eq!(scene.rows(&count.clone().filter(col("note").is_null())), ["433"]);
        assert_eq!(scene.rows(&count.clone().filter(col("note").ne("new"))), ["0"]);
        scene.compact().unwrap();
    }
}

#[test]
fn a_column_goes_only_when_nothing_depends_on_it() {
    let (scene, _) = Scene::with_history(t().bloom("x").rollup(hourly()), 1);
    let table = scene.t();
    for (column, user) in
        [("ts", "the time of each row"), ("k", "the sort order"), ("v", r#"rollup "hourly""#), ("x", "index")]
    {
        refused(table.drop_column(column), &[column, user]);
    }
    let before = scene.raw_stats().bytes;
    table.drop_indexes("x").and_then(|()| table.drop_column("x")).unwrap();
    refused(scene.query(&all().select(["x"])), &[r#"no column "x""#]);
    scene.compact().unwrap();
    assert!(scene.raw_stats().bytes < before);
}

#[test]
fn a_column_name_used_again_starts_empty() {
    let (scene, _) = Scene::with_history(t(), 1);
    scene.t().drop_column("x").unwrap();
    scene.t().add_column(ColumnDef::new("x", ColumnType::String)).unwrap();
    assert_eq!(scene.reopen().rows(&all().group_by("x").metric(Metric::count())), ["NULL 432"]);
}

#[test]
fn a_rollup_name_used_again_reads_none_of_the_old_rows() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 2);
    scene.t().drop_rollup("hourly").unwrap();
    refused(scene.t().drop_rollup("hourly"), &[r#"no rollup "hourly""#]);
    scene.t().add_rollup(hourly().filter(col("v").lt(10))).unwrap();
    assert_eq!(scene.stats_of("hourly").rows, 0);
    scene.wait_for_merges().unwrap();
    assert_eq!(scene.rows_from("hourly", &totals().filter(col("v").lt(10))), totals_of(&events, |event| event.v < 10));
}

#[test]
fn a_table_name_used_again_is_another_table() {
    let (scene, _) = Scene::with_history(t().rollup(hourly()), 1);
    scene.declare(TableDef::new("second", "ts")).unwrap();
    let (old, mut unfinished) = (scene.t(), scene.transaction());
    unfinished.insert("t", &event(START, "a", 1)).unwrap();
    let mut erasure = scene.transaction();
    erasure.delete("t", col("k").eq("a")).unwrap();
    scene.drop_table("t").unwrap();
    scene.declare(t().rollup(hourly())).unwrap();
    refused(unfinished.commit(), &["dropped"]);
    refused(old.stats(), &["dropped"]);
    refused(old.append(&batch_of(&history(1))), &["dropped"]);
    scene.write(&[event(START, "a", 5)]);
    refused(old.delete(col("k").eq("a")), &["dropped"]);
    refused(erasure.commit(), &["dropped"]);
    drop(old);
    let scene = scene.reopen();
    assert_eq!(scene.rows(&totals()), ["1 5 5"]);
    assert_eq!(scene.tables().unwrap().iter().map(|table| &*table.name).collect::<Vec<_>>(), ["second", "t"]);
}
