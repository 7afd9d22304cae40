//! One column's test, resolved against one segment.

use std::sync::Arc;

use super::{Check, Spans, Test, Values};
use crate::dictionary::Dictionary;
use crate::index::Answer;
use crate::kernels::Kernels;
use crate::{BLOCK_ROWS, ColumnId, ColumnReader, Lane, Mask, Result, Segment};

/// Up to this many ranges are compared one by one, in vectors.
const FEW_RANGES: usize = 6;
/// Up to this many possible codes get a bit each.
const MOST_BITS: u64 = 1 << 26;

/// How a decoded code is tested.
enum Probe {
    Ranges,
    Bits {
        min: i64,
        bits: Vec<u64>,
    },
    /// One bit for each hash of a wanted code, so that most others need no search.
    Hashed {
        shift: u32,
        bits: Vec<u64>,
    },
    Search,
    Check(Check, bool),
}

pub(super) struct Leaf {
    pub column: ColumnId,
    reader: ColumnReader,
    nulls: bool,
    /// The codes that pass, or with [`Probe::Check`], that may.
    codes: Spans<i64>,
    probe: Probe,
    /// What each index says of each of its zones, with the blocks in a zone.
    answers: Vec<(usize, Vec<Answer>)>,
    /// The share of rows that is expected to pass.
    pub selectivity: f64,
}

pub(super) enum Resolved {
    /// Every row of the segment passes, or none does.
    Constant(bool),
    Leaf(Box<Leaf>),
}

/// The ordinals of the dictionary's strings that are in `strings`.
fn ordinals(dictionary: &Dictionary, strings: &Spans<Vec<u8>>) -> Result<Spans<i64>> {
    let ranks = dictionary.ranks(strings.cuts())?;
    Ok(Spans::from_cuts(strings.starts_inside(), ranks.into_iter().map(|rank| rank as i64)))
}

/// The ordinals of the dictionary's strings that pass `check`.
fn checked_ordinals(dictionary: &Dictionary, check: &Check) -> Result<Spans<i64>> {
    let mut passing = Spans::constant(false);
    for (first, last) in ordinals(dictionary, &check.within)?.ranges_within(0, dictionary.count() as i64) {
        dictionary.walk(first as usize..last as usize + 1, |ordinal, string| {
            if (check.passes)(string) {
                passing.flip_at(ordinal as i64);
                passing.flip_at(ordinal as i64 + 1);
            }
        })?;
    }
    Ok(passing)
}

