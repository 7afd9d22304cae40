//! Clocks that stop, leap and come back, and rows that a wrong one has dated.

use furldb::{Grain, Metric, Rollup, Timestamp, col};

use crate::scene::*;

fn listed(scene: &Scene) -> usize {
    scene.query(&all()).unwrap().row_count()
}

#[test]
fn a_daily_job_with_half_a_day_of_retention_stays_bounded() {
    let mut scene = Scene::new(t().retention(HOUR * 12).rollup(daily().retention(DAY * 10)));
    for run in 1..=60 {
        scene.set_clock(day(run));
        scene = scene.reopen();
        scene.write(&[event(day(run), "a", 1)]);
        scene.wait_for_merges().unwrap();
        assert!(scene.raw_stats().rows <= 2 && scene.stats_of("daily").rows <= 2 * 10 + 6, "run {run}");
    }
}

#[test]
fn a_leap_costs_a_rollup_nothing_until_its_own_retention_has_passed() {
    let (scene, events) = Scene::with_history(t().retention(DAY).rollup(daily().retention(DAY * 30)), 3);
    for hours in (0..72).step_by(6) {
        scene.set_clock(at("2040-01-01") + HOUR * hours);
        scene.compact().unwrap();
    }
    assert_eq!(scene.raw_stats().rows, 0);
    scene.set_clock(day(6));
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    scene.write(&[event(day(6), "a", 1)]);
    assert_eq!(listed(&scene), 1);
}

#[test]
fn after_purging_rows_of_a_wrong_clock_new_rows_are_refused_with_the_way_out() {
    let (scene, events) = Scene::with_history(t().retention(DAY).rollup(daily()), 3);
    scene.pass_time_to(at("2040-01-01"));
    scene.write(&[event(at("2040-01-01"), "a", 7)]);
    scene.pass_time_to(at("2040-01-05"));
    scene.compact().unwrap();
    scene.set_clock(day(3) + HOUR);
    let fresh = [event(day(3) + HOUR, "a", 1)];
    refused(scene.t().append(&batch_of(&fresh)), &["a later clock", "time >= '2024-05-09T01:00:00Z'"]);

    scene.t().delete(col("ts").ge("2024-05-09T01:00:00Z")).unwrap();
    let scene = scene.reopen();
    assert_eq!(scene.write(&fresh).stored(), 1);
    assert_eq!(listed(&scene), 1);
    assert_eq!(scene.rows(&totals()), totals_of(&[events, fresh.into()].concat(), |_| true));
}

#[test]
fn raw_rows_go_soon_after_their_retention_however_long_the_buckets_are() {
    let yearly = Rollup::new("yearly").every(Grain::Year).metric(Metric::count());
    let scene = Scene::new(t().retention(DAY * 7).rollup(yearly));
    for hour in (0..24 * 20).step_by(3) {
        let now = START + HOUR * hour;
        scene.set_clock(now);
        scene.write(&[event(now, "a", 1)]);
        scene.wait_for_merges().unwrap();
        let oldest = scene.raw_stats().segments.iter().map(|segment| *segment.times.start()).min().unwrap();
        assert!(oldest >= now - DAY * 7 - DAY * 7 / 10, "{oldest} at {now}");
    }
    assert_eq!(scene.rows(&all().metric(Metric::count())), ["160"]);
    let last_days = all().time_range(day(18)..).metric(Metric::count());
    let warning = scene.explain(&last_days).unwrap().fails_after_expiry.unwrap();
    assert!(warning.contains("start to go at 2024-05-31T00:00:00Z") && warning.contains("whole buckets"), "{warning}");
    let by_day = all().bucket(Grain::Day).metric(Metric::count());
    refused(scene.query(&by_day), &["add the filter ts >= '2024-05-19T00:00:00Z'"]);
}

#[test]
fn a_row_dated_far_ahead_costs_a_later_metric_only_its_own_bucket() {
    for filter in [col("k").eq("broken"), col("ts").ge("2090-01-01"), col("ts").eq("2098-01-01T10:00:00Z")] {
        let scene = Scene::new(t().keep_raw(false).rollup(daily()));
        scene.write(&[event(START, "a", 1), event(at("2098-01-01T10:00:00Z"), "broken", 2)]);
        scene.compact().unwrap();
        scene.t().add_metric("daily", Metric::min("v")).unwrap();
        let scene = scene.reopen();
        scene.write(&[event(day(1), "a", 5)]);
        let lowest = |end: Timestamp| all().time_range(day(1)..end).metric(Metric::min("v"));
        assert_eq!(scene.rows(&lowest(day(2))), ["5"]);
        refused(scene.query(&lowest(Timestamp::MAX)), &["add the filter ts < '2098-01-01T00:00:00Z'"]);

        scene.t().delete(filter).unwrap();
        assert_eq!(scene.rows(&lowest(Timestamp::MAX)), ["5"]);
    }
}

