//! The split-block bloom filter of Apache Parquet.
//!
//! The bytes are blocks of eight little-endian `u32` words, with no header. A key is hashed by XXH64 with seed 0. The
//! hash's high half, scaled to the number of blocks, chooses a block. Its low half times each word's salt gives, in
//! the product's top five bits, the bit to set in that word.

use std::fmt;
use std::ops::RangeInclusive;

use twox_hash::XxHash64;

use super::BloomKey;
use crate::{Error, Result};

const SALTS: [u32; 8] =
    [0x47b6_137b, 0x4497_4d91, 0x8824_ad5b, 0xa2b7_289d, 0x7054_95c7, 0x2df1_424b, 0x9efc_4947, 0x5c6b_fb31];

/// A set that answers "no" or "maybe", in about 11 bits a key for one wrong "maybe" in a hundred.
///
/// ```
/// use furldb_codecs::sketch::BloomFilter;
///
/// let mut seen = BloomFilter::new(1_000, 0.01)?;
/// seen.insert("10.0.0.7");
/// assert!(seen.might_contain("10.0.0.7"));
/// assert!(!seen.might_contain(&42));
/// # Ok::<(), furldb_codecs::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct BloomFilter {
    blocks: Vec<[u8; Self::BLOCK_BYTES]>,
}

impl BloomFilter {
    /// The size of a block.
    pub const BLOCK_BYTES: usize = 32;
    /// The most blocks in a filter: 1 GiB, or about 800 million keys at 1%.
    pub const MAX_BLOCKS: usize = 1 << 25;
    /// The false-positive rates that a filter can be sized for.
    pub const RATES: RangeInclusive<f64> = 1e-9..=0.5;

