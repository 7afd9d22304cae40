//! What readers leave out by themselves when a query looks for a few values.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};

use crate::{Setup, parquet_with};

/// Each case is some records after `padding` others, which is enough to span several searches, and before as many again.
fn finds(format: &str, header: &str, padding: &str, cases: &[(&str, &[&str])]) {
    let mut setup = Setup::new();
    for &(records, expected) in cases {
        for count in [0, 1, 12_000] {
            let padding = padding.repeat(count);
            setup.write("a", format!("{header}{padding}{records}{padding}"));
            setup.rows(&format!(
                "CREATE OR REPLACE EXTERNAL TABLE t (n INT, s TEXT) STORED AS {format} LOCATION '$/logs/a'"
            ));
            assert_eq!(setup.rows("SELECT n FROM t WHERE s IN ('a/b', 'x,y')"), expected, "{records:?} after {count}");
        }
    }
}

#[test]
fn a_needle_is_found_however_csv_spells_it() {
    let cases: [(_, &[_]); 5] = [
        ("1,a/b\n2,a/bc\r\n3,\"x,y\"\r4,\"a/b\"\n", &["1", "3", "4"]),
        ("1,\"see\n2,a/b\n\"\n3,a/b\n", &["3"]),
        ("1,\"say \"\"hi\"\"\n2,a/b\n\"\"\"\n3,a/b\n", &["3"]),
        ("1,5\" nail\n2,a/b\n3,7\" nail\n", &["2"]),
        ("\n\n1,a/b\n\n", &["1"]),
    ];
    finds("CSV", "n,s\n", "0,\"some other text\"\n", &cases);
}

#[test]
fn a_needle_is_found_however_json_spells_it() {
    let cases: [(_, &[_]); 3] = [
        ("{\"n\":1,\"s\":\"a/b\"}\r\n{\"n\":2,\"t\":\"a/b\"}\n", &["1"]),
        ("{\"n\":1,\"s\":\"a\\/b\"}\n{\"n\":2,\"s\":\"x\\u002cy\"}\n", &["1", "2"]),
        ("{\"n\":1,\"s\":\"c\"} {\"n\":2,\"s\":\"a/b\"}\n", &["2"]),
    ];
    finds("JSON", "", "{\"n\":0,\"s\":\"other\"}\n", &cases);
    finds("JSON", "", "{\n\"n\":0,\"s\":\"}\"\n}\n", &[("{\n\"n\":1,\n\"s\":\"a/b\"\n}\n", &["1"])]);
}

#[test]
fn the_last_record_needs_no_line_break() {
    let mut setup = Setup::new();
    setup.write("a.csv", "n,s\n1,other\n2,needle");
    setup.rows("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '$/logs'");
    assert_eq!(setup.rows("SELECT n FROM t WHERE s = 'needle'"), ["2"]);
}

#[test]
fn a_fault_beside_a_needle_is_placed_as_a_full_read_places_it() {
    let mut setup = Setup::new();
    setup.write("a.csv", "n,s\n1,a\n");
    setup.rows("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '$/logs'");
    setup.write("a.csv", format!("n,s\n{}oops,needle\n", "1,a\n".repeat(500)));
    let in_full = setup.try_rows("SELECT * FROM t").unwrap_err().to_string();
    assert!(in_full.contains("line 502"), "{in_full}");
    setup.refuses("SELECT n FROM t WHERE s = 'needle'", &in_full);
}

#[test]
fn a_file_with_its_own_filters_has_each_key_indexed_once_and_still_skips_row_groups() {
    const KEYS: i64 = 20_000;
    let mut setup = Setup::new();
    // Six row groups, and each key in three of them.
    let keys = || (0..3 * KEYS).map(|row| row % KEYS);
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(keys().map(|key| format!("k{key}"))));
    let columns = [("id", Arc::new(Int64Array::from_iter_values(keys())) as ArrayRef), ("name", names)];
    setup.write("a.parquet", parquet_with(columns, KEYS as usize / 2, true));
    setup.rows("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '$/logs'");
    let check = |setup: &mut Setup| {
        for (condition, rows, groups) in
            [("id = 7", 3, 3), ("name = 'k19999'", 3, 3), ("id = 7 OR name = 'k19999'", 6, 6)]
        {
            let sql = format!("SELECT id FROM t WHERE {condition}");
            assert_eq!((setup.rows(&sql).len(), setup.analyze(&sql).count("row_groups_read")), (rows, groups), "{sql}");
        }
    };
    check(&mut setup);
    setup.rows(
        "CREATE SKIPPING INDEX ON t (id BLOOM_FILTER, name BLOOM_FILTER, id MIN_MAX); REFRESH SKIPPING INDEX ON t",
    );
    check(&mut setup);
    assert_eq!(setup.analyze("SELECT id FROM t WHERE name = 'absent'").count("files_read"), 0);
    let entries = setup.rows("DESCRIBE SKIPPING INDEX ON t");
    let bytes: i64 =
        entries.iter().find(|entry| entry.starts_with("name")).unwrap().rsplit('|').next().unwrap().parse().unwrap();
    assert!((10 * KEYS..12 * KEYS).contains(&(bytes * 8)), "{bytes}");
}
