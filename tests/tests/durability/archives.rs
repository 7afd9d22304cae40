//! Shipping to an archive and restoring from it, with a store that misbehaves, rival writers and power cuts.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fastrand::Rng;
use furldb::{Access, Archive, Database, Error, Result, ShipOptions, Shipper, Timestamp, Value, col};

use crate::disk::SimulatedDisk;
use crate::flaky_store::FlakyStore;
use crate::power_cuts::Cuts;
use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(120);

fn position(database: &Database) -> i64 {
    database.position("feed").unwrap().unwrap_or(0) as i64
}

/// Commits the next events with their positions, and returns how many there are then.
fn add(database: &Database, rows: i64) -> i64 {
    let ids = position(database)..position(database) + rows;
    let mut transaction = transaction_of(database, ids.clone().map(Event::numbered)).unwrap();
    transaction.add_positions("feed", ids.start as u64..ids.end as u64).unwrap();
    transaction.commit().unwrap();
    ids.end
}

fn restore(archive: &Archive, at: Option<i64>) -> Result<Database> {
    let disk = SimulatedDisk::default();
    archive.restore_with(FOLDER, at.map(Timestamp::from_seconds), &Clock::default().options(&disk))?;
    Ok(open(&disk.after_power_cut(&mut Rng::with_seed(1))))
}

/// The number of events that a restore has. It checks that those are just the ones that its position says.
#[track_caller]
fn restored_rows(archive: &Archive, at: Option<i64>) -> i64 {
    let database = restore(archive, at).unwrap();
    assert_holds(&database, 0..position(&database));
    position(&database)
}

fn ship(database: &Database, archive: &Archive) -> Result<()> {
    database.ship_once(archive, ShipOptions::default())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("a refusal").to_string();
    assert!(error.contains(words), "{error}");
}

/// One that only works when it is waited for.
fn on_demand(database: &Database, archive: &Archive, keep: Duration) -> Shipper {
    database.ship(archive, ShipOptions::default().interval(hours(1_000)).keep(keep)).unwrap()
}

fn simulate(seed: u64) {
    let (store, clock, mut random) = (FlakyStore::new(seed), Clock::default(), Rng::with_seed(seed));
    let mut disk = SimulatedDisk::default();
    let mut database = clock.open(&disk).unwrap();
    database.declare(events_table()).unwrap();
    if random.bool() {
        add_ballast(&database);
    }
    let mut shipper = on_demand(&database, &store.archive(), hours(4));
    shipper.wait(PATIENCE).unwrap();
    store.state().trouble = 0.15;
    let mut shipped = 0;
    for step in 0..80 {
        clock.set(step * HOUR / 4);
        let committed = add(&database, random.i64(1..5));
        match random.u8(..10) {
            0 => database.compact().unwrap(),
            1 => {
                disk = disk.after_power_cut(&mut random);
                database = clock.open(&disk).unwrap();
                shipper = on_demand(&database, &store.archive(), hours(4));
            }
            2 => _ = ship(&database, &store.archive()),
            _ => {}
        }
        let failures = shipper.stats().failures;
        wait_until(|| match shipper.wait(Duration::from_millis(20)) {
            Ok(()) => {
                shipped = committed;
                true
            }
            Err(_) => shipper.stats().failures > failures || shipper.stats().is_refused,
        });
        assert!(!shipper.stats().is_refused, "seed {seed}, step {step}: {shipper:?}");
        let archive = store.calm_copy().archive();
        let rows = restored_rows(&archive, None);
        assert!((shipped..=committed).contains(&rows), "seed {seed}, step {step}: {rows} rows, {shipped} shipped");
        shipped = rows;
        let report = archive.check().unwrap();
        assert!(report.is_sound(), "seed {seed}, step {step}: {report}");
    }
    store.state().trouble = 0.0;
    shipper.wait(PATIENCE).unwrap();
    assert_eq!(restored_rows(&store.archive(), None), position(&database));
}

