//! Sorting, merging and the merge policy against the standard library's sort.
#![cfg(test)]

use std::cmp::Ordering;
use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{Column, ColumnId, ColumnSpec, Layout, LiveRows, ScanPlan, Scanner, Segment, SegmentWriter, Shape};
use furldb_merge::policy::{self, Candidate, Limits, Size};
use furldb_merge::{Buffer, Direction, Merge, sorted_rows};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Two numbers, a string that spells a number, and the time.
type Row = [Option<i64>; 4];
const TEXT: usize = 2;
const TIME: usize = 3;

/// Each column has few values or many, close together or as far apart as can be, in runs or not, with nulls or none.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    let column = || {
        let (values, step) = (select(vec![1, 3, 300, u64::MAX]), select(vec![1, -1, 60_000_000, i64::MIN / 2]));
        (any::<u64>(), values, step, select(vec![1, 1, 50, 2000]), select(vec![0, 0, 10, 100]))
    };
    (prop_oneof![0..40usize, 0..4000usize], [column(), column(), column(), column()]).prop_map(|(len, columns)| {
        let cell = |row: usize, at: usize| {
            let (seed, values, step, run, nulls) = columns[at];
            let bits = (seed ^ (row / run) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            (at == TIME || bits % 100 >= nulls).then_some(((bits / 7 % values) as i64).wrapping_mul(step))
        };
        (0..len).map(|row| std::array::from_fn(|at| cell(row, at))).collect()
    })
}

fn shape() -> impl Strategy<Value = Shape> {
    (Just(vec![0, 1, TEXT]).prop_shuffle(), 0..4usize).prop_map(|(order, len)| {
        let column = |at: usize| {
            ColumnSpec::new(
                ColumnId(at as u32),
                at.to_string(),
                if at == TEXT { Layout::Text } else { Layout::Integers },
            )
        };
        Shape { columns: (0..4).map(column).collect(), order: [&order[..len], &[TIME]].concat() }
    })
}

fn written(shape: &Shape, write: impl FnOnce(&mut SegmentWriter<Vec<u8>>)) -> Arc<Segment> {
    let mut writer = SegmentWriter::new(Vec::new(), 1, shape, 0).unwrap();
    write(&mut writer);
    Segment::open(Arc::new(writer.finish().unwrap()), 1, "test".into()).unwrap()
}

fn flushed(shape: &Shape, rows: &[Row]) -> Arc<Segment> {
    let mut buffer = Buffer::new(4);
    for (at, column) in buffer.columns.iter_mut().enumerate() {
        for row in rows {
            let mut intern = |number: i64| column.interner.intern(&(number ^ i64::MIN).to_be_bytes()).into();
            column.values.push(row[at].map(|number| if at == TEXT { intern(number) } else { number }));
        }
    }
    written(shape, |writer| buffer.write_into(&shape.order, writer).unwrap())
}

fn read(segment: &Arc<Segment>) -> Vec<Row> {
    let mut plan = ScanPlan::new(LiveRows { segment: segment.clone(), deleted: None }, &Predicate::TRUE, true).unwrap();
    let slots = [0, 1, 2, 3].map(|id| plan.output(&ColumnId(id).into()).unwrap());
    let words = segment.dictionary(ColumnId(TEXT as u32)).unwrap().map(|words| words.read(0..words.count()).unwrap());
    let number = |ordinal: i64| i64::from_be_bytes(words.as_ref().unwrap().get(ordinal as usize).try_into().unwrap());
    let (mut scanner, mut rows) = (Scanner::default(), Vec::new());
    for block in plan.blocks() {
        for row in 0..scanner.read(&plan, block).unwrap() {
            let lanes = slots.map(|slot| &scanner.lanes()[slot]);
            let mut cells = lanes.map(|lane| lane.valid.is_none_or(|valid| valid.get(row)).then(|| lane.codes()[row]));
            cells[TEXT] = cells[TEXT].map(|ordinal| number(ordinal) ^ i64::MIN);
            rows.push(cells);
        }
    }
    rows
}

/// The segment has just these rows, in the shape's order, and no string that they do not use.
fn check(segment: &Arc<Segment>, shape: &Shape, mut expected: Vec<Row>) {
    let mut found = read(segment);
    assert!(found.is_sorted_by_key(|row| shape.order.iter().map(|&at| row[at]).collect::<Vec<_>>()));
    found.sort_unstable();
    expected.sort_unstable();
    assert!(found == expected);
    let strings: std::collections::HashSet<_> = expected.iter().filter_map(|row| row[TEXT]).collect();
    assert_eq!(segment.stats(ColumnId(TEXT as u32)).map_or(0, |stats| stats.strings().0), strings.len());
}

