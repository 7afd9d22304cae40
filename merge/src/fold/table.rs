//! Numbers packed keys in the order that they first come.
//!
//! Whether a key is new cannot be predicted, and a general hash table branches on it. This one does the same stores
//! either way, and stays so empty that a key seldom finds another in its place.

use std::hash::{BuildHasher, RandomState};

use furldb_codecs::{BLOCK_ROWS, vectorized};

use crate::key::WordBlock;

/// A table has four slots or more for each of this many keys, and two for each of the rest: past the cache, a miss there
/// costs more than a key in the way does.
const CACHED_KEYS: usize = 64 << 10;
/// 2^64 over the golden ratio. The top bits of a product with it depend on all bits of the other factor.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash whose top bits tell of `word` and of all that `hash` does.
#[inline(always)]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(SPREAD);
    (product ^ product >> 32).wrapping_mul(SPREAD)
}

/// The keys of groups, with an open-addressed table of their numbers.
pub(super) struct KeyTable {
    /// For each word of a key, that of each group.
    pub words: Vec<Vec<u64>>,
    /// One more than the number of a group, or 0. Its length is 0 or a power of two.
    slots: Vec<u32>,
    /// The groups that the first slots are made for.
    expected: usize,
    /// Random, so that no input can be made to collide.
    seed: u64,
}

impl KeyTable {
    pub fn new(width: usize, expected: usize) -> Self {
        Self { words: vec![Vec::new(); width], slots: Vec::new(), expected, seed: RandomState::new().hash_one(0) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words[0].len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.len() * self.words.len() * size_of::<u64>() + size_of_val(&self.slots[..])
    }

    pub fn clear(&mut self) {
        self.words.iter_mut().for_each(Vec::clear);
        self.slots = Vec::new();
    }

    /// Sets `places` to the slot where the search for each of as many keys starts.
    #[inline]
    fn place<T: Copy>(&self, word: impl Fn(usize) -> T, codes: impl Fn(T, usize) -> u64, places: &mut [u64]) {
        places.fill(self.seed);
        for at in 0..self.words.len() {
            let word = word(at);
            vectorized!(for (row, place) in places.iter_mut().enumerate() {
                *place = mix(*place, codes(word, row));
            });
        }
        let shift = u64::BITS - self.slots.len().ilog2();
        vectorized!(places.iter_mut().for_each(|place| *place >>= shift));
    }

    fn make_room_for(&mut self, more: usize) {
        let groups = self.len() + more;
        let slots_for = |groups: usize| 2 * (groups + groups.min(CACHED_KEYS));
        if slots_for(groups) <= self.slots.len() {
            return;
        }
        self.slots = vec![0; slots_for(groups.max(self.expected)).next_power_of_two()];
        let (mask, mut places) = (self.slots.len() - 1, [0; BLOCK_ROWS]);
        for start in (0..self.len()).step_by(BLOCK_ROWS) {
            let places = &mut places[..BLOCK_ROWS.min(self.len() - start)];
            let rows = places.len();
            self.place(|at| &self.words[at][start..][..rows], |words, row| words[row], places);
            for (number, &place) in (start as u32 + 1..).zip(&*places) {
                let mut place = place as usize;
                while self.slots[place] != 0 {
                    place = (place + 1) & mask;
                }
                self.slots[place] = number;
            }
        }
    }

    /// Sets the group of each of the first rows of `keys`, and adds the keys that are new.
    pub fn find(&mut self, keys: &[WordBlock], groups: &mut [u32]) {
        let (rows, mut count, mut places) = (groups.len(), self.len(), [0; BLOCK_ROWS]);
        self.make_room_for(rows);
        self.place(|at| &keys[at][..rows], |words, row| words[row] as u64, &mut places[..rows]);
        self.words.iter_mut().for_each(|words| words.resize(count + rows, 0));
        let (mask, slots) = (self.slots.len() - 1, &mut self.slots[..]);
        // Each key is first stored as the next group, which a free slot stands for. So one test ends every search.
        macro_rules! search {
            (|$row:ident, $group:ident| $store:expr, $is_same:expr) => {
                for ($row, (group, &place)) in groups.iter_mut().zip(&places).enumerate() {
                    let (mut place, $group) = (place as usize & mask, count);
                    $store;
                    let found = loop {
                        let $group = count.min(slots[place].wrapping_sub(1) as usize);
                        if $is_same {
                            break $group;
                        }
                        place = (place + 1) & mask;
                    };
                    (slots[place], *group) = (found as u32 + 1, found as u32);
                    count += usize::from(found == count);
                }
            };
        }
        if let ([words], [keys]) = (&mut self.words[..], keys) {
            let words = &mut words[..];
            search!(|row, group| words[group] = keys[row] as u64, words[group] == keys[row] as u64);
        } else {
            search!(
                |row, group| self.words.iter_mut().zip(keys).for_each(|(words, keys)| words[group] = keys[row] as u64),
                self.words.iter().zip(keys).fold(true, |all, (words, keys)| all & (words[group] == keys[row] as u64))
            );
        }
        self.words.iter_mut().for_each(|words| words.truncate(count));
    }

    /// As [`Self::find`], where each key differs from the one before and only the first can be known, as the last group.
    pub fn follow(&mut self, keys: &[WordBlock], groups: &mut [u32]) {
        if self.words.iter().zip(keys).all(|(words, keys)| words.last() == Some(&(keys[0] as u64))) {
            self.words.iter_mut().for_each(|words| _ = words.pop());
        }
        self.append(keys, groups);
    }

    /// Makes a group of each of the first rows of `keys`. Afterwards it can [`find`](Self::find) no more.
    pub fn append(&mut self, keys: &[WordBlock], groups: &mut [u32]) {
        let first = self.len() as u32;
        vectorized!(for (row, group) in groups.iter_mut().enumerate() {
            *group = first + row as u32;
        });
        for (words, keys) in self.words.iter_mut().zip(keys) {
            words.extend(keys[..groups.len()].iter().map(|&key| key as u64));
        }
    }
}
