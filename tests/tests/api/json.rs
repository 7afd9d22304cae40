//! JSON columns: what goes in and comes out, paths in queries and rollups, and limits.

use std::collections::{BTreeMap, HashMap};

use furldb::arrow::array::builder::{Int64Builder, MapBuilder, StringBuilder};
use furldb::arrow::array::{RecordBatch, StringArray, TimestampMicrosecondArray};
use furldb::{ColumnType, Grain, IndexKind, Metric, Rollup, TableDef, Timestamp, col, limits};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::scene::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Span<T> {
    ts: Timestamp,
    attrs: T,
}

fn spans() -> TableDef {
    TableDef::new("t", "ts").column("attrs", ColumnType::Json)
}

/// A row each second from the `first`.
fn batch(first: usize, texts: impl IntoIterator<Item = String>) -> RecordBatch {
    let texts = StringArray::from_iter_values(texts);
    let times = (first..).take(texts.iter().len()).map(|row| START.micros() + row as i64 * 1_000_000);
    let times = TimestampMicrosecondArray::from_iter_values(times);
    RecordBatch::try_from_iter([("ts", array(times)), ("attrs", array(texts))]).unwrap()
}

fn write(scene: &Scene, values: &[Value]) {
    scene.t().append(&batch(0, values.iter().map(Value::to_string))).unwrap();
}

fn insert(scene: &Scene, row: &impl Serialize) -> furldb::Result<()> {
    let mut transaction = scene.transaction();
    transaction.insert("t", row)?;
    transaction.commit().map(drop)
}

fn stored<T: serde::de::DeserializeOwned>(scene: &Scene) -> Vec<T> {
    let spans: Vec<Span<T>> = scene.query(&all().order_by("ts")).unwrap().rows().unwrap();
    spans.into_iter().map(|span| span.attrs).collect()
}

/// The status changes its type, and one key of a thousand is in each row.
fn requests(count: u64) -> Vec<Value> {
    let request = |row: u64| {
        let status = [json!(200), json!(500), json!("404")][scatter(row) as usize % 3].clone();
        let host = json!({"zone": format!("z{}", row % 4)});
        json!({"status": status, "host": host, "user": format!("u{}", row / 7), format!("k{}", row % 1000): row})
    };
    (0..count).map(request).collect()
}

#[test]
fn maps_structs_and_sequences_come_back_as_they_went_in() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Nested {
        most: u64,
        least: i64,
        share: f64,
        tags: Vec<Option<String>>,
        labels: HashMap<String, bool>,
    }
    let nested = || Nested {
        most: u64::MAX,
        least: i64::MIN,
        share: 0.1 + 0.2,
        tags: vec![Some("é\n\"\0".into()), None],
        labels: [("a.b".into(), true), (String::new(), false)].into(),
    };
    let scene = Scene::new(spans());
    insert(&scene, &Span { ts: START, attrs: nested() }).unwrap();
    assert_eq!(stored::<Nested>(&scene.reopen()), [nested()]);
}

#[test]
fn values_are_whole_after_merges_that_change_which_paths_are_common() {
    let scene = Scene::new(spans());
    let mut values = requests(3000);
    values.extend([json!([1, {"a": 2}]), json!("text"), json!({}), json!({"k7": {"deep": null}})]);
    values.extend((0..300).map(|row| json!({"k7": row as f64 + 0.5})));
    for (at, part) in values.chunks(1001).enumerate() {
        scene.t().append(&batch(at * 1001, part.iter().map(Value::to_string))).unwrap();
    }
    assert_eq!(stored::<Value>(&scene), values);
    scene.compact().unwrap();
    assert_eq!(stored::<Value>(&scene.reopen()), values);
}

#[test]
fn an_arrow_map_becomes_an_object() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    map.keys().append_value("a");
    map.values().append_value(i64::MAX);
    map.append(true).unwrap();
    map.append(false).unwrap();
    let times = array(TimestampMicrosecondArray::from(vec![0, 1]));
    let scene = Scene::new(spans());
    scene.t().append(&RecordBatch::try_from_iter([("ts", times), ("attrs", array(map.finish()))]).unwrap()).unwrap();
    assert_eq!(stored::<Option<Value>>(&scene), [Some(json!({"a": i64::MAX})), None]);
}

#[test]
fn rollups_serve_paths_and_label_sets() {
    let status = || col("attrs").get_text("status").cast(ColumnType::Int64);
    let zone = || col("attrs").path("host.zone").named("zone");
    let by_path = Rollup::new("by_path").by([zone()]).every(Grain::HOUR).metric(Metric::sum(status()));
    let labels = Rollup::new("labels").by(["attrs"]).metric(Metric::count());
    let scene = Scene::new(spans().rollup(by_path).rollup(labels));
    let values = requests(2000);
    write(&scene, &values);
    scene.compact().unwrap();
    let mut sums = BTreeMap::new();
    for value in &values {
        let status: i64 = value["status"].to_string().trim_matches('"').parse().unwrap();
        *sums.entry(value["host"]["zone"].as_str().unwrap()).or_insert(0) += status;
    }
    let expected: Vec<_> = sums.iter().map(|(zone, sum)| format!("{zone:?} {sum}")).collect();
    let query = all().group_by(zone()).metric(Metric::sum(status())).order_by("zone");
    assert_eq!(scene.rows_from("by_path", &query), expected);
    assert_eq!(scene.rows_from("labels", &query), expected);
}

