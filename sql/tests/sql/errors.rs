//! The wording of errors. The generator in `tests/differential` checks many more for their form.

use furldb_sql::Position;

use crate::harness::{Harness, Way};

async fn sample() -> Harness {
    let mut db = Harness::new(Way::Direct);
    db.run(
        "CREATE TABLE readings (ts TIMESTAMP, city VARCHAR, level BIGINT, x DOUBLE) WITH (time = 'ts');
         INSERT INTO readings VALUES ('2024-01-01', 'Int64(15). Utf8', 1, 1)",
    )
    .await;
    db
}

#[tokio::test]
async fn an_error_says_what_where_and_what_to_write() {
    let mut db = sample().await;
    for (sql, expected) in [
        ("SELECT ts,\n  levl FROM readings", "there is no column levl (line 2, column 3); did you mean level?"),
        ("SELECT 1 FROM reading", "there is no table or view reading (line 1, column 15); did you mean readings?"),
        ("SELECT lenght(city) FROM readings", "there is no function lenght (line 1, column 8); did you mean length?"),
        ("SELECT rank() FROM readings", "rank is a window function (line 1, column 8); add OVER (...) after it"),
        ("SELECT (level FROM readings", "syntax error at FROM (line 1, column 15); expected )"),
        (
            "SELECT sum(level), level FROM readings",
            "SELECT uses readings.level, which is not grouped (line 1, column 20); \
             add it to GROUP BY or put it in an aggregate",
        ),
    ] {
        assert_eq!(db.error(sql).await, expected);
    }
}

#[tokio::test]
async fn types_and_literals_are_spelled_as_in_sql() {
    let mut db = sample().await;
    for (sql, expected) in [
        ("SELECT reverse(ts, x) FROM readings", "(TIMESTAMP, DOUBLE)"),
        ("CREATE MATERIALIZED VIEW v AS SELECT sum(sqrt(level * 15)) FROM readings", "15"),
        ("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM readings WHERE sqrt(x) > 15", "15"),
        ("SELECT 1 FROM readings WHERE rank() OVER () > 1", "window function"),
    ] {
        let message = db.error(sql).await;
        assert!(message.contains(expected), "{message}");
        assert!(!["Int64", "Float64", "furl_", "{", "\n"].iter().any(|inside| message.contains(inside)), "{message}");
    }
}

#[tokio::test]
async fn a_form_of_postgresql_that_is_refused_gets_its_replacement() {
    let mut db = sample().await;
    let folder = tempfile::tempdir().unwrap();
    let intervals = format!("COPY (SELECT ts - ts AS gap FROM readings) TO '{}/a.parquet'", folder.path().display());
    for (sql, advice) in [
        ("SELECT CAST(city AS TEXT[]) FROM (VALUES ('{a,b}')) AS v(city)", "string_to_array"),
        ("SELECT 1 FROM readings WHERE city LIKE ANY(ARRAY['a%'])", "a LIKE for each pattern"),
        ("SELECT 1 FROM readings WHERE city ILIKE ALL(ARRAY['a%'])", "a LIKE for each pattern"),
        ("SELECT (ts, ts) OVERLAPS (ts, ts) FROM readings", "start1 < end2"),
        ("SELECT current_timestamp(0)", "date_trunc"),
        ("WITH x AS (SELECT now()) INSERT INTO readings (ts) SELECT * FROM x", "INSERT INTO table WITH"),
        ("SELECT 1 FROM readings, generate_series(1, level)", "unnest(generate_series("),
        ("SELECT 1 FROM generate_series(1, (SELECT 2))", "unnest(generate_series("),
        ("COPY readings FROM STDIN", "furl ingest"),
        ("CREATE TEMP TABLE scratch (a BIGINT)", "CREATE TABLE"),
        ("PIVOT readings ON city USING sum(level)", "FILTER"),
        (intervals.as_str(), "extract(epoch"),
    ] {
        let message = db.error(sql).await;
        assert!(message.split_once("; ").is_some_and(|(_, rest)| rest.contains(advice)), "{sql}: {message}");
    }
}

#[tokio::test]
async fn a_users_text_stays_as_it_is() {
    let message = sample().await.error("SELECT CAST(city AS BIGINT) FROM readings").await;
    assert!(message.contains("Int64(15). Utf8") && message.contains("BIGINT"), "{message}");
}

#[tokio::test]
async fn a_position_can_count_from_the_start_of_a_script() {
    let mut db = sample().await;
    let start = Position::at_end_of("SELECT 1;\nSELECT 'é'; ");
    for (sql, line, column) in [("SELECT nope", 2, 20), ("SELECT\n nope", 3, 2)] {
        let error = db.session.execute(sql).await.unwrap_err().in_script(start);
        assert_eq!(error.position(), Some(Position { line, column }));
    }
}
