//! Bytes that no writer makes, under valid checksums. Among them are the findings of the fuzzers.

use fastrand::Rng;
use furldb::Error;
use furldb::sketch::{Hll, Sketch};

use crate::forge::{seal_manifest, seal_segment};
use crate::specimen::{exercise, files, open, specimen};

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

/// Two columns with one id made a merge run again and again, for an index that its output never had.
#[test]
fn a_manifest_that_uses_an_id_twice_is_refused() {
    let sound = specimen(true).unwrap();
    let (path, bytes) = files(&sound, ".manifest").remove(0);
    let second_column_id = bytes.windows(10).position(|window| window == b"column_ids").unwrap() + 12;
    let last_next_id = seal_manifest(&mut bytes.clone()).pop().unwrap().start + 37;
    for at in [second_column_id, last_next_id] {
        let (disk, mut bytes) = (sound.after_kill(), bytes.clone());
        bytes[at] = 3;
        seal_manifest(&mut bytes);
        disk.put(&path, bytes);
        assert!(matches!(open(&disk), Err(Error::Damaged(what)) if what.contains("an id")));
    }
}

#[test]
fn a_stored_hll_coupon_with_no_rank_is_refused() {
    let stored = [5, 2, 0, 0, 0];
    let mut of_registers = Hll::new(5);
    (0..100u32).for_each(|value| of_registers.add(Hll::coupon(&value.to_le_bytes())));
    assert!(Hll::from_stored(&stored).is_err() && of_registers.fold(&stored).is_err());
}
