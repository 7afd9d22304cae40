//! States that the usual seed does not reach.

use furldb::{ColumnType, Database, Metric, Options, Query, TableDef, Timestamp, Value, col};

#[test]
fn thousands_of_scattered_deletions_survive_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Database::open_with(folder.path(), Options::default().background_merges(false)).unwrap();
    let database = open();
    let table = database.declare(TableDef::new("events", "ts").column("kind", ColumnType::Int64)).unwrap();
    let mut transaction = database.transaction();
    for row in 0..12_000 {
        transaction.insert_values(&table, &[Timestamp::from_seconds(row).into(), (row % 3).into()]).unwrap();
    }
    transaction.commit().unwrap();
    assert_eq!(table.delete(col("kind").eq(0)).unwrap().deleted, 4_000);
    drop((table, database));

    let answer = open().query(&Query::on("events").metric(Metric::count())).unwrap();
    assert_eq!(answer.values(), [[Value::Int64(8_000)]]);
}
