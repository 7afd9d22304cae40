use std::io::Write;

use super::*;

const PLAIN: &str = "ts,k,v,x\n2024-01-13 10:00:00,Zürich,1200,21.5\n2024-02-01 00:00:00,b,,-3\n";
const ROWS: [&str; 2] = ["2024-01-13T10:00:00Z,Zürich,1200,21.5", "2024-02-01T00:00:00Z,b,,-3.0"];

#[test]
fn every_way_of_saving_a_file_gives_the_same_rows() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(PLAIN.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{}", PLAIN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{PLAIN}"),
        PLAIN.replace('\n', "\r\n"),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace(',', " | "),
        PLAIN.replace('\n', ",\n\n,,,,\n"),
        PLAIN.replace(",,", ",NA,").trim_end().into(),
        format!("Readings, by city,,\nExported,2024-03-01,,\n\n{PLAIN}"),
        format!("sep=;\n{}", PLAIN.replace(',', ";")),
        "ts;k;v;x\n13.01.2024 10:00;Zürich;1.200;21,5\n01.02.2024;b;;-3\n".into(),
        "ts,k,v,x\n1/13/2024 10:00 AM,Zürich,\"1,200\",21.5\n2/1/2024,b,,-3\n".into(),
        "\"ts\",\"k\",\"v\",\"x\"\n1705140000, \"Zürich\" ,\"1200\",21.5\n1706745600000,\"b\",\"\",-3\n".into(),
    ];
    let binary = [gzip.finish().unwrap(), zstd::encode_all(PLAIN.as_bytes(), 1).unwrap(), utf16];
    for bytes in texts.map(String::into_bytes).into_iter().chain(binary) {
        for target in [table(), None] {
            let loaded = load(&bytes, target, "");
            assert_eq!(loaded.rows, ROWS, "{}", String::from_utf8_lossy(&bytes));
            assert_eq!(loaded.columns, "ts Time, k Utf8, v Int64, x Float64");
        }
    }
}

#[test]
fn columns_match_by_name_and_the_rest_are_named() {
    let loaded = load("V ,extra, TS\n7,z,2024-01-01\n", table(), "");
    assert_eq!(loaded.rows, ["2024-01-01T00:00:00Z,7"]);
    assert_eq!(loaded.notes, ["f: skipped \"extra\", which the table lacks", "f: has no \"k\", \"x\", left NULL"]);
    assert_eq!(refusal("ts,v,v\n2024-01-01,1,2\n", table(), ""), "f: 2 columns are named \"v\": rename all but one");
}

#[test]
fn a_time_can_come_from_other_columns_or_a_flag() {
    for (text, flags) in [
        ("year,month,day,hour,v\n2024,3,1,9,7\n", ""),
        ("Date,Time,v\n2024-03-01,09:00,7\n", ""),
        ("d,h,v\n2024-03-01,9,7\n", "--time d,h"),
        ("when,v\n2024-03-01 10:00,7\n", "--time when --timezone Europe/Paris"),
        ("2024030109,7\n", "--columns ts,v --time-format %Y%m%d%H"),
        ("v,w\n7,8\n", "--at 2024-03-01T09:00Z"),
    ] {
        assert_eq!(load(text, table(), flags).rows, ["2024-03-01T09:00:00Z,7"], "{text}");
        assert!(load(text, None, flags).rows[0].starts_with("2024-03-01T09:00:00Z,"), "{text}");
    }
    assert!(refusal("a,b\n1,2\n", None, "").contains("--time"));
    assert!(refusal("2024-03-01,7\n2024-03-02,8\n", None, "").contains("--columns"));
    assert!(refusal("ts,v\n2024030109,7\n", None, "").contains("--time-format or --epoch"));
}

#[test]
fn inference_loses_nothing() {
    let text = "zip,ip,big,huge,ok,born,none,mixed,epoch\n\
                08123,10.100.200.123,18446744073709551615,99999999999999999999,TRUE,1990-01-01,,1,1714989900\n\
                90210,10.100.200.124,1,1,false,,,2,1714989901\n\
                10001,10.100.200.125,1,1,false,,,#DIV/0!,1714989902\n";
    let loaded = load(text, None, "");
    assert_eq!(
        loaded.columns,
        "zip Utf8, ip Utf8, big UInt64, huge Utf8, ok Boolean, born Timestamp, none Utf8, mixed Utf8, epoch Time"
    );
    let note = |column, value| format!("f: column \"{column}\" is taken as text because it holds \"{value}\"");
    assert_eq!(loaded.notes, [note("huge", "99999999999999999999"), note("mixed", "#DIV/0!")]);
}

#[test]
fn na_is_text_unless_the_writer_quotes_all_text() {
    assert_eq!(
        load("ts,k\n0,NA\n0,\"\"\n", table(), "").rows,
        ["1970-01-01T00:00:00Z,\"\"", "1970-01-01T00:00:00Z,NA"]
    );
    let from_r = load("\"ts\",\"k\"\n0,NA\n0,\"N\"\n0,\"NA\"\n", table(), "").rows;
    assert_eq!(from_r, ["", "N", "NA"].map(|k| format!("1970-01-01T00:00:00Z,{k}")));
}

