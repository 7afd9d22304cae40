//! The writer's lock, as `furl sql` takes it and gives it back.

use std::io::{BufRead, BufReader};

use super::*;

const INSERT: &str = "INSERT INTO t (ts) VALUES (now())";

#[test]
fn a_write_that_failed_is_not_called_committed() {
    let folder = Folder::new();
    folder.csv(CREATE);
    let _holder = furldb::Database::open(folder.path("db")).unwrap();
    let error = folder.fail(&["sql", "db", INSERT]);
    assert!(error.contains("open for writing elsewhere") && error.lines().count() == 1, "{error}");
}

#[test]
fn a_program_that_waits_for_statements_lets_others_write() {
    let folder = Folder::new();
    let mut program = folder.command(&["sql", "db", "--status", "--format", "csv"]).spawn().unwrap();
    let mut input = program.stdin.take().unwrap();
    let mut reports = BufReader::new(program.stderr.take().unwrap()).lines();
    writeln!(input, "{CREATE}; {INSERT};").unwrap();
    assert!(reports.nth(1).unwrap().unwrap().contains("1 row"));
    eventually(|| folder.run(&["sql", "db", INSERT], b"").status.success());
    writeln!(input, "{INSERT}; SELECT count(*) AS n FROM t;").unwrap();
    drop(input);
    assert_eq!(text(&program.wait_with_output().unwrap().stdout), "n\n3\n");
}
