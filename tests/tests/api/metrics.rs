//! Each metric, from raw rows and from a rollup, against arithmetic done here.

use furldb::sketch::{Hll, Sketch};
use furldb::{ColumnType, Grain, Metric, Query, Rollup, Routing, TableDef, Timestamp, Value, col};

use crate::scene::*;

/// A table whose rollup `r` keeps `metrics` by key and hour, and has been given `events` in several commits.
fn rolled_up(metrics: &[Metric], events: &[Event]) -> Scene {
    let scene = Scene::new(t().rollup(Rollup::new("r").by(["k"]).every(Grain::HOUR).metrics(metrics.to_vec())));
    for part in events.chunks(events.len().div_ceil(3)) {
        scene.write(part);
        scene.wait_for_merges().unwrap();
    }
    scene
}

/// The answer from raw rows, and from the rollup.
fn both_ways<T: serde::de::DeserializeOwned>(scene: &Scene, query: &Query) -> [Vec<T>; 2] {
    [scene.query(&query.clone().routing(Routing::ForbidRollups)).unwrap(), scene.answer_from("r", query)]
        .map(|answer| answer.rows().unwrap())
}

#[test]
fn first_and_last_break_ties_by_value() {
    let rows = [(1, 5), (0, 9), (70, 1), (0, 3), (70, 4), (69, 100)];
    let metrics = [Metric::first("v"), Metric::last("v")];
    let scene = rolled_up(&metrics, &rows.map(|(minute, v)| event(START + MINUTE * minute, "a", v)));
    assert_eq!(both_ways::<(i64, i64)>(&scene, &all().metrics(metrics)), [[(3, 4)]; 2]);
}

#[test]
fn variance_is_stable_for_a_large_mean() {
    // The whole numbers from 0 to n - 1 have a population variance of (n² - 1) / 12.
    let events: Vec<_> =
        (0..1_000).map(|n| event(START + MINUTE * n, "a", 1_000_000_000_000 + i64::from(n * 7 % 1_000))).collect();
    let population = (1e6 - 1.0) / 12.0_f64;
    let sample = population * 1_000.0 / 999.0;
    let scene = rolled_up(&[Metric::variance("v")], &events);
    let query =
        all().metrics([Metric::variance_pop, Metric::variance, Metric::stddev_pop, Metric::stddev].map(|of| of("v")));
    for answer in both_ways::<[f64; 4]>(&scene, &query) {
        for (found, exact) in answer[0].iter().zip([population, sample, population.sqrt(), sample.sqrt()]) {
            assert!((found / exact - 1.0).abs() < 1e-6, "{found} for {exact}");
        }
    }
}

#[test]
fn a_float_sum_keeps_its_stated_bound() {
    // Whole numbers of up to 53 bits are exact as floats, and their sums are not.
    let nth = |n: u32| Event {
        x: ((scatter(n.into()) * 31) as i64 - (31 << 47)) as f64,
        ..event(START + MINUTE * n, "a", 0)
    };
    let events: Vec<_> = (0..5_000).map(nth).collect();
    let exact: i128 = events.iter().map(|event| event.x as i128).sum();
    let bound = 5_000.0 * f64::EPSILON / 2.0 * events.iter().map(|event| event.x.abs()).sum::<f64>();
    for answer in both_ways::<(f64,)>(&rolled_up(&[Metric::sum("x")], &events), &all().metric(Metric::sum("x"))) {
        assert!((answer[0].0 as i128 - exact).abs() as f64 <= bound, "{answer:?} for {exact}");
    }
}

#[test]
fn quantiles_are_within_one_percent_from_any_source() {
    let events: Vec<_> =
        (0..5_000).map(|n| event(START + MINUTE * n, "a", (scatter(n.into()) >> (n % 40)) as i64 - 1_000)).collect();
    let mut sorted: Vec<_> = events.iter().map(|event| event.v as f64).collect();
    sorted.sort_by(f64::total_cmp);
    let scene = rolled_up(&[Metric::quantile("v", 0.5)], &events);
    for quantile in [0.0, 0.01, 0.5, 0.99, 1.0] {
        let [raw, rolled] = both_ways::<(f64,)>(&scene, &all().metric(Metric::quantile("v", quantile)));
        let exact = sorted[((quantile * 5_000f64).ceil() as usize).max(1) - 1];
        assert!(raw == rolled && (raw[0].0 - exact).abs() <= 0.01 * exact.abs(), "{raw:?} {rolled:?} for {exact}");
    }
}

