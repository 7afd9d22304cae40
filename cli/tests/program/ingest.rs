//! `furl ingest` as a whole; the reader has tests of its own.

use super::*;

#[test]
fn a_missing_table_is_inferred_from_all_the_files() {
    let folder = Folder::new();
    folder.write("a.csv", "time,\"a \"\"b\"\"\",v\n2025-01-01,x,1\n");
    folder.write("b.jsonl", "{\"Time\": 1735776000, \"v\": 2.5}\n");
    let (output, notes) = folder.succeed(&["ingest", "db", "t", "a.csv", "b.jsonl"]);
    assert_eq!(output, "");
    let want = "time,\"a \"\"b\"\"\",v\n2025-01-01T00:00:00Z,x,1.0\n2025-01-02T00:00:00Z,,2.5\n";
    assert_eq!(folder.csv("SELECT * FROM t ORDER BY 1"), want);

    let statement = &notes[notes.find("CREATE TABLE").unwrap()..notes.find(';').unwrap()];
    let other = Folder::new();
    other.csv(statement);
    assert_eq!(other.csv("SHOW CREATE TABLE t"), folder.csv("SHOW CREATE TABLE t"));
}

#[test]
fn a_bad_cell_in_any_file_writes_nothing() {
    let folder = Folder::new();
    folder.write("good.csv", "ts,v\n2025-01-01,1\n");
    folder.write("bad.csv", "ts,v\n2025-01-01,1\nsoon,2\n");
    let load = ["ingest", "db", "t", "good.csv", "bad.csv"];
    let message = folder.fail(&load);
    assert!(
        message.contains("bad.csv line 3, column \"ts\": \"soon\"") && message.contains("nothing was written"),
        "{message}"
    );
    assert_eq!(folder.rows("SHOW TABLES").len(), 0);
    folder.csv(CREATE);
    folder.fail(&load);
    assert_eq!(folder.rows("SELECT count(*) FROM t"), [["0"]]);

    folder.fail(&[&load[..], &["--rejects", "bad.csv"]].concat());
    folder.succeed(&[&load[..], &["--rejects", "aside.jsonl"]].concat());
    assert_eq!(folder.rows("SELECT count(*) FROM t"), [["2"]]);
    assert!(std::fs::read_to_string(folder.path("aside.jsonl")).unwrap().contains("soon,2"));
}

#[test]
fn a_row_that_the_engine_refuses_names_its_line() {
    let folder = Folder::new();
    folder.csv(CREATE);
    folder.write("a.csv", format!("ts,k\n0,a\nsoon,b\n0,{}\n0,c\n", "k".repeat(2 << 20)));
    folder.succeed(&["ingest", "db", "t", "a.csv", "--rejects", "aside.jsonl"]);
    assert_eq!(folder.rows("SELECT k FROM t ORDER BY k").concat(), ["a", "c"]);
    let aside = std::fs::read_to_string(folder.path("aside.jsonl")).unwrap();
    let long: serde_json::Value = serde_json::from_str(aside.lines().nth(1).unwrap()).unwrap();
    assert_eq!((long["line"].as_u64(), long["column"].as_str()), (Some(4), Some("k")));
}

#[test]
fn standard_input_can_be_longer_than_what_is_held_back() {
    let folder = Folder::new();
    let rows: String = (0..3000).map(|row| format!("{},{},{row}\n", 1_700_000_000 + row, "k".repeat(1000))).collect();
    for _ in ["to infer the table", "to add to it"] {
        let output = folder.run(&["ingest", "db", "t"], format!("ts,k,v\n{rows}").as_bytes());
        assert!(output.status.success(), "{}", text(&output.stderr));
    }
    assert_eq!(folder.rows("SELECT count(*), sum(v) FROM t"), [["6000", "8997000"]]);
}

#[test]
fn what_sql_prints_can_be_loaded_again() {
    let folder = Folder::new();
    let columns = "(ts TIMESTAMP NOT NULL, k VARCHAR, x DOUBLE, d DECIMAL(18, 2), b BOOLEAN) WITH (time = 'ts')";
    folder.csv(&format!(
        "CREATE TABLE t {columns}; INSERT INTO t VALUES ('1969-12-31 23:59:59.000001', '', 1e-300, 1234567890123456.78, true),
         ('2025-01-01', NULL, 'NaN', NULL, NULL), ('2025-01-02', ' \"a\";\n', 1.234, -0.01, false), ('2025-01-03', 'NA', NULL, 0, true)"
    ));
    for format in ["csv", "json", "arrow"] {
        folder.write(format, folder.run(&["sql", "db", "--format", format, "SELECT * FROM t"], b"").stdout);
        folder.csv(&format!("CREATE TABLE from_{format} {columns}"));
        folder.succeed(&["ingest", "db", &format!("from_{format}"), format]);
        assert_eq!(
            folder.csv(&format!("SELECT * FROM from_{format} ORDER BY ts")),
            folder.csv("SELECT * FROM t ORDER BY ts")
        );
    }
}

