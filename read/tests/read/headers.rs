//! Headers as tools write them, and rows that could be taken for one.

use super::*;

const AT: &str = "--at 2024-01-01";

#[test]
fn a_first_row_of_values_is_no_header() {
    for text in [
        "web1,10.5\nweb2,11.5\n",
        "alpha;10,5\nbeta;11,5\n",
        "1735686000,10.5\n1735689600,11.5\n",
        "alpha,NA\nbeta,1\n",
        "web1,up\nweb2,down\n",
        "alpha,10.5\n",
    ] {
        for target in [None, table()] {
            assert!(refusal(text, target, AT).contains("--columns, or --skip-lines 0"), "{text}");
        }
        assert_eq!(load(text, None, &format!("{AT} --columns a,b")).rows.len(), text.lines().count(), "{text}");
    }
    assert!(refusal("alpha,up\nbeta,down\n", table(), AT).contains("names none of the table's columns"));
}

#[test]
fn numbers_can_be_names() {
    assert_eq!(load("ts,0,1\n2024-01-01,5,6\n", None, "").columns, "ts Time, 0 Int64, 1 Int64");
    let years = "land,2019,2020\nFR,5,6\n";
    assert_eq!(
        load(years, None, &format!("{AT} --skip-lines 0")).columns,
        "ts Time, land Utf8, 2019 Int64, 2020 Int64"
    );
}

#[test]
fn rows_are_no_title() {
    let messages = "k\nstarted\nready\nretry; later\nfailed; twice\n";
    assert!(refusal(messages, None, AT).contains("--skip-lines 3 if it is the header, or else --delimiter"));
    let want = ["failed; twice", "ready", "retry; later", "started"].map(|k| format!("2024-01-01T00:00:00Z,{k}"));
    assert_eq!(load(messages, None, &format!("{AT} --delimiter ,")).rows, want);
    assert_eq!(load(messages, table(), AT).rows, want);
    assert!(refusal("2024-01-01,a,1\nts,k,v\n2024-01-02,b,2\n", table(), "").contains("--skip-lines 1"));
    for titled in ["Report\nk,v\na,1\n", "Report\n\nk,v\na,b\n", "Report,\nk,v\na,b\n"] {
        assert!(load(titled, None, AT).columns.starts_with("ts Time, k Utf8, v "), "{titled}");
    }
}

#[test]
fn names_may_repeat_and_have_line_breaks() {
    let text = "ts,\"load\r\n(kW)\",Units,Usage,Units,Units_2\n2024-01-01,1,kw,2,kwh,z\n";
    let loaded = load(text, None, "");
    assert_eq!(loaded.columns, "ts Time, load (kW) Int64, Units Utf8, Usage Int64, Units_3 Utf8, Units_2 Utf8");
    assert_eq!(loaded.rows, ["2024-01-01T00:00:00Z,1,kw,2,kwh,z"]);
}

#[test]
fn row_names_have_no_place_in_the_header() {
    for text in [
        "\"ts\",\"v\"\n\"Fiat\",\"2024-01-01\",7\n\"Ford\",\"2024-01-02\",8\n\"Kia\",\"2024-01-03\",9\n",
        "ts\tv\n1\t2024-01-01\t7\n2\t2024-01-02\t8\n3\t2024-01-03\t9\n",
    ] {
        let want = ["2024-01-01T00:00:00Z,7", "2024-01-02T00:00:00Z,8", "2024-01-03T00:00:00Z,9"];
        assert_eq!(load(text, table(), "").rows, want);
        assert!(load(text, None, "").columns.starts_with("column1 "));
    }
    let decimal_commas = "ts,x\n2024-01-01,7,5\n2024-01-02,8,5\n2024-01-03,9,5\n";
    assert!(refusal(decimal_commas, table(), "").contains("expected 2 fields"));
}

#[test]
fn comments_are_skipped_and_rows_that_look_like_them_are_not() {
    let notes = "# a note, with a comma\n".repeat(150);
    let loaded = load(format!("{notes}k,v\n#tag,1\n# the end\n"), None, AT);
    assert_eq!(
        (&*loaded.columns, &loaded.rows[..]),
        ("ts Time, k Utf8, v Int64", &["2024-01-01T00:00:00Z,#tag,1".into()][..])
    );
    assert!(refusal("# export\nk,v\n#go,1\n#rust,2,3\n", None, AT).contains("line 4"));
    assert_eq!(load("#,k\n1,a\n", None, AT).columns, "ts Time, # Int64, k Utf8");
    assert_eq!(load("#tag,k\n#a,x\nb,y\n", None, AT).rows.len(), 2);
    assert_eq!(load("# made by a script\n# ts,v\n2024-01-01,1\n", table(), "").rows, ["2024-01-01T00:00:00Z,1"]);
}

#[test]
fn influx_repeats_its_annotations_for_each_table() {
    let head = "#group,false,false,false\r\n#datatype,string,dateTime:RFC3339,double\r\n#default,_result,,\r\n,result,_time,_value\r\n";
    let text = format!("{head},,2024-01-01T00:00:00Z,1.5\r\n\r\n{head},,2024-01-02T00:00:00Z,2.5\r\n");
    let loaded = load(&text, None, "");
    assert_eq!(loaded.columns, "result Utf8, _time Time, _value Float64");
    assert_eq!(loaded.rows, [",2024-01-01T00:00:00Z,1.5", ",2024-01-02T00:00:00Z,2.5"]);
    assert!(refusal(text + ",result,_time,_other\r\n", None, "").contains("its columns change"));
}

#[test]
fn zeek_and_iis_name_their_columns_in_a_directive() {
    let zeek = "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_h\tservice\n#types\ttime\taddr\tstring\n\
                1704067200.25\t10.0.0.1\t-\n#close\t2024-01-01-01-00-00\n";
    let loaded = load(zeek, None, "");
    assert_eq!(loaded.columns, "ts Time, id.orig_h Utf8, service Utf8");
    assert_eq!(loaded.rows, ["2024-01-01T00:00:00.250Z,10.0.0.1,"]);

    let head = "#Software: a server\r\n#Date: 2024-01-01 00:00:00\r\n#Fields: date time k v\r\n";
    for between in [" ", "\t"] {
        let row = |time, k| ["2024-01-01", time, k, "200\r\n"].join(between);
        let text = format!("{head}{}{head}{}", row("00:15:00", "/a,b"), row("00:16:00", "-"));
        assert_eq!(load(&text, table(), "").rows, ["2024-01-01T00:15:00Z,\"/a,b\",200", "2024-01-01T00:16:00Z,,200"]);
        assert!(refusal(text + "#Fields: date time v k\r\n", table(), "").contains("its columns change"));
    }
}
