//! What each kind of index skips, what EXPLAIN says of it, and the statements that manage it.

use std::sync::Arc;

use datafusion::arrow::array::*;

use crate::{Setup, parquet};

/// Ten files of three row groups. Row `n` of 300 has `id = n` and `ip = '10.0.n'`; only row 42 has the status 500.
fn logs() -> Setup {
    let mut setup = Setup::new();
    for file in 0..10 {
        let ids = || file * 30..file * 30 + 30;
        let columns: [(_, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids()))),
            ("ip", Arc::new(StringArray::from_iter_values(ids().map(|id| format!("10.0.{id}"))))),
            ("status", Arc::new(Int64Array::from_iter_values(ids().map(|id| if id == 42 { 500 } else { 200 })))),
        ];
        setup.write(&format!("year={}/{file}.parquet", 2020 + file / 5), parquet(columns, 10));
    }
    setup.rows("CREATE EXTERNAL TABLE logs STORED AS PARQUET LOCATION '$/logs/'");
    setup
}

#[test]
fn each_kind_opens_only_what_may_match() {
    let cases = [
        ("ip BLOOM_FILTER", "ip = '10.0.42'", 1, 1, 1),
        ("ip BLOOM_FILTER", "ip IN ('10.0.42', '10.0.299', 'none')", 2, 2, 2),
        ("ip BLOOM_FILTER", "ip <> '10.0.42'", 299, 10, 30),
        ("status VALUE_SET", "status >= 400", 1, 1, 1),
        ("id VALUE_SET(9)", "id = 42", 1, 10, 30),
        ("id MIN_MAX", "id BETWEEN 25 AND 35", 11, 2, 2),
        ("id MIN_MAX", "id IS NULL", 0, 0, 0),
        ("ip INVERTED", "ip LIKE '%.42'", 1, 1, 1),
        ("ip INVERTED", "ip > '10.0.97'", 2, 1, 1),
        ("id MIN_MAX, status VALUE_SET", "id < 5 OR status = 500", 6, 2, 2),
        ("id MIN_MAX, status VALUE_SET", "id < 5 AND status = 500", 0, 0, 0),
        ("id MIN_MAX", "id < 5 OR status = 500", 6, 10, 30),
        ("year PARTITION", "year = 2021", 150, 5, 15),
    ];
    let mut setup = logs();
    for (index, condition, rows, files, row_groups) in cases {
        setup.rows(&format!("CREATE SKIPPING INDEX ON logs ({index}); REFRESH SKIPPING INDEX ON logs"));
        let sql = format!("SELECT * FROM logs WHERE {condition}");
        let plan = setup.analyze(&sql);
        let counts = ["files_read", "files_skipped", "row_groups_read"].map(|name| plan.count(name));
        assert_eq!((setup.rows(&sql).len(), counts), (rows, [files, 10 - files, row_groups]), "{index}: {condition}");
        setup.rows("DROP SKIPPING INDEX ON logs");
    }
}

#[test]
fn entries_can_be_added_and_dropped() {
    let mut setup = logs();
    setup.rows("CREATE SKIPPING INDEX ON logs (id MIN_MAX); REFRESH SKIPPING INDEX ON logs");
    setup.rows("CREATE SKIPPING INDEX IF NOT EXISTS ON logs (id MIN_MAX, status VALUE_SET)");
    let sql = "SELECT id FROM logs WHERE status = 500";
    assert_eq!(setup.rows(sql), ["42"]);
    assert_eq!(setup.refresh("REFRESH SKIPPING INDEX ON logs").indexed, 10);
    setup.rows("DROP SKIPPING INDEX ON logs (id)");
    assert_eq!((setup.rows(sql), setup.analyze(sql).count("files_read")), (vec!["42".into()], 1));
    assert_eq!(setup.analyze("SELECT id FROM logs WHERE id = 42").count("files_read"), 10);
}

