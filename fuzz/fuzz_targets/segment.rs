//! A segment with valid checksums takes the place of one in a database. Any other input is decoded as a block.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use furldb_codecs::encoding::{Encoder, decode};
use furldb_codecs::{BLOCK_ROWS, Mask};
use furldb_fuzz::disk::SimulatedDisk;
use furldb_fuzz::{forge, seed, specimen};

static DISK: LazyLock<SimulatedDisk> = LazyLock::new(|| specimen::specimen(true).unwrap());
static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| specimen::files(&DISK, ".seg"));

fn blocks() -> impl Iterator<Item = Vec<u8>> {
    let patterns: [fn(i64) -> i64; 4] =
        [|row| (row % 37 + 2).pow(9), |row| row / 64 * 999 % 5_003 + row % 3, |row| row * row, |row| row / 99 * 1_000];
    patterns.into_iter().map(|pattern| {
        let (mut block, codes) = (Vec::new(), Vec::from_iter((0..BLOCK_ROWS as i64).map(pattern)));
        Encoder::new(false, true).encode(&codes, &mut block).unwrap();
        block
    })
}

fn decode_block(bytes: &[u8]) {
    for rows in [BLOCK_ROWS, 70] {
        let (mut all, mut some) = (vec![0; rows], vec![0; rows]);
        let kept = Mask::of(&Vec::from_iter(0..rows), |row| row % 33 == 0);
        if let (Ok(_), Ok(len)) = (decode(bytes, None, &mut all), decode(bytes, Some(&kept), &mut some)) {
            assert_eq!(len, kept.count());
        }
    }
}

libfuzzer_sys::fuzz_target!(init: seed("segment", FILES.iter().map(|(_, bytes)| bytes.clone()).chain(blocks())), |input: &[u8]| {
    let Some((path, _)) = FILES.iter().find(|(_, bytes)| input.starts_with(&bytes[..20])) else {
        return decode_block(input);
    };
    let mut bytes = input.to_vec();
    if forge::seal_segment(&mut bytes).is_some() {
        let disk = DISK.after_kill();
        disk.put(path, bytes);
        specimen::exercise(&disk);
    }
});
