use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};

use super::*;

fn printed(format: Format, terminal: Option<usize>, columns: Vec<(&str, ArrayRef)>) -> String {
    let (batch, mut out) = (RecordBatch::try_from_iter(columns).unwrap(), Vec::new());
    let mut printer = format.printer(&batch.schema(), &mut out, terminal).unwrap();
    printer.batch(&batch).unwrap();
    printer.finish().unwrap();
    String::from_utf8(out).unwrap()
}

fn texts(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

fn times(zone: &str, seconds: &[i64]) -> ArrayRef {
    Arc::new(
        TimestampMicrosecondArray::from_iter_values(seconds.iter().map(|second| second * 1_000_000))
            .with_timezone(zone),
    )
}

fn integers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

#[test]
fn csv_quotes_what_would_be_read_differently() {
    let columns =
        vec![("a,b", texts(&[None, Some(""), Some(" x"), Some("say \"hi\"\n")])), ("n", integers(&[1, 2, 3, -4]))];
    assert_eq!(printed(Format::Csv, None, columns), "\"a,b\",n\n,1\n\"\",2\n\" x\",3\n\"say \"\"hi\"\"\n\",-4\n");
}

#[test]
fn a_spreadsheet_gets_no_formulas() {
    let columns = vec![("@k", texts(&[Some("=1+1"), Some("a-b")])), ("n", integers(&[-1, 2]))];
    assert_eq!(printed(Format::Spreadsheet, None, columns), "\u{feff}\"'@k\",n\n\"'=1+1\",-1\na-b,2\n");
}

#[test]
fn no_format_sends_control_characters_to_a_terminal() {
    for format in [Format::Table, Format::Csv, Format::Spreadsheet, Format::Json, Format::Chart] {
        let columns = vec![("k\u{7}", texts(&[Some("\u{1b}[2J\u{9b}\r\u{202e}!")])), ("n\u{8}", integers(&[1]))];
        let text = printed(format, Some(200), columns);
        assert!(text.contains("[2J") && !text.replace('\n', "").contains(crate::terminal::is_unsafe), "{text:?}");
    }
}

#[test]
fn times_carry_their_offset() {
    let columns =
        vec![("utc", times("UTC", &[-1, 253_402_300_799])), ("kolkata", times("Asia/Kolkata", &[0, 1_714_989_900]))];
    assert_eq!(
        printed(Format::Csv, None, columns),
        "utc,kolkata\n1969-12-31T23:59:59Z,1970-01-01T05:30:00+05:30\n9999-12-31T23:59:59Z,2024-05-06T15:35:00+05:30\n"
    );
}

#[test]
fn a_time_after_the_year_9999_is_printed_whole() {
    let distant = TimestampMicrosecondArray::from(vec![280_876_766_404_999_999]).with_timezone("UTC");
    assert_eq!(printed(Format::Csv, None, vec![("t", Arc::new(distant))]), "t\n10870-08-18T12:00:04.999999Z\n");
}

#[test]
fn json_keeps_nan_apart_from_null() {
    let floats = Arc::new(Float64Array::from(vec![Some(f64::NAN), None, Some(1.5)]));
    let text = printed(Format::Json, None, vec![("x", floats), ("ts", times("+00:00", &[0, 0, 0]))]);
    let want = ["\"NaN\"", "null", "1.5"].map(|x| format!("{{\"x\":{x},\"ts\":\"1970-01-01T00:00:00Z\"}}\n"));
    assert_eq!(text, want.concat());
}

#[test]
fn a_table_aligns_wide_characters() {
    let columns = vec![("city", texts(&[Some("北京市"), None])), ("n", integers(&[5, 120]))];
    assert_eq!(printed(Format::Table, None, columns), "city      n\n──────  ───\n北京市    5\nNULL    120\n");
}

#[test]
fn bars_are_in_proportion() {
    let columns = vec![("k", texts(&[Some("a"), Some("b"), Some("c")])), ("n", integers(&[8, 4, -2]))];
    assert_eq!(printed(Format::Chart, Some(16), columns), "n\na   8   ████████\nb   4   ████\nc  -2 ██\n");
}

#[test]
fn a_rising_series_goes_from_bottom_left_to_top_right() {
    let text = printed(Format::Chart, Some(60), vec![("ts", times("UTC", &[3600, 0])), ("n", integers(&[9, 1]))]);
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[1].starts_with("9 ┤     ") && lines[1].chars().count() == 60, "{text}");
    assert!(lines[14].starts_with("1 ┤") && lines[14].chars().count() < 10, "{text}");
    assert_eq!(lines[16].split_whitespace().collect::<Vec<_>>(), ["1970-01-01T00:00:00Z", "1970-01-01T01:00:00Z"]);
}

#[test]
fn a_long_result_keeps_its_order_across_threads() {
    let numbers = datafusion::arrow::array::Int64Array::from_iter_values(0..600_000);
    let batch = RecordBatch::try_from_iter([("n", std::sync::Arc::new(numbers) as _)]).unwrap();
    let mut out = Vec::new();
    let mut printer = Format::Csv.printer(&batch.schema(), &mut out, None).unwrap();
    printer.batch(&batch).and_then(|()| printer.finish()).unwrap();
    assert!(String::from_utf8(out).unwrap().lines().skip(1).map(|line| line.parse::<i64>().unwrap()).eq(0..600_000));
}