#[test]
fn wrong_readings_in_a_row_cost_no_row() {
    let (scene, events) = Scene::with_history(t().retention(DAY * 7).rollup(daily().retention(DAY * 365)), 3);
    for wrong in ["2036-02-07", "2038-01-19", "2106-02-07"] {
        scene.set_clock(at(wrong));
        scene.compact().unwrap();
    }
    scene.set_clock(day(3));
    assert_eq!(listed(&scene), events.len());
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn a_table_made_under_a_wrong_clock_is_guarded_against_the_next_leap() {
    for wrong in ["2031-01-01", "2040-01-01"] {
        let scene = Scene::new(furldb::TableDef::new("other", "ts"));
        scene.set_clock(at("2040-01-01"));
        scene.evolve(t().retention(DAY * 7)).unwrap();
        for days in 0..3 {
            scene.set_clock(day(days));
            scene.write(&[event(day(days), "a", 1)]);
        }
        scene.set_clock(at(wrong));
        let scene = scene.reopen();
        scene.compact().unwrap();
        scene.set_clock(day(3));
        assert_eq!(listed(&scene), 3);
    }
}

#[test]
fn after_the_way_out_the_same_transaction_goes_on_and_its_rows_can_be_deleted() {
    let monthly = Rollup::new("monthly").by(["k"]).every(Grain::Month).metrics(daily().metrics);
    let (scene, mut events) = Scene::with_history(t().retention(DAY).rollup(monthly), 3);
    scene.pass_time_to(at("2040-01-01"));
    scene.write(&[event(at("2040-01-01"), "a", 7)]);
    scene.pass_time_to(at("2040-01-05"));
    scene.compact().unwrap();
    let now = day(3) + HOUR;
    scene.set_clock(now);
    let mut transaction = scene.transaction();
    refused(transaction.insert("t", &event(now, "a", 1000)), &["a later clock"]);
    scene.t().delete(col("ts").ge(now)).unwrap();
    events.push(event(now, "a", 1001));
    transaction.append("t", &batch_of(&[event(now, "a", 1000), event(now, "a", 1001)])).unwrap();
    transaction.commit().unwrap();
    scene.wait_for_merges().unwrap();
    scene.t().delete(col("v").eq(1000).and(col("ts").ge(now))).unwrap();
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    assert!(scene.check().unwrap().is_sound());
}

#[test]
fn many_rows_dated_ahead_leave_the_present_to_a_later_metric() {
    let scattered = (0..20).map(|at| vec![event(day(400 + 1000 * at), "broken", 1)]).collect();
    let together = [START + MINUTE, at("2028-01-01"), at("2098-01-01")].map(|time| event(time, "broken", 1));
    for commits in [scattered, vec![together.to_vec()]] {
        let scene = Scene::new(t().keep_raw(false).rollup(daily()));
        scene.write(&[event(START, "a", 1)]);
        commits.iter().for_each(|events| _ = scene.write(events));
        scene.set_clock(START + HOUR);
        scene.compact().unwrap();
        scene.t().add_metric("daily", Metric::min("v")).unwrap();
        scene.write(&[event(day(1), "a", 5)]);
        assert_eq!(scene.rows(&all().time_range(day(1)..day(2)).metric(Metric::min("v"))), ["5"]);
    }
}

#[test]
fn a_brief_step_of_any_size_costs_no_row() {
    let wild = ["2036-02-07", "2038-01-19", "2044-01-01", "2080-01-06", "2106-02-07", "2262-04-11"].map(at);
    let runs = [vec![day(8)], vec![day(13), day(13) + HOUR * 4], vec![day(13), wild[0]], wild.into()];
    for (readings, restarts) in runs.iter().flat_map(|run| [(run, false), (run, true)]) {
        let (mut scene, events) = Scene::with_history(t().retention(DAY * 7).rollup(daily().retention(DAY * 8)), 7);
        for &wrong in readings {
            scene.set_clock(wrong);
            if restarts {
                scene = scene.reopen();
            }
            scene.compact().unwrap();
        }
        scene.set_clock(day(7));
        assert_eq!(listed(&scene), events.len(), "{readings:?}");
        assert_eq!(scene.rows_from("daily", &totals()), totals_of(&events, |_| true));
    }
}

#[test]
fn a_step_that_lasts_is_purged_by_within_the_slack() {
    let (mut scene, _) = Scene::with_history(t().retention(DAY * 7).rollup(daily()), 7);
    for now in [day(13), day(13) + HOUR * 5] {
        scene.set_clock(now);
        scene = scene.reopen();
        scene.wait_for_merges().unwrap();
    }
    assert_eq!(scene.raw_stats().rows, 432);
}

#[test]
fn a_job_that_runs_each_quarter_stays_bounded() {
    let mut scene = Scene::new(t().retention(DAY * 7));
    for run in 1..=20 {
        scene.set_clock(day(91 * run));
        scene = scene.reopen();
        scene.write(&[event(day(91 * run), "a", 1)]);
        scene.wait_for_merges().unwrap();
        assert!(scene.raw_stats().rows <= 6, "run {run}");
    }
}

#[test]
fn a_row_that_only_a_doubted_clock_has_expired_is_stored_once_and_said_to_be() {
    for wrong in [day(9), at("2040-01-01")] {
        let scene = Scene::new(t().retention(DAY * 7).event_key(["k"], HOUR));
        scene.set_clock(wrong);
        let commit = scene.write(&[event(START, "a", 1), event(START, "a", 1), event(START - DAY * 30, "b", 1)]);
        assert_eq!((commit.stored(), commit.duplicates, commit.too_old), (1, 1, 1));
        assert!(commit.omissions().iter().any(|line| line.contains("unless the clock is set back")));
        scene.compact().unwrap();
        scene.set_clock(START + HOUR);
        assert_eq!(listed(&scene), 1);
    }
}

/// The clock is set to 2040 and runs there for two days, with a row at its start. Returns the right time after that.
fn run_two_days_in_2040(scene: &Scene, from: Timestamp) -> Timestamp {
    scene.set_clock(at("2040-01-01"));
    scene.write(&[event(at("2040-01-01"), "a", 7)]);
    for hours in 0..=48 {
        scene.set_clock(at("2040-01-01") + HOUR * hours);
        scene.wait_for_merges().unwrap();
    }
    scene.set_clock(from + DAY * 2);
    from + DAY * 2
}

#[test]
fn the_way_out_names_a_rollup_that_stands_in_it() {
    let ever = Rollup::new("ever").metrics(daily().metrics);
    let (scene, mut events) = Scene::with_history(t().retention(DAY).rollup(daily()).rollup(ever.clone()), 1);
    let now = run_two_days_in_2040(&scene, day(1));
    events.push(event(now, "a", 1));
    let fresh = &events[events.len() - 1..];
    let words = ["time >= '2024-05-09T00:00:00Z'", r#"rollup "ever" cannot tell"#, "dropped first", "new table"];
    refused(scene.t().append(&batch_of(fresh)), &words);

    scene.t().drop_rollup("ever").unwrap();
    scene.t().delete(col("ts").ge(now)).unwrap();
    scene.t().add_rollup(ever).unwrap();
    scene.write(fresh);
    scene.wait_for_merges().unwrap();
    assert_eq!(scene.rows_from("ever", &totals()), totals_of(&events, |_| true));
}

#[test]
fn a_table_with_an_event_key_takes_the_present_once_a_wrong_clock_is_put_right() {
    for (window, has_purged) in [(HOUR * 2, true), (HOUR * 40, false)] {
        let scene = Scene::new(t().retention(HOUR * 41).event_key(["v"], window).rollup(daily()));
        // Were this one purged before its window has passed, no row of the present could be checked against it.
        scene.write(&[event(START + HOUR * 20, "a", 1)]);
        let now = run_two_days_in_2040(&scene, START);
        if has_purged {
            refused(scene.t().append(&batch_of(&[event(now, "a", 2)])), &["delete every row"]);
            scene.t().delete(col("ts").ge(now)).unwrap();
        }
        let commit = scene.write(&[event(now, "a", 2), event(now, "a", 3)]);
        assert_eq!(commit.stored(), 2);
    }
}

#[test]
fn a_short_rollup_that_a_wrong_clock_has_purged_names_the_way_out() {
    let table = t().keep_raw(false).rollup(hourly().retention(DAY)).rollup(daily());
    let (scene, _) = Scene::with_history(table, 1);
    let now = run_two_days_in_2040(&scene, day(1));
    let by_hour = all().time_range(now..now + DAY).bucket(Grain::HOUR).metric(Metric::count());
    refused(scene.query(&by_hour), &["correct the clock", "delete every row with a time >= '2024-05-09T00:00:00Z'"]);
    scene.t().delete(col("ts").ge(now)).unwrap();
    scene.write(&[event(now, "a", 1)]);
    assert_eq!(scene.query(&by_hour).unwrap().row_count(), 1);
}

#[test]
fn a_row_dated_ahead_is_found_where_only_the_first_and_last_time_are_known() {
    let scene = Scene::new(t().keep_raw(false).rollup(daily()));
    // A table that trusts the time of a commit's last row keeps one range for it, as format 1 did for all.
    scene.set_clock(at("2098-01-02"));
    scene.write(&[event(START, "a", 1), event(at("2098-01-01T10:00:00Z"), "broken", 2)]);
    scene.set_clock(START + HOUR);
    scene.compact().unwrap();
    scene.t().add_metric("daily", Metric::min("v")).unwrap();
    scene.write(&[event(day(1), "a", 5)]);
    let lowest = |end: Timestamp| all().time_range(day(1)..end).metric(Metric::min("v"));
    assert_eq!(scene.rows(&lowest(at("2098-01-01"))), ["5"]);
    refused(scene.query(&lowest(Timestamp::MAX)), &["add the filter ts < '2098-01-01T00:00:00Z'"]);
}
