//! `COPY ... TO`.

use super::*;

const ROWS: &str = "SELECT * FROM (VALUES (1, '', 'NaN'::DOUBLE, TIMESTAMP '2024-01-01 12:00:00'), (2, NULL, 0.5, NULL), \
                    (3, 'a,\"b\"', '-inf'::DOUBLE, NULL)) AS v(id, s, x, ts)";

impl Folder {
    fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).expect("the folder");
        let mut names: Vec<_> =
            entries.map(|entry| entry.expect("an entry").file_name().display().to_string()).collect();
        names.sort();
        names
    }
}

#[test]
fn it_writes_what_the_program_prints_to_the_name_that_it_was_given() {
    let folder = Folder::new();
    for (format, name, clause) in [
        ("csv", "report[1] 100%.csv", ""),
        ("json", "new/folder/*?.json", ""),
        ("arrow", "rows.arrows", ""),
        ("spreadsheet", "no extension", "STORED AS SPREADSHEET"),
    ] {
        folder.csv(&format!("COPY ({ROWS}) TO '{name}' {clause}"));
        let printed = folder.run(&["sql", "db", "--format", format, ROWS], b"").stdout;
        assert_eq!(std::fs::read(folder.path(name)).unwrap(), printed, "{format}");
    }
}

#[test]
fn its_files_read_back() {
    let folder = Folder::new();
    let rows = "SELECT value AS id, md5(value::TEXT) AS s FROM generate_series(1, 150000)";
    let sums = |table: &str| folder.rows(&format!("SELECT count(*), sum(id), max(s) FROM {table}"));
    for (table, name, stored_as, options) in [
        ("a", "a.parquet", "PARQUET", ""),
        ("b", "b.csv.gz", "CSV", "OPTIONS (delimiter '|')"),
        ("c", "c/", "JSON", "OPTIONS (compression 'zstd')"),
    ] {
        folder.csv(&format!("COPY ({rows}) TO '{name}' STORED AS {stored_as} {options}"));
        folder.csv(&format!("CREATE EXTERNAL TABLE {table} STORED AS {stored_as} LOCATION '{name}' {options}"));
        assert_eq!(sums(table), sums(&format!("({rows})")), "{name}");
    }
}

#[test]
fn partitions_keep_their_values() {
    let folder = Folder::new();
    let rows =
        "SELECT * FROM (VALUES (1, NULL), (2, ''), (3, '../a=b/%20'), (4, '__HIVE_DEFAULT_PARTITION__')) AS v(id, k)";
    for _ in 0..2 {
        folder.csv(&format!("COPY ({rows}) TO 'parts' STORED AS PARQUET PARTITIONED BY (k)"));
    }
    folder.csv("CREATE EXTERNAL TABLE parts STORED AS PARQUET LOCATION 'parts'");
    assert_eq!(
        folder.csv("SELECT id, k FROM parts ORDER BY 1"),
        folder.csv(&format!("{rows} UNION ALL {rows} ORDER BY 1"))
    );
}

#[test]
fn a_failure_leaves_the_old_file() {
    let folder = Folder::new();
    folder.write("out.csv", "old");
    for (sql, cause) in [
        ("COPY (SELECT 1 / (90000 - value) FROM generate_series(1, 90000)) TO 'out.csv'", "zero"),
        ("COPY (SELECT 1) TO 'out.csv' OPTIONS (quote 'x')", "no option"),
        ("COPY (SELECT 1) TO 'out.csv/inside.csv'", "cannot write out.csv/inside.csv"),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'", "COPY"),
    ] {
        let error = folder.fail(&["sql", "db", sql]);
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(
        (folder.names(), std::fs::read(folder.path("out.csv")).unwrap()),
        (vec!["out.csv".into()], b"old".into())
    );
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_nothing() {
    for signal in ["-INT", "-TERM"] {
        let folder = Folder::new();
        let sql = "COPY (SELECT * FROM generate_series(1, 1000000000000)) TO 'out.csv'";
        let mut program = folder.command(&["sql", "db", sql]).spawn().unwrap();
        eventually(|| !folder.names().is_empty());
        let kill = format!("kill {signal} {}", program.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert!(!program.wait().unwrap().success());
        assert_eq!(folder.names(), [""; 0]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_hangup_leaves_nothing_unless_it_is_ignored() {
    for (disposition, is_ignored) in [("--default-signal=HUP", false), ("--ignore-signal=HUP", true)] {
        let folder = Folder::new();
        let sql = "COPY (SELECT * FROM generate_series(1, 1000000000000)) TO 'out.csv'";
        let arguments = [disposition, env!("CARGO_BIN_EXE_furl"), "sql", "db", sql];
        let mut program = Command::new("env").args(arguments).current_dir(folder.0.path()).spawn().unwrap();
        eventually(|| !folder.names().is_empty());
        let status = std::fs::read_to_string(format!("/proc/{}/status", program.id())).unwrap();
        let kill = format!("kill -{} {}", if is_ignored { "TERM" } else { "HUP" }, program.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(program.wait().unwrap().code(), Some(128 + if is_ignored { 15 } else { 1 }));
        assert_eq!(folder.names(), [""; 0]);
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
        assert_eq!(u128::from_str_radix(ignored.trim(), 16).unwrap() & 1 == 1, is_ignored);
    }
}

#[test]
fn files_are_read_and_written_in_the_forms_of_postgresql_and_duckdb() {
    let folder = Folder::new();
    // The fraction lies beyond the start of the file.
    let rows = "2024-01-01;a;1\n".repeat(30_000);
    folder.write("in.txt", format!("ts;k;v\n{rows}2024-01-02;NONE;2.5\n"));
    let total = "SELECT sum(v), count(k) FROM read_csv('in.txt', delim = ';', nullstr = 'NONE')";
    assert_eq!(folder.rows(total), [["30002.5", "30000"]]);

    folder.write("few.csv", "v|ts\n7|2024-01-01 01:00+01\n");
    folder.csv(&format!("{CREATE}; COPY t (v, ts) FROM 'few.csv' WITH (FORMAT csv, HEADER, DELIMITER '|')"));
    folder.csv("COPY t TO 'out.parquet' (FORMAT parquet); COPY t FROM 'out.parquet'; COPY t (v) TO 'out.csv' CSV");
    assert_eq!(folder.rows("FROM 'out.parquet'"), [["2024-01-01T00:00:00Z", "", "7"]]);
    assert_eq!(std::fs::read_to_string(folder.path("out.csv")).unwrap(), "7\n7\n");
}
