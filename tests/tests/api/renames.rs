//! New names for tables, columns and rollups, and the defaults of columns.

use furldb::{ColumnDefault, ColumnType, Metric, Query, Routing, TableDef, Timestamp, col};
use serde_json::json;

use crate::scene::*;

#[test]
fn rows_and_rollups_follow_new_names() {
    let scene = Scene::new(t().rollup(hourly()));
    scene.write(&[event(START, "a", 1), event(START, "a", 2), event(START, "b", 4)]);
    scene.wait_for_merges().unwrap();
    {
        let table = scene.t().rename("events").unwrap();
        table.rename_column("v", "amount").unwrap();
        table.rename_column("k", "v").unwrap();
        table.rename_rollup("hourly", "by_hour").unwrap();
        refused(table.rename_column("v", "amount"), &["amount"]);
    }
    let scene = scene.reopen();
    refused(scene.table("t"), &["\"t\""]);
    let sum = Query::on("events").filter(col("v").eq("a")).metric(Metric::sum("amount"));
    for routing in [Routing::ForceRollups, Routing::ForbidRollups] {
        assert_eq!(scene.rows(&sum.clone().routing(routing)), ["3"]);
    }
}

#[test]
fn a_default_fills_a_column_that_is_left_out_and_not_one_that_is_null() {
    let table = TableDef::new("t", "ts")
        .column("v", ColumnType::Int64)
        .column("day", ColumnType::Date)
        .column("id", ColumnType::Uuid)
        .default_for("ts", ColumnDefault::Now)
        .default_for("v", ColumnDefault::Value(7.into()))
        .default_for("day", ColumnDefault::Now)
        .default_for("id", ColumnDefault::RandomUuid);
    let scene = Scene::new(table).reopen();
    scene.set_clock(START + HOUR);
    let mut transaction = scene.transaction();
    transaction.insert("t", &json!({})).unwrap();
    transaction.insert("t", &json!({"v": null, "day": "1999-12-31"})).unwrap();
    refused(transaction.insert("t", &json!({"id": "no uuid"})), &["column \"id\""]);
    transaction.commit().unwrap();
    let rows: Vec<(Timestamp, Option<i64>, String)> =
        scene.query(&all().select(["ts", "v", "day"]).order_by("day")).unwrap().rows().unwrap();
    assert_eq!(rows, [(START + HOUR, None, "1999-12-31".into()), (START + HOUR, Some(7), "2024-05-06".into())]);
    assert_eq!(scene.rows(&all().metric(Metric::count_distinct("id"))), ["2"]);
}
