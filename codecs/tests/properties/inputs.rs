//! What the properties are tried on.

use std::sync::Arc;

use furldb_codecs::filter::Predicate;
use furldb_codecs::{BLOCK_ROWS, Column, ColumnId, ColumnSpec, IndexKind, Layout, LiveRows, Mask, ScanPlan};
use furldb_codecs::{Segment, SegmentWriter, Shape};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

pub const COLUMN: ColumnId = ColumnId(0);

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Random bits for each `at`, so that a long list can be drawn from one number.
pub fn noise(seed: u64, at: usize) -> u64 {
    let mixed = (seed ^ at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ (mixed >> 29)
}

pub fn code() -> impl Strategy<Value = i64> {
    prop_oneof![-3..4i64, any::<i64>(), select(vec![i64::MIN, i64::MIN + 1, i64::MAX - 1, i64::MAX, 1 << 56])]
}

pub fn block_length() -> impl Strategy<Value = usize> {
    prop_oneof![1..20usize, 1..=BLOCK_ROWS, Just(BLOCK_ROWS)]
}

/// `len` codes that are scattered, drift, shift their level or repeat, with a common divisor and outliers or without.
pub fn codes(len: usize) -> impl Strategy<Value = Vec<i64>> {
    let (run, divisor) = (select(vec![1, 1, 1, 3, 100]), select(vec![1, 1, 1, 2, 60_000_000, i64::MAX]));
    let outliers = prop_oneof![Just(Vec::new()), vec((0..len, code()), 0..4), vec((0..len, code()), 0..140)];
    let shape = (0..4, any::<u64>(), prop_oneof![0..12u32, 0..=64u32]);
    (shape, code(), run, divisor, outliers).prop_map(move |((shape, seed, bits), base, run, divisor, outliers)| {
        let (mut level, small) = (0i64, |at| noise(seed, at).unbounded_shr(64 - bits) as i64);
        let offset = |at: usize| match shape {
            0 => small(at / run),
            1 => {
                level = level.wrapping_add(small(at / run));
                level
            }
            2 => small(at / run).wrapping_add((noise(!seed, at / 64) >> 24) as i64),
            _ => small(at % 37),
        };
        let mut codes: Vec<_> =
            (0..len).map(offset).map(|offset| offset.wrapping_mul(divisor).wrapping_add(base)).collect();
        outliers.into_iter().for_each(|(at, code)| codes[at] = code);
        codes
    })
}

/// A set of the rows of a full block: scattered, a stretch, or both.
pub fn mask() -> impl Strategy<Value = Mask> {
    let (stretch, share) = (prop_oneof![Just((0, BLOCK_ROWS)), (0..BLOCK_ROWS, 0..300usize)], [0, 1, 50, 99, 100]);
    (any::<u64>(), stretch, select(share.to_vec())).prop_map(|(seed, (start, len), share)| {
        mask_of(BLOCK_ROWS, |row| (start..start + len).contains(&row) && noise(seed, row) % 100 < share)
    })
}

pub fn mask_of(len: usize, has: impl Fn(usize) -> bool) -> Mask {
    let mut mask = Mask::NONE;
    (0..len).filter(|&row| has(row)).for_each(|row| mask.0[row / 64] |= 1 << (row % 64));
    mask
}

pub fn kept<T: Copy>(values: &[T], mask: &Mask) -> Vec<T> {
    (0..values.len()).filter(|&row| mask.get(row)).map(|row| values[row]).collect()
}

/// A segment of one column. A lasting one is compressed, and may get an index that it did not ask for.
pub fn segment(column: Column, layout: Layout, index: Option<IndexKind>, is_lasting: bool) -> Arc<Segment> {
    let spec = ColumnSpec { indexes: index.into_iter().collect(), ..ColumnSpec::new(COLUMN, "value", layout) };
    let shape = Shape { columns: vec![spec], order: Vec::new() };
    let mut writer = SegmentWriter::new(Vec::new(), 1, &shape, usize::from(is_lasting) << 20).unwrap();
    writer.write_column(0, column).unwrap();
    Segment::open(Arc::new(writer.finish().unwrap()), 1, "test".into()).unwrap()
}

pub fn scan(segment: &Arc<Segment>, predicate: &Predicate, use_indexes: bool) -> ScanPlan {
    ScanPlan::new(LiveRows { segment: segment.clone(), deleted: None }, predicate, use_indexes).unwrap()
}

pub fn passing_rows(plan: &ScanPlan) -> Vec<usize> {
    plan.row_numbers().unwrap().iter().map(|row| row as usize).collect()
}
