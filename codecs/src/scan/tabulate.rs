//! Works out a formula before the scan, so that its texts can be sorted and each is computed once.
//!
//! A formula of one column is evaluated for each string of the dictionary that a row uses. One of a few small inputs is
//! evaluated for all their combinations. For any other the rows are read, and each is given the place of its outcome.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::formula::Formula;
use super::json::Objects;
use super::scanner::Block;
use super::slots::Source;
use super::table::{Digit, Key, Outcomes};
use super::{ScanPlan, Scanner};
use crate::dictionary::Dictionary;
use crate::expression::{Outcome, Scalar};
use crate::filter::Test;
use crate::number::Failure;
use crate::segment::json::bytes_of_class;
use crate::{BLOCK_ROWS, Column, Error, Result, Strings};

/// A dictionary of no more strings is evaluated whole, since finding those that are used would cost more.
const FEW_STRINGS: usize = 4096;
/// The most combinations of several inputs that are evaluated at a time.
const MOST_COMBINATIONS: usize = 64 << 10;
/// The most bytes of input texts that are decoded at a time.
const DECODED_BYTES: usize = 8 << 20;

/// The code of an input in one row.
type Code = Result<Option<i128>, Failure>;

struct Tabulation<'a> {
    plan: &'a ScanPlan,
    formula: &'a Formula,
    /// If there is one, the outcomes are 1 where the formula's value passes it and otherwise 0.
    test: Option<&'a Test>,
    /// The slot of each input.
    slots: Vec<usize>,
    outcomes: Outcomes,
}

/// Combinations of inputs that wait to be evaluated.
#[derive(Default)]
struct Combinations {
    /// Those of each combination, in turn.
    codes: Vec<Code>,
    /// About what their texts take.
    bytes: usize,
    numbers: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
}

impl ScanPlan {
    /// The slot of a formula's value, or with a `test`, of whether that passes.
    pub(super) fn tabulate(&mut self, formula: &Formula, test: Option<&Test>) -> Result<usize> {
        let slots = formula.inputs.iter().map(|input| self.slot_of(&input.expression)).collect::<Result<_>>()?;
        let mut tabulation = Tabulation { plan: self, formula, test, slots, outcomes: Outcomes::new() };
        let mut end = self.end;
        let key = match tabulation.by_digits()? {
            Some(digits) => Key::Digits(digits),
            None => {
                tabulation.outcomes = Outcomes::new();
                let mut places = vec![0; self.rows.segment.rows()];
                end = tabulation.by_rows(&mut places)?;
                tabulation.slots.clear();
                Key::Rows(places)
            }
        };
        let (table, bounds, words) = tabulation.outcomes.finish(key, tabulation.slots);
        self.end = end;
        Ok(self.add_slot(Source::Table(Box::new(table)), bounds, words))
    }
}

