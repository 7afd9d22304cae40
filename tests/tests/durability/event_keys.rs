//! Repeats of an event key.

use std::time::Duration;

use fastrand::Rng;
use furldb::{Database, Error, Routing, Timestamp, Value, col};

use crate::disk::SimulatedDisk;
use crate::support::*;

const WINDOW: i64 = 100;

fn keyed(disk: &SimulatedDisk, key: &[&str]) -> Database {
    let database = open(disk);
    database.declare(events_table().event_key(key.iter().copied(), Duration::from_secs(WINDOW as u64))).unwrap();
    database
}

fn duplicates(database: &Database, events: impl IntoIterator<Item = Event>) -> u64 {
    transaction_of(database, events).unwrap().commit().unwrap().duplicates
}

fn at(id: i64, seconds: i64) -> Event {
    Event { seconds, ..Event::numbered(id) }
}

#[test]
fn commits_of_every_size_agree_with_a_model() {
    let (disk, mut random, mut kept) = (SimulatedDisk::default(), Rng::with_seed(6), Vec::<Event>::new());
    let mut database = keyed(&disk, &["id", "device"]);
    for round in 0..40 {
        let rows = [1, 5, 40, 300][random.usize(..4)];
        let event = |_| (random.i64(0..60), random.i64(0..3_000), random.u8(..3));
        // Rows with one key and time have one value, since it is open which of them stays.
        let mut events: Vec<_> =
            (0..rows).map(event).map(|(id, seconds, device)| Event { id, seconds, device, value: seconds }).collect();
        let (dropped, before) = (duplicates(&database, events.clone()), kept.len());
        events.sort_by_key(|event| event.seconds);
        for new in events {
            let is_same = |old: &Event| {
                (old.id, old.device) == (new.id, new.device) && (old.seconds - new.seconds).abs() <= WINDOW
            };
            kept.extend((!kept.iter().any(is_same)).then_some(new));
        }
        assert_eq!(dropped as usize, rows - (kept.len() - before), "round {round}");
        match round % 9 {
            3 => database.wait_for_merges().unwrap(),
            5 => {
                drop(database);
                database = open(&disk);
            }
            _ => {}
        }
    }
    database.compact().unwrap();
    assert_holds(&database, kept.iter().map(|event| event.value));
}

#[test]
fn the_window_includes_its_ends_and_reaches_both_ways() {
    let database = keyed(&SimulatedDisk::default(), &["id"]);
    let dropped =
        [500, 500 + WINDOW, 500 - WINDOW, 501 + WINDOW, 499 - WINDOW].map(|time| duplicates(&database, [at(7, time)]));
    assert_eq!(dropped, [0, 1, 1, 0, 0]);
    assert_holds(&database, [7, 7, 7]);
}

#[test]
fn a_transaction_that_spills_is_checked_against_itself_and_what_is_stored() {
    let database =
        Database::open_with(FOLDER, Clock::default().options(&SimulatedDisk::default()).memory(2 << 20)).unwrap();
    database.declare(events_table().event_key(["device", "id"], hours(100))).unwrap();
    assert_eq!(duplicates(&database, (0..1_000).map(Event::numbered)), 0);
    assert_eq!(duplicates(&database, (500..36_000).chain(0..2_000).map(Event::numbered)), 2_500);
    assert!(database.table("events").unwrap().stats().unwrap().raw.segments.len() > 2);
    database.wait_for_merges().unwrap();
    assert_holds(&database, 0..36_000);
}

#[test]
fn threads_that_share_a_sync_are_each_told_of_their_own_repeats() {
    let database = keyed(&SimulatedDisk::default(), &["id"]);
    let send = |thread: i64| {
        for id in 0..40 {
            let own = Event::numbered(1_000 * thread + id);
            let repeats = duplicates(&database, std::iter::repeat_n(own, thread as usize));
            assert_eq!(repeats, thread as u64 - 1);
        }
        (0..40).map(|id| duplicates(&database, [Event::numbered(id)])).sum::<u64>()
    };
    let shared_repeats: u64 = std::thread::scope(|scope| {
        [1, 2, 3, 4]
            .map(|thread| scope.spawn(move || send(thread)))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!(shared_repeats, 3 * 40);
    assert_holds(&database, (0..5).flat_map(|thread| 1_000 * thread..1_000 * thread + 40));
}

#[test]
fn a_null_in_the_key_is_never_a_repeat() {
    let database = keyed(&SimulatedDisk::default(), &["device", "id"]);
    for _ in 0..2 {
        let (mut transaction, row) =
            (database.transaction(), [Value::Timestamp(0), Value::Null, 1i64.into(), 5i64.into()]);
        (0..2).for_each(|_| transaction.insert_values("events", &row).unwrap());
        assert_eq!(transaction.commit().unwrap().duplicates, 0);
    }
    assert_holds(&database, [5; 4]);
}

#[test]
fn a_row_that_the_same_transaction_deletes_can_be_replaced() {
    let database = keyed(&SimulatedDisk::default(), &["id"]);
    commit(&database, 0..3).unwrap();
    let mut transaction =
        transaction_of(&database, (1..3).map(|id| Event { value: 50, ..Event::numbered(id) })).unwrap();
    transaction.delete("events", col("id").eq(1)).unwrap();
    assert_eq!(transaction.commit().unwrap().duplicates, 1);
    assert_holds(&database, [0, 50, 2]);
}

#[test]
fn a_repeat_of_an_expired_row_is_dropped_while_it_can_be_checked_and_then_refused() {
    let clock = Clock::default();
    let database = clock.open(&SimulatedDisk::default()).unwrap();
    database.declare(events_table().retention(hours(4)).event_key(["id"], hours(3))).unwrap();
    let pass_until = |hour| {
        clock.set(hour * HOUR);
        database.confirm_clock().and_then(|()| database.compact()).unwrap();
    };
    assert_eq!(duplicates(&database, [at(1, 0)]), 0);
    pass_until(6);
    assert_eq!(duplicates(&database, [at(1, 2 * HOUR), at(2, 6 * HOUR)]), 1);
    let mut early = transaction_of(&database, [at(1, HOUR), at(4, 6 * HOUR)]).unwrap();
    pass_until(9);
    let error = transaction_of(&database, [at(1, 2 * HOUR)]).unwrap_err();
    let from = Timestamp::from_seconds(5 * HOUR).to_string();
    assert!(matches!(&error, Error::Rejected(rejection) if rejection.reason.contains(&from)), "{error}");
    let dropped = early.watch_dropped();
    let commit = early.commit().unwrap();
    assert_eq!((commit.stored(), commit.unchecked), (1, 1));
    let [row] = &dropped.take()[..] else { panic!("one row is dropped") };
    assert_eq!((&row.key[..], row.reason), (&[1.into()][..], furldb::DropReason::Unchecked));
    assert_eq!(duplicates(&database, [at(2, 5 * HOUR), at(3, 5 * HOUR)]), 1);
    assert_eq!(totals(&database, Routing::Cheapest).unwrap(), totals_of([1, 2, 3, 4]));
}
