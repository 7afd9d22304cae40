//! One column's test, resolved against one segment.

use std::sync::Arc;

use super::{Check, CodeTest, Spans, Test, Values};
use crate::dictionary::Dictionary;
use crate::index::Answer;
use crate::{BLOCK_ROWS, ColumnId, ColumnReader, Mask, Result, Segment};

pub(super) struct Leaf {
    pub column: ColumnId,
    reader: ColumnReader,
    pub test: CodeTest,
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
                    check = Some((wanted.clone(), *result));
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
            test: CodeTest::new(test.nulls, codes, check, (min, max), segment.rows()),
            answers,
            selectivity: code_share * (1.0 - null_share) + if test.nulls { null_share } else { 0.0 },
        })))
    }

    /// `Some(true)` if every row of `block` passes and `Some(false)` if none does, as far as is known unread.
    #[inline]
    pub fn verdict(&self, block: usize) -> Option<bool> {
        let summary = &self.reader.blocks[block];
        if summary.nulls == summary.rows {
            return Some(self.test.nulls);
        }
        let values = match self.test.covers(summary.min, summary.max) {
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
        values.filter(|&verdict| summary.nulls == 0 || verdict == self.test.nulls)
    }

    pub fn has_index(&self) -> bool {
        !self.answers.is_empty()
    }

    /// The first block from `block` on whose zone no index has ruled out, or one before that.
    pub fn skip_zones(&self, block: usize) -> usize {
        let next_open = |(blocks, zones): &(usize, Vec<Answer>)| {
            let zone = block / blocks;
            let ruled_out = zones.iter().skip(zone).take_while(|answer| matches!(answer, Answer::No)).count();
            (zone + ruled_out) * blocks
        };
        // An index knows nothing of nulls.
        if self.test.nulls { block } else { self.answers.iter().map(next_open).fold(block, usize::max) }
    }

    /// What each index says of the zone that has `block`, with the block's first row in that zone.
    #[inline]
    fn index_answers(&self, block: usize) -> impl Iterator<Item = (&Answer, u32)> {
        self.answers.iter().map(move |(blocks, zones)| (&zones[block / blocks], (block % blocks * BLOCK_ROWS) as u32))
    }

    /// The rows of `block` that pass, if an index lists them.
    pub fn listed_rows(&self, block: usize) -> Option<Mask> {
        self.index_answers(block).filter(|_| !self.test.nulls).find_map(|(answer, start)| {
            let Answer::Rows(rows) = answer else { return None };
            let mut mask = Mask::NONE;
            rows.range(start..start + BLOCK_ROWS as u32).for_each(|row| mask.set((row - start) as usize));
            Some(mask)
        })
    }
}
