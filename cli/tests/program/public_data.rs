//! Files and results that others published. Other figures are those of the data's README, DuckDB or pyarrow.

use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use serde_json::Value;

use super::*;

fn json(path: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(shared(path)).expect("the file")).expect("JSON")
}

fn files(folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(shared(folder)).expect("the folder");
    entries.map(|entry| entry.expect("an entry").path().display().to_string()).collect()
}

#[test]
#[ignore = "reads ../shared"]
fn druids_tutorials_give_their_published_results() {
    let published = json("data/druid/published-results.json");
    let by_animal = "SELECT date_trunc('minute', \"timestamp\"), animal, count(*), sum(number) FROM t GROUP BY 1, 2";
    let by_route = "SELECT date_trunc('minute', \"timestamp\"), \"srcIP\", \"dstIP\", count(*), sum(packets), sum(bytes) \
                    FROM t GROUP BY 1, 2, 3";
    let wikipedia = [
        ("row_count", "SELECT count(*) FROM t"),
        ("top_pages", "SELECT page, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 10"),
        ("deleted_by_hour", "SELECT date_trunc('hour', \"time\"), sum(deleted) FROM t GROUP BY 1"),
        ("top_channels_by_added", "SELECT channel, sum(added) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 5"),
    ];
    for queries in [&wikipedia[..], &[("rollup", by_route)], &[("append_then_group", by_animal)]] {
        let folder = Folder::new();
        for input in published[queries[0].0]["inputs"].as_array().unwrap() {
            folder.succeed(&["ingest", "db", "t", &shared(&format!("data/druid/{}", input.as_str().unwrap()))]);
        }
        for (name, sql) in queries {
            let cell = |cell: &Value| cell.as_str().map_or(cell.to_string(), |text| text.replace(".000Z", "Z"));
            let rows = published[name]["rows"].as_array().unwrap().iter();
            let mut want: Vec<Vec<_>> = rows.map(|row| row.as_array().unwrap().iter().map(cell).collect()).collect();
            let mut got = folder.rows(sql);
            want.sort();
            got.sort();
            assert_eq!(got, want, "{name}");
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_nasa_log_loads_with_no_flags() {
    let folder = Folder::new();
    folder.succeed(&["ingest", "db", "t", &shared("data/weblogs/nasa_19950801.tsv.gz")]);
    let got = folder.rows("SELECT count(*), count(DISTINCT host), sum(bytes), min(\"time\") FROM t");
    assert_eq!(got, [["30969", "2365", "482000467", "1995-08-01T06:00:00Z"]]);
}

#[test]
#[ignore = "reads ../shared"]
fn the_beijing_readings_load_with_no_flags() {
    let (folder, files) = (Folder::new(), files("data/beijing"));
    folder.succeed(&["ingest", "db", "t"].into_iter().chain(files.iter().map(String::as_str)).collect::<Vec<_>>());
    let got =
        folder.rows("SELECT count(*), count(DISTINCT station), min(ts), max(ts), count(\"PM2.5\"), count(wd) FROM t");
    assert_eq!(got, [["420768", "12", "2013-03-01T00:00:00Z", "2017-02-28T23:00:00Z", "412029", "418946"]]);
}

#[test]
#[ignore = "reads ../shared"]
fn csv_spectrum_is_read_as_its_json_says() {
    let files = files("data/formats/csv-spectrum/csvs");
    assert_eq!(files.len(), 11);
    for file in files {
        let name = Path::new(&file).file_stem().unwrap().display();
        let want = json(&format!("data/formats/csv-spectrum/json/{name}.json"));
        let mut want = want.as_array().unwrap().clone();
        let columns: Vec<_> = want[0].as_object().unwrap().keys().map(|name| format!("\"{name}\"")).collect();
        let folder = Folder::new();
        folder.csv(&format!(
            "CREATE TABLE t (ts TIMESTAMP NOT NULL, {} VARCHAR) WITH (time = 'ts')",
            columns.join(" VARCHAR, ")
        ));
        folder.succeed(&["ingest", "db", "t", &file, "--at", "now"]);
        let (lines, _) =
            folder.succeed(&["sql", "db", "--format", "json", &format!("SELECT {} FROM t", columns.join(", "))]);
        let mut got: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        got.sort_by_key(Value::to_string);
        want.sort_by_key(Value::to_string);
        assert_eq!(got, want, "{name}");
    }
}

/// A file's cells as Parquet's row reader gives them. It shares no decoding above pages with the Arrow reader.
fn parquet_rows(file: &str) -> Vec<Vec<String>> {
    let cell = |(_, field): (String, Field)| match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        Field::Float(value) => format!("{:?}", f64::from(value)),
        Field::Double(value) => format!("{value:?}"),
        Field::Bytes(bytes) => bytes.data().iter().map(|byte| format!("{byte:02x}")).collect(),
        Field::TimestampMillis(millis) => jiff::Timestamp::from_millisecond(millis).expect("a time").to_string(),
        other => other.to_string(),
    };
    let rows = SerializedFileReader::try_from(file).expect("Parquet").into_iter();
    rows.map(|row| row.expect("a row").into_columns().into_iter().map(cell).collect()).collect()
}

/// Loads a file that has no time of its own, and returns its cells.
fn loaded(file: &str) -> Vec<Vec<String>> {
    let folder = Folder::new();
    folder.succeed(&["ingest", "db", "t", file, "--at", "now"]);
    // A float can have two shortest spellings.
    let respelled = |cell: &String| {
        cell.parse::<f64>().ok().filter(|_| cell.contains('.')).map_or(cell.clone(), |x| format!("{x:?}"))
    };
    let mut rows: Vec<Vec<_>> =
        folder.rows("SELECT * FROM t").iter().map(|row| row[1..].iter().map(respelled).collect()).collect();
    rows.sort();
    rows
}

#[test]
#[ignore = "reads ../shared"]
fn parquets_test_files_are_read_right() {
    let mut files = files("data/formats/parquet");
    files.retain(|file| file.ends_with(".parquet") && !file.contains("int96_from_spark"));
    assert_eq!(files.len(), 15);
    for file in files {
        // As DuckDB reads them.
        let nested = [
            ("datapage_v2", "SELECT e, b FROM t ORDER BY b", vec!["[1, 2, 3]", "", "", "[1, 2, 3]", "[1, 2]"]),
            ("nulls.snappy", "SELECT b_struct FROM t", vec![r#"{"b_c_int": null}"#; 8]),
        ];
        if let Some((_, query, want)) = nested.into_iter().find(|(name, ..)| file.contains(name)) {
            let folder = Folder::new();
            folder.succeed(&["ingest", "db", "t", &file, "--at", "now"]);
            let rows = folder.rows(query);
            assert_eq!(Vec::from_iter(rows.iter().map(|row| &row[0])), want, "{file}");
            continue;
        }
        let mut want = parquet_rows(&file);
        want.sort();
        assert!(loaded(&file) == want, "{file}");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn a_parquet_file_and_its_published_csv_agree() {
    let file = |suffix| shared(&format!("data/formats/parquet/delta_encoding_optional_column{suffix}"));
    let mut want = records(&std::fs::read(file("_expect.csv")).unwrap()).split_off(1);
    want.sort();
    assert_eq!(loaded(&file(".parquet")), want);
    assert_eq!(loaded(&file("_expect.csv")), want);
}

#[test]
#[ignore = "reads ../shared"]
fn sparks_timestamps_do_not_wrap() {
    let (folder, file) = (Folder::new(), shared("data/formats/parquet/int96_from_spark.parquet"));
    let load = ["ingest", "db", "t", &file, "--at", "now"];
    assert!(folder.fail(&load).contains("row 6, column \"a\""), "the year 290000 is out of range");
    folder.succeed(&[&load[..], &["--rejects", "aside.jsonl"]].concat());
    let want = ["2024-01-01T01:00:00Z", "2024-01-01T20:34:56.123456Z", "2024-12-30T23:00:00Z", "9999-12-31T03:00:00Z"];
    assert_eq!(folder.rows("SELECT a FROM t WHERE a IS NOT NULL ORDER BY 1").concat(), want);
}
