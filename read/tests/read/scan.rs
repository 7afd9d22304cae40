//! Columns pulled from text, with no table behind them.

use std::io::Cursor;

use arrow::datatypes::Schema;
use furldb_read::{Sample, Scan};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn input(text: &str) -> Input {
    let bytes = text.as_bytes().to_vec();
    Input::reopening("f", move || Ok(Cursor::new(bytes.clone())))
}

fn sampled(text: &str) -> Schema {
    let options = Options::default();
    let mut sample = Sample::new(&options);
    sample.add(&input(text), &[]).expect("a sample");
    Schema::new(sample.fields())
}

fn scan(text: &str, columns: &Schema, wanted: &[usize]) -> Result<Vec<String>> {
    let options = Options::default();
    let batches = Scan::new(input(text), Arc::new(columns.clone()), &columns.project(wanted)?, &options)?;
    Ok(batches.collect::<Result<Vec<_>>>()?.iter().flat_map(lines).collect())
}

#[test]
fn a_column_is_read_the_same_whichever_others_are() {
    let text = "a\tb\n1.234\t21,5\n";
    let columns = sampled(text);
    assert_eq!(scan(text, &columns, &[0, 1]).unwrap(), ["1234,21.5"]);
    assert_eq!(scan(text, &columns, &[0]).unwrap(), ["1234"]);
    assert_eq!(scan(text, &columns, &[]).unwrap(), [""]);
}

#[test]
fn what_a_sample_leaves_in_doubt_is_text() {
    let columns = sampled("day,sure,n\n03/04/2025,13/04/2025,\"1,234\"\n");
    let are_text: Vec<_> = columns.fields().iter().map(|field| field.data_type().is_string()).collect();
    assert_eq!(are_text, [true, false, true]);
}

#[test]
fn nested_values_are_exact() {
    let text = r#"{"who": {"name": "\ud842\udfb7", "ids": [18446744073709551615, null]}, "mixed": [1]}
                  {"who": null, "mixed": 2}"#;
    assert!(sampled(text).fields().iter().all(|field| furldb::plumbing::is_json_field(field)));
    let ids = Field::new("ids", DataType::new_list(DataType::UInt64, true), true);
    let who = DataType::Struct(vec![ids, Field::new("name", DataType::Utf8, true)].into());
    let columns = Schema::new(vec![Field::new("who", who, true), Field::new("mixed", DataType::Utf8, true)]);
    let want = ["{ids: [18446744073709551615, ], name: 𠮷},[1]", ",2"];
    assert_eq!(scan(text, &columns, &[0, 1]).unwrap(), want);
    for (wrong, problem) in [("{\"ids\": [1.5]}", "does not fit"), ("[1]", "is not a JSON object")] {
        let error = scan(&format!("{{}}\n{{\"who\": {wrong}}}"), &columns, &[0]).unwrap_err().to_string();
        assert!(error.starts_with("f line 2, column \"who\"") && error.contains(problem), "{error}");
    }
}

#[test]
fn a_wide_file_comes_in_short_batches() {
    let columns = Schema::new(Vec::from_iter((0..1000).map(|at| Field::new(format!("c{at}"), DataType::Int64, true))));
    let options = Options::default();
    let batches = Scan::new(input(&"{\"c1\":1}\n".repeat(600)), Arc::new(columns.clone()), &columns, &options).unwrap();
    let sizes: Vec<_> = batches.map(|batch| batch.unwrap().get_array_memory_size()).collect();
    assert!(sizes.len() > 1 && sizes.iter().all(|&size| size < 3_000_000), "{sizes:?}");
}

/// Scraps of every syntax.
fn scraps() -> impl Strategy<Value = String> {
    let scraps = r##"a|k|ts|1|2,5|,|,|;|"|"|#|#Fields: |#group,|{|}|[|]|:|{"k":|{"ts":0,|\| |2024-01-31|00:15|é"##;
    let scraps: Vec<_> = scraps.split('|').chain(["\n", "\n", "\n", "\r", "\t"]).collect();
    prop::collection::vec(prop::sample::select(scraps), 0..16).prop_map(|scraps| scraps.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_rows_or_an_error_and_seeking_loses_none(start in "(k,v\n|\\{\"k\":\"a\"\\}\n)?", rest in scraps()) {
        let text = start + &rest;
        for flags in ["--at now", "--rows k --time k.a"] {
            _ = load_inputs(&mut [input(&text)], None, flags, &Rejects::default());
        }
        let columns = Schema::new(["k", "v"].map(|name| Field::new(name, DataType::Utf8, true)).to_vec());
        if let Ok(mut all) = scan(&text, &columns, &[0]) {
            let options = Options::default();
            let scan = Scan::new(input(&text), Arc::new(columns.clone()), &columns.project(&[0])?, &options)?;
            let batches = scan.seeking(&[b"a".to_vec()]).collect::<Result<Vec<_>>>()?;
            let mut found: Vec<_> = batches.iter().flat_map(lines).collect();
            all.retain(|row| row.contains('a'));
            found.retain(|row| row.contains('a'));
            prop_assert_eq!(found, all);
        }
    }
}
