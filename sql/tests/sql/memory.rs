//! Statements over far more than their memory limit finish with the right answer, or fail cleanly.

use futures::TryStreamExt;

use crate::harness::{Harness, Way};

const ROWS: usize = 60_000;

/// `ROWS` rows, in which each `s` of some 200 bytes comes twice, under a limit of a third of their size.
async fn loaded(way: Way) -> Harness {
    let mut harness = Harness::new(way);
    let script = format!(
        "CREATE TABLE t (ts TIMESTAMP, v BIGINT, s VARCHAR) WITH (time = 'ts');
         INSERT INTO t SELECT now(), value, repeat(md5((value / 2)::TEXT), 6) FROM generate_series(0, {ROWS} - 1);
         SET furl.memory_limit = '4 MB'"
    );
    harness.run(&script).await;
    harness
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sorts_groups_and_distinct_counts_spill() {
    for way in [Way::Direct, Way::NoPushdown] {
        let mut harness = loaded(way).await;
        for sql in ["SELECT s, v FROM t ORDER BY s, v", "SELECT upper(s) AS u, v FROM t ORDER BY u, v"] {
            let rows = harness.run(sql).await;
            assert!(rows.is_sorted_by_key(|row| (row[0].clone(), row[1].parse::<usize>().unwrap())), "{sql}");
            assert_eq!(rows.iter().map(|row| row[1].parse::<usize>().unwrap()).sum::<usize>(), ROWS * (ROWS - 1) / 2);
        }
        for key in ["s", "s || (v / 2)::TEXT"] {
            let groups = format!("SELECT count(*), min(n), max(n) FROM (SELECT count(*) AS n FROM t GROUP BY {key})");
            assert_eq!(harness.text(&groups).await, format!("{} 2 2", ROWS / 2));
            assert_eq!(harness.text(&format!("SELECT count(DISTINCT {key}) FROM t")).await, (ROWS / 2).to_string());
        }
        let counts = "count(DISTINCT upper(s)), sum(v), count(*), count(DISTINCT lower(s)) FILTER (WHERE v < 100)";
        let expected = format!("{} {} {ROWS} 50", ROWS / 2, ROWS * (ROWS - 1) / 2);
        assert_eq!(harness.text(&format!("SELECT {counts} FROM t")).await, expected);
        assert_eq!(
            harness.text(&format!("SELECT v < 0, {counts} FROM t GROUP BY 1")).await,
            format!("false {expected}")
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_top_rows_and_groups_of_swollen_keys_spill() {
    let mut harness = loaded(Way::Direct).await;
    let last = format!("SELECT v FROM t ORDER BY v + ascii(s) * 0, s LIMIT 1 OFFSET {}", ROWS - 1);
    assert_eq!(harness.text(&last).await, (ROWS - 1).to_string());
    let top = "SELECT count(*), count(DISTINCT s) FROM (SELECT s FROM t ORDER BY initcap(s) LIMIT 50000)";
    assert_eq!(harness.text(top).await, "50000 25000");
    let groups = "SELECT count(*) AS n FROM t WHERE v < 20000 GROUP BY repeat(md5(v::TEXT), 30)";
    assert_eq!(harness.text(&format!("SELECT count(*), sum(n) FROM ({groups})")).await, "20000 20000");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_value_that_memory_cannot_hold_is_not_made() {
    let mut harness = loaded(Way::Direct).await;
    for sql in [
        "SELECT length(repeat('x', 100000000))",
        "SELECT max(length(lpad(s, (v * 100)::INTEGER))) FROM t WHERE v > 59000",
        "SELECT count(*) FROM (SELECT unnest(generate_series(1, 20000000)))",
        "SELECT cardinality(array_repeat(1, 5000000))",
    ] {
        let error = harness.error(sql).await;
        assert!(error.contains("too much for a memory limit of 4MB"), "{sql}: {error}");
    }
    assert_eq!(harness.text("SELECT cardinality(generate_series(0, 20000000, 1000000))").await, "21");
    assert!(harness.error("SET datafusion.execution.target_partitions = 100000").await.contains("is at most"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_cannot_spill_fails_and_the_session_goes_on() {
    let mut harness = loaded(Way::Direct).await;
    for sql in [
        "SELECT max(a.s || b.s) FROM t a JOIN t b ON a.v = b.v",
        "SELECT s, count(*) OVER () FROM t",
        "SELECT length(string_agg(s, ',')) FROM t",
        "SELECT max(length(a)) FROM (SELECT string_agg(s, ',') OVER () AS a FROM t WHERE v < 1000)",
        "SELECT max(length(a)) FROM (SELECT string_agg(s, ',') FILTER (WHERE v < 500) OVER () a FROM t WHERE v < 999)",
        "SELECT max(cardinality(a)) FROM (SELECT array_agg(v) OVER () AS a FROM t WHERE v < 5000)",
    ] {
        let error = harness.error(sql).await;
        assert!(error.contains("memory limit of 4MB; raise furl.memory_limit"), "{sql}: {error}");
    }
    assert_eq!(harness.text("SELECT max(length(s)) FROM t").await, "192");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_values_pass_in_small_batches() {
    let mut harness = Harness::new(Way::Direct);
    let script = "CREATE TABLE t (ts TIMESTAMP, v BIGINT, s VARCHAR) WITH (time = 'ts');
        INSERT INTO t SELECT now(), value, repeat((value % 10)::TEXT, 50000) FROM generate_series(1, 400);
        SET furl.memory_limit = '8 MB'";
    harness.run(script).await;
    for sql in ["SELECT s FROM t", "SELECT s FROM t WHERE length(s) > v", "SELECT s FROM t ORDER BY v % 7, reverse(s)"]
    {
        let furldb_sql::Outcome::Rows(rows) = harness.session.execute(sql).await.unwrap() else { panic!("no rows") };
        let batches = rows.collect().await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 400, "{sql}");
        assert!(batches.iter().all(|batch| batch.num_rows() < 20), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_long_value_that_is_repeated_passes_in_small_batches() {
    let mut harness = Harness::new(Way::Direct);
    let script = "CREATE TABLE long (ts TIMESTAMP, k BIGINT, s VARCHAR) WITH (time = 'ts');
        CREATE TABLE t (ts TIMESTAMP, k BIGINT, v BIGINT) WITH (time = 'ts');
        INSERT INTO long VALUES (now(), 1, repeat('x', 50000));
        INSERT INTO t SELECT now(), 1, value FROM generate_series(1, 2000);
        SET furl.memory_limit = '8 MB'";
    harness.run(script).await;
    for sql in [
        "SELECT s, v FROM long, t",
        "SELECT s, v FROM t, long",
        "SELECT s, v FROM long JOIN t USING (k)",
        "SELECT s, v FROM t LEFT JOIN long ON long.k <= t.v",
        "SELECT (SELECT s FROM long), v FROM t",
        "SELECT s, unnest(range(v, v + 20)) FROM long, t WHERE v <= 100",
        "SELECT string_agg(repeat('x', 25), '') OVER (ORDER BY v) FROM t",
    ] {
        let furldb_sql::Outcome::Rows(mut rows) = harness.session.execute(sql).await.unwrap() else { panic!() };
        let mut count = 0;
        while let Some(batch) = rows.try_next().await.unwrap_or_else(|error| panic!("{sql}: {error}")) {
            assert!(batch.get_array_memory_size() < 2 << 20, "{sql}: {}", batch.get_array_memory_size());
            count += batch.num_rows();
        }
        assert_eq!(count, 2000, "{sql}");
    }
}

#[tokio::test]
async fn a_limit_needs_a_unit() {
    let mut harness = Harness::new(Way::Direct);
    for bad in ["300", "'1 kB'", "'-1 GB'", "'much'"] {
        assert!(harness.error(&format!("SET furl.memory_limit = {bad}")).await.contains("such as '300 MB'"), "{bad}");
    }
}
