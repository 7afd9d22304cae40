//! Gives each row the number of its group.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use furldb_codecs::kernels::Kernels;
use furldb_codecs::{BLOCK_ROWS, Column, Mask, vectorized};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::key::{KeyPacker, WordBlock, sorted_keys};

/// Runs shorter than this on average are faster to handle row by row.
const SHORTEST_RUNS: usize = 12;

/// The groups of the rows of one block.
#[derive(Clone, Copy)]
pub(crate) enum Groups<'a> {
    /// The group of each run, and one past its last row. No run is empty.
    Runs(&'a [(u32, u32)]),
    /// The group of each row.
    Rows(&'a [u32]),
}

impl Groups<'_> {
    /// Calls `visit` with each run's group and rows, a single row being a run.
    #[inline(always)]
    pub fn for_each_run(self, mut visit: impl FnMut(usize, std::ops::Range<usize>)) {
        match self {
            Self::Rows(groups) => {
                groups.iter().enumerate().for_each(|(row, &group)| visit(group as usize, row..row + 1))
            }
            Self::Runs(runs) => {
                let mut start = 0;
                for &(group, end) in runs {
                    visit(group as usize, start..end as usize);
                    start = end as usize;
                }
            }
        }
    }
}

/// How keys become group numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The key is the number; there are this many.
    Dense(usize),
    /// Equal keys are neighbours, so a new key is the next number.
    Adjacent,
    Hashed,
}

pub(crate) struct Grouper {
    packer: KeyPacker,
    mode: Mode,
    words: Vec<WordBlock>,
    /// Which dense groups have a row.
    occupied: Vec<bool>,
    /// The words of each group, unless they are dense.
    keys: Vec<u64>,
    /// The first word of a key, and its group.
    table: HashTable<(u64, u32)>,
    hasher: RandomState,
    runs: Vec<(u32, u32)>,
    rows: Vec<u32>,
}

impl Grouper {
    /// A hash table starts with room for `reserve` groups.
    pub fn new(packer: KeyPacker, mode: Mode, reserve: usize) -> Self {
        Self {
            words: packer.blocks(),
            packer,
            mode,
            occupied: if let Mode::Dense(slots) = mode { vec![false; slots] } else { Vec::new() },
            keys: Vec::new(),
            table: HashTable::with_capacity(if mode == Mode::Hashed { reserve } else { 0 }),
            hasher: RandomState::default(),
            runs: Vec::new(),
            rows: Vec::new(),
        }
    }

    /// One more than the greatest group number so far.
    #[inline]
    pub fn slots(&self) -> usize {
        self.occupied.len() + self.keys.len() / self.words.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.occupied.len() + size_of_val(&self.keys[..]) + self.table.allocation_size()
    }

    /// Groups a block of `rows`, which are not none. If `constant` is set, all have the key of the first.
    /// Returns the groups, and [`Self::slots`].
    #[inline]
    pub fn assign<'a>(
        &mut self,
        rows: usize,
        constant: bool,
        key: impl Fn(usize) -> (&'a [i64], Option<Mask>),
    ) -> (Groups<'_>, usize) {
        self.packer.pack(if constant { 1 } else { rows }, key, &mut self.words);
        self.runs.clear();
        if constant {
            let group = self.group_of(0);
            self.runs.push((group, rows as u32));
            return (Groups::Runs(&self.runs), self.slots());
        }
        let ends = self.words.iter().fold(Mask::NONE, |ends, word| ends | Kernels::best().run_ends(&word[..rows]));
        if ends.count() * SHORTEST_RUNS <= rows {
            ends.for_each(|last| {
                let group = self.group_of(last);
                self.runs.push((group, last as u32 + 1));
            });
            return (Groups::Runs(&self.runs), self.slots());
        }
        self.rows.resize(BLOCK_ROWS, 0);
        if let Mode::Dense(slots) = self.mode {
            let (groups, last) = (&mut self.rows[..rows], slots as u32 - 1);
            vectorized!(for (group, &word) in groups.iter_mut().zip(&self.words[0]) {
                *group = (word as u32).min(last);
            });
            groups.iter().for_each(|&group| self.occupied[group as usize] = true);
        } else if self.words.len() > 1 {
            (0..rows).for_each(|row| self.rows[row] = self.group_of(row));
        } else {
            self.assign_one_word(rows);
        }
        (Groups::Rows(&self.rows[..rows]), self.slots())
    }

