//! What `check` finds behind valid checksums, and what a repair saves.

use furldb::plumbing::FileSystem;
use furldb::{
    ColumnType, CoveringIndex, Database, Grain, Metric, Query, Rollup, Routing, SourceStats, TableDef, Timestamp, Value,
};

use crate::disk::SimulatedDisk;
use crate::forge::seal_segment;
use crate::support::*;

/// A closed database whose segments are all files.
fn database_of(table: TableDef, events: impl IntoIterator<Item = Event>) -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    let database = open(&disk);
    database.declare(table).unwrap();
    add_ballast(&database);
    transaction_of(&database, events).unwrap().commit().unwrap();
    database.compact().unwrap();
    disk
}

/// The file of the raw rows, or of the sidecar at this place.
fn file_of(disk: &SimulatedDisk, sidecar: Option<usize>) -> String {
    let stats = open(disk).table("events").unwrap().stats().unwrap();
    let source: &SourceStats = sidecar.map_or(&stats.raw, |at| &stats.sidecars[at]);
    format!("{:08x}.seg", source.segments[0].id)
}

fn change(disk: &SimulatedDisk, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = disk.read(&path_of(name)).unwrap();
    change(&mut bytes);
    disk.put(&path_of(name), bytes.clone());
    bytes
}

/// Repairs, and returns the rows that the plan said would be lost.
fn repair(database: &Database) -> u64 {
    assert!(!database.check().unwrap().is_sound());
    let plan = database.plan_repair().unwrap();
    let lost = plan.lost_rows();
    assert!(!database.check().unwrap().is_sound(), "planning changed the database");
    plan.apply().unwrap();
    assert_sound(database);
    assert!(database.plan_repair().unwrap().is_empty());
    lost
}

#[test]
fn a_sidecar_that_is_sound_in_itself_but_holds_other_rows_is_found_and_rebuilt() {
    let table = || events_table().covering_index(CoveringIndex::new("by_id", ["id"]).include(["value"]));
    let other = database_of(table(), (0..50).map(|id| Event { value: id + 1, ..Event::numbered(id) }));
    for (at, name) in ["rollup \"hourly\"", "index \"by_id\""].into_iter().enumerate() {
        let disk = database_of(table(), (0..50).map(Event::numbered));
        let file = file_of(&disk, Some(at));
        change(&disk, &file, |bytes| *bytes = other.read(&path_of(&file)).unwrap());
        let database = open(&disk);
        let report = database.check().unwrap().to_string();
        assert!(report.contains(name) && report.contains("differ") && report.contains("1 fault"), "{report}");
        assert_eq!(repair(&database), 0);
        assert_holds(&database, 0..50);
    }
}

#[test]
fn a_rollup_larger_than_the_memory_is_compared_to_its_last_group() {
    let rollup = Rollup::new("each").by(["device", "id"]).every(Grain::HOUR);
    let table = || events_table().rollup(rollup.clone().metric(Metric::sum("value")));
    let event = |id| Event { value: id % 2, ..Event::numbered(id) };
    let disk = database_of(table(), (0..9_000).map(event));
    assert_sound(&open(&disk));
    let swapped = |id| Event { value: if id == 8_995 || id == 8_998 { 1 - id % 2 } else { id % 2 }, ..event(id) };
    let (other, file) = (database_of(table(), (0..9_000).map(swapped)), file_of(&disk, None));
    change(&disk, &file, |bytes| *bytes = other.read(&path_of(&file)).unwrap());
    let report = open(&disk).check().unwrap().to_string();
    assert!(report.contains("rollup \"each\": \"sum(value)\" differs") && report.contains("1 fault"), "{report}");
}

#[test]
fn float_sums_that_differ_by_rounding_are_no_fault() {
    let database = open(&SimulatedDisk::default());
    let rollup = Rollup::new("all").metrics([Metric::sum("x"), Metric::variance("x")]);
    database.declare(TableDef::new("floats", "ts").column("x", ColumnType::Float64).rollup(rollup)).unwrap();
    for (seconds, x) in [(3, 1e20), (1, 1.0), (4, -1e20), (2, 0.1), (0, 1e-9)] {
        let mut transaction = database.transaction();
        transaction.insert_values("floats", &[Timestamp::from_seconds(seconds).into(), Value::Float64(x)]).unwrap();
        transaction.commit().unwrap();
        database.compact().unwrap();
    }
    let sum =
        |routing| database.query(&Query::on("floats").metric(Metric::sum("x")).routing(routing)).unwrap().values();
    assert_ne!(sum(Routing::ForceRollups), sum(Routing::ForbidRollups));
    assert_sound(&database);
}

