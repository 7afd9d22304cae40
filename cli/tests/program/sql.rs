//! `furl sql`: scripts, streams, exit status and sharing a database.

use std::io::{BufRead, BufReader, Read};
use std::process::Child;

use datafusion::arrow::ipc::reader::StreamReader;

use super::*;

/// Starts a script and waits until it has answered `statements`, leaving its input open.
fn running(folder: &Folder, statements: &str) -> Child {
    let mut child = folder.command(&["sql", "db", "--format", "json"]).spawn().expect("the program starts");
    writeln!(child.stdin.as_ref().expect("piped"), "{statements}").expect("it reads");
    let mut answer = String::new();
    BufReader::new(child.stdout.as_mut().expect("piped")).read_line(&mut answer).expect("it answers");
    assert!(answer.starts_with('{'), "{answer}");
    child
}

#[test]
fn only_results_go_to_standard_output() {
    let script = format!(
        "\u{feff}{CREATE}; -- it's; fine\nINSERT INTO t VALUES ('2025-01-01', 'a;\n', 1), ('2025-01-02', '', NULL);;\n/* ; */ SELECT * FROM t ORDER BY ts"
    );
    let output = Folder::new().run(&["sql", "db", "--format", "csv"], script.as_bytes());
    assert_eq!(
        text(&output.stdout),
        "ts,k,v\n2025-01-01T00:00:00Z,\"a;\n\",1\n2025-01-02T00:00:00Z,\"\",\n",
        "{}",
        text(&output.stderr)
    );
    assert!(output.status.success());
}

#[test]
fn the_first_error_ends_a_script() {
    let folder = Folder::new();
    let script = format!("{CREATE};\nSELECT 1 AS one;\n\nSELECT nothing FROM t;\nDROP TABLE t;");
    let output = folder.run(&["sql", "db", "--format", "csv"], script.as_bytes());
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(1), "one\n1\n".into()));
    let message = text(&output.stderr);
    assert!(message.contains("(line 4, column 8)") && message.contains("nothing"), "{message}");
    assert_eq!(folder.rows("SELECT count(*) FROM t"), [["0"]]);
}

#[test]
fn a_script_can_keep_going_and_report_each_statement() {
    let script =
        format!("{CREATE};\nSELECT \"no\nthing\" FROM t;\nINSERT INTO t (ts) VALUES (now());\nSELECT v FROM t");
    let output = Folder::new().run(&["sql", "db", "--format", "csv", "--keep-going", "--status"], script.as_bytes());
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(1), "v\n\n".into()));
    let report = text(&output.stderr);
    let mut lines: Vec<_> = report.lines().collect();
    assert!(lines.remove(1).starts_with("furl: in the statement at line 2: "), "{report}");
    let expected = ["line 1: done", "line 4: 1 row affected", "line 5: 1 row", "1 statement failed"];
    assert_eq!(lines, expected.map(|line| format!("furl: {line}")));
}

#[test]
fn names_repeat_in_csv_and_not_in_json() {
    let folder = Folder::new();
    let query = "SELECT abs(1), abs(2), 3 AS abs_2";
    assert_eq!(folder.csv(query), "abs,abs,abs_2\n1,2,3\n");
    assert_eq!(folder.succeed(&["sql", "db", "--format", "json", query]).0, "{\"abs\":1,\"abs_3\":2,\"abs_2\":3}\n");
}

#[test]
fn the_database_is_created_by_the_first_write() {
    let folder = Folder::new();
    assert_eq!(folder.rows("SELECT 1"), [["1"]]);
    folder.fail(&["sql", "db", "SELECT * FROM t"]);
    assert!(!folder.path("db").exists());
    folder.csv(CREATE);
    assert!(folder.path("db").is_dir());
}

#[test]
fn each_result_is_an_arrow_stream() {
    let output = Folder::new().run(&["sql", "db", "--format", "arrow"], b"SELECT 1 AS a; SELECT 'x' AS b WHERE false");
    let mut bytes = &output.stdout[..];
    for (name, rows) in [("a", 1), ("b", 0)] {
        let stream = StreamReader::try_new(&mut bytes, None).unwrap();
        assert_eq!(stream.schema().field(0).name(), name);
        assert_eq!(stream.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), rows);
    }
    assert!(bytes.is_empty());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for format in ["table", "csv", "json", "arrow"] {
        let folder = Folder::new();
        let mut child =
            folder.command(&["sql", "db", "--format", format, "SELECT * FROM range(1000000000)"]).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()), "{format}");
    }
}

#[test]
fn a_script_cut_off_by_a_closed_pipe_does_not_pass_for_success() {
    let (folder, script) = (Folder::new(), format!("SELECT * FROM range(1000000000); {CREATE}"));
    let mut child = folder.command(&["sql", "db", &script]).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(141), String::new()));
}

#[test]
fn reading_works_while_another_process_writes() {
    let folder = Folder::new();
    folder.csv(CREATE);
    let reader = running(&folder, "SELECT count(*) FROM t;");
    let writer = running(&folder, "INSERT INTO t (ts) VALUES ('2025-01-01'); SELECT 1;");
    assert_eq!(folder.rows("SELECT count(*) FROM t"), [["1"]]);
    folder.succeed(&["inspect", "db"]);
    assert!(folder.fail(&["sql", "db", "DROP TABLE t"]).contains("writ"));
    assert!(writer.wait_with_output().unwrap().status.success());

    writeln!(reader.stdin.as_ref().unwrap(), "SELECT count(*) AS n FROM t;").unwrap();
    assert_eq!(text(&reader.wait_with_output().unwrap().stdout), "{\"n\":1}\n");
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_script() {
    use std::os::unix::process::ExitStatusExt;
    let folder = Folder::new();
    let child = running(&folder, "SELECT 1;\nSELECT sum(value % 7) FROM range(1000000000000);");
    assert!(Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert_eq!(child.wait_with_output().unwrap().status.signal(), Some(2));
}

#[test]
fn an_error_cannot_drive_the_terminal() {
    let folder = Folder::new();
    folder.csv(CREATE);
    let message = folder.fail(&["sql", "db", "SELECT * FROM \"\u{1b}[2J\""]);
    assert!(message.contains("[2J") && !message.contains('\u{1b}'), "{message:?}");
}

#[test]
fn an_insert_that_leaves_rows_out_says_so() {
    let folder = Folder::new();
    let database = furldb::Database::open(folder.path("db")).unwrap();
    let day = std::time::Duration::from_secs(86_400);
    let table = furldb::TableDef::new("t", "ts").column("id", furldb::ColumnType::Int64);
    database.declare(table.retention(day * 2).event_key(["id"], day)).unwrap();
    database.close().unwrap();
    let script = "INSERT INTO t VALUES (now(), 1), (now(), 1), ('2001-01-01', 2); INSERT INTO t VALUES (now(), 3)";
    let (_, notes) = folder.succeed(&["sql", "db", script]);
    assert_eq!(notes.matches("dropped 1 row older than anything").count(), 1, "{notes}");
    assert_eq!(notes.matches("dropped 1 row with a repeated event key").count(), 1, "{notes}");
}