#[test]
fn every_type_can_be_indexed_by_every_kind() {
    let mut setup = Setup::new();
    for (file, n) in [("a", 1), ("b", 2)] {
        let columns: [(_, ArrayRef); 8] = [
            ("flag", Arc::new(BooleanArray::from(vec![n == 1]))),
            ("small", Arc::new(Int8Array::from(vec![-n as i8]))),
            ("huge", Arc::new(UInt64Array::from(vec![u64::MAX - n as u64]))),
            (
                "price",
                Arc::new(Decimal128Array::from(vec![i128::from(n) * 125]).with_precision_and_scale(9, 2).unwrap()),
            ),
            ("ratio", Arc::new(Float64Array::from(vec![if n == 1 { -0.0 } else { -f64::NAN }]))),
            ("blob", Arc::new(BinaryArray::from_iter_values([[0xff, n as u8]]))),
            ("ts", Arc::new(TimestampNanosecondArray::from(vec![1_500 - 3_000 * i64::from(n)]))),
            ("day", Arc::new(Date32Array::from(vec![n]))),
        ];
        setup.write(&format!("{file}.parquet"), parquet(columns, 10));
    }
    setup.rows("CREATE EXTERNAL TABLE logs STORED AS PARQUET LOCATION '$/logs'");
    let conditions = [
        ("flag", "= true"),
        ("small", "= -1"),
        ("huge", "= 18446744073709551614"),
        ("price", "= CAST(1.25 AS DECIMAL(9, 2))"),
        ("ratio", "= 0"),
        ("blob", "= X'ff01'"),
        ("ts", "= '1969-12-31T23:59:59.999998Z'"),
        ("day", "= '1970-01-02'"),
    ];
    for kind in ["MIN_MAX", "VALUE_SET", "BLOOM_FILTER", "INVERTED"] {
        let entries = conditions.map(|(column, _)| format!("{column} {kind}")).join(", ");
        setup.rows(&format!("CREATE SKIPPING INDEX ON logs ({entries}); REFRESH SKIPPING INDEX ON logs"));
        for (column, test) in conditions {
            let sql = format!("SELECT small FROM logs WHERE {column} {test}");
            assert_eq!(setup.rows(&sql), ["-1"], "{kind}: {sql}");
            assert_eq!(setup.analyze(&sql).count("files_read"), 1, "{kind}: {sql}");
        }
        assert_eq!(setup.rows("SELECT small FROM logs WHERE ratio > 1e308"), ["-2"], "{kind}");
        setup.rows("DROP SKIPPING INDEX ON logs");
    }
}

#[test]
fn long_row_groups_are_summarised_from_their_dictionaries() {
    let mut setup = Setup::new();
    let names = ["a", "b", "c", "d"];
    let texts: StringArray = (0..4000).map(|row| (row != 3000).then_some(names[row / 2000 * 2 + row % 2])).collect();
    setup.write(
        "a.parquet",
        parquet([("n", Arc::new(Int64Array::from_iter_values(0..4000))), ("s", Arc::new(texts))], 2000),
    );
    setup.rows("CREATE EXTERNAL TABLE logs STORED AS PARQUET LOCATION '$/logs'");
    for (kind, groups_for_null) in [("INVERTED", 1), ("MIN_MAX", 1), ("BLOOM_FILTER", 2)] {
        setup.rows(&format!("CREATE SKIPPING INDEX ON logs (s {kind}, n MIN_MAX); REFRESH SKIPPING INDEX ON logs"));
        for (test, rows, groups) in
            [("= 'b'", 1000, 1), ("= 'c'", 999, 1), ("= 'e'", 0, 0), ("IS NULL", 1, groups_for_null)]
        {
            let sql = format!("SELECT n FROM logs WHERE s {test}");
            assert_eq!(
                (setup.rows(&sql).len(), setup.analyze(&sql).count("row_groups_read")),
                (rows, groups),
                "{kind} {test}"
            );
        }
        setup.rows("DROP SKIPPING INDEX ON logs");
    }
    setup.rows("CREATE INDEX by_s ON logs (s)");
    assert_eq!(setup.rows("SELECT count(*) FROM logs WHERE s = 'c'"), ["999"]);
}

