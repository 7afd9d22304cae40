//! Raw rows and rollups expire apart, by the clock.

use furldb::{Grain, Metric, TableDef, col};

use crate::scene::*;

/// Raw rows for 2 days, hours for 5, days for ever.
fn tiered() -> TableDef {
    t().retention(DAY * 2).rollup(hourly().retention(DAY * 5)).rollup(daily())
}

#[test]
fn the_default_keeps_everything() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 1);
    scene.pass_time_to(at("2300-01-01"));
    scene.compact().unwrap();
    assert_eq!(scene.query(&all()).unwrap().row_count(), events.len());
}

#[test]
fn answers_follow_the_clock_and_not_the_clean_up() {
    let (scene, events) = (Scene::new(tiered()), history(10));
    scene.write(&events);
    scene.pass_time_to(day(10) + MINUTE * 30);
    let check = |scene: &Scene| {
        assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
        assert_eq!(scene.query(&all()).unwrap().row_count(), 2 * 432, "only whole hours expire");
        let by_hour = totals().bucket(Grain::HOUR);
        assert_eq!(scene.query(&by_hour.clone().time_range(day(5)..)).unwrap().row_count(), 5 * 24);
        refused(scene.query(&by_hour), &["its grain (day)", "add the filter ts >= '2024-05-11T00:00:00Z'"]);
        let high = totals().filter(col("v").gt(50));
        refused(scene.query(&high), &[r#"lacks column "v""#, "add the filter ts >= '2024-05-14T00:00:00Z'"]);
        assert_eq!(scene.rows(&high.time_range(day(8)..)), totals_of(&events, |e| e.v > 50 && e.ts >= day(8)));
        refused(scene.query(&totals().time_range(day(1) + HOUR..)), &["grain (day)"]);
    };
    check(&scene);
    scene.compact().unwrap();
    assert_eq!((scene.raw_stats().rows, scene.stats_of("hourly").rows), (2 * 432, 5 * 24 * 3));
    check(&scene.reopen());
}

#[test]
fn explain_warns_of_a_query_that_will_fail() {
    let (scene, _) = Scene::with_history(tiered(), 1);
    assert_eq!(scene.explain(&totals().group_by("k")).unwrap().fails_after_expiry, None);
    let warning = scene.explain(&totals().group_by("x")).unwrap().fails_after_expiry.unwrap();
    assert!(warning.contains("kept for 2d") && warning.contains(r#"lacks column "x""#), "{warning}");
}

#[test]
fn old_rows_reach_what_still_keeps_their_time() {
    let scene = Scene::new(t().retention(DAY).rollup(daily().retention(DAY * 10)));
    let commit = scene.write(&[event(START, "a", 1), event(START - DAY * 5, "a", 2), event(START - DAY * 11, "a", 4)]);
    assert_eq!((commit.rows, commit.too_old), (3, 1));
    for _ in 0..2 {
        assert_eq!(scene.rows(&totals()), ["2 3 2"]);
        assert_eq!(scene.rows(&all().select(["v"])), ["1"]);
        scene.compact().unwrap();
    }
}

#[test]
fn what_was_purged_stays_gone_when_the_clock_or_retention_goes_back() {
    let (scene, events) = Scene::with_history(tiered(), 10);
    scene.t().set_retention(None).unwrap();
    scene.t().set_rollup_retention("hourly", Some(DAY * 100)).unwrap();
    scene.pass_time_to(START);
    let scene = scene.reopen();
    assert_eq!((scene.raw_stats().complete_from, scene.stats_of("hourly").complete_from), (day(8), day(5)));
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    refused(scene.query(&all().metric(Metric::min("v"))), &["lacks the metric min(v)"]);
}

#[test]
fn a_clock_that_wakes_years_ahead_destroys_nothing() {
    let (scene, events) = Scene::with_history(tiered(), 1);
    scene.set_clock(at("2098-01-01"));
    let scene = scene.reopen();
    scene.write(&[event(START, "a", 0)]);
    scene.compact().unwrap();
    assert!(scene.t().stats().unwrap().purge_is_held);

    scene.set_clock(day(1));
    assert!(!scene.t().stats().unwrap().purge_is_held);
    assert_eq!(scene.query(&all()).unwrap().row_count(), events.len() + 1);

    scene.pass_time_to(at("2098-01-01"));
    scene.wait_for_merges().unwrap();
    assert_eq!((scene.raw_stats().rows, scene.stats_of("hourly").rows, scene.stats_of("daily").rows), (0, 0, 3));
}

#[test]
fn a_table_can_bound_the_times_that_it_accepts() {
    let scene = Scene::new(t().accept_past(DAY).accept_future(HOUR));
    let append = |ts| scene.t().append(&batch_of(&[event(ts, "a", 1)]));
    for outside in [START - DAY - MINUTE, START + HOUR + MINUTE] {
        refused(append(outside), &["outside the accepted times, 2024-05-05T00:00:00Z to 2024-05-06T01:00:00Z"]);
    }
    append(START - DAY).and(append(START + HOUR)).unwrap();
    scene.t().set_accepted_times(None, None).unwrap();
    append(at("2098-01-01")).unwrap();
    assert_eq!(scene.rows(&totals()), ["3 3 1"]);
}

#[test]
fn disk_space_comes_back_without_being_asked_for() {
    let scene = Scene::new(t().retention(DAY * 2).rollup(daily()));
    let events: Vec<_> =
        (0..100_000).map(|n| event(START + MINUTE * (n / 100), "a", scatter(n.into()) as i64 >> 8)).collect();
    scene.write(&events);
    let full = scene.disk_bytes();
    for now in [day(1), day(2), day(3), day(3) + HOUR * 2] {
        scene.set_clock(now);
        scene.wait_for_merges().unwrap();
    }
    assert!(scene.disk_bytes() < full / 20, "{} of {full} bytes remain", scene.disk_bytes());
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn a_year_of_hourly_commits_stays_bounded() {
    let scene = Scene::new(t().retention(DAY * 7).rollup(hourly().retention(DAY * 30)).rollup(daily()));
    let (mut events, mut most) = (Vec::new(), [0; 4]);
    for hour in 0..365 * 24 {
        let fresh =
            [0, 1, 2].map(|n| event(START + HOUR * hour + MINUTE * n, "a", scatter((hour * 3 + n).into()) as i64 >> 8));
        scene.set_clock(START + HOUR * (hour + 1));
        scene.write(&fresh);
        events.extend(fresh);
        if hour % 24 == 23 {
            scene.wait_for_merges().unwrap();
            let stats = scene.t().stats().unwrap();
            let segments = stats.sidecars.iter().chain([&stats.raw]).map(|source| source.segments.len() as u64).sum();
            let now = [stats.raw.rows, segments, scene.files().len() as u64, scene.disk_bytes()];
            most = std::array::from_fn(|at| most[at].max(now[at]));
        }
    }
    let [raw_rows, segments, files, bytes] = most;
    // The manifest and its copy each grow by 4 MiB between checkpoints.
    assert!(raw_rows <= 2 * 7 * 24 * 3 && segments <= 50 && files <= 10 && bytes <= 9_000_000, "{most:?}");
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    assert!(scene.stats_of("hourly").rows <= 2 * 30 * 24);
    assert!(scene.reopen().disk_bytes() < 100_000);
}

#[test]
fn a_repeat_that_is_too_old_is_counted_once() {
    let scene = Scene::new(t().retention(DAY).event_key(["k"], HOUR));
    let (old, fresh) = (event(START - DAY * 9, "a", 1), event(START, "b", 1));
    let commit = scene.t().append(&batch_of(&[old.clone(), old, fresh.clone(), fresh])).unwrap();
    assert_eq!((commit.rows, commit.too_old, commit.duplicates), (4, 2, 1));
}
