//! A bloom filter of each zone, sized from its true number of distinct values.
//!
//! The bytes are a bare [`BloomFilter`] bitset of the codes, each hashed as eight little-endian bytes. Hashing codes
//! and not values means that no string is read to build it, and that a literal has been cast before it is hashed.

use super::{Answer, Format, IndexKind, Probe};
use crate::filter::Spans;
use crate::sketch::BloomFilter;
use crate::{Column, Result};

pub(super) const FORMAT: Format = Format {
    tag: 2,
    name: "bloom_filter",
    zone_blocks: 8,
    parameter: Some(("the false-positive rate is from 0.000001 to 0.5", |rate| (1e-6..=0.5).contains(&rate))),
    build,
    probe,
};

/// With more values than this, nearly every zone says "maybe" to one of them.
const MOST_PROBES: usize = 256;

impl IndexKind {
    /// A bloom filter that wrongly says "maybe" 1% of the time.
    pub const BLOOM: Self = Self::bloom(0.01);

    /// A bloom filter of every 8,192 rows with this false-positive rate. It serves `=` and `IN`.
    pub const fn bloom(rate: f64) -> Self {
        Self { tag: FORMAT.tag, parameter: rate }
    }
}

fn hash(code: i64) -> u64 {
    BloomFilter::hash(&code.to_le_bytes())
}

fn build(zone: &Column, rate: f64, out: &mut Vec<u8>) -> Result<()> {
    let codes = super::distinct_codes(zone);
    let mut filter = BloomFilter::new(codes.len().max(1) as u64, rate)?;
    codes.into_iter().for_each(|code| filter.insert_hash(hash(code)));
    out.extend(filter.to_bytes());
    Ok(())
}

fn probe(wanted: &Spans<i64>) -> Option<Probe<'_>> {
    let hashes: Vec<u64> = wanted.points(MOST_PROBES)?.into_iter().map(hash).collect();
    Some(Box::new(move |bitset, _| {
        Ok(if hashes.iter().any(|&hash| BloomFilter::probe(bitset, hash)) { Answer::Maybe } else { Answer::No })
    }))
}
