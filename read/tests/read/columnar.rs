use arrow::array::{
    ArrayRef, AsArray, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray, StringArray,
    Time32SecondArray,
};
use arrow::datatypes::Int32Type;
use arrow_ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;

/// The batch as Parquet with a row group to each row, as an Arrow file, as an Arrow stream, and as compressed Parquet.
fn files(columns: Vec<(&str, ArrayRef)>) -> [Vec<u8>; 4] {
    let batch = RecordBatch::try_from_iter(columns).expect("a file");
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).expect("a file");
    parquet.write(&batch).expect("a file");
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).expect("a file");
    file.write(&batch).expect("a file");
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).expect("a file");
    stream.write(&batch).expect("a file");
    let parquet = parquet.into_inner().expect("a file");
    let compressed = zstd::encode_all(&parquet[..], 1).expect("a file");
    [parquet, file.into_inner().expect("a file"), stream.into_inner().expect("a file"), compressed]
}

fn epochs() -> (&'static str, ArrayRef) {
    ("TS", Arc::new(Int64Array::from(vec![1_714_989_900, 1_714_989_901, 1_714_989_902])))
}

#[test]
fn columns_are_matched_and_converted() {
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), None, None]);
    for file in files(vec![
        ("x", Arc::new(Int32Array::from(vec![1, 2, 3]))),
        ("list", Arc::new(lists)),
        epochs(),
        ("v", Arc::new(Float64Array::from(vec![Some(4.0), None, Some(6.0)]))),
        ("k", Arc::new(StringArray::from(vec![Some("a"), Some(""), None]))),
    ]) {
        let want = ["2024-05-06T10:05:00Z,a,4.0,1", "2024-05-06T10:05:01Z,\"\",,2", "2024-05-06T10:05:02Z,,6.0,3"];
        assert_eq!(load(&file, table(), "").rows, want);
        let inferred = load(&file, None, "");
        assert_eq!(inferred.columns, "x Int64, list Json, TS Time, v Float64, k Utf8");
        assert_eq!(inferred.rows[0], "1,[1],2024-05-06T10:05:00Z,4.0,a");
        assert_eq!(load(&file, None, "--ignore list").columns, "x Int64, TS Time, v Float64, k Utf8");
    }
}

#[test]
fn a_value_that_does_not_fit_names_its_row() {
    for file in files(vec![epochs(), ("v", Arc::new(StringArray::from(vec!["4", "NA", "6.5"])))]) {
        assert_eq!(refusal(&file, table(), ""), "f row 3, column \"v\": \"6.5\" is not a whole number");
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for file in &files(vec![epochs()])[..3] {
        assert!(refusal(&file[..file.len() - 20], table(), "").starts_with("f is damaged or cut short"));
    }
}

#[test]
fn a_wide_decimal_takes_a_type_that_holds_its_values() {
    const ONE: i128 = 1_000_000_000_000_000_000;
    for (scale, units, want) in [
        (18, ONE / 100 * 1999, "Decimal128(18, 9)"),
        (18, -ONE * 1_000_000_000_000, "Decimal128(18, 5)"),
        (18, ONE + 1_000_000, "Decimal128(18, 12)"),
        (2, 1999, "Decimal128(18, 2)"),
        (18, ONE + 1, "Utf8"),
    ] {
        let prices =
            Decimal128Array::from(vec![None, Some(0), Some(units)]).with_precision_and_scale(38, scale).unwrap();
        for file in files(vec![epochs(), ("price", Arc::new(prices))]) {
            let loaded = load(&file, None, "");
            assert_eq!(loaded.columns, format!("TS Time, price {want}"));
            assert!(want != "Utf8" || loaded.rows[2].ends_with(",1.000000000000000001"), "{loaded:?}");
        }
    }
}

#[test]
fn uuids_and_enums_are_text() {
    let schema = "message m { required fixed_len_byte_array(16) id (UUID); required binary kind (ENUM); }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<FixedLenByteArrayType>().write_batch(&[Vec::from_iter(0xa0..0xb0).into()], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["OPEN".into()], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let file = writer.into_inner().unwrap();

    let loaded = load(&file, None, "--at 2024-01-01");
    assert_eq!(loaded.columns, "ts Time, id Utf8, kind Utf8");
    assert_eq!(loaded.rows, ["2024-01-01T00:00:00Z,a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf,OPEN"]);
    let as_bytes = table_of(&[("id", ColumnType::Bytes), ("kind", ColumnType::Bytes)]);
    let want = "2024-01-01T00:00:00Z,a0a1a2a3a4a5a6a7a8a9aaabacadaeaf,4f50454e";
    assert_eq!(load(&file, as_bytes, "--at 2024-01-01").rows, [want]);
}

#[test]
fn a_typed_date_keeps_its_time_of_day() {
    let day: ArrayRef = Arc::new(Date32Array::from(vec![19_753]));
    let clock: ArrayRef = Arc::new(Time32SecondArray::from(vec![900]));
    for file in files(vec![("start_date", day.clone()), ("start_time", clock.clone())]) {
        assert!(load(&file, None, "").rows[0].starts_with("2024-01-31T00:15:00Z,"));
    }
    for file in files(vec![("day", day), ("clock", clock)]) {
        assert!(refusal(&file, None, "").contains("--time \"day,clock\""));
    }
}

#[test]
fn a_row_that_is_set_aside_keeps_its_values() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bad.jsonl");
    let rejects = Rejects::to_file(&path).unwrap();
    let [file, ..] = files(vec![
        epochs(),
        ("v", Arc::new(StringArray::from(vec!["4", "5", "x"]))),
        ("x", Arc::new(Float64Array::from(vec![f64::NAN; 3]))),
    ]);
    load_with(&file, table(), "", &rejects).unwrap();
    rejects.save().unwrap();
    let saved: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(saved["text"], r#"{"TS":1714989902,"v":"x","x":"NaN"}"#);
}

#[test]
fn a_row_group_that_is_too_large_to_decode_at_once_keeps_its_rows_whole() {
    const ROWS: usize = 600;
    let padding = "p".repeat(1000);
    let texts = |column| StringArray::from_iter_values((0..ROWS).map(|row| format!("{row}/{column}/{padding}")));
    let columns = (0..20).map(|column| (format!("c{column}"), Arc::new(texts(column)) as ArrayRef));
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    let mut inputs = [Input::stream("f", std::io::Cursor::new(writer.into_inner().unwrap()))];

    let options = options("--at now");
    let reader = Reader::new(&options).parquet_memory(1_000_000);
    let target = reader.infer(&mut inputs, 1).unwrap();
    let mut rows = 0;
    let check = |loaded: RecordBatch| {
        for (got, want) in loaded.columns()[1..].iter().zip(batch.slice(rows, loaded.num_rows()).columns()) {
            // Only what has been through the temporary file has this type.
            assert!(got.as_string::<i64>().iter().eq(want.as_string::<i32>()));
        }
        rows += loaded.num_rows();
        Ok(Vec::new())
    };
    assert!(reader.read(&mut inputs[0], &target, &mut [Box::new(check)]).unwrap().absent.is_empty());
    assert_eq!(rows, ROWS);
}