#[inline(always)]
fn hash_bit(code: i64, shift: u32) -> u64 {
    (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift
}

fn bitset(len: u64, set: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut bits = vec![0; len.div_ceil(64) as usize];
    set.for_each(|bit| bits[bit as usize / 64] |= 1 << (bit % 64));
    bits
}

#[inline(always)]
fn has_bit(bits: &[u64], bit: u64) -> bool {
    bits.get(bit as usize / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
}

impl Probe {
    fn choose(codes: &Spans<i64>, (min, max): (i64, i64), rows: usize) -> Self {
        let all = || codes.ranges_within(min, max).flat_map(|(first, last)| first..=last);
        let (span, wanted) = (max.abs_diff(min), codes.count_within(min, max));
        if codes.ranges_within(min, max).nth(FEW_RANGES).is_none() {
            Self::Ranges
        } else if span < MOST_BITS && span / 64 < rows as u64 && wanted < 4 * rows as u128 {
            Self::Bits { min, bits: bitset(span + 1, all().map(|code| code.abs_diff(min))) }
        } else if wanted < rows as u128 {
            let len = (wanted as u64 * 32).next_power_of_two();
            let shift = 64 - len.trailing_zeros();
            Self::Hashed { shift, bits: bitset(len, all().map(|code| hash_bit(code, shift))) }
        } else {
            Self::Search
        }
    }
}

impl Leaf {
    pub fn resolve(segment: &Arc<Segment>, column: ColumnId, test: &Test, use_indexes: bool) -> Result<Resolved> {
        let Some((stats, (min, max))) = segment.stats(column).and_then(|stats| Some((stats, stats.bounds()?))) else {
            return Ok(Resolved::Constant(test.nulls));
        };
        let mut check = None;
        let codes = match &test.values {
            Values::Codes(codes) => codes.clone(),
            Values::Text(strings) => match segment.dictionary(column)? {
                Some(dictionary) => ordinals(&dictionary, strings)?,
                None => Spans::constant(false),
            },
            Values::Checked(wanted, result) => match segment.dictionary(column)? {
                Some(dictionary) => {
                    checked_ordinals(&dictionary, wanted)?.combine(&Spans::constant(*result), |a, b| a == b)
                }
                None => {
                    check = Some(Probe::Check(wanted.clone(), *result));
                    Spans::constant(true)
                }
            },
        };
        let verdict = codes.covers(min, max).filter(|_| check.is_none());
        if let Some(verdict) = verdict.filter(|&verdict| stats.nulls() == 0 || verdict == test.nulls) {
            return Ok(Resolved::Constant(verdict));
        }
        let Some(reader) = segment.column(column)? else { return Ok(Resolved::Constant(test.nulls)) };
        let answers = match verdict {
            None if use_indexes && check.is_none() => {
                reader.ask_indexes(&codes.and(&Spans::range(min, max.saturating_add(1))))?
            }
            _ => Vec::new(),
        };
        let null_share = stats.nulls() as f64 / segment.rows() as f64;
        let code_share = codes.count_within(min, max) as f64 / (max.abs_diff(min) as f64 + 1.0);
        Ok(Resolved::Leaf(Box::new(Self {
            column,
            reader,
            nulls: test.nulls,
            probe: check.unwrap_or_else(|| Probe::choose(&codes, (min, max), segment.rows())),
            codes,
            answers,
            selectivity: code_share * (1.0 - null_share) + if test.nulls { null_share } else { 0.0 },
        })))
    }

    /// `Some(true)` if every row of `block` passes and `Some(false)` if none does, as far as is known unread.
    #[inline]
    pub fn verdict(&self, block: usize) -> Option<bool> {
        let summary = &self.reader.blocks[block];
        if summary.nulls == summary.rows {
            return Some(self.nulls);
        }
        let values = match self.codes.covers(summary.min, summary.max) {
            Some(true) if matches!(self.probe, Probe::Check(..)) => None,
            None => self
                .index_answers(block)
                .any(|(answer, start)| match answer {
                    Answer::No => true,
                    Answer::Maybe => false,
                    Answer::Rows(rows) => rows.range(start..start + BLOCK_ROWS as u32).next().is_none(),
                })
                .then_some(false),
            known => known,
        };
        values.filter(|&verdict| summary.nulls == 0 || verdict == self.nulls)
    }

    /// What each index says of the zone that has `block`, with the block's first row in that zone.
    #[inline]
    fn index_answers(&self, block: usize) -> impl Iterator<Item = (&Answer, u32)> {
        self.answers.iter().map(move |(blocks, zones)| (&zones[block / blocks], (block % blocks * BLOCK_ROWS) as u32))
    }

    /// The rows of `block` that pass, if an index lists them.
    pub fn listed_rows(&self, block: usize) -> Option<Mask> {
        self.index_answers(block).filter(|_| !self.nulls).find_map(|(answer, start)| {
            let Answer::Rows(rows) = answer else { return None };
            let mut mask = Mask::NONE;
            rows.range(start..start + BLOCK_ROWS as u32).for_each(|row| mask.set((row - start) as usize));
            Some(mask)
        })
    }

    /// The rows of `lane` that pass. Those outside `candidates` may be reported either way.
    pub fn matching_rows(&self, lane: &Lane, candidates: &Mask) -> Mask {
        let codes = lane.codes();
        let valid = lane.valid.unwrap_or(Mask::FULL);
        let one_by_one = |rows: Mask, passes: &dyn Fn(i64) -> bool| {
            let mut mask = Mask::NONE;
            (rows & valid).for_each(|row| {
                if passes(codes[row]) {
                    mask.set(row);
                }
            });
            mask
        };
        let passing = match &self.probe {
            Probe::Ranges => {
                let ranges = self.codes.ranges_within(lane.min, lane.max);
                ranges.fold(Mask::NONE, |mask, (first, last)| mask | Kernels::best().between(codes, first, last))
            }
            Probe::Bits { min, bits } => {
                crate::vectorized!(Mask::of(codes, |code| has_bit(bits, code.wrapping_sub(*min) as u64)))
            }
            Probe::Hashed { shift, bits } => {
                let likely = crate::vectorized!(Mask::of(codes, |code| has_bit(bits, hash_bit(code, *shift))));
                one_by_one(likely & *candidates, &|code| self.codes.contains(&code))
            }
            Probe::Search => one_by_one(*candidates, &|code| self.codes.contains(&code)),
            Probe::Check(check, result) => {
                one_by_one(*candidates, &|code| (check.passes)(&code.to_le_bytes()) == *result)
            }
        };
        if self.nulls { passing | (Mask::FULL - valid) } else { passing & valid }
    }

    /// About what testing a row costs, in comparisons.
    pub fn cost(&self) -> f64 {
        match self.probe {
            Probe::Ranges => 1.0,
            Probe::Bits { .. } | Probe::Hashed { .. } => 3.0,
            Probe::Search | Probe::Check(..) => 30.0,
        }
    }
}