/// The long run sets `FURL_ARCHIVE_SEEDS`.
#[test]
fn every_restore_is_a_committed_state_whatever_the_store_does() {
    let seeds = std::env::var("FURL_ARCHIVE_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(simulate);
}

#[test]
fn a_restore_goes_back_as_far_as_history_is_kept() {
    let (store, clock) = (FlakyStore::new(1), Clock::default());
    let database = clock.open(&SimulatedDisk::default()).unwrap();
    database.declare(events_table()).unwrap();
    add_ballast(&database);
    let shipper = on_demand(&database, &store.archive(), hours(8));
    shipper.wait(PATIENCE).unwrap();
    for hour in 1..=30 {
        add(&database, 10);
        database.wait_for_merges().unwrap();
        clock.set(hour * HOUR);
        shipper.wait(PATIENCE).unwrap();
    }
    drop(shipper);
    for hour in 22..=30 {
        assert_eq!(restored_rows(&store.archive(), Some(hour * HOUR + HOUR / 2)), hour * 10);
    }
    assert!(matches!(restore(&store.archive(), Some(17 * HOUR)), Err(Error::Expired(_))));
}

#[test]
fn an_erasure_reaches_the_archive_of_an_idle_database() {
    const SECRET: &[u8] = b"\x91q7#Zk\x03secret\xf1";
    let (store, clock) = (FlakyStore::new(1), Clock::default());
    let database = clock.open(&SimulatedDisk::default()).unwrap();
    let table = database.declare(ballast_table()).unwrap();
    let mut transaction = database.transaction();
    transaction.insert_values("ballast", &[Value::Timestamp(0), Value::Bytes(SECRET.into())]).unwrap();
    transaction.commit().unwrap();
    let shipper = on_demand(&database, &store.archive(), hours(8));
    shipper.wait(PATIENCE).unwrap();
    let has_secret =
        || store.state().objects.values().any(|bytes| bytes.windows(SECRET.len()).any(|part| part == SECRET));
    table.delete(col("bytes").is_not_null()).unwrap();
    database.compact().unwrap();
    for hour in 0..=12 {
        assert!(has_secret() || hour > 8);
        clock.set(hour * HOUR);
        shipper.wait(PATIENCE).unwrap();
    }
    wait_until(|| !has_secret());
}

#[test]
fn only_one_line_of_one_database_may_ship() {
    let (store, disk) = (FlakyStore::new(1), SimulatedDisk::default());
    let (database, archive) = (open_with_files(&disk), store.archive());
    add(&database, 10);
    ship(&database, &archive).unwrap();
    assert_refused(
        open_with_files(&SimulatedDisk::default()).ship(&archive, ShipOptions::default()),
        "another database",
    );

    let twin = open(&disk.after_kill());
    let twins_shipper = on_demand(&twin, &archive, hours(1));
    twins_shipper.wait(PATIENCE).unwrap();
    add(&database, 1);
    ship(&database, &archive).unwrap();
    (0..5).for_each(|_| _ = add(&twin, 100));
    assert_refused(twins_shipper.wait(PATIENCE), "another copy ships there");
    assert!(twins_shipper.stats().is_refused);

    let old_machine = on_demand(&database, &archive, hours(1));
    old_machine.wait(PATIENCE).unwrap();
    let successor = restore(&archive, None).unwrap();
    add(&successor, 2);
    ship(&successor, &archive).unwrap();
    (0..5).for_each(|_| _ = add(&database, 100));
    assert_refused(old_machine.wait(PATIENCE), "has taken over");
    assert_refused(ship(&database, &archive), "has taken over");
    assert_eq!(restored_rows(&archive, None), 13);
}

#[test]
fn a_stale_writer_is_refused_after_the_state_that_overtook_it_has_been_removed() {
    let (store, clock) = (FlakyStore::new(1), Clock::default());
    let (database, archive) = (open_with_files(&SimulatedDisk::default()), store.archive());
    let sleeper = on_demand(&database, &archive, hours(1));
    sleeper.wait(PATIENCE).unwrap();
    let disk = SimulatedDisk::default();
    archive.restore_with(FOLDER, None, &clock.options(&disk)).unwrap();
    let successor = clock.open(&disk).unwrap();
    for hour in 0..10 {
        clock.set(hour * HOUR);
        add(&successor, 1);
        ship(&successor, &archive).unwrap();
    }
    add(&database, 500);
    assert_refused(sleeper.wait(PATIENCE), "has taken over");
    assert_eq!(restored_rows(&archive, None), 10);
    assert!(archive.check().unwrap().is_sound());
    assert!(matches!(restore(&archive, Some(HOUR)), Err(Error::Expired(_))));
}

#[test]
fn a_store_that_hangs_or_is_down_holds_up_no_commit_and_no_bytes() {
    let (store, disk) = (FlakyStore::new(1), SimulatedDisk::default());
    let database = open_with_files(&disk);
    store.state().is_down = true;
    let shipper = database.ship(&store.archive(), ShipOptions::default().interval(Duration::from_millis(1))).unwrap();
    (0..50).for_each(|_| _ = add(&database, 10));
    database.compact().unwrap();
    assert_refused(shipper.wait(Duration::from_millis(50)), "refused");
    assert!(shipper.stats().lag >= Duration::from_millis(50));
    wait_until(|| database.stats().unwrap().pinned_bytes == 0);

    let gate = Gate::default();
    store.state().gate = Some(gate.clone());
    store.state().is_down = false;
    wait_until(|| gate.is_reached.load(SeqCst));
    add(&database, 10);
    database.compact().unwrap();
    gate.is_open.store(true, SeqCst);
    shipper.wait(PATIENCE).unwrap();
    assert_eq!(restored_rows(&store.archive(), None), 510);
}

#[test]
fn damage_to_any_object_is_found_and_never_restored() {
    let store = FlakyStore::new(1);
    let database = open_with_files(&SimulatedDisk::default());
    let shipper = on_demand(&database, &store.archive(), hours(1));
    for _ in 0..3 {
        add(&database, 10);
        shipper.wait(PATIENCE).unwrap();
    }
    let objects = store.state().objects.clone();
    for (name, bytes) in objects {
        for at in [0, bytes.len() / 2, bytes.len() - 1] {
            let damaged = store.calm_copy();
            damaged.state().objects.get_mut(&name).unwrap()[at] ^= 4;
            assert!(!damaged.archive().check().unwrap().is_sound(), "byte {at} of {name}");
            match restore(&damaged.archive(), None) {
                Ok(restored) => assert_holds(&restored, 0..30),
                Err(error) => assert!(matches!(error, Error::Damaged(_)), "{error}"),
            }
        }
    }
}

#[test]
fn power_cuts_on_both_ends_leave_an_archive_that_restores_and_goes_on() {
    let (disk, clock) = (SimulatedDisk::default(), Clock::default());
    let archive_on = |disk: &SimulatedDisk| Archive::folder_on(Arc::new(disk.clone()), "/archive");
    let database = clock.open(&disk).unwrap();
    database.declare(events_table()).unwrap();
    add_ballast(&database);
    let options = ShipOptions::default().keep(hours(1));
    database.ship_once(&archive_on(&disk), options.clone()).unwrap();
    let cuts = Cuts::record(&disk, 1, |_, _| false);
    for round in 0..4 {
        clock.set(round * HOUR);
        add(&database, 10);
        database.compact().unwrap();
        database.ship_once(&archive_on(&disk), options.clone()).unwrap();
        for cut in cuts.take() {
            let survivor = clock.open(&cut).unwrap();
            let rows = restored_rows(&archive_on(&cut), None);
            assert!((round * 10..=position(&survivor)).contains(&rows));
            let committed = add(&survivor, 1);
            ship(&survivor, &archive_on(&cut)).unwrap();
            assert_eq!(restored_rows(&archive_on(&cut), None), committed);
        }
    }
}

#[test]
fn half_a_restore_is_no_database_and_can_be_made_again() {
    let (store, disk) = (FlakyStore::new(1), SimulatedDisk::default());
    let database = open_with_files(&SimulatedDisk::default());
    add(&database, 10);
    ship(&database, &store.archive()).unwrap();
    let restore_onto =
        |disk: &SimulatedDisk| store.archive().restore_with(FOLDER, None, &Clock::default().options(disk));
    let cuts = Cuts::record(&disk, 1, |_, _| false);
    restore_onto(&disk).unwrap();
    for cut in cuts.take() {
        let read = || Database::open_with(FOLDER, Clock::default().options(&cut).access(Access::ReadOnly));
        if read().is_err() {
            restore_onto(&cut).unwrap();
        }
        assert_holds(&read().unwrap(), 0..10);
    }
}