#[test]
fn an_inferred_table_gains_the_fields_of_later_files() {
    let folder = Folder::new();
    folder.write("a.csv", "ts,v\n2025-01-01,1\n");
    folder.succeed(&["ingest", "db", "t", "a.csv"]);
    folder.write("b.csv", "ts,Units,Units\n2025-01-02,kw,2.5\n");
    let (_, notes) = folder.succeed(&["ingest", "db", "t", "b.csv", "--file-column", "origin"]);
    assert!(notes.contains("ALTER TABLE t ADD COLUMN \"Units_2\" DOUBLE;") && !notes.contains("skipped"), "{notes}");
    // The new key comes after more than a pipe holds in memory.
    let early = format!("{{\"ts\":\"2025-01-04\",\"units\":\"{}\"}}\n", "u".repeat(5000)).repeat(500);
    let output = folder.run(&["ingest", "db", "t"], format!("{early}{{\"ts\":\"2025-01-03\",\"ok\":true}}").as_bytes());
    assert!(output.status.success(), "{}", text(&output.stderr));
    let want = "ts,v,Units,Units_2,origin,ok\n2025-01-01T00:00:00Z,1,,,,\n2025-01-02T00:00:00Z,,kw,2.5,b.csv,\n\
                2025-01-03T00:00:00Z,,,,,true\n";
    assert_eq!(folder.csv("SELECT * FROM t ORDER BY ts LIMIT 3"), want);
    assert_eq!(folder.rows("SELECT count(*) FROM t"), [["503"]]);

    folder.write("c.csv", "ts,born\n2025-01-05,03/04/2025\n");
    assert!(folder.fail(&["ingest", "db", "t", "c.csv"]).contains("--date-order"));
    assert_eq!(folder.csv("SELECT * FROM t ORDER BY ts LIMIT 3"), want);
}

#[test]
fn a_declared_table_gains_columns_only_when_asked() {
    let folder = Folder::new();
    folder.csv(CREATE);
    folder.write("a.csv", "ts,w\n2025-01-01,7\n");
    let load = ["ingest", "db", "t", "a.csv"];
    assert!(folder.succeed(&load).1.contains("skipped \"w\""));
    assert!(folder.fail(&[&load[..], &["--file-column", "origin"]].concat()).contains("--add-columns"));
    folder.succeed(&[&load[..], &["--add-columns"]].concat());
    assert_eq!(folder.rows("SELECT count(*), sum(w) FROM t"), [["2", "7"]]);
}