#[test]
fn a_filter_in_many_pieces_keeps_its_keys_its_size_and_its_rate() {
    const KEYS: i64 = 100_000;
    let mut setup = Setup::new();
    setup.write(
        "a.parquet",
        parquet([("id", Arc::new(Int64Array::from_iter_values((0..2 * KEYS).map(|n| n % KEYS))))], 1 << 20),
    );
    setup.rows(
        "CREATE EXTERNAL TABLE logs STORED AS PARQUET LOCATION '$/logs';
         CREATE SKIPPING INDEX ON logs (id BLOOM_FILTER(0.05)); REFRESH SKIPPING INDEX ON logs",
    );
    let bytes: i64 = setup.rows("DESCRIBE SKIPPING INDEX ON logs")[0].rsplit('|').next().unwrap().parse().unwrap();
    // The Parquet specification gives 6 bits a key for 10% and 10.5 for 1%.
    assert!((6 * KEYS..9 * KEYS).contains(&(bytes * 8)), "{bytes}");
    let mut is_read =
        |id| setup.rows(&format!("EXPLAIN SELECT * FROM logs WHERE id = {id}")).join("").contains("read 1 of 1");
    assert!((0..KEYS).step_by(997).all(&mut is_read));
    let wrong = (KEYS..KEYS + 300).filter(|&id| is_read(id)).count();
    assert!((3..=27).contains(&wrong), "{wrong}");
}

