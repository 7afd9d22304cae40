use super::*;

#[test]
fn lines_arrays_and_indented_objects_give_the_same_rows() {
    let first = r#""ts": "2024-01-13T11:00:00+01:00", "k": "\u00e9 \"}\\", "v": 9007199254740993, "x": 1.234"#;
    let second = r#""x":NaN,"ts":1706745600,"k":{"a":[1,"]"]}"#;
    for text in [
        format!("{{{first}}}\r\n\n{{{second}}}"),
        format!("[{{{first}}},{{{second}}}]"),
        format!("{{\n  {first}\n}}\n{{\n  {second}\n}}\n"),
    ] {
        for target in [table(), None] {
            let loaded = load(&text, target, "--decimal comma");
            assert_eq!(loaded.columns, "ts Time, k Utf8, v Int64, x Float64");
            let want = [
                r#"2024-01-13T10:00:00Z,"é ""}\",9007199254740993,1.234"#,
                r#"2024-02-01T00:00:00Z,"{""a"":[1,""]""]}",,NaN"#,
            ];
            assert_eq!(loaded.rows, want);
        }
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
        ("{\"ts\":0}{\"ts\":0}", ": not JSON: expected one object to a line, but found \"{\\\"ts\\\":0}\""),
        ("{\"ts\":0,\"v\":[1]}", ", column \"v\": \"[1]\" is not a number"),
        ("{\"v\":1}", ", column \"ts\": \"\" is no value, and the column cannot be NULL"),
    ] {
        assert_eq!(refusal(format!("{{\"ts\":0}}\n{line}\n"), table(), ""), format!("f line 2{problem}"));
    }
    assert!(refusal("[{\"ts\":0},", table(), "").contains("cut short"));
    assert!(refusal("{'ts': 0}", None, "").starts_with("f line 1: not JSON"));
}
