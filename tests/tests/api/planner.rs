//! Which source serves what, and how the planner explains that.

use furldb::{Check, Grain, Metric, Query, Rollup, Routing, Timestamp, col};

use crate::scene::*;

#[test]
fn days_serve_the_middle_hours_come_next_and_raw_rows_take_the_ends() {
    // Enough keys for hours to be worth a second source.
    let nth = |n: u32| event(START + MINUTE * (n / 10), &format!("key {}", n % 10), scatter(n.into()) as i64 % 100);
    let (scene, events) = (Scene::new(t().rollup(hourly()).rollup(daily())), (0..72_000).map(nth).collect::<Vec<_>>());
    scene.write(&events);
    let range = at("2024-05-06 01:30")..at("2024-05-10 22:15");
    let answer = scene.query(&totals().time_range(range.clone())).unwrap();
    assert_eq!(lines(&answer), totals_of(&events, |event| range.contains(&event.ts)));
    assert_eq!(
        answer.explain().to_string().lines().take(3).collect::<Vec<_>>(),
        [
            r#"read rollup "daily" from 2024-05-07T00:00:00Z to 2024-05-10T00:00:00Z"#,
            r#"read rollup "hourly" from 2024-05-06T02:00:00Z to 2024-05-07T00:00:00Z, from 2024-05-10T00:00:00Z to 2024-05-10T22:00:00Z"#,
            r#"read raw rows of "t" from 2024-05-06T01:30:00Z to 2024-05-06T02:00:00Z, from 2024-05-10T22:00:00Z to 2024-05-10T22:15:00Z"#,
        ]
    );
    let matched: Vec<_> = answer.reads().iter().map(|reads| (reads.source.as_deref(), reads.rows_matched)).collect();
    assert_eq!(matched, [(None, 45 * 10), (Some("daily"), 3 * 10), (Some("hourly"), 44 * 10)]);
    let raw = &answer.reads()[0];
    assert!(raw.rows_read + raw.rows_skipped == 72_000 && raw.blocks_skipped > raw.blocks_read, "{raw}");
}

#[test]
fn fresh_rows_stand_in_until_they_are_rolled_up() {
    let (scene, mut events) = Scene::with_history(t().rollup(daily()), 30);
    events.push(event(START, "late", 1_000));
    scene.write(&events[events.len() - 1..]);
    let answer = scene.query(&totals()).unwrap();
    assert_eq!(lines(&answer), totals_of(&events, |_| true));
    assert_eq!((answer.explain().steps[0].stand_ins, answer.reads()[0].rows_read), (1, 1));
    scene.wait_for_merges().unwrap();
    assert_eq!(scene.rows_from("daily", &totals()), totals_of(&events, |_| true));
}

