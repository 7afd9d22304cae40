//! Every set of kernels that this processor runs gives what a naive loop gives.

use furldb_codecs::kernels::{self, Kernels};
use furldb_codecs::{BLOCK_ROWS, Mask};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::inputs::{block_length, code, codes, config, kept, mask, mask_of};

fn block() -> impl Strategy<Value = Vec<i64>> {
    block_length().prop_flat_map(codes)
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn packing_lays_out_low_bits_first(
        values in block(),
        width in (0..=64u32).prop_filter("a width", |&width| kernels::is_width(width)),
        base in code(),
        trailing in prop_oneof![Just(0), 0..80usize],
    ) {
        let offsets: Vec<u64> =
            values.iter().map(|value| value.wrapping_sub(base) as u64 & u64::MAX.unbounded_shr(64 - width)).collect();
        let mut expected = vec![0u8; values.len().next_multiple_of(8) * width as usize / 8];
        for bit in 0..values.len() * width as usize {
            expected[bit / 8] |= ((offsets[bit / width as usize] >> (bit % width as usize)) as u8 & 1) << (bit % 8);
        }
        let mut bytes = vec![7];
        kernels::pack(&values, width, base, &mut bytes);
        prop_assert_eq!(bytes.split_first(), Some((&7, &expected[..])));

        expected.extend(vec![0xff; trailing]);
        let unpacked: Vec<_> = offsets.iter().map(|&offset| base.wrapping_add(offset as i64)).collect();
        for kernels in Kernels::all() {
            let mut out = vec![-1; values.len()];
            kernels.unpack(&expected, width, base, &mut out);
            prop_assert_eq!(&out, &unpacked, "{:?}", kernels);
        }
    }

    #[test]
    fn sums_and_bounds(values in block()) {
        let add = |sum: &mut i64, value: &i64| {
            *sum = sum.wrapping_add(*value);
            Some(*sum)
        };
        let expected: Vec<_> = values.iter().scan(0, add).collect();
        for kernels in Kernels::all() {
            let mut sums = values.clone();
            kernels.prefix_sum(&mut sums);
            prop_assert_eq!(&sums, &expected, "{:?}", kernels);
        }
        prop_assert_eq!(kernels::bounds(&values), (*values.iter().min().unwrap(), *values.iter().max().unwrap()));
    }

    #[test]
    fn comparisons(values in block(), one: Index, other: Index, far in proptest::option::of(code()), flips in mask()) {
        let (one, other, len) = (*one.get(&values), far.unwrap_or(*other.get(&values)), values.len());
        let (low, high) = (one.min(other), one.max(other));
        let changed: Vec<_> = (0..len).map(|row| values[row] ^ (i64::from(flips.get(row)) << (row % 64))).collect();
        for kernels in Kernels::all() {
            prop_assert_eq!(kernels.between(&values, low, high), mask_of(len, |row| (low..=high).contains(&values[row])));
            prop_assert_eq!(kernels.run_ends(&values), mask_of(len, |row| values.get(row) != values.get(row + 1)));
            prop_assert_eq!(kernels.differing(&values, &changed), mask_of(len, |row| flips.get(row)));
            prop_assert_eq!(kernels.greater(&values, &changed), mask_of(len, |row| values[row] > changed[row]));
        }
    }

    #[test]
    fn closing_up_and_spreading(values in block(), mask in mask(), filler in code()) {
        let mask = mask_of(values.len(), |row| mask.get(row));
        let spread: Vec<_> = (0..values.len()).map(|row| if mask.get(row) { values[row] } else { filler }).collect();
        for kernels in Kernels::all() {
            let mut moved = values.clone();
            let len = kernels.compress(&mut moved, &mask);
            prop_assert_eq!(&moved[..len], kept(&values, &mask), "{:?}", kernels);
            kernels.expand(&mut moved, &mask, filler);
            prop_assert_eq!(&moved, &spread, "{:?}", kernels);
        }
    }

    #[test]
    fn masks(mask in mask(), other in mask(), len in 0..=BLOCK_ROWS) {
        let all: Vec<_> = (0..BLOCK_ROWS).collect();
        let (rows, others, mut visited) = (kept(&all, &mask), kept(&all, &other), Vec::new());
        mask.for_each(|row| visited.push(row));
        prop_assert_eq!((mask.count(), mask.end()), (rows.len(), rows.last().map_or(0, |last| last + 1)));
        prop_assert_eq!(visited, rows);
        prop_assert_eq!(mask.among(&other), mask_of(others.len(), |at| mask.get(others[at])));
        prop_assert_eq!(Mask::first(len), mask_of(len, |_| true));
    }
}
