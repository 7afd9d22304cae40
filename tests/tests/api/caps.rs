//! Caps on the disk.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use furldb::{ColumnType, Error, Grain, Metric, Options, Rollup, Routing, TableDef, Timestamp, col};

use crate::scene::*;

const CAP: u64 = 1_000_000;
const ROWS_AN_HOUR: u32 = 1_500;

/// About 20 kB of rows, among `keys` keys.
fn hour_of(hour: u32, keys: u32) -> Vec<Event> {
    let nth = |n: u32| {
        let value = scatter((hour * ROWS_AN_HOUR + n).into()) as i64 >> 8;
        event(START + HOUR * hour + HOUR * n / ROWS_AN_HOUR, &format!("key {}", n % keys), value)
    };
    (0..ROWS_AN_HOUR).map(nth).collect()
}

/// Writes hour after hour, and checks that the folder keeps within the cap and a tenth all the while.
fn fill(scene: &Scene, hours: u32, keys: u32) -> Vec<Event> {
    let (peak, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let measure = || scene.files().iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    let mut events = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                peak.fetch_max(measure(), SeqCst);
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let written = (0..hours).try_for_each(|hour| {
            scene.set_clock(START + HOUR * (hour + 1));
            events.extend(hour_of(hour, keys));
            scene.t().append(&batch_of(&hour_of(hour, keys))).map(drop)
        });
        is_done.store(true, SeqCst);
        written.unwrap();
    });
    scene.wait_for_merges().unwrap();
    assert!((CAP / 2..=CAP * 11 / 10).contains(&peak.load(SeqCst)), "the folder has had {peak:?} bytes");
    events
}

#[test]
fn the_oldest_raw_rows_go_first_and_answers_stay_whole_or_fail() {
    for has_threads in [false, true] {
        let scene = Scene::with(t().rollup(hourly()).max_bytes(CAP), Options::default().background_merges(has_threads));
        let events = fill(&scene, 200, 3);
        let scene = scene.reopen();
        assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
        assert_eq!(scene.stats_of("hourly").complete_from, Timestamp::MIN);
        let horizon = scene.raw_stats().complete_from;
        assert!(START + HOUR * 100 < horizon && horizon < START + HOUR * 180, "{horizon}");
        let raw = totals().filter(col("v").ge(0));
        assert_eq!(scene.rows(&raw.clone().time_range(horizon..)), totals_of(&events, |event| event.ts >= horizon));
        assert!(matches!(scene.query(&raw.time_range(horizon - MINUTE..)), Err(Error::Expired(_))));
    }
}

#[test]
fn the_finest_rollup_goes_next() {
    let overall =
        Rollup::new("overall").every(Grain::Day).metrics([Metric::count(), Metric::sum("v"), Metric::max("v")]);
    let scene = Scene::new(t().rollup(hourly()).rollup(overall).max_bytes(CAP));
    let events = fill(&scene, 120, ROWS_AN_HOUR);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    assert_eq!(scene.stats_of("overall").complete_from, Timestamp::MIN);
    let horizon = scene.stats_of("hourly").complete_from;
    assert!(START < horizon && horizon < scene.raw_stats().complete_from);
    let one_key = totals().filter(col("k").eq("key 7"));
    let expected = totals_of(&events, |event| event.k == "key 7" && event.ts >= horizon);
    assert_eq!(scene.rows(&one_key.clone().time_range(horizon..)), expected);
    assert!(matches!(scene.query(&one_key.time_range(horizon - HOUR..)), Err(Error::Expired(_))));
    scene.reopen();
}

#[test]
fn a_cap_on_the_database_takes_the_oldest_rows_of_any_table() {
    let scene = Scene::new(t());
    let mut twin = t();
    twin.name = "older".into();
    scene.declare(twin).unwrap().append(&batch_of(&hour_of(0, 3))).unwrap();
    scene.set_max_bytes(Some(CAP)).unwrap();
    let scene = scene.reopen();
    fill(&scene, 120, 3);
    let stats = scene.stats().unwrap();
    assert_eq!((stats.max_bytes, stats.disk_bytes, stats.pinned_bytes), (Some(CAP), scene.disk_bytes(), 0));
    assert_eq!(scene.table("older").unwrap().stats().unwrap().raw.rows, 0);
    refused(scene.set_max_bytes(Some(5)), &["max_bytes"]);
}

#[test]
fn commits_fail_when_only_what_must_be_kept_is_left_and_work_again_with_more_room() {
    let by_value = Rollup::new("by_value").by(["v"]).metric(Metric::count());
    let scene = Scene::new(t().rollup(by_value).max_bytes(CAP));
    scene.set_clock(day(100));
    let write = |hour| scene.t().append(&batch_of(&hour_of(hour, 3)));
    let (hours, error) = (0..1_000).find_map(|hour| Some((hour, write(hour).err()?))).unwrap();
    assert!(matches!(&error, Error::Full { table: Some(name), max_bytes: CAP } if name == "t"), "{error}");
    assert!(scene.disk_bytes() <= CAP * 11 / 10);
    let count = all().metric(Metric::count()).routing(Routing::ForceRollups);
    assert_eq!(scene.rows(&count), [(hours * ROWS_AN_HOUR).to_string()]);

    let other = scene.declare(TableDef::new("other", "ts").column("k", ColumnType::String)).unwrap();
    let mut transaction = scene.transaction();
    transaction.insert_values(other.name(), &[START.into(), "a".into()]).unwrap();
    transaction.commit().unwrap();
    scene.t().set_max_bytes(Some(2 * CAP)).unwrap();
    write(hours).unwrap();
}

#[test]
fn a_snapshot_keeps_its_rows_and_its_bytes_are_counted() {
    let (scene, events) = (Scene::new(t()), bulk(200_000));
    scene.write(&events);
    scene.set_clock(day(100));
    let snapshot = scene.snapshot().unwrap();
    let before = scene.disk_bytes();
    scene.t().set_max_bytes(Some(CAP)).unwrap();
    scene.wait_for_merges().unwrap();
    assert!(scene.stats().unwrap().pinned_bytes > before / 2);
    assert_eq!(lines(&snapshot.query(&totals()).unwrap()), totals_of(&events, |_| true));
    drop(snapshot);
    assert_eq!(scene.stats().unwrap().pinned_bytes, 0);
    assert!(scene.disk_bytes() <= CAP);
}
