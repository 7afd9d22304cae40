//! `furl inspect`, `furl backup`, `furl restore` and `furl check`.

use super::*;

/// A table of 4,000 rows, large enough for a file of its own, with a rollup of two rows.
pub(super) fn filled() -> Folder {
    let folder = Folder::new();
    folder.csv(&format!(
        "{CREATE}; CREATE MATERIALIZED VIEW daily AS SELECT date_trunc('day', ts) AS day, sum(v) AS total FROM t GROUP BY 1"
    ));
    let noise =
        |seed: u64| format!("{:x}", seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_pow(3) ^ seed);
    let row =
        |row: u64| format!("2025-01-0{},{},1\n", 1 + row % 2, (row * 13..row * 13 + 13).map(noise).collect::<String>());
    folder.write("rows.csv", format!("ts,k,v\n{}", (0..4000).map(row).collect::<String>()));
    folder.succeed(&["ingest", "db", "t", "rows.csv"]);
    folder
}

pub(super) const ONE_MORE: &str = "INSERT INTO t VALUES ('2025-01-01', 'k', 1)";

pub(super) fn total(folder: &Folder, database: &str) -> i64 {
    let (printed, _) = folder.succeed(&["sql", database, "--format", "csv", "SELECT sum(v) FROM t"]);
    records(printed.as_bytes())[1][0].parse().expect("a number")
}

#[test]
fn inspect_shows_rows_ratios_and_segments() {
    let (report, _) = filled().succeed(&["inspect", "db"]);
    assert!(report.starts_with("table t: 4,000 rows"), "{report}");
    for part in ["2025-01-01T00:00:00Z to 2025-01-02T00:00:00Z", "2000.0:1", "VARCHAR", "██████"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn a_backup_is_a_database_of_its_own() {
    let folder = filled();
    folder.succeed(&["backup", "db", "copy"]);
    folder.csv(ONE_MORE);
    folder.succeed(&["backup", "db", "copy"]);
    folder.csv("DROP TABLE t");
    assert_eq!(total(&folder, "copy"), 4001);
    assert!(folder.fail(&["restore", "copy", "db"]).contains("not empty"));
    assert!(folder.fail(&["restore", "copy", "new", "--at", "2025-01-01"]).contains("takes no --at"));
    folder.succeed(&["restore", "copy", "new"]);
    assert_eq!(total(&folder, "new"), 4001);
}

#[cfg(unix)]
#[test]
fn a_follower_ships_what_another_process_commits_until_it_is_told_to_stop() {
    use std::io::{BufRead, BufReader};
    let folder = filled();
    let mut follower = folder.command(&["backup", "db", "archive", "--follow", "--keep", "7d"]).spawn().unwrap();
    let mut notes = BufReader::new(follower.stderr.take().unwrap()).lines();
    assert_eq!(notes.next().unwrap().unwrap(), "following db");
    let before = furldb::Timestamp::now().to_string();
    folder.csv(ONE_MORE);
    eventually(|| folder.succeed(&["check", "archive"]).0.contains("4001 rows"));
    folder.csv(ONE_MORE);
    Command::new("kill").arg(follower.id().to_string()).status().unwrap();
    assert!(follower.wait().unwrap().success());

    folder.succeed(&["restore", "archive", "latest"]);
    folder.succeed(&["restore", "archive", "earlier", "--at", &before]);
    assert_eq!((total(&folder, "latest"), total(&folder, "earlier")), (4002, 4000));
    assert!(folder.fail(&["restore", "archive", "never", "--at", "2001-01-01"]).contains("it starts at"));
    assert!(!folder.path("never").exists());
    folder.succeed(&["backup", "earlier", "archive"]);
    assert!(folder.fail(&["backup", "db", "archive"]).contains("has taken over"));
}

#[test]
fn a_cap_is_set_and_shown() {
    let folder = Folder::new();
    folder.csv("CREATE TABLE t (ts TIMESTAMP NOT NULL) WITH (time = 'ts', max_bytes = '20 MB')");
    assert!(folder.csv("SHOW CREATE TABLE t").contains("max_bytes = '20MB'"));
    folder.csv("ALTER TABLE t SET (max_bytes = NULL); ALTER DATABASE SET (max_bytes = '1 GB')");
    assert!(!folder.csv("SHOW CREATE TABLE t").contains("max_bytes"));
    assert!(folder.succeed(&["inspect", "db"]).0.contains("of its cap of 1"));
    assert!(folder.fail(&["sql", "db", "ALTER TABLE t SET (max_bytes = 'plenty')"]).contains("is not a size"));
}

#[test]
fn check_finds_damage_and_repair_asks_before_it_loses_rows() {
    let folder = filled();
    assert!(folder.succeed(&["check", "db"]).0.contains("no damage"));
    let files = || std::fs::read_dir(folder.path("db")).unwrap().map(|entry| entry.unwrap().path());
    let segment = files().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&segment, &bytes).unwrap();

    let output = folder.run(&["check", "db"], b"");
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stdout).contains(segment.file_name().unwrap().to_str().unwrap()), "{}", text(&output.stdout));
    assert!(folder.fail(&["check", "db", "--repair"]).contains("pass --yes to repair and lose up to 4,000 rows"));
    assert_eq!(std::fs::read(&segment).unwrap(), bytes);

    folder.succeed(&["check", "db", "--repair", "--yes"]);
    folder.succeed(&["check", "db"]);
    assert!(files().any(|file| std::fs::read(file).is_ok_and(|aside| aside == bytes)));
}

#[test]
fn a_missing_database_is_an_error_and_is_not_created() {
    let folder = Folder::new();
    for command in [&["inspect", "db"][..], &["backup", "db", "copy"], &["check", "db"], &["check", "db", "--repair"]] {
        assert!(folder.fail(command).contains("db"));
        assert!(!folder.path("db").exists() && !folder.path("copy").exists());
    }
}
