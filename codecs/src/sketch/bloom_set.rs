//! The state of a bloom metric: exact hashes while they are few, then a filter.
//!
//! The stored form is a tag byte, the filter's number of blocks as a little-endian `u32`, and then:
//!
//! | Tag | When | Bytes |
//! |---|---|---|
//! | 0 | At most 4 distinct hashes for each block | The hashes as little-endian `u64`, in ascending order |
//! | 1 | More | The filter's bitset |

use super::{BloomFilter, Sketch};
use crate::{Error, Result};

const HASHES: u8 = 0;
const FILTER: u8 = 1;
const HASHES_PER_BLOCK: usize = BloomFilter::BLOCK_BYTES / size_of::<u64>();

/// A set of [hashes](BloomFilter::hash) that is exact until a [`BloomFilter`] of its capacity is smaller.
#[derive(Clone, Debug)]
pub struct BloomSet {
    blocks: u32,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    /// The first `settled` hashes are distinct and in order. The rest are as they came.
    Hashes {
        hashes: Vec<u64>,
        settled: usize,
    },
    Filter(BloomFilter),
}

enum Stored<'a> {
    Hashes(&'a [[u8; 8]]),
    Filter(&'a [u8]),
}

impl BloomSet {
    /// An empty set, with the limits of [`BloomFilter::new`].
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Ok(Self::empty(BloomFilter::blocks_for(capacity, rate)? as u32))
    }

    fn empty(blocks: u32) -> Self {
        Self { blocks, state: State::Hashes { hashes: Vec::new(), settled: 0 } }
    }

    /// Reads what [`Sketch::store`] wrote.
    pub fn from_stored(stored: &[u8]) -> Result<Self> {
        let mut set = Self::empty(parse(stored)?.0);
        set.fold(stored)?;
        Ok(set)
    }

    /// Asks a stored set where it lies. False only if the hash was never added.
    #[inline]
    pub fn probe(stored: &[u8], hash: u64) -> Result<bool> {
        Ok(match parse(stored)?.1 {
            Stored::Hashes(hashes) => hashes.binary_search_by_key(&hash, |&bytes| u64::from_le_bytes(bytes)).is_ok(),
            Stored::Filter(bitset) => BloomFilter::probe(bitset, hash),
        })
    }

    /// The share of the filter's bits that are set: 0 while the set is exact.
    pub fn fill(&mut self) -> f64 {
        self.filter().map_or(0.0, BloomFilter::fill)
    }

    /// The chance of "maybe" for a hash that was never added: 0 while the set is exact.
    pub fn estimated_rate(&mut self) -> f64 {
        self.filter().map_or(0.0, BloomFilter::estimated_rate)
    }

    fn filter(&mut self) -> Option<&BloomFilter> {
        self.settle();
        match &self.state {
            State::Hashes { .. } => None,
            State::Filter(filter) => Some(filter),
        }
    }

    #[inline]
    fn extend(&mut self, more: impl Iterator<Item = u64>) {
        match &mut self.state {
            State::Hashes { hashes, settled } => {
                hashes.extend(more);
                if hashes.len() > 2 * *settled + 64 {
                    self.settle();
                }
            }
            State::Filter(filter) => more.for_each(|hash| filter.insert_hash(hash)),
        }
    }

    /// Drops repeats, and changes to a filter if that is smaller.
    fn settle(&mut self) {
        let State::Hashes { hashes, settled } = &mut self.state else { return };
        hashes.sort_unstable();
        hashes.dedup();
        *settled = hashes.len();
        if hashes.len() > self.blocks as usize * HASHES_PER_BLOCK {
            self.switch_to_filter();
        }
    }

    fn switch_to_filter(&mut self) {
        if let State::Hashes { hashes, .. } = &self.state {
            let mut filter = BloomFilter::zeroed(self.blocks as usize);
            hashes.iter().for_each(|&hash| filter.insert_hash(hash));
            self.state = State::Filter(filter);
        }
    }
}

impl Sketch for BloomSet {
    type Item = u64;

    #[inline]
    fn add(&mut self, hash: u64) {
        self.extend(std::iter::once(hash));
    }

    fn add_all(&mut self, hashes: &[u64]) {
        // In pieces, so that a long run is neither held nor sorted whole.
        hashes.chunks(1024).for_each(|piece| self.extend(piece.iter().copied()));
    }

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        let (blocks, contents) = parse(stored)?;
        if blocks != self.blocks {
            return Err(Error::damaged(format!("a bloom set has {blocks} blocks instead of {}", self.blocks)));
        }
        match contents {
            Stored::Hashes(hashes) => {
                let hashes = hashes.iter().map(|&bytes| u64::from_le_bytes(bytes));
                if !hashes.clone().is_sorted_by(|a, b| a < b) {
                    return Err(Error::damaged("the hashes of a bloom set are out of order"));
                }
                self.extend(hashes);
            }
            Stored::Filter(bitset) => {
                self.switch_to_filter();
                if let State::Filter(filter) = &mut self.state {
                    filter.union_bitset(bitset);
                }
            }
        }
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.push(if self.filter().is_some() { FILTER } else { HASHES });
        out.extend(self.blocks.to_le_bytes());
        match &self.state {
            State::Hashes { hashes, .. } => out.extend(hashes.iter().flat_map(|hash| hash.to_le_bytes())),
            State::Filter(filter) => out.extend_from_slice(filter.as_bytes()),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.state {
            State::Hashes { hashes, .. } => hashes.capacity() * size_of::<u64>(),
            State::Filter(filter) => filter.as_bytes().len(),
        }
    }
}

#[inline]
fn parse(stored: &[u8]) -> Result<(u32, Stored<'_>)> {
    let damaged = || Error::damaged(format!("the header of a bloom set does not fit its {} bytes", stored.len()));
    let (&[tag, blocks @ ..], body) = stored.split_first_chunk::<5>().ok_or_else(damaged)?;
    let blocks = u32::from_le_bytes(blocks);
    if !(1..=BloomFilter::MAX_BLOCKS).contains(&(blocks as usize)) {
        return Err(damaged());
    }
    let filter_bytes = blocks as usize * BloomFilter::BLOCK_BYTES;
    match (tag, body.as_chunks()) {
        (HASHES, (hashes, [])) if body.len() <= filter_bytes => Ok((blocks, Stored::Hashes(hashes))),
        (FILTER, _) if body.len() == filter_bytes => Ok((blocks, Stored::Filter(body))),
        _ => Err(damaged()),
    }
}