#[test]
fn a_rollup_counts_its_dimension_exactly_and_serves_filtered_metrics() {
    let (events, high) = (history(2), Metric::count().filter(col("v").ge(90)));
    let scene = rolled_up(&[high.clone(), Metric::avg("v")], &events);
    let query = all().metrics([Metric::count_distinct("k"), high, Metric::sum("v").filter(col("k").eq("b"))]);
    let of_b = events.iter().filter(|event| event.k == "b").map(|event| event.v).sum();
    let expected = (3, events.iter().filter(|event| event.v >= 90).count(), of_b);
    assert_eq!(both_ways::<(i64, usize, i64)>(&scene, &query), [[expected]; 2]);
    assert_eq!(scene.sources(&all().metric(Metric::count().filter(col("v").ge(91)))), ["t"]);
}

#[test]
fn exact_sums_never_wrap() {
    let scene = rolled_up(&[Metric::avg("v")], &[event(START, "a", i64::MAX), event(START, "a", i64::MAX)]);
    scene.compact().unwrap();
    refused(scene.query(&all().metric(Metric::sum("v"))), &["sum_v", "18446744073709551614 does not fit int64"]);
    assert_eq!(both_ways::<(f64,)>(&scene, &all().metric(Metric::avg("v"))), [[(i64::MAX as f64,)]; 2]);

    let prices = TableDef::new("prices", "ts").column("price", ColumnType::Decimal { precision: 18, scale: 2 });
    let mut transaction = scene.transaction();
    let (prices, most) = (scene.declare(prices).unwrap(), Value::Decimal { units: 10_i128.pow(18) - 1, scale: 2 });
    (0..100).for_each(|_| transaction.insert_values(&prices, &[START.into(), most.clone()]).unwrap());
    transaction.commit().unwrap();
    assert_eq!(scene.rows(&Query::on(&prices).metric(Metric::sum("price"))), ["999999999999999999.00"]);
}

#[test]
fn a_bloom_metric_says_which_hours_saw_a_value() {
    let events: Vec<_> = (0..6_000).map(|n| event(START + MINUTE * (n / 10), "a", i64::from(n % 2_000))).collect();
    let scene = rolled_up(&[Metric::bloom("v")], &events);
    let query = all().bucket(Grain::HOUR).metric(Metric::might_contain("v", 7));
    for hours in both_ways::<(Timestamp, bool)>(&scene, &query) {
        let seen: Vec<_> = hours.into_iter().filter(|hour| hour.1).map(|hour| hour.0).collect();
        assert_eq!(seen, [START, START + HOUR * 3, START + HOUR * 6]);
    }
}

#[test]
fn a_distinct_estimate_is_the_same_from_any_source() {
    let events: Vec<_> = (0..30_000).map(|n| event(START + MINUTE * (n / 10), "a", i64::from(n % 20_000))).collect();
    let scene = rolled_up(&[Metric::approx_distinct("v")], &events);
    let [raw, rolled] = both_ways::<(f64,)>(&scene, &all().metric(Metric::approx_distinct("v")));
    assert!(raw == rolled && (raw[0].0 / 20_000.0 - 1.0).abs() < 3.0 * 0.0081, "{raw:?} {rolled:?}");
    assert_eq!(scene.sources(&all().metric(Metric::approx_distinct("v").precision(12))), ["t"]);
}

#[test]
fn hll_images_go_out_and_come_back_in() {
    let events: Vec<_> = (0..9_000).map(|n| event(START + MINUTE * n, "a", i64::from(n % 6_000))).collect();
    let scene = rolled_up(&[Metric::approx_distinct("v")], &events);
    let by_day = scene.answer_from("r", &all().bucket(Grain::Day).metric(Metric::hll_image("v").named("users")));
    let users = Metric::approx_distinct("users");
    let sketches =
        TableDef::new("sketches", "ts").hll_column("users", 14).rollup(Rollup::new("r").metric(users.clone()));
    let sketches = scene.declare(sketches).unwrap();
    sketches.append(&by_day.batches()[0]).unwrap();

    let image = by_day.rows::<(Timestamp, Vec<u8>)>().unwrap().swap_remove(0).1;
    let mut coarse = Hll::new(10);
    (0..5_000_u64).for_each(|n| coarse.add(Hll::coupon(&n.to_le_bytes())));
    for (bad, words) in [(image[..image.len() - 1].to_vec(), "HLL"), (coarse.to_image(), "too coarse")] {
        refused(
            scene.transaction().insert_values(&sketches, &[START.into(), bad.into()]),
            &[r#"column "users""#, words],
        );
    }

    scene.wait_for_merges().unwrap();
    let [direct, _] = both_ways::<(f64,)>(&scene, &all().metric(Metric::approx_distinct("v")));
    assert!((direct[0].0 / 6_000.0 - 1.0).abs() < 3.0 * 0.0081);
    assert_eq!(both_ways::<(f64,)>(&scene, &Query::on(&sketches).metric(users)), [direct.clone(), direct]);
}
