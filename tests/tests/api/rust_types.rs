//! Rust's own types and those of well-known crates, in rows, filters and values.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use furldb::{ColumnType, TableDef, Timestamp, Value, col};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::scene::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Row<T> {
    ts: Timestamp,
    c: T,
}

fn table_of(of: ColumnType) -> Scene {
    Scene::new(TableDef::new("t", "ts").column("c", of))
}

fn insert<T: Serialize>(scene: &Scene, c: T) -> furldb::Result<()> {
    let mut transaction = scene.transaction();
    transaction.insert("t", &Row { ts: START, c })?;
    transaction.commit().map(drop)
}

/// Two near neighbours go in as rows. A filter tells them apart, and each comes out as a row and as a value.
#[track_caller]
fn survives<T>(of: ColumnType, neighbours: [T; 2])
where
    T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Into<Value> + TryFrom<Value, Error: Debug>,
{
    let scene = table_of(of);
    neighbours.iter().for_each(|c| insert(&scene, c).unwrap());
    for c in neighbours {
        let answer = scene.query(&all().filter(col("c").eq(c.clone().into()))).unwrap();
        assert_eq!(T::try_from(answer.values()[0][1].clone()).unwrap(), c);
        assert_eq!(answer.rows::<Row<T>>().unwrap(), [Row { ts: START, c }]);
    }
}

fn decimal(scale: u8) -> ColumnType {
    ColumnType::Decimal { precision: 18, scale }
}

const MICROS: [i64; 2] = [1_714_953_600_123_456, 1_714_953_600_123_457];

#[test]
fn times() {
    survives(ColumnType::Timestamp, MICROS.map(|micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros as u64)));
    survives(ColumnType::Timestamp, MICROS.map(|micros| chrono::DateTime::from_timestamp_micros(micros).unwrap()));
    survives(ColumnType::Timestamp, MICROS.map(|micros| jiff::Timestamp::from_microsecond(-micros).unwrap()));
    assert_eq!(Value::from(SystemTime::UNIX_EPOCH - Duration::from_micros(3)), Value::Timestamp(-3));
}

#[test]
fn durations() {
    survives(decimal(9), [Duration::new(999_999_999, 999_999_999), Duration::new(999_999_999, 999_999_998)]);
    survives(ColumnType::Int64, [Duration::ZERO, Duration::from_secs(1)]);
    survives(ColumnType::Float64, [Duration::from_millis(1_500), Duration::from_nanos(1_500_000_001)]);
    refused(insert(&table_of(ColumnType::Int64), Duration::from_millis(1_500)), &["\"c\""]);
    assert!(Duration::try_from(Value::Int64(-1)).is_err());
}

#[test]
fn wide_integers() {
    survives(ColumnType::UInt64, [u128::from(u64::MAX), u128::from(u64::MAX) - 1]);
    survives(decimal(0), [10_u128.pow(17), 10_u128.pow(17) + 1]);
    survives(ColumnType::Int64, [i128::from(i64::MIN), i128::from(i64::MIN) + 1]);
    refused(insert(&table_of(ColumnType::UInt64), u128::from(u64::MAX) + 1), &["\"c\""]);
    refused(insert(&table_of(decimal(0)), u128::MAX), &["\"c\""]);
}

#[test]
fn decimals() {
    survives(
        decimal(2),
        ["1234567890123456.78", "1234567890123456.79"].map(|text| text.parse::<rust_decimal::Decimal>().unwrap()),
    );
}

#[test]
fn uuids() {
    for of in [ColumnType::String, ColumnType::Bytes] {
        survives(of, [u128::MAX / 7, u128::MAX / 7 + 1].map(uuid::Uuid::from_u128));
    }
}
