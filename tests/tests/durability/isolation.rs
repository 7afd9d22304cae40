//! What goes wrong or takes long in one table holds up no other.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use furldb::plumbing::FileSystem;
use furldb::{Cancel, ColumnType, Database, Error, Query, TableDef, Timestamp, Transaction, col};
use futures::executor::block_on;

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::support::*;

fn other_table() -> TableDef {
    TableDef::new("other", "ts").column("id", ColumnType::Int64).event_key(["id"], hours(1))
}

fn other_row(database: &Database, id: i64) -> Transaction {
    let mut transaction = database.transaction();
    transaction.insert_values("other", &[Timestamp::from_seconds(0).into(), id.into()]).unwrap();
    transaction
}

#[test]
fn beside_a_long_delete_other_tables_commit_and_merge() {
    let options = Clock::default().options(&SimulatedDisk::default()).background_merges(true);
    let database = Database::open_with(FOLDER, options).unwrap();
    database.declare(events_table()).and(database.declare(other_table())).unwrap();
    other_row(&database, 0).commit().unwrap();
    let gate = Gate::default();
    let held = gate.clone();
    let mut slow = database.transaction();
    let is_slowly_true = move |_: &_| {
        held.pass();
        true
    };
    slow.delete("other", col("id").satisfies(is_slowly_true)).unwrap();
    let deleted = slow.commit_async();
    wait_until(|| gate.is_reached.load(SeqCst));
    let after_delete = other_row(&database, 100).commit_async();
    (1..10).for_each(|id| _ = other_row(&database, id).commit().unwrap());

    for id in 0..40 {
        block_on(transaction_of(&database, [Event::numbered(id)]).unwrap().commit_async()).unwrap();
    }
    wait_until(|| database.table("events").unwrap().stats().unwrap().merge_backlog < 16);
    gate.is_open.store(true, SeqCst);
    assert_eq!(block_on(deleted).unwrap().deleted, 1);
    block_on(after_delete).unwrap();
    assert_eq!(database.query(&Query::on("other")).unwrap().row_count(), 10);
    assert_holds(&database, 0..40);
}

#[test]
fn a_commit_that_fails_in_a_group_fails_alone() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    database.declare(other_table()).unwrap();
    other_row(&database, 0).commit().unwrap();
    drop(database);
    disk.remove(&path_of(segment_files(&disk).last().unwrap())).unwrap();
    let database = open(&disk);
    let gate = Gate::before_commits(&disk);
    thread::scope(|scope| {
        scope.spawn(|| commit(&database, 0..1).unwrap());
        wait_until(|| gate.is_reached.load(SeqCst));
        let failing = scope.spawn(|| other_row(&database, 1).commit());
        scope.spawn(|| commit(&database, 1..2).unwrap());
        // Both are then most likely in the next group. The outcome must be the same if they are not.
        thread::sleep(std::time::Duration::from_millis(100));
        gate.is_open.store(true, SeqCst);
        assert!(matches!(failing.join().unwrap(), Err(Error::Damaged(_))));
    });
    assert_eq!(totals(&database, furldb::Routing::Cheapest).unwrap(), totals_of(0..2));
}

#[test]
fn while_a_delete_has_its_turn_other_tables_merge_and_the_next_delete_can_be_cancelled() {
    let disk = SimulatedDisk::default();
    let database = Database::open_with(FOLDER, Clock::default().options(&disk).background_merges(true)).unwrap();
    database.declare(events_table()).and(database.declare(other_table())).unwrap();
    add_ballast(&database);
    commit(&database, 0..10).and_then(|_| database.wait_for_merges()).unwrap();
    let gate = Gate::default();
    let held = gate.clone();
    disk.set_hook(move |_, call, path| {
        if call == Call::Create && is_segment(path) && thread::current().name() == Some("delete") {
            held.pass();
        }
        Fate::Proceed
    });
    thread::scope(|scope| {
        let delete = || database.table("events").unwrap().delete(col("id").eq(0)).unwrap();
        thread::Builder::new().name("delete".into()).spawn_scoped(scope, delete).unwrap();
        wait_until(|| gate.is_reached.load(SeqCst));
        // The one thread for merges now has a job that cannot commit.
        (10..60).for_each(|id| _ = commit(&database, id..id + 1).unwrap());
        (0..40).for_each(|id| _ = other_row(&database, id).commit().unwrap());
        wait_until(|| database.table("other").unwrap().stats().unwrap().merge_backlog < 16);

        let cancel = Cancel::default();
        let mut next = database.transaction();
        next.cancel_with(&cancel);
        next.delete("events", col("id").eq(1)).unwrap();
        let outcome = next.commit_async();
        cancel.cancel();
        assert!(matches!(block_on(outcome), Err(Error::Cancelled)));
        gate.is_open.store(true, SeqCst);
    });
    assert_holds(&database, 1..60);
}
