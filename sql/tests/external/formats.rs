//! Which files a table has, and how their columns are found and read.

use std::sync::Arc;

use datafusion::arrow::array::{Float64Array, Int16Array, Int64Array, StringArray};

use datafusion::parquet::data_type::{ByteArrayType, FixedLenByteArrayType};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;

use crate::{Setup, gzip, parquet};

#[test]
fn csv_columns_are_found_by_each_header() {
    let mut setup = Setup::new();
    setup.write("a.csv", "\u{feff}zip,n,at,ok\r\n01234,1,2024-03-01T12:00:00+01:00,true\r\n");
    setup.write("sub/b.csv.gz", gzip("n,zip,note\n2.5,98765,\"two\nlines\"\n"));
    setup.write("c.csv.zst", zstd::encode_all(&b"zip\n00001\n"[..], 1).unwrap());
    setup.write("access.log", "zip\n00002\n");
    for ignored in ["_SUCCESS", ".a.csv.crc", "_temporary/d.csv", "README.md", "e.parquet"] {
        setup.write(ignored, "zip\n9\n");
    }
    setup.write("empty.csv", "");
    let rows = setup.rows("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '$/logs'; SELECT * FROM t");
    let expected = [
        "00001|NULL|NULL|NULL|NULL",
        "00002|NULL|NULL|NULL|NULL",
        "01234|1.0|2024-03-01T11:00:00Z|true|NULL",
        "98765|2.5|NULL|NULL|two\nlines",
    ];
    assert_eq!(rows, expected);
    assert_eq!(setup.rows("SELECT count(*) FROM t"), ["4"]);
    setup.write("other.csv", "x,y\n1,2\n");
    setup.refuses("SELECT count(*) FROM t", "other.csv: its first line names none of the table's columns");
    setup.refuses("CREATE EXTERNAL TABLE u (zap TEXT) STORED AS CSV LOCATION '$/logs'", r#"no column "zap""#);
}

#[test]
fn a_location_can_be_a_file_or_a_pattern() {
    let mut setup = Setup::new();
    setup.write("a.tsv", "1\tx\n");
    setup.write("old/b.tsv", "2\ty\n");
    setup.write("packed", gzip("3\tz\n"));
    let cases = [
        ("a.tsv", "", vec!["1|x"]),
        ("*.tsv", "", vec!["1|x"]),
        ("**/*.tsv", "", vec!["1|x", "2|y"]),
        ("packed", ", compression 'gzip'", vec!["3|z"]),
    ];
    for (location, option, expected) in cases {
        let create = format!(
            r"CREATE OR REPLACE EXTERNAL TABLE t (n INT, s TEXT) STORED AS CSV LOCATION '$/logs/{location}'
              OPTIONS (has_header false, delimiter '\t'{option})"
        );
        assert_eq!(setup.rows(&format!("{create}; SELECT * FROM t")), expected, "{location}");
    }
}

#[test]
fn partitions_come_from_the_paths() {
    let mut setup = Setup::new();
    setup.write("year=2023/city=S%C3%A3o%20Paulo/a.json", r#"{"n": 1}"#);
    setup.write("year=2024/city=__HIVE_DEFAULT_PARTITION__/b.json", r#"{"n": 2}"#);
    setup.write("c.json", r#"{"n": 3}"#);
    let rows = setup.rows("CREATE EXTERNAL TABLE t STORED AS JSON LOCATION '$/logs'; SELECT * FROM t");
    assert_eq!(rows, ["1|2023|São Paulo", "2|2024|NULL", "3|NULL|NULL"]);
    assert_eq!(setup.analyze("SELECT n FROM t WHERE year + 1 = 2024").count("files_read"), 1);
    setup.write("year=soon/d.json", r#"{"n": 4}"#);
    setup.refuses("SELECT year FROM t", r#"year=soon/d.json: partition "year""#);
}

#[test]
fn json_keeps_nested_values_and_never_rounds() {
    let mut setup = Setup::new();
    setup.write(
        "a.json.gz",
        gzip(r#"{"at": "2024-01-02 03:04:05", "n": 9007199254740993, "who": {"name": "x"}, "tags": [1]}"#),
    );
    setup.rows("CREATE EXTERNAL TABLE t STORED AS JSON LOCATION '$/logs'");
    let mut setup = setup.reopen();
    let sql = "SELECT date_trunc('day', at), n, who->>'name', tags->>0 FROM t";
    assert_eq!(setup.rows(sql), ["2024-01-02T00:00:00Z|9007199254740993|x|1"]);
    setup.refuses("CREATE SKIPPING INDEX ON t (tags MIN_MAX)", "cannot be indexed");
    let declared = "CREATE EXTERNAL TABLE u (\"N\" BIGINT, tags INT[], who TEXT) STORED AS JSON LOCATION '$/logs'";
    assert_eq!(setup.rows(&format!("{declared}; SELECT * FROM u")), [r#"9007199254740993|[1]|{"name": "x"}"#]);
    setup.write("b.json", r#"{"n": 1.5}"#);
    setup.refuses("SELECT n FROM t", r#"b.json line 1, column "n""#);
}

#[test]
fn values_past_the_sample_are_kept_or_refused() {
    let mut setup = Setup::new();
    let usual = "{\"zip\": 12345, \"v\": 1.5, \"a\": {\"x\": 1}}\n".repeat(10_000);
    setup.write("a.json", usual + r#"{"zip": "08123", "v": 9007199254740993, "a": {"x": [2, "2"], "error": "boom"}}"#);
    setup.rows("CREATE EXTERNAL TABLE t STORED AS JSON LOCATION '$/logs'");
    assert_eq!(setup.rows("SELECT a FROM t WHERE a ? 'error'"), [r#"{"x": [2, "2"], "error": "boom"}"#]);
    setup.refuses("SELECT max(zip) FROM t", "line 10001");
    setup.refuses("SELECT max(v) FROM t", "declare the columns");
    let declared = "CREATE EXTERNAL TABLE u (zip VARCHAR, a JSONB) STORED AS JSON LOCATION '$/logs'";
    assert_eq!(setup.rows(&format!("{declared}; SELECT zip FROM u WHERE a->'x' <> '1'")), ["08123"]);
}

#[test]
fn parquet_files_may_differ_in_columns_and_types() {
    let mut setup = Setup::new();
    setup.write("a.parquet", parquet([("n", Arc::new(Int16Array::from(vec![1])))], 10));
    setup.write(
        "b.parquet",
        parquet([("s", Arc::new(StringArray::from(vec!["x"]))), ("n", Arc::new(Int64Array::from(vec![2])))], 10),
    );
    setup.rows("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '$/logs'");
    setup.write("c.parquet", parquet([("n", Arc::new(Float64Array::from(vec![3.0])))], 10));
    assert_eq!(setup.rows("SELECT * FROM t"), ["1|NULL", "2|x", "3|NULL"]);
    assert_eq!(setup.rows("SELECT n FROM t WHERE s IS NULL"), ["1", "3"]);
    assert_eq!(setup.rows("SELECT count(*) FROM t"), ["3"]);
    setup.write("c.parquet", parquet([("n", Arc::new(Float64Array::from(vec![3.5])))], 10));
    setup.refuses("SELECT * FROM t", "would round");
    let declared = "CREATE EXTERNAL TABLE u (\"N\" INT) STORED AS PARQUET LOCATION '$/logs'";
    setup.refuses(declared, r#"spell column "N" as "n""#);
}

#[test]
fn a_damaged_parquet_file_gives_rows_or_an_error_that_names_it() {
    let mut setup = Setup::new();
    let whole = parquet([("s", Arc::new(StringArray::from(vec!["one", "two", "one"])))], 2);
    setup.write("a.parquet", &whole);
    setup.rows("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '$/logs'");
    let mut refused = 0;
    for at in (0..whole.len()).step_by(3) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0xa5;
        setup.write("a.parquet", damaged);
        if let Err(error) = setup.try_rows("SELECT * FROM t") {
            assert!(error.to_string().contains("a.parquet"), "byte {at}: {error}");
            refused += 1;
        }
    }
    assert!(refused > 20, "{refused}");
}

#[test]
fn uuids_and_enums_are_text_that_the_files_own_filters_do_not_hide() {
    let schema = "message m { required fixed_len_byte_array(16) id (UUID); required binary kind (ENUM); }";
    let properties = WriterProperties::builder().set_bloom_filter_enabled(true).build();
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties.into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<FixedLenByteArrayType>().write_batch(&[vec![0xab; 16].into()], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["OPEN".into()], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();

    let mut setup = Setup::new();
    setup.write("a.parquet", writer.into_inner().unwrap());
    setup.rows("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '$/logs'");
    let id = "abababab-abab-abab-abab-abababababab";
    for condition in [format!("id = '{id}'"), "kind = 'OPEN'".into()] {
        assert_eq!(setup.rows(&format!("SELECT * FROM t WHERE {condition}")), [format!("{id}|OPEN")]);
    }
    let as_bytes = "CREATE EXTERNAL TABLE u (id BYTEA) STORED AS PARQUET LOCATION '$/logs'; SELECT * FROM u";
    assert_eq!(setup.rows(as_bytes), ["ab".repeat(16)]);
}
