//! Deletes reach every rollup and index, or change nothing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};

use furldb::{Cancel, CoveringIndex, Error, Filter, IndexKind, Metric, Routing, SkippingIndex, Value, col};

use crate::scene::*;

#[test]
fn any_filter_reaches_every_source_in_one_commit() {
    let table = t().bloom("v").rollup(hourly()).rollup(daily()).covering_index(CoveringIndex::new("by_v", ["v"]));
    let (scene, mut events) = Scene::with_history(table, 4);
    type Test = fn(&Event) -> bool;
    let deletes: [(Filter, Test); 4] = [
        (col("v").ge(95), |event| event.v >= 95),
        (col("k").eq("b"), |event| event.k == "b"),
        (col("ts").lt(day(1) + MINUTE * 90).and(col("x").gt(3)), |event| {
            event.ts < day(1) + MINUTE * 90 && event.x > 3.0
        }),
        (col("k").eq("absent"), |_| false),
    ];
    for (filter, test) in deletes {
        assert_eq!(
            scene.t().delete(filter).unwrap().deleted,
            events.extract_if(.., |event| test(event)).count() as u64
        );
        let expected = totals_of(&events, |_| true);
        assert_eq!(scene.rows(&totals().routing(Routing::ForbidRollups)), expected);
        ["hourly", "daily", "by_v"]
            .iter()
            .for_each(|name| assert_eq!(scene.rows_from(name, &totals()), expected, "{name}"));
    }
    assert_eq!(scene.reopen().rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn without_raw_rows_a_rollup_loses_whole_groups_or_refuses() {
    let (scene, events) = Scene::with_history(t().retention(DAY * 2).rollup(daily()), 10);
    let way_out = "add the filter ts >= '2024-05-14T00:00:00Z'";
    refused(scene.t().delete(col("v").ge(95)), &[r#"rollup "daily""#, r#"lacks column "v""#, way_out]);
    refused(scene.t().delete(col("ts").lt(day(1) + HOUR)), &[r#"rollup "daily""#, "grain (day)", way_out]);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));

    scene.t().delete(col("v").ge(95).and(col("ts").ge(day(8)))).unwrap();
    scene.t().delete(col("k").eq("b")).unwrap();
    scene.t().delete(col("ts").lt(day(1))).unwrap();
    let remains = |event: &Event| (event.v < 95 || event.ts < day(8)) && event.k != "b" && event.ts >= day(1);
    assert_eq!(scene.rows(&totals()), totals_of(&events, remains));
}

#[test]
fn a_refused_delete_takes_its_whole_transaction_with_it() {
    let (scene, events) = Scene::with_history(t().keep_raw(false).rollup(daily()), 2);
    let mut transaction = scene.transaction();
    transaction.insert("t", &event(START, "new", 1)).unwrap();
    transaction.delete("t", col("k").eq("a")).unwrap();
    transaction.delete("t", col("x").eq(1)).unwrap();
    refused(transaction.commit(), &[r#"lacks column "x""#]);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn a_time_range_is_replaced_in_one_commit() {
    let (scene, mut events) = Scene::with_history(t().rollup(hourly()).rollup(daily()), 3);
    let bad = day(1) + MINUTE * 30..day(2);
    let mut transaction = scene.transaction();
    transaction.insert("t", &event(bad.start, "corrected", 7)).unwrap();
    transaction.delete("t", col("ts").ge(bad.start).and(col("ts").lt(bad.end))).unwrap();
    let commit = transaction.commit().unwrap();
    assert_eq!((commit.rows, commit.deleted), (1, 432 - 9));
    events.retain(|event| !bad.contains(&event.ts));
    events.push(event(bad.start, "corrected", 7));
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn a_merge_under_way_brings_nothing_back() {
    let (scene, events) = (Scene::new(t().rollup(hourly())), history(1));
    events.chunks(27).for_each(|part| _ = scene.write(part));
    let merge = scene.start_job().unwrap().unwrap();
    scene.t().delete(col("v").lt(50)).unwrap();
    merge.commit().unwrap();
    scene.compact().unwrap();
    assert_eq!(scene.rows_from("hourly", &totals()), totals_of(&events, |event| event.v >= 50));
    assert_eq!(scene.rows(&totals().routing(Routing::ForbidRollups)), totals_of(&events, |event| event.v >= 50));
}

#[test]
fn a_small_delete_writes_little() {
    let (scene, _) = Scene::with_history(t().rollup(hourly()), 100);
    let (before, stored) = (scene.stats().unwrap().written_bytes, scene.raw_stats().bytes);
    assert_eq!(scene.t().delete(col("ts").eq(day(50)).and(col("x").ge(0))).unwrap().deleted, 3);
    assert!(scene.stats().unwrap().written_bytes - before < stored / 20);
}

#[test]
fn after_compaction_an_erased_value_is_in_no_file() {
    const ERASED: &str = "~Zq7#Xw9@Lp2!Vm5$";
    let by_day = daily().by(["x"]).metrics([Metric::max("k"), Metric::last("k")]);
    let table = t().index("k", IndexKind::INVERTED).rollup(hourly()).rollup(by_day);
    let is_on_disk = |scene: &Scene| {
        let holds = |bytes: Vec<u8>| bytes.windows(ERASED.len()).any(|window| window == ERASED.as_bytes());
        scene.files().into_iter().any(|file| holds(std::fs::read(file).unwrap()))
    };
    // The small table lives in the manifest, and the large one in files.
    for days in [1, 160] {
        let (scene, events) =
            Scene::with_history(table.clone().covering_index(CoveringIndex::new("by_v", ["v"]).include(["k"])), days);
        scene.write(&[event(START + HOUR * 23 + MINUTE * 59, ERASED, 1)]);
        scene.compact().unwrap();
        assert!(is_on_disk(&scene), "this test can see the value");
        scene.t().delete(col("k").eq(ERASED)).unwrap();
        scene.t().compact().unwrap();
        assert!(!is_on_disk(&scene));
        assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    }
}

#[test]
fn a_callers_function_may_use_the_table_that_it_is_run_for() {
    let (scene, mut events) = Scene::with_history(t().rollup(hourly()), 2);
    let late = event(day(1), "b", 500);
    let table = scene.t();
    let batch = batch_of(std::slice::from_ref(&late));
    let once = Once::new();
    let is_b = move |value: &Value| {
        once.call_once(|| {
            table.append(&batch).and_then(|_| table.delete(col("v").lt(10))).unwrap();
            table.add_rollup(daily()).and_then(|()| table.compact()).unwrap();
        });
        *value == Value::from("b")
    };
    events.push(late);
    events.retain(|event| event.v >= 10);
    let deleted = events.extract_if(.., |event| event.k == "b").count();
    assert_eq!(scene.t().delete(col("k").satisfies(is_b)).unwrap().deleted, deleted as u64);
    for name in ["hourly", "daily"] {
        assert_eq!(scene.rows_from(name, &totals()), totals_of(&events, |_| true));
    }

    let table = scene.t();
    let change = |indexes: &mut Vec<SkippingIndex>| {
        table.add_index("v", IndexKind::INVERTED).unwrap();
        indexes.push(SkippingIndex { column: "x".into(), kind: IndexKind::VALUE_SET });
    };
    table.change_indexes(change).unwrap();
    assert_eq!(table.definition().unwrap().indexes.len(), 2);
    assert!(scene.check().unwrap().is_sound());
}

#[test]
fn a_function_that_never_catches_up_with_its_table_fails_and_changes_nothing() {
    let scene = Scene::new(t());
    scene.write(&[event(START, "a", 1)]);
    let table = scene.t();
    let rewrites = move |_: &Value| {
        table.append(&batch_of(&[event(START, "a", 1)])).and_then(|_| table.compact()).unwrap();
        true
    };
    assert!(matches!(scene.t().delete(col("k").satisfies(rewrites)), Err(Error::Busy(_))));
    assert_eq!(scene.rows(&all().metric(Metric::count())), ["101"]);
}

#[test]
fn a_cancelled_delete_stops_early_and_changes_nothing() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 100);
    let cancel = Cancel::default();
    let calls = Arc::new(AtomicUsize::new(0));
    let mut transaction = scene.transaction();
    transaction.cancel_with(&cancel);
    let counted = calls.clone();
    let cancels = move |_: &Value| {
        counted.fetch_add(1, SeqCst);
        cancel.cancel();
        true
    };
    transaction.delete("t", col("ts").satisfies(cancels)).unwrap();
    assert!(matches!(transaction.try_commit(), Err(Error::Cancelled)));
    assert!(calls.load(SeqCst) < events.len() / 4);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));

    transaction.cancel_with(&Cancel::default());
    assert_eq!(transaction.commit().unwrap().deleted, events.len() as u64);
}
