//! The sketches against plain models, the DataSketches library and published files.

use std::path::Path;

use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType};
use furldb_codecs::Error;
use furldb_codecs::sketch::{BloomFilter, BloomKey, BloomSet, Hll, Quantiles, Sketch};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn coupon(value: u64) -> u32 {
    Hll::coupon(&value.to_le_bytes())
}

fn hll_of(precision: u8, count: u64) -> Hll {
    let mut sketch = Hll::new(precision);
    (0..count).for_each(|value| sketch.add(coupon(value)));
    sketch
}

fn stored(sketch: &mut impl Sketch) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch.store(&mut bytes);
    bytes
}

fn imported(precision: u8, image: &[u8]) -> Hll {
    let mut sketch = Hll::new(precision);
    sketch.union_image(image).expect("a valid image");
    sketch
}

fn peer_of(precision: u8, packing: HllType, count: u64) -> HllSketch {
    let mut peer = HllSketch::new(precision, packing).expect("a valid precision");
    (0..count).for_each(|value| peer.update(value));
    peer
}

fn published(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/formats").join(name)).expect(name)
}

#[test]
fn hashes_are_the_published_ones() {
    // From the xxHash reference implementation, and from DataSketches' Java image of the integer 0.
    assert_eq!(BloomFilter::hash(b""), 0xef46_db37_51d8_e999);
    assert_eq!("abc".bloom_hash(), 0x44bc_2cf5_ad77_0999);
    assert_eq!(coupon(0), 0x04c2_d7cb);
    assert_eq!((-7i8).bloom_hash(), [0xf9, 255, 255, 255, 255, 255, 255, 255].bloom_hash());
    assert_eq!(200u8.bloom_hash(), 200i64.bloom_hash());
}

#[test]
fn coupons_of_every_length_match_datasketches() {
    let text: Vec<u8> = (0..70u8).map(|at| at.wrapping_mul(151) ^ 0xa5).collect();
    for length in 1..text.len() {
        let mut peer = HllSketch::new(12, HllType::Hll8).unwrap();
        peer.update(raw_bytes::from_slice(&text[..length]));
        assert_eq!(peer.serialize()[8..], Hll::coupon(&text[..length]).to_le_bytes(), "{length} bytes");
    }
    let mut sketch = Hll::new(14);
    sketch.add_all(&[0, Hll::coupon(b""), 0]);
    assert_eq!(sketch.estimate(), 1.0);
}

#[test]
fn hll_is_within_three_standard_errors_up_to_ten_million() {
    for (precision, most) in [(14, 10_000_000), (4, 10_000), (10, 200_000), (18, 1_000_000)] {
        let bound = 3.0 * 1.04 / f64::from(1 << precision).sqrt();
        let mut sketch = Hll::new(precision);
        assert_eq!(sketch.estimate(), 0.0);
        let mut checked = 0;
        for count in 1..=most {
            sketch.add(coupon(count));
            if count > checked + checked / 16 || count == most {
                let error = sketch.estimate() / count as f64 - 1.0;
                assert!(error.abs() <= bound, "precision {precision}, {count} values: {error}");
                checked = count;
            }
        }
    }
}

#[test]
fn hll_has_no_bias_in_the_middle_of_its_range() {
    for count in [300, 1_000, 2_500, 5_000] {
        let estimates = (0..200).map(|trial| {
            let mut sketch = Hll::new(10);
            (0..count).for_each(|value| sketch.add(coupon(trial << 32 | value)));
            sketch.estimate()
        });
        let bias = estimates.sum::<f64>() / 200.0 / count as f64 - 1.0;
        assert!(bias.abs() < 0.007, "{count} values: {bias}");
    }
}

#[test]
fn hll_keeps_coupons_until_registers_are_smaller() {
    assert_eq!(Hll::new(14).heap_bytes(), 0);
    assert_eq!(stored(&mut hll_of(14, 50)).len(), 201);
    assert_eq!(hll_of(10, 256).estimate().round(), 256.0);
    assert_eq!([256, 257].map(|count| stored(&mut hll_of(10, count))[0]), [10, 0x80 | 10]);
}

#[test]
fn images_travel_to_and_from_datasketches() {
    for precision in [4, 7, 8, 12] {
        for count in [0, 1, 7, 8, 24, 25, 384, 385, 1_000, 30_000] {
            let image = hll_of(precision, count).to_image();
            for packing in [HllType::Hll4, HllType::Hll6, HllType::Hll8] {
                let peer = peer_of(precision, packing, count);
                assert_eq!(imported(precision, &peer.serialize()).to_image(), image, "{precision}, {count}");
                // In between, one side still counts coupons where the other has registers.
                if !(5..1_000).contains(&count) {
                    let read = HllSketch::deserialize(&image).unwrap();
                    assert!((read.estimate() - peer.composite_estimate()).abs() < 1e-6, "{precision}, {count}");
                }
            }
            let returned = HllSketch::deserialize(&image).unwrap().serialize();
            assert_eq!(imported(precision, &returned).to_image(), image);
        }
    }
}