fn compare(left: Option<i64>, right: Option<i64>, direction: Direction) -> Ordering {
    match (left, right) {
        (Some(left), Some(right)) if direction.descending => right.cmp(&left),
        (Some(left), Some(right)) => left.cmp(&right),
        _ if direction.nulls_last => left.is_none().cmp(&right.is_none()),
        _ => left.is_some().cmp(&right.is_some()),
    }
}

fn candidate() -> impl Strategy<Value = Candidate> {
    (prop_oneof![1..50u64, 1..1000u64], 0..120u64, 0..100i64, 0..100i64).prop_map(|(rows, strings, start, len)| {
        Candidate {
            size: Size { rows, strings, string_bytes: 0 },
            times: (start, start + len),
            middle: start + len / 2,
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rows_sort_stably_in_any_direction(
        rows in rows(),
        keys in vec((0..4usize, any::<bool>(), any::<bool>()), 0..5),
        limit in select(vec![0, 1, 10, 1500, usize::MAX]),
    ) {
        let columns: Vec<Column> = (0..4).map(|at| rows.iter().map(|row| row[at]).collect()).collect();
        let keys = keys.into_iter().map(|(at, descending, nulls_last)| (at, Direction { descending, nulls_last }));
        let (keys, mut expected): (Vec<_>, Vec<_>) = (keys.collect(), (0..rows.len() as u32).collect());
        for &(at, direction) in keys.iter().rev() {
            expected.sort_by(|&left, &right| compare(rows[left as usize][at], rows[right as usize][at], direction));
        }
        expected.truncate(limit);
        let keys: Vec<_> = keys.into_iter().map(|(at, direction)| (&columns[at], direction)).collect();
        prop_assert_eq!(sorted_rows(&keys, rows.len(), limit), expected);
    }

    #[test]
    fn a_buffer_becomes_a_sorted_segment(shape in shape(), mut rows in rows(), arrives_in_time_order: bool) {
        if arrives_in_time_order {
            rows.sort_by_key(|row| row[TIME]);
        }
        check(&flushed(&shape, &rows), &shape, rows);
    }

    #[test]
    fn a_merge_keeps_the_live_rows_in_order(
        shape in shape(),
        parts in vec((rows(), proptest::option::of(1..1500usize)), 1..5),
        earliest in select(vec![i64::MIN, i64::MIN, 1]),
    ) {
        let (mut inputs, mut expected) = (Vec::new(), Vec::new());
        for (rows, stretch) in parts.iter().filter(|(rows, _)| !rows.is_empty()) {
            let (segment, is_deleted) = (flushed(&shape, rows), |row: usize| stretch.is_some_and(|len| row / len % 2 == 1));
            let live = read(&segment).into_iter().enumerate().filter(|&(at, row)| !is_deleted(at) && row[TIME] >= Some(earliest));
            expected.extend(live.map(|(_, row)| row));
            let deleted = stretch.map(|_| Arc::new((0..rows.len() as u32).filter(|&row| is_deleted(row as usize)).collect()));
            inputs.push(LiveRows { segment, deleted });
        }
        let keep = Predicate::codes(ColumnId(TIME as u32), Spans::starting_at(earliest));
        let merge = Merge { inputs: &inputs, keep: &keep, shape: &shape, states: None };
        check(&written(&shape, |writer| assert!(merge.run(writer, || true).unwrap())), &shape, expected);
    }

    #[test]
    fn picks_keep_within_the_limits(segments in vec(candidate(), 0..60), fan_in in 8..20usize, untangle: bool) {
        let limits = Limits { size: Size { rows: 1000, strings: 400, string_bytes: 0 }, fan_in };
        let (background, round) = (policy::next_merge(&segments, &limits), policy::compaction_round(&segments, &limits, untangle));
        prop_assert!(background.iter().all(|pick| pick.inputs.len() > 1));
        for pick in background.iter().chain(&round) {
            let total = |part: fn(Size) -> u64| pick.inputs.iter().map(|&at| part(segments[at].size)).sum::<u64>();
            prop_assert!(pick.inputs.len() <= fan_in && total(|size| size.strings) <= 400);
            prop_assert!(total(|size| size.rows) <= 1000 * pick.outputs as u64);
        }
        let mut taken: Vec<_> = round.into_iter().flat_map(|pick| pick.inputs).collect();
        taken.sort_unstable();
        prop_assert!(taken.into_iter().eq(0..segments.len()));
    }
}
