//! Buckets that a purge has cut and that have lost their sealed copy, as those of format 1 never had one.

use furldb::plumbing::FileSystem;
use furldb::{Database, Grain, Query, Rollup, Routing, TableDef, Timestamp, col};

use crate::disk::SimulatedDisk;
use crate::support::*;

/// Raw rows are kept for ten hours, under a daily rollup and one with no grain.
fn coarse_table() -> TableDef {
    let mut table = events_table().retention(hours(10));
    table.rollups.clear();
    let rollup = |name| Rollup::new(name).by(["device"]).metrics(totals_metrics());
    table.rollup(rollup("daily").every(Grain::Day)).rollup(rollup("ever"))
}

/// Its id and value are its hour.
fn at_hour(hour: i64) -> Event {
    Event { seconds: hour * HOUR, ..Event::numbered(hour) }
}

struct Scene {
    disk: SimulatedDisk,
    clock: Clock,
    database: Database,
    events: Vec<Event>,
}

impl Scene {
    /// Has an event for each hour before 12, in files, with those before 4 in a segment of their own.
    fn new(table: TableDef) -> Self {
        let disk = SimulatedDisk::default();
        let clock = Clock::default();
        let database = clock.open(&disk).unwrap();
        database.declare(table).unwrap();
        add_ballast(&database);
        let mut scene = Self { disk, clock, database, events: Vec::new() };
        scene.write((0..4).map(at_hour));
        scene.write((4..12).map(at_hour));
        scene.database.wait_for_merges().unwrap();
        scene
    }

    fn write(&mut self, events: impl Iterator<Item = Event> + Clone) {
        transaction_of(&self.database, events.clone()).unwrap().commit().unwrap();
        self.events.extend(events);
    }

    fn pass_time_to(&self, hour: i64) {
        self.clock.set(hour * HOUR);
        self.database.confirm_clock().unwrap();
    }

    fn reopen(self) -> Self {
        drop(self.database);
        Self { database: self.clock.open(&self.disk).unwrap(), ..self }
    }

    /// Purges up to hour 4, and loses the sealed copies to a repair.
    fn with_copies_lost(table: TableDef) -> Self {
        let scene = Self::new(table);
        scene.pass_time_to(14);
        scene.database.compact().unwrap();
        let stats = scene.database.table("events").unwrap().stats().unwrap();
        for copy in stats.sidecars.iter().flat_map(|it| &it.segments).filter(|it| it.is_sealed_copy) {
            scene.disk.remove(&path_of(&format!("{:08x}.seg", copy.id))).unwrap();
        }
        let scene = scene.reopen();
        let repair = scene.database.plan_repair().unwrap();
        assert!(!repair.is_empty() && repair.lost_rows() == 0);
        repair.apply().unwrap();
        scene
    }

    fn delete(&mut self, id: i64) -> furldb::Result<()> {
        let event = *self.events.iter().find(|event| event.id == id).unwrap();
        let filter = col("id").eq(id).and(col("ts").ge(Timestamp::from_seconds(event.seconds)));
        assert_eq!(self.database.table("events")?.delete(filter)?.deleted, 1);
        self.events.retain(|event| event.id != id);
        Ok(())
    }

    #[track_caller]
    fn assert_right(&self) {
        let values = || self.events.iter().map(|event| event.value);
        for rollup in ["daily", "ever"] {
            let query = Query::on("events").metrics(totals_metrics()).routing(Routing::Only(rollup.into()));
            let found = self.database.query(&query).unwrap().rows::<(usize, i64, i64)>().unwrap();
            assert_eq!(found, [(self.events.len(), values().sum(), values().max().unwrap())], "{rollup}");
        }
        assert_sound(&self.database);
    }
}

#[test]
fn a_lost_copy_is_made_again_from_a_finer_rollup() {
    let mut scene = Scene::with_copies_lost(coarse_table().rollup(events_table().rollups.remove(0)));
    for id in [11, 4] {
        scene.delete(id).unwrap();
        scene.assert_right();
    }
}

#[test]
fn without_one_only_the_rows_so_far_cannot_be_deleted() {
    let mut scene = Scene::with_copies_lost(coarse_table());
    let refusal = scene.delete(11).unwrap_err().to_string();
    assert!(refusal.contains("add the filter ts >= '1970-01-01T11:00:00.000001Z'"), "{refusal}");

    let mut scene = scene.reopen();
    let late = |id| Event { seconds: id % 11 * HOUR, ..Event::numbered(id) };
    scene.write((12..30).map(at_hour).chain((-11..0).map(|id| Event { id, value: id, ..late(-id) })));
    for (hour, id) in [(14, 29), (14, 12), (18, 28), (24, 15), (36, 27)] {
        scene.pass_time_to(hour);
        scene.database.compact().unwrap();
        scene.delete(id).unwrap();
        scene.assert_right();
    }
}

#[test]
fn a_copy_that_a_full_disk_had_no_room_for_is_made_once_there_is() {
    let mut scene = Scene::new(coarse_table().rollup(events_table().rollups.remove(0)));
    scene.pass_time_to(14);
    scene.disk.set_free_bytes(0);
    // The purge goes through. Whether the room that it frees is enough for the copies does not matter.
    let _ = scene.database.wait_for_merges();
    assert_eq!(scene.database.table("events").unwrap().stats().unwrap().raw.rows, 8);
    scene.disk.set_free_bytes(1 << 20);
    scene.delete(11).unwrap();
    scene.assert_right();
}
