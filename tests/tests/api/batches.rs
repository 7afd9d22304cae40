//! Arrow batches on their way in: every form that fits, and what happens to those that do not.

use std::sync::Arc;

use furldb::arrow::array::types::{Int8Type, Int32Type, UInt16Type};
use furldb::arrow::array::*;
use furldb::{ColumnType, Error, Rejection, TableDef, limits};

use crate::scene::*;

fn with_times(name: &str, values: ArrayRef) -> RecordBatch {
    let times = array(TimestampSecondArray::from_iter_values(0..values.len() as i64));
    RecordBatch::try_from_iter([(name, values), ("ts", times)]).unwrap()
}

/// Appends each of `forms` to a column of type `of`, whole and without its first row, and expects these values back.
#[track_caller]
fn all_read_back(of: ColumnType, forms: &[ArrayRef], expected: &[&str]) {
    let scene = Scene::new(t());
    for (number, form) in forms.iter().enumerate() {
        for skipped in 0..2 {
            let table = scene.declare(TableDef::new(format!("{number} {skipped}"), "ts").column("c", of)).unwrap();
            table.append(&with_times("c", form.clone()).slice(skipped, form.len() - skipped)).unwrap();
            let stored = scene.rows(&furldb::Query::on(&table).select(["ts", "c"]).order_by("ts"));
            let stored: Vec<_> = stored.iter().map(|line| line.split_once(' ').unwrap().1).collect();
            assert_eq!(stored, expected[skipped..], "{}", form.data_type());
        }
    }
}

