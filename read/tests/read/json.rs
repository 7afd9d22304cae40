use super::*;

#[test]
fn lines_arrays_and_indented_objects_give_the_same_rows() {
    let first = r#""ts": "2024-01-13T11:00:00+01:00", "k": "\u00e9 \"}\\", "v": 9007199254740993, "x": 1.234"#;
    let second = r#""x":NaN,"ts":1706745600,"k":{"a":[1,"]"]}"#;
    for text in [
        format!("{{{first}}}\r\n\n{{{second}}}"),
        format!("{{{first}}}{{{second}}}"),
        format!("[{{{first}}},{{{second}}}]"),
        format!("{{\n  {first}\n}}\n{{\n  {second}\n}}\n"),
    ] {
        let nested = r#"2024-02-01T00:00:00Z,"{""a"":[1,""]""]}",,NaN"#;
        let declared = load(&text, table(), "--decimal comma");
        assert_eq!(declared.rows, [r#"2024-01-13T10:00:00Z,"é ""}\",9007199254740993,1.234"#, nested]);
        let inferred = load(&text, None, "--decimal comma");
        assert_eq!(inferred.columns, "ts Time, k Json, v Int64, x Float64");
        assert_eq!(inferred.rows, [r#"2024-01-13T10:00:00Z,"""é \""}\\""",9007199254740993,1.234"#, nested]);
    }
}

#[test]
fn a_key_may_first_appear_late() {
    let early = format!("{{\"ts\":0,\"k\":\"{}\"}}\n", "a".repeat(5000)).repeat(500);
    let text = early + "{\"TS\":1714989900,\"v\":\"5\",\"other\":true}\n";
    let loaded = load(&text, table(), "");
    assert_eq!(loaded.rows[500], "2024-05-06T10:05:00Z,,5,");
    assert_eq!(loaded.notes, ["f: skipped \"other\", which the table lacks", "f: has no \"x\", left NULL"]);
    assert_eq!(load(text.replace("TS", "ts"), None, "").columns, "ts Time, k Utf8, v Utf8, other Boolean");
}

#[test]
fn broken_json_names_its_line() {
    for (line, problem) in [
        ("{\"ts\":0,\"v\":1", ": not JSON: expected a comma or a closing brace, but found the end of the line"),
        ("{\"ts\":0} 5", ": not JSON: expected one object to a line, but found \"5\""),
        ("{\"ts\":0,\"v\":[1]}", ", column \"v\": \"[1]\" is not a number"),
        ("{\"v\":1}", ", column \"ts\": \"\" is no value, and the column cannot be NULL"),
    ] {
        assert_eq!(refusal(format!("{{\"ts\":0}}\n{line}\n"), table(), ""), format!("f line 2{problem}"));
    }
    assert!(refusal("[{\"ts\":0},", table(), "").contains("cut short"));
    assert!(refusal("{'ts': 0}", None, "").starts_with("f line 1: not JSON"));
}

#[test]
fn the_time_can_be_a_path() {
    let text = "{\"v\":1,\"at\":{\"zone\":\"x\",\"utc\":\"2024-01-01T10:00:00Z\"}}\n{\"v\":2,\"at.utc\":1704103260}\n";
    assert_eq!(load(text, table(), "--time at.utc").rows, ["2024-01-01T10:00:00Z,,1,", "2024-01-01T10:01:00Z,,2,"]);
    assert_eq!(load(text, None, "--time at.utc").columns, "at.utc Time, v Int64, at Json");
    let named_so = Target::of(&TableDef::new("t", "at.utc"));
    assert_eq!(load(text, Some(named_so), "").rows, ["2024-01-01T10:00:00Z", "2024-01-01T10:01:00Z"]);
    assert!(refusal("{\"at\":{\"utc\":0}}", None, "").contains("a path such as at.utc"));
    assert!(refusal("{\"at\":{\"local\":0}}", table(), "--time at.utc").starts_with("f line 1, column \"ts\""));
}

#[test]
fn a_flag_names_the_array_of_rows() {
    let first =
        r#"{"other":{"Records":[{"ts":9}]},"note":"\"Records\":[","Records":[{"ts":0,"k":"]}"},{"ts":0,"k":[1]}]}"#;
    let text = format!("{first}\n{{\"Records\": []}}{{\"Records\":\n[{{\"ts\":0,\"k\":\"c\"}}], \"n\": [{{}}]}}");
    let want = [r#""""]}""""#, r#""""c""""#, "[1]"].map(|k| format!("1970-01-01T00:00:00Z,{k}"));
    assert_eq!(load(&text, None, "--rows Records").rows, want);
    assert!(
        refusal(text.replace("\"ts\":0,\"k\":\"c\"", "\"ts\":[]"), table(), "--rows Records").starts_with("f line 3,")
    );
    let deep = r#"{"a":{"c":[1]},"b":{"a":{},"c":[{"ts":0}]},"c":[2]}"#;
    assert_eq!(load(deep, None, "--rows b.c").rows, ["1970-01-01T00:00:00Z"]);
    assert!(refusal(deep, None, "--rows b.d").contains("--rows names \"b.d\""));
    assert!(refusal(&first[..first.len() - 1], None, "--rows Records").contains("cut short"));
    assert!(refusal(first, None, "").contains("--rows"));
}

#[test]
fn every_key_that_is_not_loaded_is_named() {
    let notes = load("{\"ts\":0,\"k\":\"a\",\"K\":\"b\",\"\":1,\"v\":1,\"x\":1}", table(), "").notes;
    assert_eq!(notes, ["f: skipped \"\", \"K\", which the table lacks"]);
}

#[test]
fn a_json_column_takes_the_fields_that_the_table_lacks() {
    let table = TableDef::new("t", "ts").column("v", ColumnType::Int64).column("rest", ColumnType::Json);
    let target = || Some(Target::of(&table.clone().other_fields("rest")));
    let others = |text: &str| {
        let loaded = load(text, target(), "");
        assert_eq!(loaded.notes, [""; 0]);
        let json = loaded.rows[0].strip_prefix("1970-01-01T00:00:00Z,1,").expect("the declared fields");
        let json = json.trim_matches('"').replace("\"\"", "\"");
        serde_json::from_str::<serde_json::Value>(&json).expect("JSON")
    };
    let nested = serde_json::json!({"a": {"b": [1]}, "c": "x"});
    assert_eq!(others(r#"{"ts":0,"a":{"b":[1]},"v":1,"c":"x","d":null}"#), nested);
    assert_eq!(others(r#"{"ts":0,"rest":{"c":"x"},"v":1,"a":{"b":[1]}}"#), nested);
    // Of other formats they stay columns of the batch, which the engine gathers.
    assert_eq!(load("ts,zip,v\n0,007,1\n", target(), "").rows, ["1970-01-01T00:00:00Z,1,007"]);
    assert!(refusal(r#"{"ts":0,"rest":{"c":1},"c":2}"#, target(), "").contains("both as a field and as a key"));
}
