//! Cuts the power before every call that changes the disk, and again before every such call of the recovery.

use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::fixture;
use crate::support::*;
use crate::workload::{self, Driver, recover};

type IsSkipped = fn(Call, &Path) -> bool;

/// The disks that power cuts would have left.
#[derive(Clone)]
pub struct Cuts(Arc<Mutex<(Rng, Vec<SimulatedDisk>)>>);

impl Cuts {
    pub fn record(disk: &SimulatedDisk, seed: u64, is_skipped: IsSkipped) -> Self {
        let cuts = Self(Arc::new(Mutex::new((Rng::with_seed(seed), Vec::new()))));
        let recorder = cuts.clone();
        disk.set_hook(move |disk, call, path| {
            if call != Call::Read {
                recorder.cut(disk);
            }
            if is_skipped(call, path) { Fate::Skip } else { Fate::Proceed }
        });
        cuts
    }

    fn cut(&self, disk: &SimulatedDisk) {
        let (random, disks) = &mut *self.0.lock().unwrap();
        disks.push(disk.after_power_cut(random));
    }

    pub fn take(&self) -> Vec<SimulatedDisk> {
        std::mem::take(&mut self.0.lock().unwrap().1)
    }
}

/// Runs a workload, and recovers from each of its cuts. One in `again` of the recoveries is cut too. Returns the number
/// of cuts in the workload and in recoveries, or the first fault.
fn survive(seed: u64, rounds: usize, again: usize, is_skipped: IsSkipped) -> Result<(usize, usize), String> {
    let (steps, disk, mut counts) = (workload::steps(seed, rounds), SimulatedDisk::default(), (0, 0));
    let (models, cuts) = (workload::models(&steps), Cuts::record(&disk, seed, is_skipped));
    let mut driver = Driver::new(disk.clone(), models[0].now);
    for (at, step) in steps.iter().enumerate() {
        let place = |fault| format!("seed {seed}, step {at}, {step:?}: {fault}");
        driver.take(step, &models[at]).unwrap_or_else(|error| panic!("{}", place(error.to_string())));
        let now = models[at + 1].now;
        let views = [models[at].view(now), models[at + 1].view(now)];
        for cut in cuts.take() {
            counts.0 += 1;
            let second_cuts = (counts.0 % again == 0).then(|| Cuts::record(&cut, seed + counts.0 as u64, is_skipped));
            let found = recover(&cut, &views, now).map_err(place)?;
            // All that the first recovery saw was on the disk, so no later one may see anything else.
            for second in second_cuts.iter().flat_map(Cuts::take) {
                counts.1 += 1;
                recover(&second, &views[found..=found], now).map_err(place)?;
            }
        }
        cuts.cut(&disk);
        counts.0 += 1;
        recover(&cuts.take()[0], &views[1..], now).map_err(|fault| place(format!("after it returned, {fault}")))?;
    }
    Ok(counts)
}

#[test]
fn a_commit_that_returned_survives_and_any_other_is_whole_or_absent() {
    let (first, second) = survive(1, 2, 12, |_, _| false).unwrap();
    assert!(first > 200 && second > 100, "{first} cuts, and {second} in recovery");
}

#[test]
fn the_cuts_catch_each_kind_of_sync_when_it_is_removed() {
    let syncs: [(&str, IsSkipped); 5] = [
        ("a segment", |call, path| call == Call::Sync && is_segment(path)),
        ("a commit's record", |call, path| call == Call::Sync && path.ends_with(MANIFEST)),
        ("a checkpoint", |call, path| call == Call::Sync && path.ends_with("furl.manifest.new")),
        ("the folder", |call, path| call == Call::SyncFolder && path == Path::new(FOLDER)),
        ("the folder's parent", |call, path| call == Call::SyncFolder && path != Path::new(FOLDER)),
    ];
    for (what, is_skipped) in syncs {
        assert!(survive(1, 2, usize::MAX, is_skipped).is_err(), "nothing was lost without the sync of {what}");
    }
}

