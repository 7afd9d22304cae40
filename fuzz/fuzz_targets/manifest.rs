//! A manifest with valid checksums takes the place of a database's.
#![no_main]

use std::sync::LazyLock;

use furldb_fuzz::disk::SimulatedDisk;
use furldb_fuzz::{forge, seed, specimen};

static DISK: LazyLock<SimulatedDisk> = LazyLock::new(|| specimen::specimen(true).unwrap());

fn manifests() -> [Vec<u8>; 2] {
    [&*DISK, &specimen::specimen(false).unwrap()].map(|disk| specimen::files(disk, ".manifest").remove(0).1)
}

libfuzzer_sys::fuzz_target!(init: seed("manifest", manifests()), |input: &[u8]| {
    let (disk, mut bytes) = (DISK.after_kill(), input.to_vec());
    forge::seal_manifest(&mut bytes);
    disk.put(&specimen::files(&disk, ".manifest")[0].0, bytes);
    specimen::exercise(&disk);
});
