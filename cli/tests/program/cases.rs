//! Inputs that have given wrong answers in other rollup systems. The file's head says how to run them.

use toml::Value;

use super::*;

fn list<'a>(table: &'a Value, key: &str) -> &'a [Value] {
    table.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn agrees(got: &str, want: &Value) -> bool {
    match want {
        Value::Integer(want) => got.strip_suffix(".0").unwrap_or(got) == want.to_string(),
        Value::Float(want) => got.parse::<f64>().is_ok_and(|got| got == *want || (got.is_nan() && want.is_nan())),
        want => got == string(want) || got.trim_end_matches('Z') == string(want).replace(' ', "T"),
    }
}

fn check_answers(folder: &Folder, case: &Value, when: &str) {
    for ask in list(case, "asks") {
        let sql = string(&ask["sql"]);
        if ask.get("error").is_some() {
            folder.fail(&["sql", "db", sql]);
            continue;
        }
        let (got, want) = (folder.rows(sql), list(ask, "rows"));
        let same_row = |(got, want): (&Vec<String>, &Value)| {
            want.as_array().is_some_and(|want| {
                got.len() == want.len() && got.iter().zip(want).all(|(got, want)| agrees(got, want))
            })
        };
        assert!(
            got.len() == want.len() && got.iter().zip(want).all(same_row),
            "{} {when}: {sql} gave {got:?}",
            case["name"]
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn every_case_holds_with_and_without_rollups() {
    let cases: Value = toml::from_str(&std::fs::read_to_string(shared("cases.toml")).unwrap()).unwrap();
    assert!(!list(&cases, "case").is_empty());
    for case in list(&cases, "case") {
        let options = case.get("options").map(|options| format!(", {}", string(options)));
        for sidecars in [true, false].into_iter().filter(|&sidecars| sidecars || options.is_none()) {
            let mut script = vec![format!(
                "CREATE TABLE t (ts TIMESTAMP NOT NULL, k VARCHAR, v BIGINT, x DOUBLE) WITH (time = 'ts', order_by = 'k'{})",
                options.as_deref().unwrap_or("")
            )];
            if sidecars {
                script.push("CREATE SKIPPING INDEX ON t (k BLOOM_FILTER, v BLOOM_FILTER, x BLOOM_FILTER)".into());
                let views = list(case, "views").iter().enumerate();
                script.extend(
                    views.map(|(number, view)| format!("CREATE MATERIALIZED VIEW view{number} AS {}", string(view))),
                );
            }
            script.extend(list(case, "steps").iter().map(|step| string(step).to_owned()));
            let folder = Folder::new();
            folder.csv(&script.join(";\n"));
            check_answers(&folder, case, "before OPTIMIZE");
            folder.csv("OPTIMIZE TABLE t");
            check_answers(&folder, case, "after OPTIMIZE");
            folder.succeed(&["check", "db"]);
        }
    }
}
