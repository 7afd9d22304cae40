//! Statements that would run for hours end when they are told to, and so does their work.

use std::time::{Duration, Instant};

use crate::harness::{Harness, Way};

const TABLE: &str = "CREATE TABLE t (ts TIMESTAMP, k BIGINT, v BIGINT) WITH (time = 'ts');
    INSERT INTO t SELECT now(), value % 2, value FROM generate_series(1, 200000)";

const ENDLESS: [&str; 8] = [
    "SELECT max(levenshtein(repeat(v::TEXT, 20), repeat('z', 250))) FROM t",
    "SELECT max(a.v + b.v + c.v) FROM t a, t b, t c",
    "SELECT count(*) FROM t a JOIN t b ON a.v + b.v < 0",
    "SELECT count(*) FROM t a JOIN t b ON a.k = b.k AND a.v + b.v < 0",
    "SELECT max(m) FROM (SELECT median(v) OVER (ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS m FROM t)",
    "SELECT max(x) FROM (SELECT bit_xor(v) OVER (ROWS BETWEEN 1 PRECEDING AND 150000 FOLLOWING) AS x FROM t)",
    "SELECT max(value % 7) FROM generate_series(1, 1000000000000000)",
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 1 - n FROM r) SELECT count(*) FROM r",
];

/// With one thread, work that went on would keep every later statement from running.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_timeout_ends_a_statement_and_its_work() {
    let mut harness = Harness::new(Way::Direct);
    harness.run(TABLE).await;
    for sql in ENDLESS {
        harness.run("SET statement_timeout = '300ms'").await;
        let error = harness.execute(sql).await.unwrap_err();
        assert!(matches!(error.engine(), Some(furldb::Error::TimedOut)), "{sql}: {error}");
        assert_eq!(harness.text("SET statement_timeout = 0; SELECT max(v + k) FROM t").await, "200000");
    }
}

/// A runtime that is dropped waits for its blocking threads, and so for any planning that has gone on.
#[test]
fn a_timeout_ends_planning() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let chain = format!("v{}", " + 0.5".repeat(250));
    let columns: Vec<_> = (0..400).map(|column| format!("{chain} + {column}")).collect();
    runtime.block_on(async {
        let mut harness = Harness::new(Way::Direct);
        harness.run("CREATE TABLE t (ts TIMESTAMP, v BIGINT) WITH (time = 'ts'); SET statement_timeout = '3s'").await;
        assert!(harness.error(&format!("SELECT {} FROM t", columns.join(", "))).await.contains("time limit"));
    });
    let start = Instant::now();
    drop(runtime);
    assert!(start.elapsed() < Duration::from_secs(5), "{:?}", start.elapsed());
}

/// Here the statement's work has the thread that waits for it.
#[tokio::test]
async fn an_interrupt_ends_a_statement_on_a_single_thread() {
    let mut harness = Harness::new(Way::Direct);
    harness.run(TABLE).await;
    for sql in ENDLESS {
        let interrupt = harness.session.interrupt();
        let canceller = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(300));
            interrupt.cancel();
        });
        let error = harness.execute(sql).await.unwrap_err();
        assert!(matches!(error.engine(), Some(furldb::Error::Cancelled)), "{sql}: {error}");
        canceller.join().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_that_times_out_leaves_nothing() {
    let mut harness = Harness::new(Way::Direct);
    harness.run(TABLE).await;
    harness.run("SET statement_timeout = 200").await;
    let rows = "SELECT a.ts, a.k, b.v FROM t a, t b";
    for sql in [
        format!("INSERT INTO t {rows}"),
        format!("COPY ({rows}) TO '{}'", harness.path("new/out.csv")),
        format!("COPY ({rows}) TO '{}' STORED AS PARQUET PARTITIONED BY (k)", harness.path("parts")),
    ] {
        assert!(harness.error(&sql).await.contains("time limit"), "{sql}");
    }
    assert_eq!(harness.text("SET statement_timeout = 0; SELECT count(*) FROM t").await, "200000");
    let names: Vec<_> = std::fs::read_dir(harness.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["db"]);
}
