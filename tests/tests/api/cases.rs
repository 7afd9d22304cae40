//! Small inputs of the kinds that have given wrong answers in other rollup systems.
//!
//! Each answer holds before compaction, after it and after reopening, under every routing, and with no rollup or index.

use furldb::{Filter, Grain, Metric, Query, Rollup, Routing, Value, col};

use crate::scene::*;

const NULL: Value = Value::Null;

enum Step {
    Insert(Vec<[Value; 4]>),
    Delete(Filter),
    Compact,
}

fn row(ts: &str, k: impl Into<Value>, v: impl Into<Value>, x: impl Into<Value>) -> [Value; 4] {
    [ts.into(), k.into(), v.into(), x.into()]
}

/// Rows that have only a time and `v`.
fn insert(rows: &[(&str, i64)]) -> Step {
    Step::Insert(rows.iter().map(|&(ts, v)| row(ts, NULL, v, NULL)).collect())
}

fn play(scene: &Scene, steps: &[Step]) {
    for step in steps {
        match step {
            Step::Insert(rows) => {
                let mut transaction = scene.transaction();
                rows.iter().for_each(|row| transaction.insert_values("t", row).unwrap());
                transaction.commit().unwrap();
            }
            Step::Delete(filter) => _ = scene.t().delete(filter.clone()).unwrap(),
            Step::Compact => scene.compact().unwrap(),
        }
    }
}

fn at_each_stage(scene: Scene, check: impl Fn(&Scene)) {
    check(&scene);
    scene.compact().unwrap();
    check(&scene);
    check(&scene.reopen());
}

fn case(rollups: &[Rollup], steps: &[Step], asks: &[(Query, &[&str])]) {
    let indexed = t().bloom("k").bloom("v").bloom("x");
    for table in [rollups.iter().cloned().fold(indexed, |table, rollup| table.rollup(rollup)), t()] {
        let scene = Scene::new(table);
        play(&scene, steps);
        at_each_stage(scene, |scene| {
            for (query, expected) in asks {
                for routing in [Routing::Cheapest, Routing::ForceRollups, Routing::ForbidRollups] {
                    let answer = scene.query(&query.clone().routing(routing)).unwrap();
                    assert_eq!(lines(&answer), *expected, "{}", answer.explain());
                }
            }
        });
    }
}

fn sums(grain: Grain) -> Rollup {
    Rollup::new(grain.to_string()).every(grain).metric(Metric::sum("v"))
}

fn sum() -> Query {
    all().metric(Metric::sum("v"))
}

fn count(filter: Filter) -> Query {
    all().filter(filter).metric(Metric::count())
}

#[test]
fn late_rows_count_at_once() {
    case(
        &[sums(Grain::HOUR)],
        &[
            insert(&[("2024-05-06 10:05", 1), ("2024-05-06 12:05", 2)]),
            Step::Compact,
            insert(&[("2024-05-06 10:40", 4)]),
        ],
        &[(sum().bucket(Grain::HOUR), &["2024-05-06T10:00:00Z 5", "2024-05-06T12:00:00Z 2"])],
    );
}

#[test]
fn a_local_day_that_starts_inside_a_utc_hour() {
    case(
        &[sums(Grain::HOUR)],
        &[insert(&[
            ("2024-05-06 18:10", 1),
            ("2024-05-06 18:20", 2),
            ("2024-05-06 18:40", 4),
            ("2024-05-06 19:05", 8),
        ])],
        &[(sum().bucket_in(Grain::Day, "Asia/Kolkata"), &["2024-05-05T18:30:00Z 3", "2024-05-06T18:30:00Z 12"])],
    );
}

#[test]
fn a_day_of_25_hours() {
    case(
        &[sums(Grain::HOUR), sums(Grain::Day)],
        &[
            insert(&[("2024-11-03 03:30", 1), ("2024-11-03 04:30", 2)]),
            insert(&[("2024-11-04 04:30", 4), ("2024-11-04 05:30", 8)]),
        ],
        &[(
            sum().bucket_in(Grain::Day, "America/New_York"),
            &["2024-11-02T04:00:00Z 1", "2024-11-03T04:00:00Z 6", "2024-11-04T05:00:00Z 8"],
        )],
    );
}

#[test]
fn a_range_that_cuts_buckets() {
    case(
        &[sums(Grain::HOUR)],
        &[insert(&[
            ("2024-05-06 09:10", 1),
            ("2024-05-06 09:50", 2),
            ("2024-05-06 10:30", 4),
            ("2024-05-06 11:00", 8),
            ("2024-05-06 11:45", 16),
        ])],
        &[
            (sum().time_range(at("2024-05-06 09:30")..at("2024-05-06 11:30")), &["14"]),
            (sum().filter(col("ts").between("2024-05-06 10:00", "2024-05-06 11:00")), &["12"]),
        ],
    );
}

#[test]
fn weeks_do_not_nest_in_months() {
    case(
        &[sums(Grain::Week)],
        &[insert(&[("2024-01-30", 1), ("2024-02-01", 2), ("2024-02-06", 4)])],
        &[(sum().bucket(Grain::Month), &["2024-01-01T00:00:00Z 1", "2024-02-01T00:00:00Z 6"])],
    );
}

#[test]
fn before_1970() {
    case(
        &[sums(Grain::HOUR)],
        &[insert(&[
            ("1969-12-31 22:59:59.999", 1),
            ("1969-12-31 23:00", 2),
            ("1969-12-31 23:59:59.999", 4),
            ("1970-01-01 00:00", 8),
        ])],
        &[(sum().bucket(Grain::HOUR), &["1969-12-31T22:00:00Z 1", "1969-12-31T23:00:00Z 6", "1970-01-01T00:00:00Z 8"])],
    );
}

