//! The limits of queries and definitions.

use std::time::Duration;

use furldb::{Cancel, ColumnType, Database, Error, Metric, Query, Rollup, TableDef, Value, col, limits};

use crate::disk::SimulatedDisk;
use crate::support::*;

fn database() -> Database {
    let database = open(&SimulatedDisk::default());
    database.declare(events_table()).unwrap();
    commit(&database, 0..10_000).unwrap();
    database
}

/// An aggregate with a group for each row, a sorted listing and a plain one.
fn large_queries() -> [Query; 3] {
    let all = Query::on("events");
    [all.clone().group_by("id").metric(Metric::max("value")), all.clone().order_by_desc("value"), all]
}

#[test]
fn a_query_past_its_memory_or_time_fails_and_the_next_one_runs() {
    let database = database();
    for query in large_queries() {
        assert!(matches!(database.query(&query.clone().memory_limit(20_000)), Err(Error::OutOfMemory(20_000))));
        assert!(matches!(database.query(&query.clone().timeout(Duration::ZERO)), Err(Error::TimedOut)));
        assert_eq!(database.query(&query.memory_limit(20_000_000).timeout(hours(1))).unwrap().row_count(), 10_000);
    }
}

#[test]
fn a_query_that_is_cancelled_while_it_runs_stops() {
    let database = database();
    for query in large_queries() {
        let cancel = Cancel::default();
        let trigger = cancel.clone();
        let cancels = col("value").satisfies(move |_| {
            trigger.cancel();
            true
        });
        assert!(matches!(database.query(&query.filter(cancels).cancel_with(&cancel)), Err(Error::Cancelled)));
    }
}

#[test]
fn definitions_and_values_are_taken_up_to_their_limits_and_refused_past_them() {
    let database = open(&SimulatedDisk::default());
    for extra in [1, 0] {
        let column = |table: TableDef, at| table.column(format!("c{at}"), ColumnType::Int64);
        let rollup = |table: TableDef, at| table.rollup(Rollup::new(format!("r{at}")).metric(Metric::count()));
        let tables = [
            (1..limits::COLUMNS + extra).fold(TableDef::new("wide", "ts"), column),
            (0..limits::ROLLUPS + extra).fold(TableDef::new("rolled", "ts"), rollup),
            TableDef::new("n".repeat(limits::NAME_BYTES + extra), "ts"),
        ];
        for table in tables {
            let outcome = database.declare(table).map(drop);
            assert!(matches!((extra, &outcome), (0, Ok(())) | (1, Err(Error::Invalid(_)))), "{outcome:?}");
        }
    }
    database.declare(ballast_table()).unwrap();
    let mut transaction = database.transaction();
    let mut insert = |len| transaction.insert_values("ballast", &[Value::Timestamp(0), Value::Bytes(vec![0; len])]);
    assert!(matches!(insert(limits::VALUE_BYTES + 1), Err(Error::Rejected(_))));
    insert(limits::VALUE_BYTES).unwrap();
    assert_eq!(transaction.commit().unwrap().rows, 1);
    assert_sound(&database);
}

#[test]
fn names_never_become_paths() {
    let disk = SimulatedDisk::default();
    disk.set_hook(|_, _, path| {
        assert!(!path.to_string_lossy().contains("escape"), "{path:?}");
        crate::disk::Fate::Proceed
    });
    let database = open(&disk);
    add_ballast(&database);
    let table = TableDef::new("../escape", "/escape").rollup(Rollup::new("escape/..").metric(Metric::count()));
    let (table, mut transaction) = (database.declare(table).unwrap(), database.transaction());
    transaction.insert_values(&table, &[Value::Timestamp(0)]).unwrap();
    transaction.commit().unwrap();
    database.compact().unwrap();
    assert_eq!(segment_files(&disk).len(), 2);
}
