//! Tables that keep only their rollups.

use furldb::{Grain, Metric, Rollup, col};

use crate::scene::*;

#[test]
fn it_answers_and_refuses_alike_before_and_after_merges() {
    let (scene, events) = (Scene::new(t().keep_raw(false).rollup(hourly())), history(3));
    let unanswerable = [
        (totals().filter(col("v").gt(5)), r#"lacks column "v""#),
        (all().metric(Metric::min("v")), "lacks the metric min(v)"),
        (totals().bucket(Grain::MINUTE), "grain (hour)"),
    ];
    let check = |scene: &Scene, events: &[Event]| {
        assert_eq!(scene.rows(&totals().filter(col("k").eq("a"))), totals_of(events, |event| event.k == "a"));
        assert_eq!(scene.query(&all()).unwrap().row_count(), 0);
        unanswerable.iter().for_each(|(query, words)| refused(scene.query(query), &["keeps no raw rows", words]));
    };
    let cuts_an_hour =
        |scene: &Scene| scene.query(&totals().time_range(START + MINUTE * 30..)).unwrap_err().to_string();
    check(&scene, &[]);
    scene.write(&events);
    check(&scene, &events);
    let before = cuts_an_hour(&scene);
    scene.wait_for_merges().unwrap();
    assert_eq!((scene.raw_stats().bytes, scene.stats_of("hourly").rows), (0, 3 * 24 * 3));
    assert!(before.contains("grain (hour)") && before == cuts_an_hour(&scene), "{before}");
    check(&scene.reopen(), &events);
}

#[test]
fn it_needs_a_rollup_to_hold_its_rows() {
    let scene = Scene::new(t().keep_raw(false));
    refused(scene.t().append(&batch_of(&history(1))), &["add a rollup first"]);
    scene.t().add_rollup(hourly()).unwrap();
    scene.write(&history(1));
    refused(scene.t().drop_rollup("hourly"), &["drop the table instead"]);
    scene.compact().unwrap();
    refused(scene.t().drop_rollup("hourly"), &["drop the table instead"]);
    assert_eq!(scene.rows(&totals()), totals_of(&history(1), |_| true));
}

#[test]
fn a_coarser_rollup_can_take_over() {
    let (scene, mut events) = Scene::with_history(t().keep_raw(false).rollup(hourly()), 3);
    events.push(event(START, "late", 500));
    scene.write(&events[events.len() - 1..]);
    scene.t().add_rollup(daily()).unwrap();
    scene.t().drop_rollup("hourly").unwrap();
    for _ in 0..2 {
        assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
        scene.compact().unwrap();
    }
}

#[test]
fn a_rollup_that_nothing_can_fill_starts_after_the_rows_so_far() {
    let (scene, events) = Scene::with_history(t().keep_raw(false).rollup(hourly()), 3);
    scene.t().add_rollup(Rollup::new("lows").every(Grain::Day).metric(Metric::min("v"))).unwrap();
    assert_eq!(scene.stats_of("lows").complete_from, day(3));
    refused(scene.query(&all().metric(Metric::min("v"))), &["complete only from 2024-05-09T00:00:00Z"]);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}
