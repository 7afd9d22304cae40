//! Each kind of filter against a plain test of the same rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use furldb::{Filter, IndexKind, Metric, Routing, Value, col, limits};

use crate::scene::*;

const WORDS: [&str; 8] = ["", "apple", "Apple", "apply", "a%b", "a_b", "Ærø", "pineapple\npie"];

#[test]
fn every_filter_agrees_with_a_plain_test_under_every_index() {
    let nth =
        |n: u64| event(START + MINUTE * n as u32, WORDS[scatter(n) as usize % 8], scatter(n + 1) as i64 % 100 - 50);
    let events: Vec<_> = (0..3_000).map(nth).collect();
    let is_odd = |value: &Value| matches!(value, Value::Int64(v) if v % 2 != 0);
    type Test = fn(&Event) -> bool;
    let filters: [(Filter, Test); 17] = [
        (col("k").eq("apple"), |e| e.k == "apple"),
        (col("k").ne(""), |e| !e.k.is_empty()),
        (col("v").is_in([3, -3, 1_000]), |e| e.v.abs() == 3),
        (col("k").not_in(["apple", "pear"]), |e| e.k != "apple"),
        (col("v").gt(7.5), |e| e.v >= 8),
        (col("x").le(-2), |e| e.x <= -2.0),
        (col("k").between("a", "apple"), |e| ("a"..="apple").contains(&&*e.k)),
        (col("k").starts_with("appl"), |e| e.k.starts_with("appl")),
        (col("k").like("appl_"), |e| e.k == "apple" || e.k == "apply"),
        (col("k").like("%apple%"), |e| e.k.contains("apple")),
        (col("k").like(r"a\%b"), |e| e.k == "a%b"),
        (col("k").ilike("æ_Ø"), |e| e.k == "Ærø"),
        (col("k").matches("^[aA]pp.e$"), |e| e.k.eq_ignore_ascii_case("apple")),
        (col("v").satisfies(is_odd), |e| e.v % 2 != 0),
        (col("k").eq("apple").or(col("v").lt(0).and(!col("k").like("a%"))), |e| {
            e.k == "apple" || (e.v < 0 && !e.k.starts_with('a'))
        }),
        (col("x").gt(f64::INFINITY), |_| false),
        (col("k").ge("apply"), |e| *e.k >= *"apply"),
    ];
    for kind in [IndexKind::MIN_MAX, IndexKind::VALUE_SET, IndexKind::BLOOM, IndexKind::INVERTED] {
        let scene = Scene::new(t().index("k", kind).index("v", kind).index("x", kind).rollup(hourly()));
        scene.write(&events);
        // A row of nulls passes none of these filters, and none of their negations.
        let mut transaction = scene.transaction();
        transaction.insert("t", &serde_json::json!({"ts": "2024-05-06"})).unwrap();
        transaction.commit().unwrap();
        scene.compact().unwrap();
        assert_eq!(scene.rows(&totals().filter(col("k").is_null())), ["1 NULL NULL"]);
        assert_eq!(scene.rows(&totals().filter(col("v").is_not_null())), totals_of(&events, |_| true));
        for (filter, test) in &filters {
            for routing in [Routing::ForceRollups, Routing::ForbidRollups] {
                let query = totals().routing(routing);
                assert_eq!(
                    scene.rows(&query.clone().filter(filter.clone())),
                    totals_of(&events, test),
                    "{kind} {filter}"
                );
                assert_eq!(
                    scene.rows(&query.filter(!filter.clone())),
                    totals_of(&events, |e| !test(e)),
                    "{kind} NOT {filter}"
                );
            }
        }
    }
}

#[test]
fn an_in_list_can_have_100_000_values() {
    let nth = |n: u64| event(START + MINUTE * n as u32, &format!("user-{}", n * 70), n as i64 * 70);
    let (scene, events) = (Scene::new(t().bloom("k").bloom("v")), (0..6_000).map(nth).collect::<Vec<_>>());
    scene.write(&events);
    let wanted = || (0..100_000).map(|n| n * 3);
    let is_wanted = |event: &Event| event.v % 3 == 0 && event.v < 300_000;
    for filter in [col("v").is_in(wanted()), col("k").is_in(wanted().map(|n| format!("user-{n}")))] {
        assert_eq!(scene.rows(&totals().filter(filter.clone())), totals_of(&events, is_wanted));
        assert_eq!(scene.rows(&totals().filter(!filter)), totals_of(&events, |event| !is_wanted(event)));
    }
}

#[test]
fn depth_is_limited_and_length_is_not() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 1);
    let nested = |depth: usize| {
        (0..depth).fold(col("v").lt(50), |inner, level| match level % 2 {
            0 => inner.and(col("x").ge(0)),
            _ => inner.or(col("k").eq("absent")),
        })
    };
    assert_eq!(scene.rows(&totals().filter(nested(limits::FILTER_DEPTH))), totals_of(&events, |event| event.v < 50));
    for depth in [limits::FILTER_DEPTH + 1, 100_000] {
        refused(scene.query(&totals().filter(nested(depth))), &["more than 64 levels"]);
        refused(scene.t().delete(nested(depth)), &["more than 64 levels"]);
    }
    let chain = (0..20_000).map(|n| col("v").eq(n * 2)).reduce(Filter::or).unwrap();
    assert_eq!(scene.rows(&totals().filter(chain)), totals_of(&events, |event| event.v % 2 == 0));
}

#[test]
fn a_callers_predicate_runs_once_for_each_distinct_string() {
    let (scene, _) = Scene::with_history(t(), 5);
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let is_b = col("k").satisfies(move |value| {
        counter.fetch_add(1, SeqCst);
        *value == "b".into()
    });
    assert_eq!(scene.rows(&all().filter(is_b).metric(Metric::count())), ["720"]);
    assert_eq!(calls.load(SeqCst), 3);
}
