//! Blocks come back as they were, and other bytes are refused without a panic.

use std::collections::BTreeSet;

use furldb_codecs::encoding::{Encoder, decode};
use furldb_codecs::value::{code_to_float, float_to_code};
use furldb_codecs::{BLOCK_ROWS, Mask};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::inputs::{block_length, codes, config, kept, mask};

/// The encodings that the format has.
const TAGS: u8 = 7;

/// The codes of decimals with some digits after the point, among which are other floats.
fn floats(len: usize) -> impl Strategy<Value = Vec<i64>> {
    let odd = prop_oneof![any::<f64>(), select(vec![f64::NAN, f64::INFINITY, f64::MIN, 5e-324, 0.1 + 0.2, 4.5e15])];
    let others = prop_oneof![Just(Vec::new()), vec((0..len, odd), 0..140)];
    (codes(len), 0..20, 0..56u32, others).prop_map(|(digits, exponent, shift, others)| {
        let decimal = |digits: i64| (digits << shift >> shift) as f64 / 10f64.powi(exponent);
        let mut floats: Vec<_> = digits.into_iter().map(decimal).collect();
        others.into_iter().for_each(|(at, other)| floats[at] = other);
        floats.into_iter().map(float_to_code).collect()
    })
}

fn block() -> impl Strategy<Value = Vec<i64>> {
    block_length().prop_flat_map(|len| prop_oneof![2 => codes(len), 1 => floats(len)])
}

fn encoded(encoder: &mut Encoder, codes: &[i64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.encode(codes, &mut bytes).unwrap();
    bytes
}

fn decoded(bytes: &[u8], len: usize, mask: Option<Mask>) -> furldb_codecs::Result<Vec<i64>> {
    let mut out = vec![0x5a5a_5a5a; len];
    let produced = decode(bytes, mask.map(|mask| mask & Mask::first(len)).as_ref(), &mut out)?;
    Ok(out[..produced].to_vec())
}

proptest! {
    #![proptest_config(config(1500))]

    /// An encoder remembers what suited the blocks before, so it is given several.
    #[test]
    fn blocks_round_trip(blocks in vec(block(), 1..4), mask in mask(), floats: bool, compress: bool) {
        let mut encoder = Encoder::new(floats, compress);
        for codes in blocks {
            let bytes = encoded(&mut encoder, &codes);
            prop_assert_eq!(&decoded(&bytes, codes.len(), None)?, &codes);
            prop_assert_eq!(decoded(&bytes, codes.len(), Some(mask))?, kept(&codes, &mask));
            let followed = [bytes, vec![0xff; 80]].concat();
            prop_assert_eq!(decoded(&followed, codes.len(), None)?, codes);
        }
    }

    #[test]
    fn a_block_that_is_cut_short_is_refused(codes in block(), floats: bool, compress: bool, end: Index) {
        let bytes = encoded(&mut Encoder::new(floats, compress), &codes);
        prop_assert!(decoded(&bytes[..end.index(bytes.len())], codes.len(), None).is_err());
    }

    #[test]
    fn changed_bytes_give_an_error_or_as_many_codes(
        codes in block(),
        changes in vec((prop_oneof![0..12usize, any::<usize>()], byte()), 1..4),
        other_len in proptest::option::weighted(0.2, block_length()),
        mask in proptest::option::of(mask()),
        floats: bool,
    ) {
        let mut bytes = encoded(&mut Encoder::new(floats, true), &codes);
        let end = bytes.len();
        changes.into_iter().for_each(|(at, byte)| bytes[at % end] = byte);
        check_length(&bytes, other_len.unwrap_or(codes.len()), mask);
    }

    #[test]
    fn arbitrary_bytes_give_an_error_or_as_many_codes(
        bytes in vec(byte(), 0..200),
        len in block_length(),
        mask in proptest::option::of(mask()),
    ) {
        (0..bytes.len()).for_each(|start| check_length(&bytes[start..], len, mask));
    }

    #[test]
    fn codes_sort_as_floats_do(left: f64, right in proptest::num::f64::ANY) {
        let order = left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()));
        prop_assert_eq!(float_to_code(left).cmp(&float_to_code(right)), order);
        let back = code_to_float(float_to_code(right));
        prop_assert!(back == right || (back.is_nan() && right.is_nan()));
    }
}

/// Mostly tags and small counts, which lead deepest.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![3 => 0..=TAGS, 1 => any::<u8>(), 1 => Just(0xff)]
}

fn check_length(bytes: &[u8], len: usize, mask: Option<Mask>) {
    if let Ok(codes) = decoded(bytes, len, mask) {
        assert_eq!(codes.len(), mask.map_or(len, |mask| kept(&vec![(); len], &mask).len()));
    }
}

#[test]
fn every_length_round_trips_and_every_encoding_is_reached() {
    let (mut runner, mut tags) = (TestRunner::new(config(1)), BTreeSet::new());
    for len in 1..=BLOCK_ROWS {
        let (integers, floats) = (codes(len), floats(len)).new_tree(&mut runner).unwrap().current();
        for (codes, are_floats) in [(integers, false), (floats, true)] {
            let bytes = encoded(&mut Encoder::new(are_floats, len % 2 == 0), &codes);
            assert_eq!(decoded(&bytes, len, None).unwrap(), codes);
            tags.insert(bytes[0]);
        }
    }
    assert_eq!(tags, (0..TAGS).collect());
}
