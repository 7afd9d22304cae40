//! The small inputs in `../shared/cases.toml`, of the kinds that other rollup systems have got wrong.

use toml::{Table, Value};

use crate::harness::{Harness, WAYS, Way};

fn list<'a>(table: &'a Value, key: &str) -> &'a [Value] {
    table[key].as_array().unwrap()
}

fn agrees(cell: &str, expected: &Value) -> bool {
    match expected {
        Value::String(text) if text.is_empty() => cell == "NULL",
        Value::String(text) => cell == text || cell == format!("{}Z", text.replace(' ', "T")),
        Value::Integer(number) => cell == number.to_string() || cell == format!("{number}.0"),
        other => other.as_float().is_some_and(|number| cell == format!("{number:?}")),
    }
}

async fn ask(harness: &mut Harness, case: &Value, when: &str) {
    for ask in list(case, "asks") {
        let sql = ask["sql"].as_str().unwrap();
        if ask.get("error").is_some() {
            assert!(harness.error(sql).await.contains("expired"), "{when}: {sql}");
            continue;
        }
        let (rows, expected) = (harness.run(sql).await, list(ask, "rows"));
        let is_same = |(row, expected): (&Vec<String>, &Value)| {
            let expected = expected.as_array().unwrap();
            row.len() == expected.len() && row.iter().zip(expected).all(|(cell, expected)| agrees(cell, expected))
        };
        assert!(rows.len() == expected.len() && rows.iter().zip(expected).all(is_same), "{when}: {sql} gave {rows:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "reads ../shared"]
async fn hard_cases_have_their_answers() {
    let cases: Table = std::fs::read_to_string("../../shared/cases.toml").unwrap().parse().unwrap();
    for case in cases["case"].as_array().unwrap() {
        let options = case.get("options").map(|options| format!(", {}", options.as_str().unwrap()));
        for (way, bare) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
            if options.is_some() && (bare || way == Way::NoPushdown) {
                continue;
            }
            let (mut harness, options) = (Harness::new(way), options.as_deref().unwrap_or_default());
            let columns = "ts TIMESTAMP NOT NULL, k VARCHAR, v BIGINT, x DOUBLE";
            let mut script = vec![format!("CREATE TABLE t ({columns}) WITH (time = 'ts', order_by = 'k'{options})")];
            if !bare {
                script.push("CREATE SKIPPING INDEX ON t (k BLOOM_FILTER, v BLOOM_FILTER, x BLOOM_FILTER)".into());
                let views = list(case, "views").iter().filter_map(Value::as_str).enumerate();
                script.extend(views.map(|(at, view)| format!("CREATE MATERIALIZED VIEW view{at} AS {view}")));
            }
            script.extend(list(case, "steps").iter().filter_map(Value::as_str).map(String::from));
            harness.run(&script.join(";")).await;
            let name = format!("{}, {way:?}, bare: {bare}", case["name"]);
            ask(&mut harness, case, &name).await;
            harness.run("OPTIMIZE TABLE t").await;
            ask(&mut harness, case, &format!("{name}, optimised")).await;
            ask(&mut harness.reopened(), case, &format!("{name}, reopened")).await;
        }
    }
}
