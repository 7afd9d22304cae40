//! Gives arriving strings small ids, and later their ordinals.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::{Column, Strings};

/// After this many strings, a column that has hardly repeated one is taken to be nearly unique.
const TRIAL: usize = 32_768;

/// With more strings than this, searches miss the processor's nearest caches.
const CACHED_STRINGS: usize = 4096;
const AT_ONCE: usize = 64;

/// Collects the strings of one column.
///
/// Equal strings usually share an id, but only their ordinals are sure to be equal: hashing gains nothing on a nearly
/// unique column, so there it stops, and the sort finds the few repeats.
#[derive(Default)]
pub struct Interner {
    strings: Strings,
    /// Ids, each with half of its hash so that growing reads no string.
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
    repeats: usize,
}

/// The table takes its bucket from the low bits and its tag from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Equality that, for the short strings that most are, compares both ends and calls nothing.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk()) & (left.last_chunk::<N>() == right.last_chunk())
    }
    match left.len() {
        len if len != right.len() => false,
        4..8 => ends::<4>(left, right),
        8..16 => ends::<8>(left, right),
        16..=32 => ends::<16>(left, right),
        _ => left == right,
    }
}

impl Interner {
    /// An id for `string`.
    #[inline(always)]
    pub fn intern(&mut self, string: &[u8]) -> u32 {
        if self.is_hashing() { self.intern_hashed(string, self.hash(string)) } else { self.add(string) }
    }

    /// Whether [`Self::intern_all`] is faster than one string after another.
    pub fn is_out_of_cache(&self) -> bool {
        self.table.len() > CACHED_STRINGS && self.is_hashing()
    }

    /// Calls `found` with the place and an id of each of `strings`.
    ///
    /// A search waits for memory three times in a row: for its entry, its string's place and its string. So each of
    /// these steps is taken for many strings at once, and their waits overlap.
    pub fn intern_all(&mut self, strings: &[&[u8]], mut found: impl FnMut(usize, u32)) {
        for (start, strings) in (0..).step_by(AT_ONCE).zip(strings.chunks(AT_ONCE)) {
            let (mut hashes, mut likely) = ([0; AT_ONCE], [u32::MAX; AT_ONCE]);
            hashes.iter_mut().zip(strings).for_each(|(hash, string)| *hash = self.hash(string));
            for (id, &hash) in likely.iter_mut().zip(&hashes[..strings.len()]) {
                *id = self.table.find(spread(hash), |entry| entry.1 == hash).map_or(u32::MAX, |entry| entry.0);
            }
            let known = likely.iter().filter(|&&id| id != u32::MAX).map(|&id| self.strings.get(id as usize));
            std::hint::black_box(
                known.fold(0, |all, known| all ^ known.first().unwrap_or(&0) ^ known.last().unwrap_or(&0)),
            );
            for (at, &string) in strings.iter().enumerate() {
                let is_known = likely[at] != u32::MAX && is_same(self.strings.get(likely[at] as usize), string);
                self.repeats += usize::from(is_known);
                found(start + at, if is_known { likely[at] } else { self.intern_hashed(string, hashes[at]) });
            }
        }
    }

    /// Hashing resumes for a while every so often, in case the column has changed its ways.
    #[inline(always)]
    fn is_hashing(&self) -> bool {
        self.strings.len() % (8 * TRIAL) < TRIAL || self.repeats > self.strings.len() / 64
    }

    #[inline(always)]
    fn hash(&self, string: &[u8]) -> u32 {
        self.hasher.hash_one(string) as u32
    }

    #[inline(always)]
    fn intern_hashed(&mut self, string: &[u8], hash: u32) -> u32 {
        let same = |&(id, other): &(u32, u32)| other == hash && is_same(self.strings.get(id as usize), string);
        match self.table.entry(spread(hash), same, |&(_, hash)| spread(hash)) {
            Entry::Occupied(entry) => {
                self.repeats += 1;
                return entry.get().0;
            }
            Entry::Vacant(entry) => entry.insert((self.strings.len() as u32, hash)),
        };
        self.add(string)
    }

    #[inline(always)]
    fn add(&mut self, string: &[u8]) -> u32 {
        self.strings.push(string);
        self.strings.len() as u32 - 1
    }

    /// Says that `rows` are about to come. A new table then starts at a size that spares it most of its growing.
    pub fn expect(&mut self, rows: usize) {
        if self.table.capacity() == 0 {
            self.table = HashTable::with_capacity(rows / 2);
        }
    }

    /// As [`Strings::make_room_for`].
    pub fn make_room_for(&mut self, bytes: usize) {
        self.strings.make_room_for(bytes);
    }

    /// The strings, by id.
    pub fn strings(&self) -> &Strings {
        &self.strings
    }

    /// The memory in use, with what [`Self::sorted`] will need.
    pub fn heap_bytes(&self) -> usize {
        self.strings.heap_bytes() + self.table.allocation_size() + self.strings.len() * 24
    }

    /// Forgets every string and keeps the memory.
    pub fn clear(&mut self) {
        self.strings.clear();
        self.table.clear();
        self.repeats = 0;
    }

    /// A column of its ids as one of ordinals, with the sorted strings that they stand for.
    pub fn resolve(&self, mut ids: Column) -> Column {
        let (distinct, ordinals) = self.sorted();
        ids.remap(&ordinals);
        ids.with_words(Some(Strings::from_iter(distinct.iter().map(|&id| self.strings.get(id as usize))).into()))
    }

    /// One id of each distinct string, in the strings' order; and the ordinal of each id.
    pub fn sorted(&self) -> (Vec<u32>, Vec<u32>) {
        let strings = &self.strings;
        // An entry is eight bytes of a string, how many of them are real, whether it repeats the entry before, its id.
        const REPEAT: u128 = 1 << 32;
        let mut entries: Vec<u128> = (0..strings.len() as u128).collect();
        let mut unsorted = vec![(0..entries.len(), 0)];
        while let Some((range, skip)) = unsorted.pop() {
            let mut start = range.start;
            let entries = &mut entries[range];
            for entry in entries.iter_mut() {
                let id = *entry as u32;
                let real = (strings.get(id as usize).len() - skip).min(8);
                *entry = u128::from(strings.prefix(id as usize, skip)) << 64 | (real as u128) << 40 | u128::from(id);
            }
            // Ids ascend among equal strings, so sorting whole entries costs nothing where a long prefix is shared.
            entries.sort_unstable();
            for tied in entries.chunk_by_mut(|left, right| left >> 40 == right >> 40) {
                if tied.len() > 1 && (tied[0] >> 40) as u8 == 8 {
                    unsorted.push((start..start + tied.len(), skip + 8));
                } else {
                    tied[1..].iter_mut().for_each(|entry| *entry |= REPEAT);
                }
                start += tied.len();
            }
        }
        let (mut distinct, mut ordinals) = (Vec::with_capacity(entries.len()), vec![0; entries.len()]);
        for entry in entries {
            if entry & REPEAT == 0 {
                distinct.push(entry as u32);
            }
            ordinals[entry as u32 as usize] = distinct.len() as u32 - 1;
        }
        (distinct, ordinals)
    }
}
