//! Any bytes are read as each kind of stored sketch, and as a DataSketches image. What is taken must survive a round trip.
#![no_main]

use furldb::sketch::{BloomFilter, BloomSet, Hll, Quantiles, Sketch};
use furldb_fuzz::seed;

const PRECISION: u8 = 8;

fn empty_bloom() -> BloomSet {
    BloomSet::new(50, 0.05).unwrap()
}

fn stored(sketch: &mut impl Sketch) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch.store(&mut bytes);
    bytes
}

fn samples() -> impl Iterator<Item = Vec<u8>> {
    [0u32, 3, 20, 2_000].into_iter().flat_map(|count| {
        let (mut hll, mut bloom, mut quantiles) = (Hll::new(PRECISION), empty_bloom(), Quantiles::new());
        for value in 0..count {
            hll.add(Hll::coupon(&value.to_le_bytes()));
            bloom.add(BloomFilter::hash(&value.to_le_bytes()));
            quantiles.add(f64::from(value) - 2.0);
        }
        [stored(&mut hll), hll.to_image(), stored(&mut bloom), stored(&mut quantiles)]
    })
}

fn assert_round_trip<S: Sketch>(sketch: &mut S, mut empty: S) {
    let bytes = stored(sketch);
    empty.fold(&bytes).unwrap();
    assert_eq!(stored(&mut empty), bytes);
}

/// The sketch after `input` is folded into it twice, if that is taken.
fn folded<S: Sketch>(empty: S, input: &[u8]) -> Option<S> {
    let mut sketch = empty.clone();
    sketch.fold(input).and_then(|()| sketch.fold(input)).ok()?;
    assert_round_trip(&mut sketch, empty);
    Some(sketch)
}

libfuzzer_sys::fuzz_target!(init: seed("sketch", samples()), |input: &[u8]| {
    let mut union = Hll::new(PRECISION);
    let union = union.union_image(input).map(|()| union).ok();
    assert!(union.is_none() || Hll::check_image(input).is_ok());
    for mut hll in [folded(Hll::new(PRECISION), input), Hll::from_stored(input).ok(), union].into_iter().flatten() {
        assert!(hll.estimate() >= 0.0);
        Hll::check_image(&hll.to_image()).unwrap();
        let empty = Hll::new(hll.precision());
        assert_round_trip(&mut hll, empty);
    }
    for mut bloom in [folded(empty_bloom(), input), BloomSet::from_stored(input).ok()].into_iter().flatten() {
        assert!((0.0..=1.0).contains(&bloom.fill()));
    }
    let _ = (BloomSet::probe(input, 1), BloomFilter::from_bytes(input).map(|filter| filter.might_contain_hash(1)));
    if let Some(mut quantiles) = folded(Quantiles::new(), input) {
        let _ = [0.0, 0.5, 1.0].map(|rank| quantiles.quantile(rank));
    }
});