impl<'a> Tabulation<'a> {
    fn objects_in(&self, slot: usize) -> Option<&'a Objects> {
        if let Source::Objects(objects) = &self.plan.slots[slot].source { Some(objects) } else { None }
    }

    fn push(&mut self, inputs: &[Outcome]) {
        let value = self.formula.evaluate(inputs);
        self.outcomes.push(match self.test {
            Some(test) => value.map(|value| Scalar::Code(test.passes(&value).into())),
            None => value,
        });
    }

    fn is_full(&self) -> bool {
        self.outcomes.text_bytes() > self.plan.text_bytes
    }

    /// Calls `visit` with each block that has a row which passes and the number of its first, until it says no.
    /// The inputs hold all rows.
    fn for_each_block(
        plan: &ScanPlan,
        slots: &[usize],
        mut visit: impl FnMut(&Block, usize) -> Result<bool>,
    ) -> Result<()> {
        let mut scanner = Scanner::default();
        for number in plan.blocks() {
            let mut block = scanner.filter(plan, number, number + 1)?;
            if block.passing.is_empty() {
                continue;
            }
            slots.iter().try_for_each(|&slot| block.fill(slot, None))?;
            if !visit(&block, number as usize * BLOCK_ROWS)? {
                break;
            }
        }
        Ok(())
    }

    /// Evaluates every combination that the inputs can have, unless these or their texts are too many.
    fn by_digits(&mut self) -> Result<Option<Vec<Digit>>> {
        let plan = self.plan;
        if let Some(column) = self.formula.sole_column()
            && let Some(dictionary) = plan.rows.segment.dictionary(column)?
        {
            let digit = Digit { min: 0, codes: dictionary.count() };
            return Ok(self.by_dictionary(&dictionary)?.then(|| vec![digit]));
        }
        let mut digits = Vec::new();
        let mut count = 1usize;
        for bounds in self.slots.iter().map(|&slot| plan.bounds(slot)) {
            let (min, max) = bounds.narrow_codes().unwrap_or((1, 0));
            let codes = if min > max { 0 } else { max.abs_diff(min).min(MOST_COMBINATIONS as u64) as usize + 1 };
            digits.push(Digit { min, codes });
            count = count.saturating_mul(codes + 1);
            if bounds.fallible || bounds.is_wide() || count > MOST_COMBINATIONS.min(plan.rows.segment.rows()) {
                return Ok(None);
            }
        }
        if self.input_texts().map(|(_, bytes)| bytes).sum::<usize>() > DECODED_BYTES {
            return Ok(None);
        }
        let mut codes = Vec::new();
        for number in 0..count {
            let mut stride = count;
            for digit in &digits {
                stride /= digit.radix();
                let place = number / stride % digit.radix();
                codes.push(Ok((place < digit.codes).then(|| i128::from(digit.min) + place as i128)));
            }
        }
        Ok(self.evaluate(&codes, count, true)?.then_some(digits))
    }

    /// The number of strings and their bytes, for each input that is a column of texts.
    fn input_texts(&self) -> impl Iterator<Item = (usize, usize)> {
        let stats =
            self.formula.inputs.iter().filter_map(|input| self.plan.rows.segment.stats(input.expression.as_column()?));
        stats.map(|stats| stats.strings()).map(|(count, bytes)| (count, bytes as usize))
    }

    /// Returns false if the texts that come of it do not fit.
    fn by_dictionary(&mut self, dictionary: &Dictionary) -> Result<bool> {
        let count = dictionary.count();
        let mut is_used = vec![count <= FEW_STRINGS || self.plan.keeps_every_row(); count];
        if is_used.first() == Some(&false) {
            Self::for_each_block(self.plan, &self.slots, |block, _| {
                let values = block.values(self.slots[0]);
                (block.passing & values.valid()).for_each(|row| {
                    *is_used.get_mut(values.lane.codes()[row] as usize).unwrap_or(&mut false) = true;
                });
                Ok(true)
            })?;
        }
        let ordinals: Vec<_> = (0..count as u32).filter(|&ordinal| is_used[ordinal as usize]).collect();
        for ordinals in ordinals.chunk_by(|left, right| left / BLOCK_ROWS as u32 == right / BLOCK_ROWS as u32) {
            let mut places = ordinals.iter();
            dictionary.visit(ordinals, |text| {
                if let Some(&place) = places.next().filter(|_| !self.is_full()) {
                    self.outcomes.skip_to(place as usize);
                    self.push(&[Ok(Scalar::Text(text.into()))]);
                }
                Ok::<_, Error>(())
            })?;
            if self.is_full() {
                return Ok(false);
            }
        }
        self.outcomes.skip_to(count + usize::from(!self.plan.bounds(self.slots[0]).nullable));
        if self.outcomes.count() == count {
            self.push(&[Ok(Scalar::Null)]);
        }
        Ok(true)
    }

    /// Evaluates `count` combinations of `codes`. Returns false if it `may_stop`, and has because the texts do not fit.
    fn evaluate(&mut self, codes: &[Code], count: usize, may_stop: bool) -> Result<bool> {
        let width = self.slots.len();
        let mut texts: Vec<Option<(Column, std::sync::Arc<Strings>)>> = Vec::new();
        for (at, &slot) in self.slots.iter().enumerate() {
            let ordinals = codes.iter().skip(at).step_by(width).map(|code| Some(code.clone().ok()?? as i64));
            if let Some(Objects { documents, path, .. }) = self.objects_in(slot) {
                let mut column: Column = ordinals.collect();
                let rows = column.renumber(self.plan.rows.segment.rows()).unwrap_or_default();
                texts.push(Some((column, documents.assemble(path, &rows)?.into())));
                continue;
            }
            let mut column = self.plan.words(slot)?.map(|words| ordinals.collect::<Column>().with_words(Some(words)));
            let strings = column.as_mut().map(Column::list_words).transpose()?;
            texts.push(column.zip(strings));
        }
        let mut inputs = Vec::new();
        for number in 0..count {
            let combination = &codes[number * width..][..width];
            // No row has a NULL in an input that has none.
            let is_met = |(code, &slot): (&Code, &usize)| *code != Ok(None) || self.plan.bounds(slot).nullable;
            if !combination.iter().zip(&self.slots).all(is_met) {
                self.outcomes.skip_to(self.outcomes.count() + 1);
                continue;
            }
            inputs.clear();
            inputs.extend(combination.iter().zip(&texts).map(|(code, texts)| {
                Ok(match (code.clone()?, texts) {
                    (None, _) => Scalar::Null,
                    (_, Some((column, strings))) => Scalar::Text(strings.get(column.codes[number] as usize).into()),
                    (Some(code), None) => Scalar::Code(code),
                })
            }));
            self.push(&inputs);
            if may_stop && self.is_full() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives rows the `places` of their outcomes until the texts are too many. Returns the first row that it has left.
    fn by_rows(&mut self, places: &mut [u32]) -> Result<usize> {
        let plan = self.plan;
        let slots = self.slots.clone();
        let row_bytes: usize = self.input_texts().map(|(count, bytes)| bytes / count.max(1)).sum();
        let size_slots: Vec<_> = slots.iter().filter_map(|&slot| Some(self.objects_in(slot)?.inputs[1])).collect();
        let most_bytes = DECODED_BYTES.min(plan.text_bytes).max(1);
        let mut waiting = Combinations::default();
        let mut end = plan.end;
        // Rows that do not count have the first place.
        self.outcomes.skip_to(1);
        Self::for_each_block(plan, &slots, |block, first_row| {
            let inputs: Vec<_> = slots.iter().map(|&slot| block.values(slot)).collect();
            for row in (0..BLOCK_ROWS).filter(|&row| block.passing.get(row)) {
                if waiting.count() == MOST_COMBINATIONS || waiting.bytes >= most_bytes {
                    self.evaluate(&waiting.codes, waiting.count(), false)?;
                    waiting = Combinations::default();
                    if self.is_full() {
                        end = first_row + row;
                        return Ok(false);
                    }
                }
                let codes =
                    inputs.iter().map(|input| input.extra.failures.at(row).cloned().map_or(Ok(input.code(row)), Err));
                let known = waiting.count();
                places[first_row + row] = (self.outcomes.count() + waiting.number(codes)) as u32;
                if waiting.count() > known {
                    let sizes = size_slots.iter().map(|&slot| bytes_of_class(block.values(slot).lane.codes()[row]));
                    waiting.bytes += row_bytes + sizes.sum::<usize>();
                }
            }
            Ok(true)
        })?;
        self.evaluate(&waiting.codes, waiting.count(), false)?;
        Ok(end)
    }
}

impl Combinations {
    fn count(&self) -> usize {
        self.numbers.len()
    }

    /// The number of a combination, which is added if it is new.
    fn number(&mut self, combination: impl Iterator<Item = Code>) -> usize {
        let start = self.codes.len();
        self.codes.extend(combination);
        let Self { codes, numbers, hasher, .. } = self;
        let width = codes.len() - start;
        let of = |number: usize| &codes[number * width..][..width];
        let hash = |number: usize| of(number).iter().fold(0, |hash, code| hasher.hash_one((hash, code.as_ref().ok())));
        let new = numbers.len();
        let number =
            *numbers.entry(hash(new), |&known| of(known) == of(new), |&known| hash(known)).or_insert(new).get();
        if number != new {
            codes.truncate(start);
        }
        number
    }
}
