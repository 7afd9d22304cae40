//! Calls that overlap in the least helpful order. Each pause only makes that order likely; any order must pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread::{self, scope, sleep};
use std::time::Duration;

use furldb::{Query, Routing, col};

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::support::*;

const PAUSE: Duration = Duration::from_millis(150);

#[test]
fn a_replay_does_not_take_the_place_of_a_correction() {
    let disk = SimulatedDisk::default();
    let database = open(&disk);
    database.declare(events_table().event_key(["id"], hours(1))).unwrap();
    commit(&database, 100..101).unwrap();
    let gate = Gate::before_commits(&disk);
    scope(|scope| {
        scope.spawn(|| commit(&database, 1..2).unwrap());
        wait_until(|| gate.is_reached.load(SeqCst));
        scope.spawn(|| commit(&database, 100..101).unwrap());
        sleep(PAUSE);
        scope.spawn(|| {
            let mut correction = transaction_of(&database, [Event { value: 5, ..Event::numbered(100) }]).unwrap();
            correction.delete("events", col("id").eq(100)).unwrap();
            correction.commit().unwrap()
        });
        sleep(PAUSE);
        gate.is_open.store(true, SeqCst);
    });
    assert_holds(&database, [1, 5]);
}

#[test]
fn a_later_spill_takes_no_row_away_from_a_flush() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    let appender = database.appender(hours(1)).unwrap();
    let gates = [Gate::default(), Gate::default()];
    let held = gates.clone();
    disk.set_hook(move |_, call, path| {
        let filler = thread::current().name().and_then(|name| name.parse::<usize>().ok());
        if let Some(filler) = filler.filter(|_| call == Call::Sync && is_segment(path)) {
            held[filler].pass();
        }
        Fate::Proceed
    });
    let insert = |id| appender.insert_values("events", &Event::numbered(id).values()).unwrap();
    scope(|scope| {
        let fill_until_spilling = |filler: usize| {
            let gate = &gates[filler];
            let fill = move || (0..).take_while(|_| !gate.is_reached.load(SeqCst)).for_each(insert);
            thread::Builder::new().name(filler.to_string()).spawn_scoped(scope, fill).unwrap();
            wait_until(|| gate.is_reached.load(SeqCst));
        };
        fill_until_spilling(0);
        insert(-7);
        let flush = scope.spawn(|| {
            appender.flush().unwrap();
            database.query(&Query::on("events").filter(col("id").eq(-7))).unwrap().row_count()
        });
        sleep(PAUSE);
        fill_until_spilling(1);
        gates[0].is_open.store(true, SeqCst);
        sleep(PAUSE);
        gates[1].is_open.store(true, SeqCst);
        assert_eq!(flush.join().unwrap(), 1);
    });
}

#[test]
fn compaction_ends_beside_a_stream_of_deletes() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    commit(&database, 0..200).and(commit(&database, 200..400)).unwrap();
    let deleted = Arc::new(AtomicI64::new(0));
    let seen = deleted.clone();
    // A delete gets in while each segment of a merge is written, unless the merge has the table's turn.
    disk.set_hook(move |_, call, path| {
        if call == Call::Sync && is_segment(path) && thread::current().name() == Some("compact") {
            let before = seen.load(SeqCst);
            (0..100).take_while(|_| seen.load(SeqCst) < before + 2).for_each(|_| sleep(PAUSE / 100));
        }
        Fate::Proceed
    });
    let table = database.table("events").unwrap();
    scope(|scope| {
        let compact = thread::Builder::new().name("compact".into()).spawn_scoped(scope, || table.compact()).unwrap();
        while !compact.is_finished() {
            table.delete(col("id").eq(deleted.load(SeqCst))).unwrap();
            assert!(deleted.fetch_add(1, SeqCst) < 390, "it ends only with the deletes");
            sleep(PAUSE / 10);
        }
        compact.join().unwrap().unwrap();
    });
    assert_holds(&database, deleted.load(SeqCst)..400);
}

#[test]
fn compaction_waits_for_a_job_that_holds_an_emptied_segment() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    let before = segment_files(&disk);
    commit(&database, 0..1).unwrap();
    let erased = segment_files(&disk).into_iter().find(|name| !before.contains(name)).unwrap();
    commit(&database, 1..2).unwrap();
    let gate = Gate::default();
    let held = gate.clone();
    disk.set_hook(move |_, call, path| {
        if call == Call::Sync && is_segment(path) && !held.is_reached.load(SeqCst) {
            held.pass();
        }
        Fate::Proceed
    });
    let table = database.table("events").unwrap();
    scope(|scope| {
        scope.spawn(|| table.compact().unwrap());
        wait_until(|| gate.is_reached.load(SeqCst));
        table.delete(col("id").lt(2)).unwrap();
        scope.spawn(|| {
            table.compact().unwrap();
            assert!(!segment_files(&disk).contains(&erased));
        });
        sleep(PAUSE);
        gate.is_open.store(true, SeqCst);
    });
    assert_eq!(totals(&database, Routing::Cheapest).unwrap(), (0, 0));
}
