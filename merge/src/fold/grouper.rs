//! Gives each row the number of its group.

use furldb_codecs::kernels::Kernels;
use furldb_codecs::{BLOCK_ROWS, Column, Mask, vectorized};

use super::table::KeyTable;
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
    /// Any row may get a new number, whatever its key.
    Apart,
}

pub(crate) struct Grouper {
    packer: KeyPacker,
    mode: Mode,
    words: Vec<WordBlock>,
    /// Which dense groups have a row.
    occupied: Vec<bool>,
    /// The key of each group, unless they are dense.
    keys: KeyTable,
    runs: Vec<(u32, u32)>,
    rows: Vec<u32>,
}

impl Grouper {
    /// A hash table starts with room for `reserve` groups.
    pub fn new(packer: KeyPacker, mode: Mode, reserve: usize) -> Self {
        Self {
            words: packer.blocks(),
            keys: KeyTable::new(packer.words(), reserve),
            packer,
            mode,
            occupied: if let Mode::Dense(slots) = mode { vec![false; slots] } else { Vec::new() },
            runs: Vec::new(),
            rows: Vec::new(),
        }
    }

    /// One more than the greatest group number so far.
    #[inline]
    pub fn slots(&self) -> usize {
        self.occupied.len() + self.keys.len()
    }

    pub fn count_groups(&self) -> usize {
        vectorized!(self.occupied.iter().map(|&occupied| u32::from(occupied)).sum::<u32>()) as usize + self.keys.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.occupied.len() + self.keys.heap_bytes()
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
            self.number(1);
            self.runs.push((self.rows[0], rows as u32));
            return (Groups::Runs(&self.runs), self.slots());
        }
        let ends = self.words.iter().fold(Mask::NONE, |ends, word| ends | Kernels::best().run_ends(&word[..rows]));
        let (runs, has_long_runs) = (ends.count(), ends.count() * SHORTEST_RUNS <= rows);
        if !has_long_runs && self.mode != Mode::Adjacent {
            self.number(rows);
            return (Groups::Rows(&self.rows), self.slots());
        }
        self.words.iter_mut().for_each(|word| _ = Kernels::best().compress(&mut word[..rows], &ends));
        self.number(runs);
        if has_long_runs {
            ends.for_each(|last| self.runs.push((self.rows[self.runs.len()], last as u32 + 1)));
            return (Groups::Runs(&self.runs), self.slots());
        }
        let mut next = self.rows[0];
        self.rows.resize(rows, 0);
        for (row, group) in self.rows.iter_mut().enumerate() {
            (*group, next) = (next, next + u32::from(ends.get(row)));
        }
        (Groups::Rows(&self.rows), self.slots())
    }

    /// Makes `rows` the groups of the first `count` packed keys.
    #[inline]
    fn number(&mut self, count: usize) {
        self.rows.resize(count, 0);
        let groups = &mut self.rows[..];
        match self.mode {
            Mode::Dense(slots) => {
                let last = slots as u32 - 1;
                vectorized!(for (group, &word) in groups.iter_mut().zip(&self.words[0]) {
                    *group = (word as u32).min(last);
                });
                groups.iter().for_each(|&group| self.occupied[group as usize] = true);
            }
            Mode::Adjacent => self.keys.follow(&self.words, groups),
            Mode::Hashed => self.keys.find(&self.words, groups),
            Mode::Apart => self.keys.append(&self.words, groups),
        }
    }

    /// The groups that have rows, and their keys. They ascend if they are dense or `sorted` is set; otherwise they are
    /// in the order of their first rows. The grouper starts afresh.
    pub fn take(&mut self, sorted: bool) -> (Vec<u32>, Vec<Column>) {
        let (count, mut keys, mut groups) = (self.slots(), self.packer.columns(), Vec::new());
        let words = &mut self.keys.words;
        if let Mode::Dense(slots) = self.mode {
            for (chunk, occupied) in self.occupied.chunks(BLOCK_ROWS).enumerate() {
                let rows = vectorized!(Mask::of(occupied, |occupied| occupied));
                rows.for_each(|row| groups.push((chunk * BLOCK_ROWS + row) as u32));
            }
            self.occupied = vec![false; slots];
            words[0].extend(groups.iter().map(|&group| u64::from(group)));
        } else if sorted {
            groups = sorted_keys(words, count);
            words.iter_mut().for_each(|word| *word = groups.iter().map(|&group| word[group as usize]).collect());
        } else {
            groups.extend(0..count as u32);
        }
        self.packer.unpack(|at| &words[at], &mut keys);
        self.keys.clear();
        (groups, keys)
    }
}