#[test]
fn a_stream_is_committed_while_it_is_open() {
    let folder = Folder::new();
    let mut child = folder.command(&["ingest", "db", "t", "--commit-every", "50ms"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let shows = |want: &str| {
        eventually(|| {
            text(&folder.run(&["sql", "db", "--format", "csv", "SELECT * FROM t ORDER BY v"], b"").stdout) == want
        })
    };
    stdin.write_all(b"{\"ts\":\"2025-01-01\",\"v\":1}\n{\"ts\":\"2025-01-02\",").unwrap();
    shows("ts,v\n2025-01-01T00:00:00Z,1\n");
    stdin.write_all(b"\"v\":2,\"k\":\"new\"}\n").unwrap();
    shows("ts,v,k\n2025-01-01T00:00:00Z,1,\n2025-01-02T00:00:00Z,2,new\n");
    stdin.write_all(b"{\"ts\":\"soon\"}\n").unwrap();
    let output = child.wait_with_output().unwrap();
    let message = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(
        message.contains("line 3, column \"ts\"") && message.contains("earlier commits have loaded 2 rows"),
        "{message}"
    );
}

#[test]
fn a_signal_commits_the_whole_rows_of_a_stream() {
    let folder = Folder::new();
    let mut child = folder.command(&["ingest", "db", "t", "--commit-every", "1s"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let values = || text(&folder.run(&["sql", "db", "--format", "csv", "SELECT v FROM t ORDER BY v"], b"").stdout);
    stdin.write_all(b"ts,v\n2025-01-01,1\n").unwrap();
    eventually(|| values() == "v\n1\n");
    stdin.write_all(b"2025-01-02,2\n2025-01-03,3").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(std::process::Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap().success());
    let message = text(&child.wait_with_output().unwrap().stderr);
    assert!(message.contains("stopped by a signal") && message.contains("2 rows"), "{message}");
    assert_eq!(values(), "v\n1\n2\n");
}

#[test]
fn an_inferred_type_changes_no_value_of_a_later_file() {
    let folder = Folder::new();
    folder.write("first", "ts,zip,v\n2024-01-01,10115,1.5\n");
    folder.write("code", "ts,zip,v\n2024-01-02,08123,2\n");
    folder.write("long", "ts,zip,v\n2024-01-02,1,9007199254740993\n");
    folder.succeed(&["ingest", "db", "t", "first"]);
    for file in ["code", "long"] {
        assert!(folder.fail(&["ingest", "db", "t", file]).contains("--as-numbers"), "{file}");
    }
    folder.succeed(&["ingest", "db", "t", "code", "--as-numbers"]);
    assert_eq!(folder.csv("SELECT zip FROM t ORDER BY ts"), "zip\n10115\n8123\n");
}

#[test]
fn an_external_table_has_the_rows_that_a_load_gives() {
    for (format, content) in [
        ("CSV", "Meters\n\nts;Name;kWh;id\n31.01.2024 13:05; a ;1.234,5;007\n01.02.2024;\"\";NA;8\n"),
        ("JSON", "[{\"ts\":\"2024-01-31T13:05:00+01:00\",\"n\":18446744073709551615,\"s\":\"\\ud842\\udfb7\"}]"),
    ] {
        let folder = Folder::new();
        folder.write("file", content);
        folder.succeed(&["ingest", "db", "t", "file"]);
        folder.csv(&format!("CREATE EXTERNAL TABLE e STORED AS {format} LOCATION 'file'"));
        assert_eq!(folder.csv("SELECT * FROM e ORDER BY ts"), folder.csv("SELECT * FROM t ORDER BY ts"));
    }
}

#[test]
fn json_keeps_its_values_in_an_inferred_table() {
    for (content, sql, expected) in [
        (r#"{"ts":"2024-01-01","s":"NA"}|{"ts":"2024-01-02","s":"5"}"#, "SELECT s FROM t ORDER BY ts", "s\nNA\n5\n"),
        (r#"{"ts":"2024-01-01","s":"+4712345678"}"#, "SELECT s FROM t", "s\n+4712345678\n"),
        (
            r#"{"ts":"2024-01-01","s":1}|{"ts":"2024-01-02","s":2}|{"ts":"2024-01-03","s":[3]}"#,
            "SELECT count(s) FROM t",
            "count\n3\n",
        ),
        (
            r#"server is starting|{"ts":"2024-01-01","a":1,"b":2}|{"ts":"2024-01-02","a":3,"b":4}"#,
            "SELECT sum(b) FROM t",
            "sum\n6\n",
        ),
    ] {
        let folder = Folder::new();
        folder.write("file", content.replace('|', "\n"));
        folder.run(&["ingest", "db", "t", "file", "--rejects", "bad"], b"");
        assert_eq!(folder.csv(sql), expected, "{content}");
    }
}

#[test]
fn a_key_that_is_null_takes_the_type_of_its_first_value() {
    let folder = Folder::new();
    folder.write("first", r#"{"ts":"2024-01-01","v":1,"error":null}"#);
    folder.write("second", r#"{"ts":"2024-01-02","v":2,"error":{"code":7}}"#);
    folder.succeed(&["ingest", "db", "t", "first"]);
    folder.succeed(&["ingest", "db", "t", "second"]);
    assert_eq!(folder.csv("SELECT error->>'code' AS code FROM t WHERE v = 2"), "code\n7\n");
    assert!(folder.csv("DESCRIBE t").contains("JSONB"));
    assert!(folder.fail(&["ingest", "db", "t", "second", "--ignore", "error.code"]).contains("whole columns"));
}

#[test]
fn an_external_table_loses_nothing_that_its_sample_lacks() {
    let folder = Folder::new();
    let rows = "{\"a\":{\"b\":1}}\n".repeat(30_000);
    folder.write("file", rows + "{\"a\":{\"late\":2}}\n");
    folder.csv("CREATE EXTERNAL TABLE e STORED AS JSON LOCATION 'file'");
    assert_eq!(folder.csv("SELECT max(a->>'late') FROM e"), "max\n2\n");
    folder.write("codes", format!("zip,n\n{}08123,2\n", "10115,1\n".repeat(50_000)));
    folder.csv("CREATE EXTERNAL TABLE codes STORED AS CSV LOCATION 'codes'");
    assert!(folder.fail(&["sql", "db", "SELECT min(zip) FROM codes"]).contains("08123"));
}