#[test]
fn strings_come_plain_as_views_and_in_dictionaries() {
    let words = [Some("b"), None, Some(""), Some("longer than twelve bytes: ø"), Some("b")];
    let unordered = array(StringViewArray::from(vec![words[3], None, Some("unused"), words[2], words[0]]));
    let forms = [
        array(StringArray::from_iter(words)),
        array(LargeStringArray::from_iter(words)),
        array(StringViewArray::from_iter(words)),
        array(DictionaryArray::<Int8Type>::from_iter(words)),
        array(DictionaryArray::<Int32Type>::from_iter(words)),
        array(DictionaryArray::<UInt16Type>::new(vec![4, 1, 3, 0, 4].into(), unordered)),
    ];
    all_read_back(
        ColumnType::String,
        &forms,
        &[r#""b""#, "NULL", r#""""#, r#""longer than twelve bytes: ø""#, r#""b""#],
    );
}

#[test]
fn bytes_come_in_every_form() {
    let values: [Option<&[u8]>; 3] = [Some(b"\0a"), None, Some(b"\xff\xfe")];
    let forms = [
        array(BinaryArray::from_iter(values)),
        array(LargeBinaryArray::from_iter(values)),
        array(BinaryViewArray::from_iter(values)),
        array(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), 2).unwrap()),
    ];
    all_read_back(ColumnType::Bytes, &forms, &[r#"b"\x00a""#, "NULL", r#"b"\xff\xfe""#]);
}

#[test]
fn narrow_numbers_widen() {
    macro_rules! forms {
        ($($array:ident),+) => { [$(array($array::from(vec![Some(7 as _), None, Some(100 as _)]))),+] };
    }
    let mut forms = forms!(
        Int8Array,
        Int16Array,
        Int32Array,
        Int64Array,
        UInt8Array,
        UInt16Array,
        UInt32Array,
        UInt64Array,
        Float32Array,
        Float64Array
    )
    .to_vec();
    let hundredths = Decimal128Array::from(vec![Some(700), None, Some(10_000)]);
    forms.push(array(hundredths.with_precision_and_scale(30, 2).unwrap()));
    let tenths = Decimal32Array::from(vec![Some(70), None, Some(1_000)]);
    forms.push(array(tenths.with_precision_and_scale(5, 1).unwrap()));
    forms.push(array(DictionaryArray::<Int8Type>::new(vec![0, 1, 2].into(), forms[1].clone())));
    all_read_back(ColumnType::Int64, &forms, &["7", "NULL", "100"]);
    all_read_back(ColumnType::UInt64, &forms, &["7", "NULL", "100"]);
    all_read_back(ColumnType::Float64, &forms, &["7.0", "NULL", "100.0"]);
    all_read_back(ColumnType::Decimal { precision: 5, scale: 2 }, &forms, &["7.00", "NULL", "100.00"]);
    let flags = array(BooleanArray::from(vec![Some(true), None, Some(false)]));
    all_read_back(ColumnType::Boolean, &[flags], &["true", "NULL", "false"]);
    all_read_back(ColumnType::Boolean, &[array(NullArray::new(2))], &["NULL", "NULL"]);
}

#[test]
fn times_come_in_any_unit_and_nanoseconds_are_floored() {
    let days = |unit: i64| vec![Some(-86_400 * unit), None, Some(86_400 * unit)];
    let forms = [
        array(TimestampSecondArray::from(days(1))),
        array(TimestampMillisecondArray::from(days(1_000)).with_timezone("+05:30")),
        array(TimestampMicrosecondArray::from(days(1_000_000))),
        array(TimestampNanosecondArray::from(vec![Some(-86_399_999_999_001), None, Some(86_400_000_000_999)])),
        array(Date32Array::from(vec![Some(-1), None, Some(1)])),
        array(Date64Array::from(days(1_000))),
        array(StringArray::from(vec![Some("1969-12-31"), None, Some("1970-01-02T05:30:00+05:30")])),
    ];
    all_read_back(ColumnType::Timestamp, &forms, &["1969-12-31T00:00:00Z", "NULL", "1970-01-02T00:00:00Z"]);
}

#[test]
fn a_batch_that_does_not_fit_changes_nothing() {
    let scene = Scene::new(t().column("d", ColumnType::Decimal { precision: 3, scale: 1 }));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    let too_long = "x".repeat(limits::VALUE_BYTES + 1);
    let only = |name, values| RecordBatch::try_from_iter([(name, values)]).unwrap();
    let mut transaction = scene.transaction();
    transaction.insert("t", &event(START, "kept", 1)).unwrap();
    for (batch, words) in [
        (with_times("v", array(Float64Array::from(vec![1.0, 2.5]))), r#"row 1, column "v": 2.5 does not fit int64"#),
        (with_times("v", array(UInt64Array::from(vec![1, 2, u64::MAX]))), r#"row 2, column "v""#),
        (with_times("x", array(Int64Array::from(vec![(1 << 53) + 1]))), r#"row 0, column "x""#),
        (with_times("d", array(Int64Array::from(vec![99, 100]))), "100 does not fit decimal(3, 1)"),
        (with_times("k", array(StringArray::from(vec!["a", &too_long]))), r#"row 1, column "k""#),
        (with_times("v", array(StringArray::from(vec!["1"]))), r#"column "v" has type int64"#),
        (with_times("v", Arc::new(lists)), r#"column "v" has type int64"#),
        (with_times("vv", array(Int64Array::from(vec![1]))), r#"no column "vv""#),
        (with_times("ts", array(TimestampSecondArray::from(vec![1]))), r#"two columns named "ts""#),
        (only("v", array(Int64Array::from(vec![1]))), r#"lacks column "ts""#),
        (only("ts", array(TimestampSecondArray::from(vec![Some(1), None]))), r#"row 1, column "ts""#),
        (only("ts", array(TimestampSecondArray::from(vec![i64::MAX]))), "outside the accepted times"),
        (only("ts", array(StringArray::from(vec!["yesterday"]))), r#""yesterday" is not a time"#),
    ] {
        refused(transaction.append("t", &batch), &[words]);
    }
    refused(transaction.append("tt", &batch_of(&[])), &[r#"no table "tt""#]);
    assert_eq!(transaction.commit().unwrap().rows, 1);
    assert_eq!(scene.rows(&totals()), ["1 1 1"]);
}

#[test]
fn a_stream_keeps_its_good_rows_and_gets_the_others_back() {
    let scene = Scene::new(t().accept_future(HOUR));
    let times = [Some("2024-05-06"), None, Some("2024-05-06"), Some("2024-05-05"), Some("2024-05-07")];
    let batch = RecordBatch::try_from_iter([
        ("ts", array(StringArray::from_iter(times))),
        ("v", array(Float64Array::from(vec![1.0, 2.0, 4.5, 8.0, 16.0]))),
    ])
    .unwrap();
    let mut transaction = scene.transaction();
    assert!(matches!(transaction.append("t", &batch), Err(Error::Rejected(Rejection { row: 1, .. }))));
    let rejected = transaction.append_valid("t", &batch).unwrap();
    let places: Vec<_> = rejected.iter().map(|rejection| (rejection.row, &*rejection.column)).collect();
    assert_eq!(places, [(1, "ts"), (2, "v"), (4, "ts")]);
    assert_eq!(rejected[1].reason, "4.5 does not fit int64");
    assert_eq!(transaction.commit().unwrap().rows, 2);
    assert_eq!(scene.rows(&totals()), ["2 9 8"]);
}
