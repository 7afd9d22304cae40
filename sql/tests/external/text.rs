//! The values of CSV and JSON. The reader has tests of its own.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use datafusion::arrow::array::StringArray;
use furldb::{BloomFilter, Timestamp};

use crate::{Setup, parquet};

#[test]
fn a_value_is_exact_or_an_error() {
    let mut setup = Setup::new();
    setup.write("a.json", "{\"id\":18446744073709551614,\"name\":\"\\ud842\\udfb7\"}\n{\"id\":18446744073709551615}\n");
    let rows = setup.rows("CREATE EXTERNAL TABLE j STORED AS JSON LOCATION '$/logs'; SELECT * FROM j");
    assert_eq!(rows, ["18446744073709551614|𠮷", "18446744073709551615|NULL"]);

    setup.write("a.csv", "price,note\n0.99,\"\"\n,\n");
    setup.rows("CREATE EXTERNAL TABLE c (price DECIMAL(30, 2), note TEXT) STORED AS CSV LOCATION '$/logs'");
    assert_eq!(setup.rows("SELECT * FROM c"), ["0.99|", "NULL|NULL"]);
    for (row, problem) in
        [("0.999,x", "more decimal places"), ("1,\"open\n2,x", "opens a quote"), ("1,\"a\"b", "opens a quote")]
    {
        setup.write("b.csv", format!("PRICE,Note\n1,x\n{row}\n"));
        setup.refuses("SELECT * FROM c", "b.csv line 3");
        setup.refuses("SELECT * FROM c", problem);
    }
}

#[test]
fn an_option_settles_what_a_flag_would() {
    let mut setup = Setup::new();
    setup.write("a.csv", "day;s\n03/04/2025; a\n");
    let create = "CREATE OR REPLACE EXTERNAL TABLE t (day TIMESTAMP, s TEXT) STORED AS CSV LOCATION '$/logs'";
    setup.rows(create);
    setup.refuses("SELECT day FROM t", "OPTIONS (date_order 'dmy')");
    setup.refuses(&format!("{create} OPTIONS (date_order 'ddd')"), "dmy, mdy, ymd");
    setup.rows(&format!("{create} OPTIONS (date_order 'mdy', keep_spaces true)"));
    let mut setup = setup.reopen();
    let shown = setup.rows("SHOW CREATE TABLE t").concat();
    assert_eq!(setup.rows(&format!("DROP TABLE t; {shown} SELECT * FROM t")), ["2025-03-04T00:00:00Z| a"]);
    setup.refuses("COPY (SELECT 1) TO '$/out.csv' OPTIONS (date_order 'mdy')", "no option \"date_order\"");
}

/// Release 0.1.0 kept the spaces around a field, so what its indexes hold of text may be wrong now.
#[test]
fn an_index_of_the_first_release_is_trusted_only_for_parquet() {
    let in_parquet = parquet([("s", Arc::new(StringArray::from(vec!["a"])))], 1);
    for (format, content, files_read) in [("CSV", b"s\n a\n".to_vec(), 1), ("PARQUET", in_parquet, 0)] {
        let mut setup = Setup::new();
        setup.write("a", content);
        setup.rows(&format!(
            "CREATE EXTERNAL TABLE t STORED AS {format} LOCATION '$/logs'; CREATE SKIPPING INDEX ON t (s INVERTED)"
        ));
        // That release's record of the file, in an index that has none of its values.
        let file = std::fs::metadata(setup.path("a")).unwrap();
        let nanos = |seconds: i64, nanos: i64| (seconds * 1_000_000_000 + nanos) as u64;
        let facts =
            [file.ino(), file.len(), nanos(file.ctime(), file.ctime_nsec()), nanos(file.mtime(), file.mtime_nsec())];
        let version = BloomFilter::hash(facts.map(u64::to_le_bytes).as_flattened());
        let row = [Timestamp::from_micros(0).into(), 1u64.into(), "a".into(), version.into()];
        let mut transaction = setup.database.transaction();
        transaction.insert_values("furl:external:t:skipping:files", &row).unwrap();
        transaction.commit().unwrap();
        assert_eq!(setup.analyze("SELECT s FROM t WHERE s = 'a'").count("files_read"), files_read, "{format}");
    }
}