#[test]
fn empty_quotes_are_null_where_a_missing_number_is_written_so() {
    let file = |v| format!("\"ts\",\"k\",\"v\"\n\"0\",\"\",{v}\n");
    assert_eq!(load(file("\"\""), table(), "").rows, ["1970-01-01T00:00:00Z,,"]);
    assert_eq!(load(file(""), table(), "").rows, ["1970-01-01T00:00:00Z,\"\","]);
}

#[test]
fn a_header_alone_loads_nothing_and_makes_no_table() {
    assert!(load("ts,k\n", table(), "").rows.is_empty());
    assert!(refusal("ts,k\n", None, "").contains("no rows"));
}

#[test]
fn doubts_are_settled_by_the_whole_file_or_by_a_flag() {
    let doubtful = format!("ts,k\n{}", format!("03/04/2025,{}\n", "a".repeat(999)).repeat(300));
    assert_eq!(
        refusal(&doubtful, table(), ""),
        "f line 2, column \"ts\": \"03/04/2025\" can be read as two dates: pass --date-order dmy, mdy or ymd"
    );
    assert!(load(&doubtful, table(), "--date-order mdy").rows[0].starts_with("2025-03-04"));
    assert!(load(doubtful + "13/04/2025,b\n", table(), "").rows[0].starts_with("2025-04-03"));
    assert!(refusal("ts;x\n2025-01-01;1.234\n", table(), "").contains("--decimal"));
    assert_eq!(load("ts;x\n2025-01-01;1.234\n", table(), "--decimal comma").rows, ["2025-01-01T00:00:00Z,1234.0"]);
}

#[test]
fn lines_are_counted_across_chunks_and_quoted_line_ends() {
    let rows = format!("2025-01-01,\"{}\r\n\"\"\",1\r\n", "a".repeat(2000)).repeat(1500);
    assert_eq!(load(format!("ts,k,v\r\n{rows}"), table(), "").rows.len(), 1500);
    let text = format!("ts,k,v\r\n{rows}2025-01-01,b,21°\r\n{rows}2025-01-01,b,x\r\n");
    assert_eq!(refusal(text, table(), ""), "f line 3002, column \"v\": \"21°\" is not a number");
}

#[test]
fn bad_rows_can_be_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bad.jsonl");
    let rejects = Rejects::to_file(&path).unwrap();
    let text = b"ts,k,v\n0,a,1\n0,a,1.5\n,a,1\n0,a\n0,\xe9,1\n0,\"a\"b,1\n0,z,2\n";
    let loaded = load_with(text, table(), "", &rejects).unwrap();
    assert_eq!(loaded.rows, ["1970-01-01T00:00:00Z,a,1", "1970-01-01T00:00:00Z,z,2"]);
    assert_eq!(rejects.save().unwrap(), 5);
    let saved = std::fs::read_to_string(path).unwrap();
    let saved: Vec<serde_json::Value> = saved.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(saved.iter().map(|row| row["line"].as_u64().unwrap()).collect::<Vec<_>>(), [3, 4, 5, 6, 7]);
    assert_eq!((saved[0]["column"].as_str(), saved[0]["text"].as_str()), (Some("v"), Some("0,a,1.5")));
}

#[test]
fn other_encodings_need_their_name() {
    let latin = b"ts,k\n0,Z\xfcrich\n";
    assert!(refusal(latin, table(), "").contains("is not UTF-8 (--encoding"));
    assert_eq!(load(latin, table(), "--encoding windows-1252").rows, ["1970-01-01T00:00:00Z,Zürich"]);
}

#[test]
fn a_compressed_file_that_is_cut_short_is_refused() {
    let whole = zstd::encode_all(PLAIN.as_bytes(), 1).unwrap();
    assert!(refusal(&whole[..whole.len() - 3], table(), "").starts_with("f: "));
}

#[test]
fn a_float_is_not_inferred_where_it_would_change_a_value() {
    for exact in ["9007199254740993", "1234567890123456.78", "0.12345678901234567891"] {
        let loaded = load(format!("ts,n\n2024-01-01,{exact}\n2024-01-02,1.5\n"), None, "");
        assert_eq!(loaded.rows, [format!("2024-01-01T00:00:00Z,{exact}"), "2024-01-02T00:00:00Z,1.5".into()]);
        assert_eq!(loaded.notes, [format!("f: column \"n\" is taken as text because it holds \"{exact}\"")]);
    }
    assert_eq!(load("ts,n\n2024-01-01,0.30000000000000004\n2024-01-02,7\n", None, "").columns, "ts Time, n Float64");
    let mut files =
        ["9007199254740993", "1.5"].map(|n| Input::stream(n, std::io::Cursor::new(format!("ts,n\n0,{n}\n"))));
    assert_eq!(load_inputs(&mut files, None, "", &Rejects::default()).unwrap().columns, "ts Time, n Utf8");
}

#[test]
fn the_name_of_the_file_can_be_a_column() {
    let loaded = load("ts,v\n0,1\n", None, "--file-column from");
    assert_eq!((&*loaded.columns, &*loaded.rows[0]), ("ts Time, v Int64, from Utf8", "1970-01-01T00:00:00Z,1,f"));
    assert!(refusal("ts,v\n0,1\n", None, "--file-column v").contains("of its own"));
}