    /// An empty filter whose false-positive rate stays under `rate` up to `capacity` distinct keys.
    ///
    /// Fails for a rate outside [`Self::RATES`], or if it would take more than [`Self::MAX_BLOCKS`].
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::blocks_for(capacity, rate).map(Self::zeroed)
    }

    /// An empty filter of 1 to [`Self::MAX_BLOCKS`] blocks.
    pub fn with_blocks(blocks: usize) -> Result<Self> {
        if !(1..=Self::MAX_BLOCKS).contains(&blocks) {
            return Err(Error::Invalid(format!("a bloom filter has 1 to {} blocks, not {blocks}", Self::MAX_BLOCKS)));
        }
        Ok(Self::zeroed(blocks))
    }

    pub(super) fn zeroed(blocks: usize) -> Self {
        Self { blocks: vec![[0; Self::BLOCK_BYTES]; blocks] }
    }

    /// The number of blocks that [`Self::new`] chooses. It is the same on every platform.
    pub fn blocks_for(capacity: u64, rate: f64) -> Result<usize> {
        if !Self::RATES.contains(&rate) {
            return Err(Error::Invalid(format!("a bloom filter's rate must be from 1e-9 to 0.5, not {rate}")));
        }
        // Aiming a tenth lower leaves room for the luck of one filter's keys.
        let (mut load, mut step) = (0.0, 64.0);
        for _ in 0..16 {
            if expected_rate(load + step) <= 0.9 * rate {
                load += step;
            }
            step /= 2.0;
        }
        let blocks = (capacity as f64 / load).ceil().max(1.0);
        if blocks > Self::MAX_BLOCKS as f64 {
            return Err(Error::Invalid(format!(
                "a bloom filter for {capacity} keys at rate {rate} would take over 1 GiB; \
                 lower the capacity or raise the rate"
            )));
        }
        Ok(blocks as usize)
    }

    /// Reads a bare bitset, as [`Self::as_bytes`] gives and as a Parquet file holds after its filter's header.
    pub fn from_bytes(bitset: &[u8]) -> Result<Self> {
        match bitset.as_chunks() {
            (blocks, []) if (1..=Self::MAX_BLOCKS).contains(&blocks.len()) => Ok(Self { blocks: blocks.to_vec() }),
            _ => Err(Error::damaged(format!(
                "a bloom filter is a multiple of 32 bytes, from 32 bytes to 1 GiB, but this has {}",
                bitset.len()
            ))),
        }
    }

    /// The bare bitset.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.blocks.as_flattened()
    }

    /// A copy of the bare bitset.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    /// The hash of a value in canonical form.
    #[inline]
    pub fn hash(canonical: &[u8]) -> u64 {
        XxHash64::oneshot(0, canonical)
    }

    /// Adds a key.
    #[inline]
    pub fn insert<K: BloomKey + ?Sized>(&mut self, key: &K) {
        self.insert_hash(key.bloom_hash());
    }

    /// Adds a key by its [hash](Self::hash).
    #[inline]
    pub fn insert_hash(&mut self, hash: u64) {
        let at = block_of(hash, self.blocks.len());
        for (word, salt) in self.blocks[at].as_chunks_mut().0.iter_mut().zip(SALTS) {
            *word = (u32::from_le_bytes(*word) | bit_of(hash, salt)).to_le_bytes();
        }
    }

    /// False only if the key was never added.
    #[inline]
    pub fn might_contain<K: BloomKey + ?Sized>(&self, key: &K) -> bool {
        self.might_contain_hash(key.bloom_hash())
    }

    /// False only if no key with this [hash](Self::hash) was added.
    #[inline]
    pub fn might_contain_hash(&self, hash: u64) -> bool {
        Self::probe(self.as_bytes(), hash)
    }

    /// [`Self::might_contain_hash`] on a bare bitset where it lies. A length that no filter has gives "maybe".
    #[inline]
    pub fn probe(bitset: &[u8], hash: u64) -> bool {
        let (blocks, []) = bitset.as_chunks::<{ Self::BLOCK_BYTES }>() else { return true };
        blocks.get(block_of(hash, blocks.len())).is_none_or(|block| {
            let words = block.as_chunks().0.iter().zip(SALTS);
            words.fold(0, |missing, (&word, salt)| missing | bit_of(hash, salt) & !u32::from_le_bytes(word)) == 0
        })
    }

    /// Adds every key of a filter of the same size.
    pub fn union(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.as_bytes().len(), other.as_bytes().len());
        if ours != theirs {
            return Err(Error::Invalid(format!(
                "bloom filters of {ours} and {theirs} bytes have no union; make both with the same capacity and rate"
            )));
        }
        self.union_bitset(other.as_bytes());
        Ok(())
    }

    pub(super) fn union_bitset(&mut self, bitset: &[u8]) {
        self.blocks.as_flattened_mut().iter_mut().zip(bitset).for_each(|(ours, theirs)| *ours |= theirs);
    }

    /// The share of the bits that are set, from 0 to 1.
    pub fn fill(&self) -> f64 {
        self.blocks.iter().flat_map(word_fills).sum::<f64>() / (self.blocks.len() * SALTS.len()) as f64
    }

    /// The chance of "maybe" for a key that was never added, given the bits that are set now.
    pub fn estimated_rate(&self) -> f64 {
        self.blocks.iter().map(|block| word_fills(block).product::<f64>()).sum::<f64>() / self.blocks.len() as f64
    }
}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BloomFilter").field("blocks", &self.blocks.len()).finish_non_exhaustive()
    }
}

#[inline]
fn block_of(hash: u64, blocks: usize) -> usize {
    ((hash >> 32).wrapping_mul(blocks as u64) >> 32) as usize
}

#[inline]
fn bit_of(hash: u64, salt: u32) -> u32 {
    1 << ((hash as u32).wrapping_mul(salt) >> 27)
}

fn word_fills(block: &[u8; BloomFilter::BLOCK_BYTES]) -> impl Iterator<Item = f64> {
    block.as_chunks().0.iter().map(|&word| f64::from(u32::from_le_bytes(word).count_ones()) / 32.0)
}

/// The false-positive rate when the keys in a block follow a Poisson distribution of mean `load`.
/// It uses only arithmetic that IEEE 754 fixes, because the size it leads to is stored.
fn expected_rate(load: f64) -> f64 {
    let (mut weight, mut weights, mut hits, mut clear) = (1.0, 1.0, 0.0, 1.0);
    for keys in 1..2 * load as u32 + 24 {
        weight *= load / f64::from(keys);
        clear *= 31.0 / 32.0;
        let two_words = (1.0 - clear) * (1.0 - clear);
        hits += weight * ((two_words * two_words) * (two_words * two_words));
        weights += weight;
    }
    hits / weights
}
