//! Rollups and metrics that are added to a table with a past.

use furldb::{Grain, Metric, Options, Rollup, Routing, Timestamp, col};

use crate::scene::*;

#[test]
fn a_backfill_shows_its_progress_and_resumes_after_a_restart() {
    let (scene, mut events) = (Scene::new(t()), history(11));
    // One large segment, and enough small ones for a merge of their own.
    scene.write(&events[..4_320]);
    events[4_320..].chunks(54).for_each(|part| _ = scene.write(part));
    scene.t().add_rollup(hourly()).unwrap();
    let check = |scene: &Scene, events: &[Event]| {
        assert_eq!(scene.rows(&totals().routing(Routing::ForceRollups)), totals_of(events, |_| true));
        scene.stats_of("hourly").coverage
    };
    assert_eq!(check(&scene, &events), 0.0);
    assert!(scene.start_job().unwrap().unwrap().commit().unwrap());
    let progress = check(&scene, &events);
    assert!(0.0 < progress && progress < 1.0, "{progress}");
    drop(scene.start_job().unwrap().unwrap());

    let scene = scene.reopen();
    assert_eq!(check(&scene, &events), progress);
    let job = scene.start_job().unwrap().unwrap();
    events.push(event(START, "late", 500));
    scene.write(&events[events.len() - 1..]);
    assert!(job.commit().unwrap());
    assert!(check(&scene, &events) > progress);
    scene.wait_for_merges().unwrap();
    assert_eq!(check(&scene, &events), 1.0);
    assert_eq!(scene.rows_from("hourly", &totals()), totals_of(&events, |_| true));
}

#[test]
fn the_background_fills_a_rollup_unasked() {
    let (scene, events) = (Scene::with(t(), Options::default()), history(2));
    scene.write(&events);
    scene.t().add_rollup(hourly()).unwrap();
    let is_filled = (0..6_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        scene.stats_of("hourly").coverage == 1.0
    });
    assert!(is_filled);
    assert_eq!(scene.rows_from("hourly", &totals()), totals_of(&events, |_| true));
}

#[test]
fn where_raw_rows_have_expired_a_finer_rollup_fills_the_new_one() {
    let (scene, mut events) = Scene::with_history(t().retention(DAY * 2).rollup(hourly()), 10);
    events.push(event(day(1), "late", 500));
    scene.write(&events[events.len() - 1..]);
    scene.t().add_rollup(daily()).unwrap();
    scene.t().drop_rollup("hourly").unwrap();
    assert_eq!(scene.stats_of("daily").complete_from, Timestamp::MIN);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    scene.compact().unwrap();
    assert_eq!(scene.reopen().rows_from("daily", &totals()), totals_of(&events, |_| true));
}

#[test]
fn with_nothing_to_fill_it_a_rollup_knows_where_it_starts() {
    let (scene, events) = Scene::with_history(t().retention(HOUR * 60).rollup(hourly()), 10);
    scene.t().add_rollup(Rollup::new("by_x").by(["x"]).every(Grain::Day).metrics(daily().metrics)).unwrap();
    scene.pass_time_to(day(20));
    scene.compact().unwrap();
    assert_eq!(scene.stats_of("by_x").complete_from, day(8));
    let small = totals().filter(col("x").lt(5));
    refused(scene.query(&small), &["complete only from 2024-05-14T00:00:00Z", "filter ts >= '2024-05-14T00:00:00Z'"]);
    assert_eq!(scene.rows(&small.time_range(day(8)..)), totals_of(&events, |e| e.x < 5.0 && e.ts >= day(8)));
    refused(scene.t().add_rollup(Rollup::new("ever").by(["v"])), &["no grain", "give it one"]);
}

#[test]
fn an_added_metric_has_its_own_start_and_the_others_keep_their_history() {
    let (scene, events) = Scene::with_history(t().retention(DAY * 2).rollup(daily()), 10);
    scene.t().add_metric("daily", Metric::sum("x")).unwrap();
    let both = all().metrics([Metric::sum("v"), Metric::sum("x")]);
    let recent: i64 = events.iter().filter(|event| event.ts >= day(8)).map(|event| event.v).sum();
    let check = |scene: &Scene| {
        assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
        assert_eq!(scene.rows(&both.clone().time_range(day(8)..)), [format!("{recent} {:?}", recent as f64 / 4.0)]);
        refused(scene.query(&both), &["complete only from 2024-05-14T00:00:00Z"]);
    };
    check(&scene);
    scene.pass_time_to(day(30));
    scene.compact().unwrap();
    assert_eq!(scene.raw_stats().rows, 0);
    check(&scene.reopen());
}
