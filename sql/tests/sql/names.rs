//! The names of result columns. Where PostgreSQL runs a query, the expected names and rows are its own.

use furldb::{Metric, Rollup};
use furldb_sql::Outcome;

use crate::harness::{Harness, Way};

async fn sample() -> Harness {
    let mut db = Harness::new(Way::Direct);
    db.run(
        "CREATE TABLE t (ts TIMESTAMP, k BIGINT, n BIGINT) WITH (time = 'ts');
         INSERT INTO t VALUES ('2024-01-01', 1, 10), ('2024-01-02', 2, 9), ('2024-01-03', 2, -20)",
    )
    .await;
    db
}

async fn names(db: &mut Harness, sql: &str) -> String {
    let Outcome::Rows(rows) = db.session.execute(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")) else {
        panic!("{sql} has no rows")
    };
    let schema = rows.schema();
    for batch in rows.collect().await.unwrap() {
        assert_eq!(batch.schema().fields(), schema.fields(), "{sql}");
    }
    schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn columns_have_the_names_that_postgresql_gives() {
    let mut db = sample().await;
    for (sql, expected) in [
        ("SELECT count(*), min(k), MIN(n), 1 + 1 FROM t", "count min min ?column?"),
        ("SELECT ts, CAST(ts AS DATE), n, n FROM t", "ts ts n n"),
        ("SELECT CAST(k + 1 AS INT), DATE '2024-01-01', CASE WHEN k = 1 THEN 1 END FROM t", "int4 date case"),
        ("SELECT trim('a'), extract(year FROM ts), (SELECT max(k) FROM t) FROM t", "btrim extract max"),
        ("SELECT n::NUMERIC, (n + 1)::NUMERIC, n::VARCHAR(2), left('a', 1) FROM t", "n numeric n left"),
        ("SELECT CASE WHEN false THEN 1 ELSE k END FROM t AS a FULL JOIN t AS b USING (k)", "k"),
        ("SELECT *, n, k + 1 AS k FROM t", "ts k n n k"),
        ("SELECT abs(k), t.*, t.*, abs(n) FROM t", "abs ts k n ts k n abs"),
        ("SELECT *, * FROM t", "ts k n ts k n"),
        ("SELECT a.*, *, b.* FROM t AS a JOIN t AS b USING (k)", "ts k n k ts n ts n ts k n"),
        ("SELECT q.*, q.* FROM (SELECT k, n + 1 AS m FROM t) AS q ORDER BY 3", "k m k m"),
        ("SELECT * FROM (SELECT *, abs(n), abs(k) FROM t) AS q", "ts k n abs abs"),
        ("SELECT * FROM (SELECT * FROM t AS a, t AS b) AS q", "ts k n ts k n"),
        ("SELECT k, k AS \"k:1\" FROM t", "k k:1"),
        ("SELECT count FROM (SELECT count(*) FROM t) AS q", "count"),
        ("SELECT abs(n), abs(n) FROM t UNION SELECT k, k FROM t", "abs abs"),
    ] {
        assert_eq!(names(&mut db, sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn only_a_bare_sort_key_means_an_output() {
    let mut db = sample().await;
    for (sql, expected) in [
        ("SELECT -n AS n FROM t ORDER BY n", "-10\n-9\n20"),
        ("SELECT -n AS n FROM t ORDER BY n + 0", "20\n-9\n-10"),
        ("SELECT CAST(n AS TEXT) FROM t ORDER BY n", "-20\n10\n9"),
        ("SELECT CAST(n AS TEXT) FROM t ORDER BY t.n", "-20\n9\n10"),
        ("SELECT n FROM (SELECT -n AS n FROM t ORDER BY n + 0 LIMIT 1) AS q", "20"),
        ("SELECT k, count(*), count(n) FROM t GROUP BY k ORDER BY count(n) DESC", "2 2 2\n1 1 1"),
        // PostgreSQL has no alias inside a sort key.
        ("SELECT sum(n) AS total FROM t GROUP BY k ORDER BY -total", "10\n-11"),
    ] {
        assert_eq!(db.text(sql).await, expected, "{sql}");
    }
    for sql in ["SELECT min(k), min(n) FROM t ORDER BY min", "SELECT min FROM (SELECT min(k), min(n) FROM t) AS q"] {
        assert!(db.error(sql).await.contains("min"), "{sql}");
    }
}

#[tokio::test]
async fn every_column_of_a_view_can_be_named() {
    let mut db = sample().await;
    db.run("CREATE MATERIALIZED VIEW v AS SELECT k, count(*), min(n), min(ts) FROM t GROUP BY k").await;
    assert_eq!(names(&mut db, "SELECT * FROM v").await, "k count min(n) min(ts)");
    assert_eq!(db.text("SELECT count, \"min(n)\" FROM v WHERE k = 2").await, "2 -20");
}

#[tokio::test]
async fn a_view_stored_with_the_first_releases_names_opens() {
    let mut db = sample().await;
    let mut rollup = Rollup::new("v");
    rollup.dimensions.push("k".into());
    rollup.metrics.push(Metric::count());
    let stored = r#"{"select":"SELECT k, count(*)","from":"FROM t GROUP BY k HAVING \"count(*)\" > 1","metrics":1}"#;
    rollup.comment = Some(stored.into());
    db.database.table("t").unwrap().add_rollup(rollup).unwrap();
    assert_eq!(db.text("SELECT * FROM v").await, "2 2");
}
