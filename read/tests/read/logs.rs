//! The access logs of web servers.

use super::*;

const COMMON: &str = r#"203.0.113.7 - ann lee [31/Jan/2024:13:05:00 +0100] "GET /a b?q=1,2 HTTP/1.1" 200 512"#;
const COMMON_ROW: &str = r#"203.0.113.7,,ann lee,2024-01-31T12:05:00Z,GET,"/a b?q=1,2",HTTP/1.1,200,512"#;

#[test]
fn the_combined_format_needs_no_flags() {
    let odd = r#"2001:db8::1 - - [31/Jan/2024:13:06:00 +0000] "\x16\x03\x01" 400 - "-" "a \"b\"; c""#;
    let loaded = load(format!("{COMMON} \"https://example.org/\" \"curl/8.5\"\r\n\n{odd}\n"), None, "");
    assert_eq!(
        loaded.columns,
        "client Utf8, ident Utf8, remote_user Utf8, ts Time, method Utf8, path Utf8, protocol Utf8, status Int64, \
         bytes Int64, referer Utf8, user_agent Utf8"
    );
    let odd_row = r#"2001:db8::1,,,2024-01-31T13:06:00Z,,\x16\x03\x01,,400,0,,"a \""b\""; c""#;
    assert_eq!(loaded.rows, [odd_row.into(), format!("{COMMON_ROW},https://example.org/,curl/8.5")]);
}

#[test]
fn a_log_has_the_columns_that_its_lines_fill() {
    assert_eq!(load(COMMON, None, "").rows, [COMMON_ROW]);
    let longer = format!("{COMMON} \"-\" \"-\" 0.003\n");
    assert_eq!(load(&longer, None, "").rows, [format!("{COMMON_ROW},,,0.003")]);
    let late = format!("{COMMON}\n").repeat(4000) + &longer;
    assert!(refusal(&late, None, "").starts_with("f line 4001: the line has more fields"));
    assert_eq!(load(&late, None, "--format log").rows.len(), 4001);
    assert!(refusal(format!("{COMMON}\nbroken\n"), None, "").starts_with("f line 2: the line is not in"));
}

#[test]
fn a_line_with_a_field_in_front_or_cut_short_is_not_misread() {
    let plain = COMMON.replace("ann lee", "-");
    let lines = [
        format!("example.org:80 {plain}"),
        format!("198.51.100.1, {COMMON}"),
        format!("{plain} \"-\" \"cu"),
        format!("{plain} \"http"),
    ];
    for line in lines {
        assert!(refusal(format!("{COMMON}\n{line}\n"), None, "").starts_with("f line 2: the line is not in"), "{line}");
    }
}
