//! Times that take more than one cell to know.

use super::*;

#[test]
fn a_time_of_day_stays_with_its_date() {
    for text in [
        "Start date,Start time,v\n2024-01-31,00:15,1\n",
        "v,StartTime,StartDate,EndDate,EndTime\n1,12:15 AM,2024-01-31 00:00:00,2024-02-01,09:00\n",
    ] {
        assert_eq!(load(text, table(), "").rows, ["2024-01-31T00:15:00Z,1"], "{text}");
        assert!(load(text, None, "").rows[0].starts_with("2024-01-31T00:15:00Z,"), "{text}");
    }
}

#[test]
fn a_time_of_day_that_may_belong_to_the_date_is_asked_about() {
    for (text, both, want) in [
        ("Datum,Uhrzeit\n31.01.2024,00:15\n", "Datum,Uhrzeit", "2024-01-31T00:15:00Z"),
        ("date,hour\n20240131,7\n", "date,hour", "2024-01-31T07:00:00Z"),
    ] {
        assert!(refusal(text, None, "").contains(&format!("--time \"{both}\"")), "{text}");
        assert!(load(text, None, &format!("--time {both}")).rows[0].starts_with(want), "{text}");
    }
    let skipped = "ts,clock,v\n2024-01-31,00:15,1\n";
    assert!(refusal(skipped, table(), "").contains("--time \"ts,clock\""));
    assert_eq!(load(skipped, table(), "--time ts").rows, ["2024-01-31T00:00:00Z,1"]);
    assert_eq!(load("ts,lasted\n2024-01-31 10:00,00:15\n", None, "").columns, "ts Time, lasted Utf8");
}

const BERLIN: &str = "--timezone Europe/Berlin";

/// Rows of 27 October 2024, when Berlin's clocks went from 03:00 back to 02:00, numbered in `v`.
fn night(clocks: &[&str]) -> String {
    let rows = clocks.iter().enumerate().map(|(row, clock)| format!("{row},2024-10-27 {clock}\n"));
    format!("v,ts\n{}", rows.collect::<String>())
}

#[test]
fn the_order_of_the_rows_tells_the_passes_of_a_repeated_hour_apart() {
    let utc = |clocks: &[&str]| -> Vec<_> {
        load(night(clocks), None, BERLIN).rows.iter().map(|row| row[13..18].to_owned()).collect()
    };
    let mut half_hours = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"];
    let mut want = ["23:30", "00:00", "00:30", "01:00", "01:30", "02:00"];
    assert_eq!(utc(&half_hours), want);
    half_hours.reverse();
    want.reverse();
    assert_eq!(utc(&half_hours), want);
    assert_eq!(utc(&["01:00", "02:00", "02:00", "03:00"]), ["23:00", "00:00", "01:00", "02:00"]);

    for unclear in [
        &["01:30", "02:00", "02:30", "03:00"][..],
        &["01:30", "02:10:05", "02:10:04", "03:00"],
        &["02:30", "02:00"],
        &["01:00", "01:00", "02:00", "02:00", "03:00", "03:00"],
        &["04:00", "01:00", "02:30", "02:00", "03:00", "00:00"],
    ] {
        assert!(refusal(night(unclear), None, BERLIN).contains("--repeated-hour"), "{unclear:?}");
    }
}

#[test]
fn the_passes_may_span_chunks_of_a_stream() {
    let padding = "k".repeat(20_000);
    let hour = |hour| (0..60).map(move |minute| format!("2024-10-27 0{hour}:{minute:02}"));
    let rows: String = [1, 2, 2, 3].into_iter().flat_map(hour).map(|ts| format!("{ts},{padding}\n")).collect();
    let mut input = [Input::stream("f", std::io::Cursor::new(format!("ts,pad\n{rows}")))];
    let loaded = load_inputs(&mut input, table_of(&[]), BERLIN, &Rejects::default()).unwrap();
    let utc = ["26T23", "27T00", "27T01", "27T02"];
    let want = utc.iter().flat_map(|hour| (0..60).map(move |minute| format!("2024-10-{hour}:{minute:02}:00Z")));
    assert_eq!(loaded.rows, want.collect::<Vec<_>>());
}
