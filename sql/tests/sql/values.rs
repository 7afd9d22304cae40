//! Zones and patterns, where they meet the engine and what it has stored.

use furldb::{ColumnType, Metric, Rollup, TableDef, col};

use crate::harness::{Harness, Way};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_engine_takes_filters_and_buckets_in_any_zone() {
    let mut harness = Harness::new(Way::Direct);
    let script = "
        CREATE TABLE t (ts TIMESTAMP, k VARCHAR, x DOUBLE) WITH (time = 'ts');
        CREATE MATERIALIZED VIEW hourly AS SELECT k, date_trunc('hour', ts) AS h, count(*) AS n FROM t GROUP BY 1, 2;
        INSERT INTO t SELECT to_timestamp(value * 60), 'k', value FROM range(6000);
        OPTIMIZE TABLE t;
        SET TIME ZONE 'Europe/Oslo'";
    harness.run(script).await;
    for sql in [
        "SELECT date_trunc('day', ts), count(*) FROM t WHERE ts >= '1970-01-02' GROUP BY 1",
        "SELECT CAST(ts AS DATE), count(*) FROM t GROUP BY 1",
        "SELECT extract(hour FROM ts), count(*) FROM t GROUP BY 1",
        "SELECT count(*) FROM t WHERE CAST(ts AS DATE) = '1970-01-02'",
        "SELECT count(*) + 1 FROM t WHERE k SIMILAR TO 'k%' AND k LIKE 'k%' ESCAPE '!' AND k !~* 'a.b'",
        "SELECT sum(n) FROM hourly WHERE h < DATE '1970-01-03'",
    ] {
        let plan = harness.text(&format!("EXPLAIN ANALYZE {sql}")).await;
        assert!(plan.contains("raw_rows_read=0 "), "{sql}: {plan}");
    }
    for filter in [
        "x > 0.1 + 2",
        "x IN (1, 2.5)",
        "starts_with(k, 'k')",
        "coalesce(x > 1, false)",
        "extract(year FROM ts) = 1970",
    ] {
        let plan = harness.text(&format!("RESET timezone; EXPLAIN SELECT x + 1 FROM t WHERE {filter}")).await;
        assert!(plan.contains("filter=[") && !plan.contains("FilterExec"), "{filter}: {plan}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_view_is_shown_with_the_zone_that_it_was_made_in() {
    let mut harness = Harness::new(Way::Direct);
    let script = "
        CREATE TABLE t (ts TIMESTAMP) WITH (time = 'ts');
        SET TIME ZONE 'Asia/Tokyo';
        CREATE MATERIALIZED VIEW days AS SELECT date_trunc('day', ts) AS day, count(*) AS n FROM t GROUP BY 1;
        RESET timezone;
        SHOW CREATE TABLE t";
    let shown = harness.text(script).await;
    let mut copy = Harness::new(Way::Direct);
    let script = format!("{shown} INSERT INTO t VALUES ('2024-01-01 20:00'); SELECT day FROM days");
    assert_eq!(copy.text(&script).await, "2024-01-01T15:00:00Z");
}

/// Only the rollup has the rows, so the view can be read only if its SQL still spells the rollup's own filter.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_view_of_the_first_release_keeps_its_patterns() {
    let mut harness = Harness::new(Way::Direct);
    let select = r"SELECT count(*) FILTER (WHERE k ~ '\\bit''s.*') AS n";
    let stored = format!(r#"{{"select":"{select}","from":"FROM t WHERE regexp_like(k, '^s.*')","metrics":1}}"#);
    let mut rollup = Rollup::new("old").metric(Metric::count().filter(col("k").matches(r"\bit's.*"))).comment(stored);
    rollup.filter = Some(col("k").like("s%"));
    let mut table = TableDef::new("t", "ts").column("k", ColumnType::String).rollup(rollup);
    table.keep_raw = false;
    harness.database.declare(table).unwrap();
    let script = "INSERT INTO t (ts, k) VALUES (now(), 'so it''s'), (now(), 'sit''s'); SELECT n FROM old";
    assert_eq!(harness.text(script).await, "1");
}

/// If each level doubled the work, this would never end.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nested_choices_are_planned_in_proportion_to_their_text() {
    let mut harness = Harness::new(Way::Direct);
    let nested = format!("{}n{}", "nvl(".repeat(45), ", 6 / (n - 3))".repeat(45));
    assert_eq!(harness.text(&format!("SELECT {nested} FROM (VALUES (4)) AS v (n)")).await, "4");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn files_are_read_and_written_in_the_sessions_zone() {
    let mut harness = Harness::new(Way::Direct);
    let (parquet, json) = (harness.path("times.parquet"), harness.path("shown.json"));
    let script = format!(
        "COPY (SELECT TIMESTAMPTZ '2024-01-01' AS ts) TO '{parquet}';
        CREATE EXTERNAL TABLE e STORED AS PARQUET LOCATION '{parquet}';
        SET TIME ZONE 'Asia/Tokyo';
        COPY (SELECT ts, ts - '2023-12-31' AS gap FROM e WHERE input_file_name() LIKE '%times.parquet') TO '{json}'"
    );
    harness.run(&script).await;
    let written = std::fs::read_to_string(json).unwrap();
    assert_eq!(written.trim(), r#"{"ts":"2024-01-01T09:00:00+09:00","gap":"1 day 09:00:00"}"#);
}