#[test]
fn images_of_other_precisions_are_reduced_or_refused() {
    let image = peer_of(12, HllType::Hll4, 20_000).serialize();
    assert_eq!(Hll::check_image(&image).unwrap(), Some(12));
    assert_eq!(stored(&mut imported(9, &image)), stored(&mut hll_of(9, 20_000)));
    assert!(Hll::new(14).union_image(&image).unwrap_err().to_string().ends_with("ask for precision 12"));
    let few = peer_of(12, HllType::Hll4, 100).serialize();
    assert_eq!(Hll::check_image(&few).unwrap(), None);
    assert_eq!(stored(&mut imported(14, &few)), stored(&mut hll_of(14, 100)));
}

#[test]
fn damaged_images_are_refused() {
    for packing in [HllType::Hll4, HllType::Hll6, HllType::Hll8] {
        for count in [3, 20, 5_000] {
            let image = peer_of(8, packing, count).serialize();
            for at in 0..image.len() {
                assert!(matches!(Hll::check_image(&image[..at]), Err(Error::Invalid(_))));
                for bit in 0..8 {
                    let mut bad = image.clone();
                    bad[at] ^= 1 << bit;
                    let refused = Hll::new(8).union_image(&bad).is_err();
                    let in_registers = count == 5_000 && (40..image.len() - 1).contains(&at);
                    assert!(refused || !(at < 3 || in_registers), "{packing:?}, {count}, byte {at}");
                }
            }
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn hll_agrees_with_the_java_and_cpp_images() {
    for count in [0, 1, 10, 100, 1_000, 10_000, 100_000, 1_000_000] {
        let mut ours = hll_of(12, count);
        for (bits, language) in [4, 6, 8].into_iter().flat_map(|bits| [(bits, "java"), (bits, "cpp")]) {
            let name = format!("hll/hll{bits}_n{count}_{language}.sk");
            let image = published(&name);
            assert_eq!(imported(12, &image).to_image(), ours.to_image(), "{name}");
            let theirs = HllSketch::deserialize(&image).unwrap().composite_estimate();
            assert!((imported(12, &image).estimate() - theirs).abs() <= 0.005 * theirs, "{name}");
            if bits == 8 && count >= 1_000 {
                assert_eq!(ours.to_image()[16..], image[16..], "{name}");
            }
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn bloom_rebuilds_the_parquet_filter() {
    let mut filter = BloomFilter::with_blocks(32).unwrap();
    ["hello", "parquet", "bloom", "filter"].iter().for_each(|word| filter.insert(word));
    assert_eq!(filter.as_bytes(), &published("parquet/bloom_filter.xxhash.bin")[16..]);
}

#[test]
fn bloom_keeps_its_rate_and_every_key() {
    for (capacity, rate) in [(1_000, 0.01), (8_192, 0.01), (50_000, 0.001), (20_000, 0.1), (20_000, 0.5)] {
        let mut filter = BloomFilter::new(capacity, rate).unwrap();
        (0..capacity).for_each(|key| filter.insert(&key));
        assert!((0..capacity).all(|key| filter.might_contain(&key)));
        let measured = (1..=300_000).filter(|key| filter.might_contain(&-key)).count() as f64 / 300_000.0;
        assert!((0.6..1.2).contains(&(measured / rate)), "{capacity} at {rate}: {measured}");
        assert!((0.85..1.15).contains(&(measured / filter.estimated_rate())));
        assert!(rate != 0.01 || filter.as_bytes().len() as u64 * 8 <= 11 * capacity + 255);
    }
}

#[test]
fn bloom_unions_round_trips_and_refuses_bad_sizes() {
    let [mut left, mut right] = [(); 2].map(|()| BloomFilter::with_blocks(3).unwrap());
    left.insert("left");
    assert_eq!(left.fill(), 8.0 / 768.0);
    right.insert(b"right");
    left.union(&BloomFilter::from_bytes(&right.to_bytes()).unwrap()).unwrap();
    assert_eq!(["left", "right", "other"].map(|key| left.might_contain(key)), [true, true, false]);
    assert!(left.union(&BloomFilter::new(0, 1e-9).unwrap()).is_err());
    for (capacity, rate) in [(1, 0.0), (1, 1.0), (1, f64::NAN), (u64::MAX, 0.01)] {
        assert!(matches!(BloomFilter::new(capacity, rate), Err(Error::Invalid(_))));
    }
    for length in [0, 31, 33] {
        assert!(BloomFilter::from_bytes(&vec![0; length]).is_err());
        assert!(BloomFilter::probe(&vec![0; length], 1));
    }
}

#[test]
fn bloom_set_is_exact_until_its_filter_is_smaller() {
    let mut filter = BloomFilter::new(1_000, 0.01).unwrap();
    let mut set = BloomSet::new(1_000, 0.01).unwrap();
    for key in 1..=300usize {
        set.add(key.bloom_hash());
        filter.insert(&key);
        let (bytes, exact) = (stored(&mut set), key * 8 <= filter.as_bytes().len());
        assert_eq!(bytes.len(), 5 + filter.as_bytes().len().min(key * 8));
        assert!((1..=key).all(|key| BloomSet::probe(&bytes, key.bloom_hash()).unwrap()));
        assert!(!BloomSet::probe(&bytes, "absent".bloom_hash()).unwrap());
        assert_eq!(BloomSet::from_stored(&bytes).unwrap().fill(), if exact { 0.0 } else { filter.fill() });
    }
    assert_eq!(set.estimated_rate(), filter.estimated_rate());
}

#[test]
fn every_magnitude_is_within_one_percent() {
    let strides = (0..f64::MAX.to_bits()).step_by(0x1_2345_6789_abcd);
    let subnormals = (0..20_000).chain((14..53).flat_map(|bit| [(1 << bit) - 1, 1 << bit]));
    for value in strides.chain(subnormals).map(f64::from_bits).chain([f64::MAX, f64::MIN, 1.0, -1.02]) {
        let mut sketch = Quantiles::new();
        sketch.add(value);
        let found = sketch.quantile(0.5).unwrap();
        assert!(found == value || (found / value - 1.0).abs() <= 0.01, "{value:e} gave {found:e}");
    }
}

#[test]
fn special_values_sort_as_sql_does() {
    let mut sketch = Quantiles::new();
    assert_eq!((sketch.quantile(0.5), sketch.heap_bytes()), (None, 0));
    sketch.add_all(&[-f64::NAN, f64::INFINITY, -0.0, 0.0, f64::NEG_INFINITY]);
    let found = [0.0, 0.25, 0.5, 0.75, 1.0].map(|q| sketch.quantile(q).unwrap().to_string());
    assert_eq!(found, ["-inf", "0", "0", "inf", "NaN"]);
    assert_eq!([-0.1, 1.1, f64::NAN].map(|q| sketch.quantile(q)), [None; 3]);
}

#[test]
fn other_parameters_are_damage() {
    let results = [
        Hll::new(14).fold(&stored(&mut hll_of(12, 5))),
        Hll::new(14).fold(&[14, 2, 0, 0, 4, 1, 0, 0, 4]),
        Hll::new(4).fold(&[0x84; 17]),
        Hll::from_stored(&[30]).map(drop),
        BloomSet::new(10, 0.01).unwrap().fold(&stored(&mut BloomSet::new(1_000, 0.01).unwrap())),
        BloomSet::from_stored(&[1, 0, 0, 0, 2]).map(drop),
        Quantiles::new().fold(&[1, 0xff, 0xff, 0x7f, 1]),
        Quantiles::new().fold(&[1, 5]),
    ];
    for result in results {
        assert!(matches!(result, Err(Error::Damaged(_))), "{result:?}");
    }
}

/// Checks that the bytes ignore order and splitting, and that a damaged copy is refused or leaves a sound sketch.
fn check_folding<S: Sketch>(empty: &S, items: &[S::Item], piece: usize, (at, flip): (usize, u8)) {
    let (mut whole, mut folded) = (empty.clone(), empty.clone());
    items.iter().for_each(|&item| whole.add(item));
    for piece in items.rchunks(piece) {
        let mut part = empty.clone();
        part.add_all(piece);
        folded.fold(&stored(&mut part)).expect("stored bytes");
    }
    let mut bytes = stored(&mut whole);
    assert_eq!(bytes, stored(&mut folded));

    let at = at % bytes.len();
    bytes[at] ^= flip;
    for bad in [&bytes[..], &bytes[..at]] {
        assert!(matches!(folded.fold(bad), Ok(()) | Err(Error::Damaged(_))));
        empty.clone().fold(&stored(&mut folded)).expect("stored bytes");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn sketches_fold_alike_however_split(
        values in prop::collection::vec(0..400u64, 0..600),
        precision in 4..12u8,
        piece in 1..300usize,
        damage: (usize, u8),
    ) {
        let coupons: Vec<_> = values.iter().map(|&value| coupon(value)).collect();
        check_folding(&Hll::new(precision), &coupons, piece, damage);
        let hashes: Vec<_> = values.iter().map(BloomKey::bloom_hash).collect();
        check_folding(&BloomSet::new(1 << precision, 0.01).unwrap(), &hashes, piece, damage);
        let floats: Vec<_> = hashes.into_iter().map(f64::from_bits).collect();
        check_folding(&Quantiles::new(), &floats, piece, damage);
    }

    #[test]
    fn quantiles_follow_the_sorted_values(mut values in prop::collection::vec(-1e4..1e4, 1..300), q in 0.0..=1.0) {
        let mut sketch = Quantiles::new();
        sketch.add_all(&values);
        values.sort_by(f64::total_cmp);
        let exact = values[(1..).position(|rank| f64::from(rank) >= q * values.len() as f64).unwrap()];
        prop_assert!((sketch.quantile(q).unwrap() - exact).abs() <= 0.01 * exact.abs());
    }
}