    /// What [`Self::group_of`] does for each row, in the tight loops that keys of one word allow.
    fn assign_one_word(&mut self, rows: usize) {
        let pairs = self.rows[..rows].iter_mut().zip(self.words[0].iter().map(|&word| word as u64));
        if self.mode == Mode::Hashed {
            let hash = |&(word, _): &(u64, u32)| self.hasher.hash_one(word);
            for (group, word) in pairs {
                let new = (word, self.table.len() as u32);
                *group = self.table.entry(hash(&new), |known| known.0 == word, hash).or_insert(new).get().1;
                if *group == new.1 {
                    self.keys.push(word);
                }
            }
            return;
        }
        let (mut count, mut last) = (self.keys.len(), self.keys.last().copied());
        self.keys.resize(count + rows + 1, 0);
        for (group, word) in pairs {
            self.keys[count] = word;
            count += usize::from(last != Some(word));
            (*group, last) = (count as u32 - 1, Some(word));
        }
        self.keys.truncate(count);
    }

    #[inline(always)]
    fn group_of(&mut self, row: usize) -> u32 {
        let (width, first) = (self.words.len(), self.words[0][row] as u64);
        let key = || self.words.iter().map(|word| word[row] as u64);
        let stored = |group: usize| self.keys[group * width..][..width].iter().copied();
        let next = match self.mode {
            Mode::Dense(slots) => {
                let group = (first as usize).min(slots - 1);
                self.occupied[group] = true;
                return group as u32;
            }
            Mode::Adjacent => {
                let next = self.keys.len() / width;
                if next > 0 && stored(next - 1).eq(key()) {
                    return next as u32 - 1;
                }
                next
            }
            Mode::Hashed => {
                let next = self.table.len();
                let mix = |hash: u64, word: u64| self.hasher.hash_one(hash ^ word);
                let same =
                    |&(word, group): &(u64, u32)| word == first && (width == 1 || stored(group as usize).eq(key()));
                let rehash = |&(word, group): &(u64, u32)| {
                    if width == 1 { mix(0, word) } else { stored(group as usize).fold(0, mix) }
                };
                match self.table.entry(key().fold(0, mix), same, rehash) {
                    Entry::Occupied(entry) => return entry.get().1,
                    Entry::Vacant(entry) => entry.insert((first, next as u32)),
                };
                next
            }
        };
        self.keys.extend(key());
        next as u32
    }

    /// The groups that have rows, and their keys. They ascend if they are dense or `sorted` is set; otherwise they are
    /// in the order of their first rows. The grouper starts afresh.
    pub fn take(&mut self, sorted: bool) -> (Vec<u32>, Vec<Column>) {
        if let Mode::Dense(slots) = self.mode {
            let mut groups = Vec::new();
            for (chunk, occupied) in self.occupied.chunks(BLOCK_ROWS).enumerate() {
                let rows = vectorized!(Mask::of(occupied, |occupied| occupied));
                rows.for_each(|row| groups.push((chunk * BLOCK_ROWS + row) as u32));
            }
            self.occupied = vec![false; slots];
            let keys = self.packer.unpack(groups.len(), |at, _| groups[at].into());
            return (groups, keys);
        }
        let (count, width) = (self.slots(), self.words.len());
        let word = |group: usize, word: usize| self.keys[group * width + word];
        let groups = if sorted { sorted_keys(count, width, count, word) } else { (0..count as u32).collect() };
        let keys = self.packer.unpack(count, |at, place| word(groups[at] as usize, place));
        self.keys.clear();
        self.table = HashTable::new();
        (groups, keys)
    }
}