#[test]
fn half_a_backup_is_refused_and_can_be_made_again_and_a_whole_one_survives() {
    let disk = SimulatedDisk::default();
    let database = open(&disk);
    database.declare(events_table()).unwrap();
    commit(&database, 0..10).unwrap();
    add_ballast(&database);
    commit(&database, 10..20).unwrap();
    let cuts = Cuts::record(&disk, 1, |_, _| false);
    database.backup("/copy").unwrap();
    let open_copy = |disk: &SimulatedDisk| {
        furldb::Database::open_with("/copy", Clock::default().options(disk).access(furldb::Access::ReadOnly))
    };
    for cut in cuts.take() {
        if open_copy(&cut).is_err() {
            open(&cut).backup("/copy").unwrap();
        }
        assert_holds(&open_copy(&cut).unwrap(), 0..20);
    }
    (0..20).for_each(|seed| assert_holds(&open_copy(&disk.after_power_cut(&mut Rng::with_seed(seed))).unwrap(), 0..20));
}

#[test]
fn a_backup_that_is_being_renewed_is_the_old_or_the_new() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    commit(&database, 0..10).unwrap();
    database.backup("/copy").unwrap();
    commit(&database, 10..20).unwrap();
    database.compact().unwrap();
    commit(&database, 20..30).unwrap();
    let cuts = Cuts::record(&disk, 1, |_, _| false);
    database.backup("/copy").unwrap();
    let open_copy = |disk: &SimulatedDisk| {
        furldb::Database::open_with("/copy", Clock::default().options(disk).access(furldb::Access::ReadOnly)).unwrap()
    };
    for cut in cuts.take() {
        let (rows, _) = totals(&open_copy(&cut), furldb::Routing::ForbidRollups).unwrap();
        assert_holds(&open_copy(&cut), if rows == 10 { 0..10 } else { 0..30 });
        open(&cut).backup("/copy").unwrap();
        assert_holds(&open_copy(&cut), 0..30);
    }
    (0..20).for_each(|seed| assert_holds(&open_copy(&disk.after_power_cut(&mut Rng::with_seed(seed))), 0..30));
}

/// Cuts the power all through the first opening of the stored database of format 1, and its first commit. Returns the
/// number of cuts.
fn survive_migration(seed: u64) -> usize {
    let disk = fixture::on_simulated_disk();
    let cuts = Cuts::record(&disk, seed, |_, _| false);
    let database = open(&disk);
    fixture::commit_one_more(&database);
    database.close().unwrap();
    let cuts = cuts.take();
    for cut in &cuts {
        let read_only = Clock::default().options(cut).access(furldb::Access::ReadOnly);
        let rows = fixture::assert_has_its_rows(&furldb::Database::open_with(FOLDER, read_only).unwrap());
        assert_eq!(fixture::assert_has_its_rows(&open(cut)), rows);
    }
    cuts.len()
}

/// The long run:
/// `FURL_CRASH_POINTS=100000 cargo test --release -p furldb-tests --test durability many_crash -- --nocapture`.
#[test]
fn many_crash_points() {
    let wanted = std::env::var("FURL_CRASH_POINTS").map_or(1, |points| points.parse().unwrap());
    let (mut seeds, mut first, mut second) = (100.., 0, 0);
    while first < wanted {
        let seed = seeds.next().unwrap();
        let counts = survive(seed, 1 + seed as usize % 4, 16, |_, _| false).unwrap();
        (first, second) = (first + counts.0, second + counts.1);
    }
    let mut in_migration = 0;
    while in_migration <= wanted / 10 {
        in_migration += survive_migration(in_migration as u64);
    }
    let workloads = seeds.start - 100;
    println!(
        "{first} power cuts in {workloads} workloads, {second} more during recovery, {in_migration} in a migration"
    );
}