#[test]
fn behind_valid_checksums_wrong_orders_bounds_and_indexes_are_found() {
    let table = TableDef::new("events", "ts").column("device", ColumnType::String).column("id", ColumnType::Int64);
    let table = table.column("value", ColumnType::Int64).order_by(["device"]).bloom("id");
    let sound = database_of(
        table,
        (0..40).map(|id| Event { id: id * id, seconds: id * id * 7_919 % 1_000, ..Event::numbered(id) }),
    );
    let (file, mut reports) = (file_of(&sound, None), String::new());
    for at in 20..sound.read(&path_of(&file)).unwrap().len() {
        let disk = sound.after_kill();
        change(&disk, &file, |bytes| {
            bytes[at] ^= 4;
            seal_segment(bytes);
        });
        reports
            .extend(Database::check_folder(FOLDER, Clock::default().options(&disk)).map(|report| report.to_string()));
    }
    for finding in ["is damaged: row ", "string 1 is out of order", "bloom_filter", "outside its stated bounds"] {
        assert!(reports.contains(finding), "no change gave {finding:?}");
    }
}

#[test]
fn a_bad_page_of_raw_rows_costs_its_blocks_and_no_more() {
    let noisy =
        |id: i64| Event { value: id.wrapping_mul(id).wrapping_mul(0x5851_f42d_4c95_7f2d) >> 20, ..Event::numbered(id) };
    let disk = database_of(events_table(), (0..16_000).map(noisy));
    let file = file_of(&disk, None);
    let damaged = change(&disk, &file, |bytes| bytes[40_000] ^= 1);
    let database = open(&disk);
    let plan = database.plan_repair().unwrap().to_string();
    assert!(plan.contains("this loses up to") && plan.contains("rollup \"hourly\": rebuild"), "{plan}");
    let lost = repair(&database);
    let ids = database.query(&Query::on("events").select(["id"])).unwrap().rows::<(i64,)>().unwrap();
    assert!(lost <= 5 * 1_024 && ids.len() as u64 + lost == 16_000, "{lost} lost, {} kept", ids.len());
    assert_holds(&database, ids.iter().map(|&(id,)| noisy(id).value));
    drop(database);
    open(&disk).compact().unwrap();
    assert_eq!(disk.read(&path_of(&format!("{file}.damaged"))).unwrap(), damaged);
}

#[test]
fn a_missing_rollup_file_is_rebuilt_without_loss() {
    let disk = database_of(events_table(), (0..50).map(Event::numbered));
    disk.remove(&path_of(&file_of(&disk, Some(0)))).unwrap();
    let database = open(&disk);
    assert_eq!(repair(&database), 0);
    assert_holds(&database, 0..50);
}

#[test]
fn rollup_rows_whose_raw_rows_have_expired_are_named_as_lost() {
    let hourly = |id| Event { seconds: id * HOUR - 20 * HOUR, device: 0, ..Event::numbered(id) };
    let disk = database_of(events_table().retention(hours(5)), (0..20).map(hourly));
    disk.remove(&path_of(&file_of(&disk, Some(0)))).unwrap();
    let database = open(&disk);
    let times = database.plan_repair().unwrap().steps()[0].lost_times.clone().unwrap();
    assert_eq!(times, Timestamp::from_seconds(-20 * HOUR)..=Timestamp::from_micros(-5 * HOUR * 1_000_000 - 1));
    assert!(repair(&database) >= 15);
    assert_eq!(totals(&database, Routing::Cheapest).unwrap(), totals_of(15..20));
}

#[test]
fn a_segment_that_is_damaged_in_the_manifest_and_its_copy_costs_no_other() {
    let disk = SimulatedDisk::default();
    let database = open(&disk);
    database.declare(events_table()).unwrap();
    [0..10, 10..13].into_iter().for_each(|ids| _ = commit(&database, ids).unwrap());
    database.close().unwrap();
    for file in [MANIFEST, COPY] {
        change(&disk, file, |bytes| *bytes.last_mut().unwrap() ^= 1);
    }
    let database = open(&disk);
    assert_eq!(repair(&database), 3);
    assert_holds(&database, 0..10);
    assert!(names(&disk).iter().any(|name| name.ends_with(".seg.damaged")));
}
