//! Folders as they are on real disks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::Setup;

const CREATE: &str = "CREATE OR REPLACE EXTERNAL TABLE t STORED AS CSV LOCATION";

#[test]
fn a_file_counts_once_however_many_links_lead_to_it() {
    let mut setup = Setup::new();
    setup.write("may/a.csv", "n\n1\n");
    setup.write("../elsewhere/b.csv", "n\n2\n");
    setup.write("lost+found/c.csv", "n\n3\n");
    for (target, link) in
        [("may", "latest"), ("may/a.csv", "a.csv"), ("..", "may/up"), ("../elsewhere", "x"), ("../elsewhere", "y")]
    {
        symlink(target, setup.path(link)).unwrap();
    }
    let sql = "SELECT n, regexp_replace(input_file_name(), '.*/logs/', '') FROM t";
    assert_eq!(setup.rows(&format!("{CREATE} '$/logs'; {sql}")), ["1|may/a.csv", "2|x/b.csv"]);
    assert_eq!(setup.rows(&format!("{CREATE} '$/logs/l*/*.csv'; {sql}")), ["1|latest/a.csv"]);
}

#[test]
fn a_name_need_not_be_utf8() {
    let mut setup = Setup::new();
    std::fs::write(setup.path("").join(OsStr::from_bytes(b"caf\xe9.csv")), "n\n1\n").unwrap();
    setup.rows(&format!("{CREATE} '$/logs'; CREATE SKIPPING INDEX ON t (n MIN_MAX)"));
    assert_eq!(setup.refresh("REFRESH SKIPPING INDEX ON t").indexed, 1);
    let name = setup.path(r"caf\xe9.csv").display().to_string();
    assert_eq!(setup.rows("SELECT input_file_name() FROM t WHERE n = 1"), [name]);
}

#[test]
fn partitions_that_differ_stay_apart() {
    for (values, sum) in [(["1.1", "1.10"], None), (["1", "1.0"], None), (["0.5", "2"], Some("2.5"))] {
        let mut setup = Setup::new();
        for value in values {
            setup.write(&format!("v={value}/a.csv"), "n\n1\n");
        }
        setup.rows(&format!("{CREATE} '$/logs'"));
        match sum {
            Some(sum) => assert_eq!(setup.rows("SELECT sum(v) FROM t"), [sum]),
            None => assert_eq!(setup.rows("SELECT DISTINCT v FROM t"), values),
        }
    }
}
