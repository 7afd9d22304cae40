//! External tables, on the disk and on an S3 server that the test starts.

use crate::Folder;

#[test]
fn a_refresh_names_what_it_leaves_out_and_inspect_sums_up_the_index() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("logs")).expect("a folder");
    folder.write("logs/a.csv", "id\n1\n");
    folder.csv("CREATE EXTERNAL TABLE logs STORED AS CSV LOCATION 'logs/'; CREATE SKIPPING INDEX ON logs (id MIN_MAX)");
    folder.write("logs/b.csv", "id\n\u{1b}[2J\n");
    let (out, notes) = folder.succeed(&["sql", "db", "REFRESH SKIPPING INDEX ON logs"]);
    assert_eq!(out, "");
    assert!(notes.contains("b.csv") && notes.contains("1 file indexed") && !notes.contains('\u{1b}'), "{notes}");
    let (shown, _) = folder.succeed(&["inspect", "db"]);
    assert!(shown.contains("logs: external") && !shown.contains("furl:external"), "{shown}");
}