#[test]
fn each_check_gives_a_reason_and_a_remedy() {
    let (scene, _) = Scene::with_history(t().rollup(daily().filter(col("v").ge(10)).retention(DAY * 5)), 10);
    let usable = || totals().filter(col("v").ge(10));
    let expect = |query: Query, check, reason: &str, remedy: &str| {
        let explanation = scene.explain(&query).unwrap();
        println!("{explanation}");
        let unused = &explanation.unused[0];
        assert_eq!((unused.check, &*unused.reason, &*unused.remedy), (check, reason, remedy));
    };
    expect(
        usable().routing(Routing::ForbidRollups),
        Check::Allowed,
        "the query forbids it",
        "leave the routing to the planner",
    );
    expect(all(), Check::Aggregate, "the query lists rows, and it holds only groups", "ask for groups or metrics");
    expect(totals(), Check::RowFilter, "it holds only rows where v >= 10", "add v >= 10 to the query's filter");
    expect(usable().group_by("x"), Check::Columns, r#"it lacks column "x""#, r#"make "x" a dimension"#);
    let too_coarse = "its grain (day) does not fit inside the query's buckets of hour";
    expect(
        usable().bucket(Grain::HOUR),
        Check::Grain,
        too_coarse,
        "give it a finer grain, or the query coarser buckets",
    );
    expect(usable().metric(Metric::min("v")), Check::Metrics, "it lacks the metric min(v)", "add that metric");
    let incomplete = "it is complete only from 2024-05-11T00:00:00Z";
    expect(usable().time_range(..day(2)), Check::Complete, incomplete, "ask for times from 2024-05-11T00:00:00Z");
    let no_bucket = "the time range holds no whole bucket of its grain (day)";
    expect(usable().time_range(day(7)..day(7) + HOUR), Check::Range, no_bucket, "widen the range to whole buckets");
    assert_eq!(scene.sources(&usable().routing(Routing::ForceRollups)), ["daily", "t"]);
}

#[test]
fn a_filtered_rollup_serves_only_filters_that_imply_its_own() {
    let (scene, events) = Scene::with_history(t().rollup(daily().filter(col("k").is_in(["a", "b"]))), 5);
    assert_eq!(
        scene.rows_from("daily", &totals().filter(col("k").eq("a"))),
        totals_of(&events, |event| event.k == "a")
    );
    let wider = totals().filter(col("k").ne("b")).routing(Routing::ForceRollups);
    assert_eq!(scene.sources(&wider), ["t"]);
    assert_eq!(scene.rows(&wider), totals_of(&events, |event| event.k != "b"));
}

#[test]
fn a_sorted_lookup_beats_a_rollup_unless_that_is_forced() {
    let nth = |n: u32| event(START + MINUTE * n, &format!("key {}", scatter(n.into()) % 5_000), n.into());
    let (scene, events) = (Scene::new(t().rollup(hourly().by(["v", "k"]))), (0..70_000).map(nth).collect::<Vec<_>>());
    scene.write(&events);
    let lookup = totals().filter(col("k").eq("key 7"));
    assert_eq!(scene.explain(&lookup).unwrap().unused[0].check, Check::Cost);
    for (routing, source) in [(Routing::Cheapest, "t"), (Routing::ForceRollups, "hourly")] {
        let query = lookup.clone().routing(routing);
        assert_eq!(scene.sources(&query), [source]);
        assert_eq!(scene.rows(&query), totals_of(&events, |event| event.k == "key 7"));
    }
}

#[test]
fn the_caller_can_name_or_forbid_rollups() {
    let (scene, _) = Scene::with_history(t().rollup(hourly()).rollup(daily()), 5);
    assert_eq!(scene.sources(&totals()), ["daily"]);
    assert_eq!(scene.explain(&totals()).unwrap().unused[0].check, Check::Cost);
    assert_eq!(scene.sources(&totals().routing(Routing::Only("hourly".into()))), ["hourly"]);
    assert_eq!(scene.sources(&totals().routing(Routing::ForbidRollups)), ["t"]);
}

#[test]
fn a_dashboard_widens_its_range_and_is_told_how_far() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()).rollup(daily()), 5);
    let ragged = totals().time_range(at("2024-05-06 09:31")..at("2024-05-08 17:02")).widen_to_buckets();
    let (answer, hours) = (scene.answer_from("hourly", &ragged), at("2024-05-06 09:00")..at("2024-05-08 18:00"));
    assert_eq!(lines(&answer), totals_of(&events, |event| hours.contains(&event.ts)));
    assert_eq!(answer.time_range(), hours);
    assert_eq!(scene.answer_from("daily", &ragged.bucket(Grain::Day)).time_range(), day(0)..day(3));
    let open_ended = totals().time_range(at("2024-05-06 09:31")..).widen_to_buckets();
    assert_eq!(scene.query(&open_ended).unwrap().time_range(), hours.start..Timestamp::MAX);
}

#[test]
fn utc_hours_serve_new_york_days_and_a_zoned_rollup_serves_its_own() {
    let india = Rollup::new("india").every(Grain::Day).in_zone("Asia/Kolkata").metric(Metric::count());
    let scene = Scene::new(t().rollup(hourly()).rollup(india));
    let start = at("2024-03-09T00:00:00-05:00");
    scene.write(&(0..71 * 6).map(|n| event(start + MINUTE * 10 * n, "a", 1)).collect::<Vec<_>>());
    scene.wait_for_merges().unwrap();
    let days_in = |zone| all().bucket_in(Grain::Day, zone).metric(Metric::count());
    assert_eq!(
        scene.rows_from("hourly", &days_in("America/New_York")),
        ["2024-03-09T05:00:00Z 144", "2024-03-10T05:00:00Z 138", "2024-03-11T04:00:00Z 144"]
    );
    let indian =
        ["2024-03-08T18:30:00Z 81", "2024-03-09T18:30:00Z 144", "2024-03-10T18:30:00Z 144", "2024-03-11T18:30:00Z 57"];
    assert_eq!(scene.rows_from("india", &days_in("Asia/Kolkata")), indian);
    assert_eq!(scene.rows(&days_in("Asia/Kolkata").routing(Routing::Only("hourly".into()))), indian);
}
