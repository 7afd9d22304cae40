//! Deals the rows of partials into partitions by a hash of their keys, so that each partition folds within the cache.
//!
//! Rows wait packed into as few words as their codes allow: touching new memory costs more than packing does.

use furldb_codecs::dictionary::{self, Entries, Words};
use furldb_codecs::{BLOCK_ROWS, Column, Result, Strings, vectorized};

use super::fold_again;
use super::table::mix;
use crate::key::{KeyPacker, KeyRange};
use crate::{Frame, State};

/// The rows that a partition is meant to get.
const PARTITION_ROWS: usize = 16 << 10;
const MOST_PARTITIONS: usize = 1024;

/// How to deal the partials of one aggregate, whose states hold only numbers.
pub struct Dealer {
    /// For each key that is text, the strings of all its sources.
    keys: Vec<Option<Vocabulary>>,
    states: Vec<State>,
    /// The base-2 logarithm of the number of partitions; at least 1.
    bits: u32,
}

struct Vocabulary {
    all: Words,
    /// Each source that differs from `all`, with the ordinal there of each of its strings.
    sources: Vec<(Words, Vec<u32>)>,
}

/// The rows of one partial, packed and in the order of their partitions.
pub struct Dealt {
    packer: KeyPacker,
    /// For each word of a row, that of each row.
    words: Vec<Vec<u64>>,
    /// The first row of each partition, and then the number of rows.
    starts: Vec<u32>,
}

impl Dealt {
    /// The memory in use.
    pub fn heap_bytes(&self) -> usize {
        self.words.iter().map(|word| size_of_val(&word[..])).sum::<usize>() + size_of_val(&self.starts[..])
    }
}

impl Vocabulary {
    fn of(mut sources: Vec<Words>) -> Result<Option<Self>> {
        if sources.len() <= 1 {
            return Ok(sources.pop().map(|all| Self { all, sources: Vec::new() }));
        }
        let (inputs, mut all): (Vec<_>, _) =
            (sources.iter().map(|words| Entries { words, used: None }).collect(), Strings::default());
        let maps = dictionary::merge(&inputs, |string| {
            all.push(string);
            Ok(())
        })?;
        Ok(Some(Self { all: all.into(), sources: sources.into_iter().zip(maps).collect() }))
    }

    fn renumber(&self, key: &mut Column) {
        let is_source = |(source, _): &&(Words, _)| key.words.as_ref().is_some_and(|words| words.same_as(source));
        if let Some((_, map)) = self.sources.iter().find(is_source) {
            key.remap(map);
        }
    }
}

impl Dealer {
    /// For about `rows` in all. `keys` has, for each key, every different dictionary that its partials will come with.
    pub fn new(keys: Vec<Vec<Words>>, states: Vec<State>, rows: usize) -> Result<Self> {
        let bits = (rows / PARTITION_ROWS).clamp(2, MOST_PARTITIONS).ilog2();
        Ok(Self { keys: keys.into_iter().map(Vocabulary::of).collect::<Result<_>>()?, states, bits })
    }

    /// The number of partitions.
    pub fn partitions(&self) -> usize {
        1 << self.bits
    }

    /// Deals a partial, which may have a key more than once.
    pub fn deal(&self, mut partial: Frame) -> Dealt {
        for (key, vocabulary) in partial.columns.iter_mut().zip(&self.keys) {
            vocabulary.iter().for_each(|vocabulary| vocabulary.renumber(key));
        }
        let partitions = self.partitions_of(&partial);
        let mut starts = vec![0; self.partitions() + 1];
        partitions.iter().for_each(|&partition| starts[usize::from(partition) + 1] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);

        let packer = KeyPacker::ascending(partial.columns.iter().map(KeyRange::of)).aligned();
        let (mut blocks, mut next, mut places) = (packer.blocks(), starts.clone(), [0; BLOCK_ROWS]);
        let mut words = vec![vec![0; partial.rows]; packer.words()];
        for (block, partitions) in partitions.chunks(BLOCK_ROWS).enumerate() {
            packer.pack(partitions.len(), |column| partial.columns[column].block(block), &mut blocks);
            for (place, &partition) in places.iter_mut().zip(partitions) {
                let next = &mut next[usize::from(partition)];
                (*place, *next) = (*next, *next + 1);
            }
            for (word, block) in words.iter_mut().zip(&blocks) {
                let word = &mut word[..];
                places[..partitions.len()]
                    .iter()
                    .zip(block)
                    .for_each(|(&place, &packed)| word[place as usize] = packed as u64);
            }
        }
        Dealt { packer, words, starts }
    }

    fn partitions_of(&self, partial: &Frame) -> Vec<u16> {
        let (mut partitions, shift) = (vec![0; partial.rows], u64::BITS - self.bits);
        for (block, partitions) in partitions.chunks_mut(BLOCK_ROWS).enumerate() {
            let mut hashes = [0u64; BLOCK_ROWS];
            for key in &partial.columns[..self.keys.len()] {
                match key.block(block) {
                    (codes, None) => vectorized!(for (hash, &code) in hashes.iter_mut().zip(codes) {
                        *hash = mix(*hash, code as u64);
                    }),
                    (codes, Some(valid)) => {
                        (hashes.iter_mut().zip(codes).enumerate()).for_each(|(row, (hash, &code))| {
                            *hash = mix(*hash, if valid.get(row) { code as u64 } else { 0 })
                        })
                    }
                }
            }
            vectorized!(for (partition, hash) in partitions.iter_mut().zip(&hashes) {
                *partition = (hash >> shift) as u16;
            });
        }
        partitions
    }

    /// The partial of one partition. No other has any of its keys.
    pub fn fold(&self, dealt: &[Dealt], partition: usize) -> Result<Frame> {
        let range = |dealt: &Dealt| dealt.starts[partition] as usize..dealt.starts[partition + 1] as usize;
        let rows = dealt.iter().map(|dealt| range(dealt).len()).sum();
        let width = self.keys.len() + self.states.iter().flat_map(State::layouts).count();
        let mut columns: Vec<_> = (0..width).map(|_| Column::from(Vec::with_capacity(rows))).collect();
        for dealt in dealt {
            dealt.packer.unpack(|at| &dealt.words[at][range(dealt)], &mut columns);
        }
        for (key, vocabulary) in columns.iter_mut().zip(&self.keys) {
            key.words = vocabulary.as_ref().map(|vocabulary| vocabulary.all.clone());
        }
        fold_again(vec![Frame { columns, rows }], self.keys.len(), &self.states)
    }
}