#[test]
fn averages_and_counts_are_of_events() {
    let later = [("2024-05-06 08:25", Some(30)), ("2024-05-06 08:35", None), ("2024-05-06 09:05", Some(100))];
    case(
        &[Rollup::new("view").every(Grain::HOUR).metrics([Metric::avg("v"), Metric::count()])],
        &[
            insert(&[("2024-05-06 08:05", 10), ("2024-05-06 08:15", 20)]),
            Step::Insert(later.map(|(ts, v)| row(ts, NULL, v, NULL)).into()),
        ],
        &[
            (all().metrics([Metric::avg("v"), Metric::count(), Metric::count_values("v")]), &["40.0 5 4"]),
            (
                count(col("k").eq("p").or(col("k").eq("q"))).metrics([Metric::sum("v"), Metric::min("v")]),
                &["0 NULL NULL"],
            ),
        ],
    );
}

#[test]
fn null_empty_and_zero_are_three_things() {
    let (eight, nine) = ("2024-05-06 08:00", "2024-05-06 09:00");
    case(
        &[sums(Grain::Day).by(["k"]).metric(Metric::count())],
        &[
            Step::Insert(vec![row(eight, NULL, 1, NULL), row(eight, "", 2, NULL), row(eight, "a", NULL, NULL)]),
            Step::Insert(vec![row(nine, "a", NULL, NULL), row(nine, "b", 6, NULL), row(nine, "b", -6, NULL)]),
        ],
        &[
            (sum().group_by("k").metric(Metric::count()), &[r#""" 2 1"#, r#""a" NULL 2"#, r#""b" 0 2"#, "NULL 1 1"]),
            (count(col("k").ne("a")), &["3"]),
            (count(!col("k").eq("zz")), &["5"]),
            (count(col("k").not_in([Some("a"), None])), &["0"]),
        ],
    );
}

#[test]
fn integer_sums_are_exact() {
    let first = [("a", 1 << 53), ("a", 1), ("b", i64::MAX), ("b", i64::MAX)];
    case(
        &[sums(Grain::Day).by(["k"])],
        &[
            Step::Insert(first.map(|(k, v)| row("2024-05-06 08:00", k, v, NULL)).into()),
            Step::Compact,
            Step::Insert(vec![row("2024-05-06 09:00", "b", -i64::MAX, NULL)]),
        ],
        &[(sum().group_by("k"), &[r#""a" 9007199254740993"#, r#""b" 9223372036854775807"#])],
    );
}

#[test]
fn negative_zero_and_nan() {
    let floats =
        |values: &[f64]| Step::Insert(values.iter().map(|&x| row("2024-05-06 08:00", NULL, NULL, x)).collect());
    let extremes = [Metric::min("x"), Metric::max("x")];
    case(
        &[Rollup::new("view").every(Grain::Day).metrics(extremes.clone())],
        &[floats(&[f64::NAN]), floats(&[-0.0, -2.0]), floats(&[0.0, 3.0])],
        &[(all().metrics(extremes), &["-2.0 NaN"]), (count(col("x").eq(0.0)), &["2"])],
    );
}

fn at_eight(rows: [(&str, i64, f64); 4]) -> Step {
    Step::Insert(rows.map(|(k, v, x)| row("2024-05-06 08:00", k, v, x)).into())
}

#[test]
fn what_a_rollup_cannot_answer() {
    case(
        &[sums(Grain::Day).by(["k"])],
        &[at_eight([("a", 3, 1.0), ("a", 4, 2.0), ("a", 9, 2.0), ("b", 7, 1.0)])],
        &[
            (sum().filter(col("k").eq("a").and(col("x").eq(2))), &["13"]),
            (sum().filter(col("v").gt(5)), &["16"]),
            (count(col("v").eq(7.0)), &["1"]),
            (count(col("v").eq(7.5)), &["0"]),
        ],
    );
}

#[test]
fn a_delete_reaches_the_rollups() {
    let metrics = [Metric::max("v"), Metric::approx_distinct("x")];
    case(
        &[sums(Grain::Day).by(["k"]).metrics(metrics.clone())],
        &[
            at_eight([("a", 2, 1.0), ("a", 9, 2.0), ("a", 4, 3.0), ("b", 1, 2.0)]),
            Step::Compact,
            Step::Delete(col("x").eq(2)),
        ],
        &[(sum().group_by("k").metrics(metrics), &[r#""a" 6 4 2"#])],
    );
}

#[test]
fn a_rollup_outlives_its_raw_rows() {
    let scene = Scene::new(t().bloom("k").bloom("v").bloom("x").retention(DAY * 30).rollup(sums(Grain::Day)));
    let first = [("2020-05-06 02:00", "a", 10), ("2020-05-06 20:00", "b", 20), ("2200-01-01", "a", 40)];
    let first = Step::Insert(first.map(|(ts, k, v)| row(ts, k, v, NULL)).into());
    play(&scene, &[first, Step::Compact, Step::Insert(vec![row("2020-05-06 03:00", "a", 1, NULL)])]);
    at_each_stage(scene, |scene| {
        assert_eq!(scene.rows(&sum().bucket(Grain::Day)), ["2020-05-06T00:00:00Z 31", "2200-01-01T00:00:00Z 40"]);
        let of_a = sum().filter(col("k").eq("a"));
        refused(scene.query(&of_a), &[r#"column "k""#, "ts >= '2024-04-06T00:00:00Z'"]);
        assert_eq!(scene.rows(&of_a.time_range(at("2199-01-01")..)), ["40"]);
        assert_eq!(scene.rows(&all().select(["v"])), ["40"]);
    });
}
