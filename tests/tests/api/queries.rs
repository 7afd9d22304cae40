//! The builder, the forms of a result, snapshots, and what stops a query.

use std::collections::BTreeMap;
use std::time::Duration;

use furldb::arrow::schema::DataType;
use furldb::{Cancel, Direction, Error, Grain, Metric, Query, Rollup, col, rows_of};

use crate::scene::*;

#[test]
fn groups_order_and_limit() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 3);
    let mut sums = BTreeMap::new();
    for event in events.iter().filter(|event| event.k != "b") {
        let start = (0..3).map(day).rfind(|&start| start <= event.ts).unwrap();
        *sums.entry((event.k.clone(), start)).or_insert(0) += event.v;
    }
    let mut expected: Vec<_> = sums.into_iter().map(|((k, start), sum)| (k, start, sum)).collect();
    let query = all().filter(col("k").ne("b")).group_by("k").bucket(Grain::Day).metric(Metric::sum("v").named("total"));
    let rows = |query: &Query| scene.query(query).unwrap().rows::<(String, _, i64)>().unwrap();
    assert_eq!(rows(&query), expected);
    expected.sort_by_key(|row| -row.2);
    assert_eq!(rows(&query.clone().order_by_desc("total").limit(2)), expected[..2]);
    assert_eq!(rows(&query.limit(0)), []);
}

#[test]
fn every_grain_makes_a_rollup() {
    let grains = [
        (Grain::SECOND, "2024-08-15T13:47:21Z"),
        (Grain::Every(MINUTE * 15), "2024-08-15T13:45:00Z"),
        (Grain::Day, "2024-08-15T00:00:00Z"),
        (Grain::Week, "2024-08-12T00:00:00Z"),
        (Grain::Month, "2024-08-01T00:00:00Z"),
        (Grain::Quarter, "2024-07-01T00:00:00Z"),
        (Grain::Year, "2024-01-01T00:00:00Z"),
    ];
    let sums = |name: String| Rollup::new(name).metric(Metric::sum("v"));
    let table = grains.iter().fold(t(), |table, &(grain, _)| table.rollup(sums(grain.to_string()).every(grain)));
    let scene = Scene::new(table.rollup(sums("ever".into())));
    scene.write(&[event(at("2024-08-15 13:47:21.5"), "a", 1), event(at("2024-08-15 13:47:21.9"), "b", 2)]);
    scene.wait_for_merges().unwrap();
    let sum = all().metric(Metric::sum("v"));
    for (grain, start) in grains {
        assert_eq!(scene.rows_from(&grain.to_string(), &sum.clone().bucket(grain)), [format!("{start} 3")]);
    }
    assert_eq!(scene.rows_from("ever", &sum), ["3"]);
}

#[test]
fn a_result_prints_as_a_table_with_its_text_escaped() {
    let scene = Scene::new(t());
    let mut transaction = scene.transaction();
    transaction.insert("t", &event(START, "red\u{1b}[31m", 1_500)).unwrap();
    transaction.insert("t", &serde_json::json!({"ts": "2024-05-06", "v": 2})).unwrap();
    transaction.commit().unwrap();
    let nulls_first = Direction { descending: false, nulls_last: false };
    let answer = scene.query(&all().group_by("k").metric(Metric::sum("v")).order_with("k", nulls_first)).unwrap();
    let expected = ["k              sum_v", "-------------  -----", "NULL               2", r"red\u{1b}[31m   1500"];
    assert_eq!(answer.to_string().lines().collect::<Vec<_>>(), expected);
    let batch = &answer.batches()[0];
    assert_eq!((batch.column(0).data_type(), batch.column(1).data_type()), (&DataType::Utf8, &DataType::Int64));
}

#[test]
fn a_scan_streams_its_rows_from_one_snapshot() {
    let (scene, mut events) = Scene::with_history(t(), 60);
    let mut stream = scene.stream(&all().filter(col("v").ge(10))).unwrap();
    let mut rows: Vec<Event> = rows_of(&stream.next().unwrap().unwrap()).unwrap();
    assert!(stream.reads()[0].rows_read < events.len() as u64 / 2, "the rest is not read yet");

    scene.t().delete(col("k").eq("c")).unwrap();
    scene.write(&history(1));
    scene.compact().unwrap();

    stream.for_each(|batch| rows.extend(rows_of(&batch.unwrap()).unwrap()));
    rows.sort_by_key(|event| (event.ts, event.k.clone()));
    events.retain(|event| event.v >= 10);
    assert!(rows == events);
}

#[test]
fn the_latest_rows_are_found_without_reading_the_rest() {
    let (scene, events) = Scene::with_history(t(), 60);
    let answer = scene.query(&all().order_by_desc("ts").limit(3)).unwrap();
    assert_eq!(answer.rows::<Event>().unwrap(), events[events.len() - 3..]);
    assert!(answer.reads()[0].rows_read < events.len() as u64 / 2, "{}", answer.explain());
}

#[test]
fn a_snapshot_outlasts_commits_merges_and_its_table() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 2);
    let snapshot = scene.snapshot().unwrap();
    scene.write(&history(1));
    scene.compact().unwrap();
    scene.drop_table("t").unwrap();
    assert_eq!(lines(&snapshot.query(&totals()).unwrap()), totals_of(&events, |_| true));
}

#[test]
fn a_query_can_be_cancelled_and_bounded() {
    let (scene, _) = Scene::with_history(t(), 20);
    let cancel = Cancel::default();
    cancel.cancel();
    for query in [totals().group_by("ts"), all(), all().order_by("v")] {
        assert!(matches!(scene.query(&query.clone().cancel_with(&cancel)), Err(Error::Cancelled)));
        assert!(matches!(scene.query(&query.clone().timeout(Duration::ZERO)), Err(Error::TimedOut)));
        assert!(matches!(scene.query(&query.memory_limit(10_000)), Err(Error::OutOfMemory(10_000))));
    }
}

#[test]
fn bad_queries_say_what_is_wrong() {
    let scene = Scene::new(t());
    for (query, words) in [
        (Query::on("tt"), r#"there is no table "tt"; the database has "t""#),
        (all().group_by("K"), r#"no column "K"; it has "ts", "k", "v", "x""#),
        (totals().order_by("v"), r#"the result's columns are ["count", "sum_v", "max_v"]"#),
        (totals().select(["v"]), "not both"),
        (totals().bucket_in(Grain::Day, "CEST"), "not a time zone"),
        (totals().bucket(Grain::Every(Duration::ZERO)), "a time bucket cannot be"),
        (all().metric(Metric::avg("k")), "avg(k) needs numbers"),
        (all().metric(Metric::quantile("v", 99.0)), "from 0 to 1"),
        (all().metric(Metric::approx_distinct("v").precision(30)), "from 4 to 21"),
        (all().filter(col("v").eq("7")), r#"column "v": "7" is not a value of type int64"#),
        (all().filter(col("k").eq(7)), r#"column "k": 7"#),
        (all().filter(col("ts").gt(1_714_953_600)), "from_seconds"),
        (all().filter(col("v").like("7%")), "a pattern cannot match"),
        (all().filter(col("k").matches("(")), "bad pattern"),
        (totals().routing(furldb::Routing::Only("weekly".into())), r#"no rollup or index "weekly""#),
    ] {
        refused(scene.query(&query), &[words]);
    }
}