#[test]
fn an_index_on_a_path_skips_blocks() {
    let scene = Scene::new(spans().index_path("attrs", ["id"], IndexKind::BLOOM));
    write(&scene, &Vec::from_iter((0..100_000).map(|row| json!({"id": format!("{:x}", scatter(row))}))));
    scene.compact().unwrap();
    let query = all().filter(col("attrs").get_text("id").eq(format!("{:x}", scatter(777)))).metric(Metric::count());
    let answer = scene.query(&query).unwrap();
    assert_eq!(lines(&answer), ["1"]);
    assert!(answer.reads()[0].rows_read < 20_000, "{}", answer.explain());
}

#[test]
fn a_query_on_one_path_does_not_touch_the_bytes_of_another() {
    let scene = Scene::new(spans());
    let long_text = |row: u64| String::from_iter((0..12).map(|part| format!("{:x}", scatter(12 * row + part))));
    let row = |row| json!({"n": row, "other": long_text(row)});
    write(&scene, &Vec::from_iter((0..70_000).map(row)));
    scene.compact().unwrap();
    for file in scene.files().iter().filter(|file| file.extension().is_some_and(|ending| ending == "seg")) {
        let bytes = std::fs::read(file).unwrap();
        // The long texts are most of the file.
        let at = bytes.len() / 2;
        let file = std::fs::OpenOptions::new().write(true).open(file).unwrap();
        std::os::unix::fs::FileExt::write_at(&file, &[!bytes[at]], at as u64).unwrap();
    }
    let sum = all().metric(Metric::sum(col("attrs").get("n").cast(ColumnType::Int64)));
    assert_eq!(scene.rows(&sum), [(0..70_000).sum::<u64>().to_string()]);
    assert!(scene.query(&all().group_by(col("attrs").get_text("other"))).is_err());
    assert!(!scene.check().unwrap().faults.is_empty());
}

#[test]
fn an_erased_key_or_value_is_in_no_file() {
    const ERASED: &str = "~Zq7#Xw9@Lp2!Vm5$";
    let is_on_disk = |scene: &Scene| {
        let holds = |bytes: Vec<u8>| bytes.windows(ERASED.len()).any(|window| window == ERASED.as_bytes());
        scene.files().into_iter().any(|file| holds(std::fs::read(file).unwrap()))
    };
    for secret in [json!({"user": ERASED}), json!({ERASED: 1})] {
        // So many make a common path, and one alone a rare one.
        for copies in [1, 20] {
            let scene = Scene::new(spans().rollup(Rollup::new("labels").by(["attrs"]).metric(Metric::count())));
            let kept = vec![json!({"user": "u"}); 100];
            write(&scene, &[kept.clone(), vec![secret.clone(); copies]].concat());
            scene.compact().unwrap();
            assert!(is_on_disk(&scene), "this test can see the value");
            scene.t().delete(col("attrs").contains_json(secret.to_string())).unwrap();
            scene.t().compact().unwrap();
            assert!(!is_on_disk(&scene), "{copies} of {secret}");
            assert_eq!(stored::<Value>(&scene), kept);
        }
    }
}

#[test]
fn paths_are_listed_with_their_types_and_rows() {
    let scene = Scene::new(spans());
    write(&scene, &requests(2000));
    let paths = scene.t().json_paths("attrs").unwrap();
    let described = |keys: &[&str]| paths.iter().find(|it| it.path == keys).map(|it| (it.types.join(" "), it.rows));
    assert_eq!(described(&["status"]), Some(("number string".into(), 2000)));
    assert_eq!(described(&["host", "zone"]), Some(("string".into(), 2000)));
    assert_eq!(described(&["k0"]), Some(("number".into(), 2)));
}

#[test]
fn a_column_takes_the_fields_that_the_table_lacks() {
    let scene = Scene::new(spans().other_fields("attrs"));
    insert(&scene, &json!({"ts": "2024-05-06T00:00:00Z", "a": [1], "attrs": {"b": 2}, "c": null})).unwrap();
    refused(insert(&scene, &json!({"ts": "2024-05-06T00:00:00Z", "b": 1, "attrs": {"b": 2}})), &["both", "\"b\""]);
    assert_eq!(stored::<Value>(&scene), [json!({"a": [1], "b": 2})]);
}

#[test]
fn what_is_past_a_limit_is_refused_by_its_cause() {
    let scene = Scene::new(spans());
    let append = |text: String| scene.t().append(&batch(0, [text]));
    let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    refused(append(nested(limits::JSON_DEPTH + 1)), &["attrs", "levels deep"]);
    refused(append("[".repeat(1_000_000)), &["levels deep"]);
    refused(append(json!(["x".repeat(limits::VALUE_BYTES)]).to_string()), &["longer than"]);
    refused(append("1e999999999".into()), &["exponent"]);
    refused(append("{\"a\": 1,}".into()), &["not JSON", "byte 9"]);
    append(nested(limits::JSON_DEPTH)).unwrap();
    assert_eq!(stored::<Value>(&scene), [serde_json::from_str::<Value>(&nested(limits::JSON_DEPTH)).unwrap()]);
}
