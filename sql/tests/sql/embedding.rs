//! What a program that embeds SQL relies on.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use furldb::{Access, Database, Options};
use furldb_sql::{Error, Local, Outcome, Session, first_statement, statements, with_furl};
use futures::StreamExt;

use crate::harness::{Harness, Way, cells, embedded};

async fn loaded() -> Harness {
    let mut harness = Harness::new(Way::Direct);
    let script = "CREATE TABLE t (ts TIMESTAMP, v BIGINT) WITH (time = 'ts');
        INSERT INTO t SELECT to_timestamp(value), value FROM range(50000)";
    harness.run(script).await;
    harness
}

fn is_cancelled(error: &Error) -> bool {
    matches!(error.engine(), Some(furldb::Error::Cancelled))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_service_reads_and_writes_in_its_own_session() {
    let mut harness = loaded().await;
    let context = embedded(&harness.database);
    let inserted = context.sql("INSERT INTO t VALUES ('2024-01-01', -5)").await.unwrap().collect().await.unwrap();
    assert_eq!(cells(&inserted), [["1"]]);
    assert_eq!(harness.text("SELECT min(v) FROM t").await, "-5");

    let plan = context.sql("SELECT v FROM t").await.unwrap().create_physical_plan().await.unwrap();
    harness.run("DELETE FROM t").await;
    for _ in 0..2 {
        assert_eq!(cells(&collect(plan.clone(), context.task_ctx()).await.unwrap()).len(), 50_001);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_scans_of_a_statement_share_one_snapshot() {
    let mut harness = loaded().await;
    let context = embedded(&harness.database);
    let before = context.table("t").await.unwrap();
    harness.run("DELETE FROM t WHERE v >= 10").await;
    let both = before.union(context.table("t").await.unwrap()).unwrap();
    assert_eq!(both.count().await.unwrap(), 100_000);
}

/// A sort with a limit tells DataFusion's scans of Parquet which values it no longer wants.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dynamic_filter_does_not_reach_another_column_of_its_name() {
    let mut harness = Harness::new(Way::Direct);
    let path = harness.path("t.parquet");
    let rows = "SELECT value AS id, 20001 - value AS other, value AS k FROM generate_series(1, 20000)";
    for option in ["write_batch_size '0'", "max_row_group_size '0'", "bloom_filter_fpp '2'", "encoding 'rle'"] {
        let error = harness.error(&format!("COPY ({rows}) TO '{path}' OPTIONS ({option})")).await;
        assert!(error.contains("PARQUET has no option"), "{option}: {error}");
    }
    harness.run(&format!("COPY ({rows}) TO '{path}' OPTIONS (max_row_group_size '1000')")).await;
    let context = SessionContext::from(with_furl(SessionStateBuilder::new().with_default_features()).build());
    context.sql(&format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'")).await.unwrap();
    harness.run(&format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'")).await;
    for setting in ["parquet.pushdown_filters = true", "batch_size = 100", "target_partitions = 1"] {
        context.sql(&format!("SET datafusion.execution.{setting}")).await.unwrap();
    }
    for (order, first) in [("a.k", "1 20000"), ("b.k", "20000 1"), ("a.k DESC", "20000 1"), ("b.k DESC", "1 20000")] {
        let sql = format!("SELECT a.k, b.k FROM t a JOIN t b ON a.id = b.other ORDER BY {order} LIMIT 1");
        assert_eq!(harness.text(&sql).await, first, "{sql}");
        let batches = context.sql(&sql).await.unwrap().collect().await.unwrap();
        assert_eq!(cells(&batches).concat().join(" "), first, "{sql}");
    }
}

#[tokio::test]
async fn a_session_runs_on_one_thread_and_on_a_given_snapshot() {
    let mut harness = loaded().await;
    let before = Arc::new(Local::new(harness.database.clone()).unwrap());
    assert_eq!(harness.text("DELETE FROM t WHERE v > 0; SELECT count(*) FROM t").await, "1");
    let Ok(Outcome::Rows(rows)) = harness.session.execute_on(before, "SELECT count(*) FROM t").await else { panic!() };
    assert_eq!(cells(&rows.collect().await.unwrap()), [["50000"]]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn cancelling_ends_one_statement() {
    let mut harness = loaded().await;
    let interrupt = harness.session.interrupt();
    for sql in ["SELECT v FROM t", "SELECT a.v FROM t AS a, t AS b"] {
        let Ok(Outcome::Rows(mut rows)) = harness.session.execute(sql).await else { panic!() };
        rows.next().await.unwrap().unwrap();
        interrupt.cancel();
        assert!(is_cancelled(&rows.collect().await.unwrap_err()), "{sql}");
    }
    let endless = harness.session.execute("INSERT INTO t SELECT now(), value FROM range(1000000000000)");
    let (outcome, ()) = tokio::join!(biased; endless, async { interrupt.cancel() });
    assert!(is_cancelled(&outcome.unwrap_err()));
    assert_eq!(harness.text("SELECT count(*) FROM t").await, "50000");
}

#[tokio::test]
async fn reading_takes_no_lock_and_creates_nothing() {
    let harness = loaded().await;
    let open = |name| Database::open_with(harness.path(name), Options::default().access(Access::OnDemand)).unwrap();
    let mut reader = Session::new(open("db"));
    for sql in ["SELECT count(*) FROM t", "SHOW TABLES", "DESCRIBE t"] {
        assert!(matches!(reader.execute(sql).await, Ok(Outcome::Rows(_))), "{sql}");
    }
    assert!(!reader.has_written());
    assert!(matches!(reader.execute("DROP TABLE t").await.unwrap_err().engine(), Some(furldb::Error::Locked(_))));

    let names = reader.names().unwrap();
    assert!(["t", "ts", "approx_quantile"].iter().all(|name| names.contains(&name.to_string())));
    assert!(Session::new(open("absent")).execute("CREATE TABLE u (v BIGINT) WITH (time = 'v')").await.is_err());
    assert!(!std::fs::exists(harness.path("absent")).unwrap());
}

#[test]
fn scripts_are_cut_only_at_semicolons_outside_quotes_and_comments() {
    for statement in [
        "SELECT 'a;''b', \"c;\", `d;`",
        r"SELECT E'\';', '\'",
        "SELECT $$;$$, $tag$ $$; $tag$, $1",
        "SELECT /* ; /* ; */ ; */ 1 -- ;\n - 2 / 3",
        "SELECT date'\\', 'é;'",
    ] {
        assert_eq!(first_statement(&format!(" ; -- ;\n{statement}; rest")), Some((statement, " rest")));
        assert_eq!(first_statement(statement), None);
        assert_eq!(Vec::from_iter(statements(&format!("{statement};;{statement}\n"))), [statement; 2]);
    }
    assert_eq!(
        Vec::from_iter(statements("SELECT 1; SELECT 'open; /* only a note */")),
        ["SELECT 1", "SELECT 'open; /* only a note */"]
    );
    assert_eq!(statements(" ; /* nothing */ -- at all").count(), 0);
}
