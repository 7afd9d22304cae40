//! Gives arriving strings small ids, and later their ordinals.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::{Column, Strings};

/// After this many strings, a column that has hardly repeated one is taken to be nearly unique.
const TRIAL: usize = 32_768;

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
        let id = self.strings.len();
        // Hashing resumes for a while every so often, in case the column has changed its ways.
        if id % (8 * TRIAL) < TRIAL || self.repeats > id / 64 {
            let hash = self.hasher.hash_one(string) as u32;
            let same = |&(id, other): &(u32, u32)| other == hash && is_same(self.strings.get(id as usize), string);
            match self.table.entry(spread(hash), same, |&(_, hash)| spread(hash)) {
                Entry::Occupied(entry) => {
                    self.repeats += 1;
                    return entry.get().0;
                }
                Entry::Vacant(entry) => entry.insert((id as u32, hash)),
            };
        }
        self.strings.push(string);
        id as u32
    }

    /// Says that `rows` are about to come. A new table then starts at a size that spares it most of its growing.
    pub fn expect(&mut self, rows: usize) {
        if self.table.capacity() == 0 {
            self.table = HashTable::with_capacity(rows / 2);
        }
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
