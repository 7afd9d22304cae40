//! `furl inspect`, `furl backup` and `furl check`.

use super::*;

/// A table of 4,000 rows, large enough for a file of its own, with a rollup of two rows.
fn filled() -> Folder {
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
    folder.csv("DROP TABLE t");
    assert!(folder.fail(&["backup", "db", "copy"]).contains("not empty"));
    assert_eq!(folder.succeed(&["sql", "copy", "--format", "csv", "SELECT sum(v) AS n FROM t"]).0, "n\n4000\n");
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
