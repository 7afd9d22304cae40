use datafusion::arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, ListArray, StringArray};
use datafusion::arrow::datatypes::Int32Type;
use datafusion::arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::*;

/// The batch as Parquet with a row group to each row, as an Arrow file, as an Arrow stream, and as compressed Parquet.
fn files(columns: Vec<(&str, ArrayRef)>) -> [Vec<u8>; 4] {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    parquet.write(&batch).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    file.write(&batch).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();
    let parquet = parquet.into_inner().unwrap();
    let compressed = zstd::encode_all(&parquet[..], 1).unwrap();
    [parquet, file.into_inner().unwrap(), stream.into_inner().unwrap(), compressed]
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
        assert!(refusal(&file, None, "").starts_with("f: column \"list\" has the type List"));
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
