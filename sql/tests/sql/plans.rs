//! What reaches the engine, as `EXPLAIN` tells it.

use crate::harness::{Harness, Way};

/// 30,000 rows, one a minute, in 500 hours of two keys.
async fn loaded() -> Harness {
    let mut harness = Harness::new(Way::Direct);
    let script = "
        CREATE TABLE t (ts TIMESTAMP, k VARCHAR, v BIGINT) WITH (time = 'ts', order_by = 'k');
        CREATE MATERIALIZED VIEW hourly AS SELECT k, date_trunc('hour', ts) AS h, count(*) AS n, sum(v) AS s FROM t GROUP BY 1, 2;
        INSERT INTO t SELECT to_timestamp(value * 60), 'k' || (value % 2), value FROM range(30000);
        OPTIMIZE TABLE t";
    harness.run(script).await;
    harness
}

fn counts(plan: &str, name: &str) -> Vec<u64> {
    plan.split_whitespace().filter_map(|word| word.strip_prefix(name)).map(|count| count.parse().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn aggregates_read_the_rollup_wherever_they_stand() {
    let mut harness = loaded().await;
    for sql in [
        "SELECT k, sum(v) FROM t GROUP BY 1",
        "SELECT k, sum(v) / count(*) FROM t GROUP BY 1 HAVING count(*) > 1 ORDER BY 2 LIMIT 1 OFFSET 1",
        "SELECT * FROM (SELECT k, count(*) AS n FROM t GROUP BY 1) JOIN (VALUES ('k0')) AS wanted (k) USING (k)",
        "SELECT 1 + (SELECT sum(v) FROM t WHERE k IN ('k0', 'k1'))",
        "WITH days AS (SELECT CAST(ts AS DATE) AS d, sum(v) AS s FROM t GROUP BY 1) SELECT sum(s) OVER (ORDER BY d) FROM days",
        "SELECT date_bin(INTERVAL '6 hours', ts), count(DISTINCT k) FROM t GROUP BY 1",
        "SELECT DISTINCT k FROM t",
        "SELECT date_trunc('month', ts)::date, date_trunc('month', ts), count(*) FROM t GROUP BY 1, 2",
        "SELECT extract(hour FROM ts AT TIME ZONE 'Asia/Tokyo'), extract(hour FROM ts), count(*) FROM t GROUP BY 1, 2",
        "SELECT k::bytea, k, sum(v) FROM t GROUP BY 1, 2",
        "SELECT extract(dow FROM ts AT TIME ZONE 'America/New_York'), count(*) FROM t GROUP BY 1",
        "SELECT upper(k), extract(hour FROM ts), sum(v) FROM t GROUP BY 1, 2",
        "SELECT sum(CASE WHEN k = 'k0' THEN v ELSE 0 END), avg(length(k)) FROM t WHERE lower(k) <> 'x'",
        "SELECT day, count(*) FROM (SELECT extract(dow FROM ts) AS day FROM t) GROUP BY ROLLUP (day)",
        "SELECT max(s) FROM hourly WHERE upper(k) <> 'X' AND date_part('hour', h) < 24",
    ] {
        let plan = harness.text(&format!("EXPLAIN ANALYZE {sql}")).await;
        assert_eq!(
            (counts(&plan, "raw_rows_read="), counts(&plan, "rollup_rows_read=")),
            (vec![0], vec![1000]),
            "{plan}"
        );
    }
    let plan = harness.text("EXPLAIN SELECT sqrt(v), count(*) FROM t GROUP BY 1").await;
    assert!(plan.contains("columns=[v]"), "a column with a value for each row is not folded first: {plan}");
    let plan = harness.text("SET furl.pushdown = false; EXPLAIN ANALYZE SELECT k, sum(v) FROM t GROUP BY 1").await;
    assert_eq!(
        (counts(&plan, "raw_rows_read="), counts(&plan, "rollup_rows_read=")),
        (vec![30_000], vec![0]),
        "{plan}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn filters_on_the_time_prune() {
    let mut harness = loaded().await;
    for filter in [
        "ts >= '2000-01-01'",
        "ts > TIMESTAMP '2000-01-01 00:00:00'",
        "DATE '2000-01-01' <= ts",
        "ts > now() - INTERVAL '1 day'",
        "ts > to_timestamp(946684800)",
        "ts >= current_date",
        "date_trunc('day', ts, 'Asia/Kolkata') = TIMESTAMP '2000-01-01 18:30:00'",
        "CAST(ts AS DATE) = '2000-01-01'",
        "ts AT TIME ZONE 'Europe/Oslo' > '2000-01-01'",
    ] {
        let plan = harness.text(&format!("EXPLAIN ANALYZE SELECT v + 1 FROM t WHERE {filter} AND v % 2 = 0")).await;
        assert_eq!(counts(&plan, "raw_rows_read="), [0], "{filter}: {plan}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn explain_shows_what_was_pushed_and_why_not_a_rollup() {
    let mut harness = loaded().await;
    let plan = harness.text("EXPLAIN SELECT k, max(v) FROM t WHERE k <> '' GROUP BY 1 ORDER BY 2 DESC LIMIT 3").await;
    for part in ["group_by=[k]", "order_by=[max(v) DESC]", "limit=3", "read raw rows", "why not rollup \"hourly\""] {
        assert!(plan.contains(part), "{part}: {plan}");
    }
    assert!(!plan.contains("AggregateExec") && !plan.contains("rows_read"), "{plan}");
    let plan = harness.text("EXPLAIN SELECT v + 1 FROM t WHERE k = 'k0' LIMIT 5").await;
    assert!(plan.contains("columns=[v], filter=[k = \"k0\"], limit=5"), "{plan}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_join_holds_the_smaller_table() {
    let mut harness = loaded().await;
    harness
        .run("CREATE TABLE names (at TIMESTAMP, k VARCHAR) WITH (time = 'at'); INSERT INTO names VALUES (now(), 'k0')")
        .await;
    let plan = harness.text("EXPLAIN SELECT v FROM t JOIN names USING (k)").await;
    assert!(plan.find("table=names").unwrap() < plan.find("table=t,").unwrap(), "{plan}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn joins_read_rollups_and_skip_blocks() {
    let mut harness = loaded().await;
    let script = "
        CREATE TABLE keyed (k VARCHAR PRIMARY KEY, site VARCHAR); INSERT INTO keyed VALUES ('k0', 'a'), ('k1', 'b');
        CREATE TABLE loose (k VARCHAR, v BIGINT); INSERT INTO loose VALUES ('k0', 100), ('k0', 29000);
        INSERT INTO t SELECT to_timestamp(value * 60), 'k' || (value % 2), 0 FROM range(30000, 200000);
        OPTIMIZE TABLE t";
    harness.run(script).await;
    for (sql, most_raw_rows) in [
        ("SELECT site, sum(v) FROM t JOIN keyed USING (k) GROUP BY 1", 2),
        ("SELECT loose.v, sum(t.v), count(*) FROM loose LEFT JOIN t USING (k) GROUP BY 1", 2),
        ("SELECT ts FROM t JOIN loose USING (v)", 10_000),
        ("SELECT ts FROM t WHERE v IN (SELECT v FROM loose)", 10_000),
        ("SELECT ts FROM t WHERE v > (SELECT max(v) FROM loose)", 10_000),
        ("SELECT DISTINCT ON (k) * FROM t ORDER BY k, ts DESC", 20_000),
        ("SELECT date_trunc('minute', ts), max(v) FROM t GROUP BY 1 ORDER BY 1 DESC LIMIT 5", 20_000),
    ] {
        let plan = harness.text(&format!("EXPLAIN ANALYZE {sql}")).await;
        let read = counts(&plan, "raw_rows_read=");
        assert!(!read.is_empty() && read.iter().sum::<u64>() <= most_raw_rows, "{sql}: {plan}");
    }
}
