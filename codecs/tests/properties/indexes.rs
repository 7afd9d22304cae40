//! No kind of index skips a row that passes, and each skips what it is meant to.

use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{BLOCK_ROWS, Column, IndexKind, Layout, Strings};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::inputs::{COLUMN, code, config, noise, passing_rows, scan, segment};

const KINDS: [IndexKind; 6] = [
    IndexKind::MIN_MAX,
    IndexKind::VALUE_SET,
    IndexKind::value_set(4),
    IndexKind::BLOOM,
    IndexKind::bloom(0.5),
    IndexKind::INVERTED,
];

/// Rows whose few values change from one stretch to the next, with some nulls and some rare values.
fn rows() -> impl Strategy<Value = Vec<Option<i64>>> {
    let len = prop_oneof![3 => 1..20_000usize, 1 => Just(8192), 1 => 65_530..67_000usize];
    let spread = (select(vec![1, 3, 90, 5000]), select(vec![700, 5000, 1 << 20]), select(vec![1, 1000, 1 << 57]));
    (len, any::<u64>(), spread, select(vec![0, 1, 60]), vec((any::<Index>(), code()), 0..6)).prop_map(
        |(len, seed, (values, stretch, step), nulls, rare)| {
            let value = |row: usize| (noise(seed, row) % values * 5 + noise(!seed, row / stretch) % 5) as i64;
            let cell = |row| (noise(seed / 3, row) % 100 >= nulls).then(|| value(row).wrapping_mul(step));
            let mut rows: Vec<_> = (0..len).map(cell).collect();
            rare.into_iter().for_each(|(at, code)| rows[at.index(len)] = Some(code));
            rows
        },
    )
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn an_index_never_changes_which_rows_pass(
        rows in rows(),
        kind in select(KINDS.to_vec()),
        tests in vec((vec(any::<Index>(), 1..12), code(), 0..5, any::<bool>()), 5),
    ) {
        let segment = segment(rows.iter().copied().collect(), Layout::Integers, Some(kind), false);
        for (picked, other, form, nulls) in tests {
            let picked: Vec<_> = picked.iter().map(|at| at.get(&rows).unwrap_or(other)).chain([other]).collect();
            let (spans, passes): (_, &dyn Fn(i64) -> bool) = match form {
                0 => (Spans::of(vec![picked[0]]), &|code| code == picked[0]),
                1 => (Spans::of(vec![other]), &|code| code == other),
                2 => (Spans::of(picked.clone()), &|code| picked.contains(&code)),
                3 => (Spans::of(picked.clone()).complement(), &|code| !picked.contains(&code)),
                _ => (Spans::above(&picked[0]), &|code| code > picked[0]),
            };
            let expected: Vec<_> = (0..rows.len()).filter(|&row| rows[row].map_or(nulls, passes)).collect();
            let predicate = Predicate::column(COLUMN, nulls, Values::Codes(spans));
            for use_indexes in [true, false] {
                prop_assert!(passing_rows(&scan(&segment, &predicate, use_indexes)) == expected, "{:?}", predicate);
            }
        }
    }
}

const BLOCKS: usize = 80;
const NEEDLE_ROW: usize = 70 * BLOCK_ROWS + 5;

/// The blocks that are read to find the one row with code 5 among even codes on both sides, with indexes and without.
fn blocks_read(kind: Option<IndexKind>) -> [usize; 2] {
    let codes = (0..BLOCKS * BLOCK_ROWS).map(|row| if row == NEEDLE_ROW { 5 } else { row as i64 % 10 * 2 });
    let strings = Strings::from_iter((0..20u8).map(|code| [code]));
    let column = Column::from(codes.collect::<Vec<_>>()).with_words(Some(strings.into()));
    let segment = segment(column, Layout::Text, kind, true);
    [true, false].map(|use_indexes| {
        let plan =
            scan(&segment, &Predicate::column(COLUMN, false, Values::Text(Spans::of(vec![vec![5]]))), use_indexes);
        assert_eq!(passing_rows(&plan), [NEEDLE_ROW]);
        plan.blocks().len()
    })
}

#[test]
fn each_kind_reads_only_the_zone_with_the_needle() {
    assert_eq!(blocks_read(Some(IndexKind::VALUE_SET)), [4, BLOCKS]);
    assert_eq!(blocks_read(Some(IndexKind::bloom(0.0001))), [8, BLOCKS]);
    assert_eq!(blocks_read(Some(IndexKind::INVERTED)), [1, BLOCKS]);
}

#[test]
fn a_rare_string_is_indexed_unasked() {
    assert_eq!(blocks_read(None), [1, BLOCKS]);
}

#[test]
fn a_value_set_past_its_bound_skips_nothing() {
    assert_eq!(blocks_read(Some(IndexKind::value_set(9))), [BLOCKS, BLOCKS]);
}

#[test]
fn least_and_greatest_skip_blocks_undeclared() {
    let segment = segment((0..9 * BLOCK_ROWS as i64).map(Some).collect(), Layout::Integers, None, false);
    let wanted = Spans::range(3 * BLOCK_ROWS as i64 - 1, 4 * BLOCK_ROWS as i64);
    assert_eq!(scan(&segment, &Predicate::codes(COLUMN, wanted), false).blocks(), [2, 3]);
}