#[test]
fn a_covering_index_answers_without_the_files_that_it_holds() {
    let mut setup = logs();
    setup.rows(
        "CREATE SKIPPING INDEX ON logs (ip BLOOM_FILTER, ip INVERTED, status VALUE_SET); REFRESH SKIPPING INDEX ON logs;
         CREATE INDEX by_ip ON logs (ip) INCLUDE (id)",
    );
    let covered = "SELECT id, year, input_file_name() FROM logs WHERE ip = '10.0.42'";
    assert_eq!(setup.rows(covered), [format!("42|2020|{}", setup.path("year=2020/1.parquet").display())]);
    let plan = setup.analyze(covered);
    assert_eq!([plan.count("files_read"), plan.count("files_skipped")], [0, 10]);
    plan.says(r#"read index "by_ip" in place of 10 files"#)
        .says(r#"why not index "ip inverted" (Cost): a cheaper source serves all that it could"#)
        .says(r#"why not index "ip bloom_filter(0.01)" (Cost)"#)
        .says(r#"why not index "status value_set(100)" (RowFilter): the query has no condition on "status""#);
    setup
        .analyze("SELECT status FROM logs WHERE ip = '10.0.42'")
        .says(r#"read 1 of 10 files by index "ip inverted""#)
        .says(
            r#"why not index "by_ip" (Columns): it lacks column "status"; to use it, make "status" an included column"#,
        );

    std::fs::rename(setup.path("year=2020/1.parquet"), setup.path("year=2021/moved.parquet")).unwrap();
    assert_eq!(setup.rows("SELECT year, count(id) FROM logs GROUP BY 1"), ["2020|120", "2021|180"]);
    assert_eq!(setup.analyze("SELECT year, count(id) FROM logs GROUP BY 1").count("files_read"), 1);
    setup.rows("DROP INDEX by_ip");
    assert_eq!(setup.analyze("SELECT year, count(id) FROM logs GROUP BY 1").count("files_read"), 10);
}

#[test]
fn the_file_of_a_row_can_be_used_like_a_column() {
    let mut setup = logs();
    let name = setup.path("year=2020/1.parquet").display().to_string();
    assert_eq!(
        setup.rows("SELECT *, input_file_name() FROM logs l WHERE l.id = 42"),
        [format!("42|10.0.42|500|2020|{name}")]
    );
    assert_eq!(
        setup.rows("SELECT input_file_name() AS f FROM logs GROUP BY f HAVING max(status) = 500"),
        [name.as_str()]
    );
    assert_eq!(setup.rows("SELECT input_file_name() FROM logs JOIN (VALUES (42)) v(n) ON id = n"), [name]);
    assert_eq!(setup.rows("SELECT min(id) FROM logs WHERE input_file_name() LIKE '%/9.parquet'"), ["270"]);
    setup.refuses("SELECT input_file_name() FROM logs a JOIN logs b ON a.id = b.id", "either of two");
}

#[test]
fn definitions_are_remembered_and_their_storage_is_hidden() {
    let mut setup = logs();
    setup.rows("CREATE SKIPPING INDEX ON logs (ip BLOOM_FILTER(0.001), year PARTITION); CREATE INDEX by_id ON logs (id) INCLUDE (ip)");
    setup.analyze("SELECT * FROM logs WHERE ip = 'x'").says("(Complete)").says("refresh it");
    let mut setup = setup.reopen();
    let tables = setup.rows("SHOW TABLES");
    assert!(tables.len() == 1 && tables[0].contains("logs"), "{tables:?}");
    assert_eq!(setup.rows("DESCRIBE logs").len(), 4);
    let described = setup.rows("DESCRIBE SKIPPING INDEX ON logs");
    assert_eq!(described, ["ip|VARCHAR|bloom_filter(0.001)|0|10|0", "year|BIGINT|partition|10|0|0"]);
    for sql in [r#"SELECT * FROM "furl:external""#, r#"DROP TABLE "furl:external""#, r#"DELETE FROM "furl:external""#] {
        setup.refuses(sql, "furl:external");
    }

    let script = setup.try_rows("SHOW CREATE TABLE logs").unwrap().join(";");
    setup.rows("DROP TABLE logs");
    assert_eq!(setup.database.tables().unwrap().len(), 1, "only the empty catalog is left");
    setup.refuses("SELECT * FROM logs", "logs");
    setup.rows(&script);
    assert_eq!(setup.rows("DESCRIBE SKIPPING INDEX ON logs"), described);
    setup.analyze("SELECT ip FROM logs WHERE id = 7").says(r#"read index "by_id" in place of 10 files"#);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let mut setup = logs();
    setup.rows("CREATE TABLE own (ts TIMESTAMP NOT NULL) WITH (time = 'ts')");
    let cases = [
        ("CREATE EXTERNAL TABLE logs STORED AS PARQUET LOCATION '$/logs'", "already"),
        ("CREATE EXTERNAL TABLE own STORED AS PARQUET LOCATION '$/logs'", "already"),
        ("CREATE TABLE logs (ts TIMESTAMP NOT NULL) WITH (time = 'ts')", "already"),
        (r#"CREATE TABLE "furl:external:x" (ts TIMESTAMP NOT NULL) WITH (time = 'ts')"#, "reserved"),
        ("CREATE EXTERNAL TABLE t STORED AS AVRO LOCATION '$/logs'", "PARQUET, CSV or JSON"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '$/logs'", "has no CSV rows"),
        ("CREATE EXTERNAL TABLE t (a INT) STORED AS CSV LOCATION '$/missing'", "cannot list"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'ftp://127.0.0.1/logs'", "s3://"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 's3://key:secret@bucket/'", "credentials in the environment"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '$/logs' OPTIONS ('aws.access_key_id' 'x')", "environment"),
        ("CREATE EXTERNAL TABLE t STORED AS PARQUET PARTITIONED BY (month) LOCATION '$/logs'", "month=..."),
        ("CREATE SKIPPING INDEX ON logs (nothing MIN_MAX)", r#"no column "nothing""#),
        ("CREATE SKIPPING INDEX ON logs (id PARTITION)", "MIN_MAX"),
        ("CREATE SKIPPING INDEX ON logs (id MIN_MAX, id MIN_MAX)", "already has a min_max"),
        ("CREATE SKIPPING INDEX ON logs (id BLOOM_FILTER(2))", "rate"),
        ("CREATE INDEX by_id ON logs (id) INCLUDE (id)", "twice"),
        ("REFRESH SKIPPING INDEX ON logs", "no skipping index"),
        ("REFRESH INDEX by_id ON logs", r#"no index "by_id""#),
        ("INSERT INTO logs SELECT * FROM logs", "only be read"),
        ("DELETE FROM logs", "only be read"),
    ];
    cases.into_iter().for_each(|(sql, reason)| setup.refuses(sql, reason));
    assert_eq!(setup.database.tables().unwrap().len(), 2, "nothing was left behind");
}
