//! Single rows as serde types, in and out.

use std::net::IpAddr;

use furldb::{ColumnType, Metric, TableDef, Timestamp, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::scene::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Level {
    Info,
    Error,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Id(u64);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Request {
    level: Level,
    ts: Timestamp,
    id: Id,
    client: IpAddr,
    status: Option<u16>,
    cached: bool,
    share: f32,
    price: String,
    body: Vec<u8>,
    seen: Option<Timestamp>,
}

#[test]
fn structs_come_back_as_they_went_in() {
    let table = TableDef::new("t", "ts")
        .column("id", ColumnType::UInt64)
        .column("level", ColumnType::String)
        .column("client", ColumnType::String)
        .column("status", ColumnType::Int64)
        .column("cached", ColumnType::Boolean)
        .column("share", ColumnType::Float64)
        .column("price", ColumnType::Decimal { precision: 18, scale: 2 })
        .column("body", ColumnType::Bytes)
        .column("seen", ColumnType::Timestamp);
    let request = |ts, level, status: Option<u16>, price: &str| Request {
        level,
        ts,
        id: Id(u64::MAX),
        client: "2001:db8::1".parse().unwrap(),
        status,
        cached: status.is_some(),
        share: 0.1,
        price: price.into(),
        body: vec![0, 255],
        seen: status.map(|_| ts),
    };
    let requests = [
        request(at("1969-07-20 20:17:40.5"), Level::Info, Some(200), "-0.05"),
        request(START, Level::Error, None, "9999999999999999.99"),
    ];
    let scene = Scene::new(table);
    let mut transaction = scene.transaction();
    requests.iter().for_each(|request| transaction.insert("t", request).unwrap());
    transaction.commit().unwrap();
    assert_eq!(scene.reopen().query(&all().order_by("ts")).unwrap().rows::<Request>().unwrap(), requests);
}

#[test]
fn maps_go_in_and_tuples_come_out() {
    let scene = Scene::new(t());
    let mut transaction = scene.transaction();
    transaction.insert("t", &json!({"ts": "2024-05-06T02:00:00+02:00", "k": "a", "v": 3, "x": 1})).unwrap();
    transaction.insert("t", &json!({"ts": "2024-05-07", "k": null})).unwrap();
    transaction.commit().unwrap();
    let answer = scene.query(&all().order_by("ts")).unwrap();
    assert_eq!(
        answer.rows::<(String, Option<String>, Option<u8>, Option<f64>)>().unwrap(),
        [
            ("2024-05-06T00:00:00Z".into(), Some("a".into()), Some(3), Some(1.0)),
            ("2024-05-07T00:00:00Z".into(), None, None, None)
        ]
    );
    refused(answer.rows::<Event>(), &["row 1", r#"column "k""#, "NULL", "Option"]);
    assert_eq!(scene.query(&all().metric(Metric::count())).unwrap().rows::<(u64,)>().unwrap(), [(2,)]);
}

#[test]
fn a_row_that_does_not_fit_names_its_column_and_changes_nothing() {
    let scene = Scene::new(t());
    let mut transaction = scene.transaction();
    transaction.insert("t", &event(START, "a", 1)).unwrap();
    for (row, words) in [
        (
            json!({"ts": "2024-05-06", "k": "b", "v": "seven"}),
            r#"row 1, column "v": "seven" is not a value of type int64"#,
        ),
        (
            json!({"ts": "2024-05-06", "k": ["b"]}),
            r#"column "k": lists, maps and structs need a column of ColumnType::Json"#,
        ),
        (json!({"ts": "2024-05-06", "kk": "b"}), r#"no column "kk""#),
        (json!({"ts": 1_714_953_600}), "from_seconds"),
        (json!({"k": "b"}), r#"column "ts": it cannot be null"#),
        (json!([1, 2]), "a row is a struct or a map"),
    ] {
        refused(transaction.insert("t", &row), &[words]);
    }
    refused(transaction.insert_values("t", &[Value::from(START)]), &["has 4 columns"]);
    transaction.insert("t", &event(START, "c", 2)).unwrap();
    transaction.commit().unwrap();
    let stored: Vec<Event> = scene.query(&all().order_by("v")).unwrap().rows().unwrap();
    assert_eq!(stored, [event(START, "a", 1), event(START, "c", 2)]);
}

#[test]
fn decimals_and_times_reach_types_that_take_whatever_comes() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Charge {
        ts: furldb::Timestamp,
        amount: rust_decimal::Decimal,
    }
    #[derive(serde::Deserialize)]
    struct Line {
        #[serde(flatten)]
        charge: Charge,
    }
    let money = furldb::ColumnType::Decimal { precision: 18, scale: 2 };
    let scene = Scene::new(furldb::TableDef::new("t", "ts").column("amount", money));
    let amounts = ["19.90", "1234567890123456.78"];
    let mut transaction = scene.transaction();
    for amount in amounts {
        transaction.insert("t", &serde_json::json!({"ts": "2024-05-06", "amount": amount})).unwrap();
    }
    transaction.commit().unwrap();
    let answer = scene.query(&all().order_by("amount")).unwrap();
    let expected = amounts.map(|amount| Charge { ts: START, amount: amount.parse().unwrap() });
    assert_eq!(answer.rows::<Charge>().unwrap(), expected);
    assert_eq!(answer.rows::<Line>().unwrap().into_iter().map(|line| line.charge).collect::<Vec<_>>(), expected);
    assert_eq!(answer.rows::<(i64, f64)>().unwrap()[0], (START.micros(), 19.9));
}
