//! Bytes that no writer makes, under valid checksums. Among them are the findings of the fuzzers.

use fastrand::Rng;
use furldb::sketch::{Hll, Sketch};

use crate::forge::{seal_manifest, seal_segment};
use crate::specimen::{exercise, files, specimen};

fn forge_at_random(in_files: bool, ending: &str, seal: fn(&mut [u8])) {
    let (sound, mut random) = (specimen(in_files).unwrap(), Rng::with_seed(4));
    let files = files(&sound, ending);
    for _ in 0..300 {
        let (disk, (path, mut bytes)) = (sound.after_kill(), random.choice(&files).unwrap().clone());
        let at = random.usize(..bytes.len());
        bytes[at] = random.choice([0, 0x7f, 0xff, bytes[at] ^ 1, bytes[at] ^ 0x10]).unwrap();
        seal(&mut bytes);
        disk.put(&path, bytes);
        exercise(&disk);
    }
}

#[test]
fn no_forged_segment_causes_a_panic() {
    forge_at_random(true, ".seg", |bytes| _ = seal_segment(bytes));
}

#[test]
fn no_forged_manifest_causes_a_panic() {
    forge_at_random(false, ".manifest", |bytes| drop(seal_manifest(bytes)));
}

#[test]
fn a_stored_hll_coupon_with_no_rank_is_refused() {
    let stored = [5, 2, 0, 0, 0];
    let mut of_registers = Hll::new(5);
    (0..100u32).for_each(|value| of_registers.add(Hll::coupon(&value.to_le_bytes())));
    assert!(Hll::from_stored(&stored).is_err() && of_registers.fold(&stored).is_err());
}
