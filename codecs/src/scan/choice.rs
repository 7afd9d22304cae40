//! The kernels that choose, for each row, one of several values.

use super::compute::{Made, Values};
use crate::kernels::Kernels;
use crate::{Mask, vectorized};

/// Makes the `rows` of `codes` those of `others`.
fn blend(codes: &mut [i64], others: &[i64], rows: &Mask) {
    #[inline(always)]
    fn by_word(codes: &mut [i64], others: &[i64], word: u64) {
        for (bit, (code, &other)) in codes.iter_mut().zip(others).enumerate() {
            let taken = -((word >> bit & 1) as i64);
            *code ^= (*code ^ other) & taken;
        }
    }
    // Whole words have a loop of their own, whose fixed length lets it be vectorised.
    let (whole, rest) = codes.as_chunks_mut::<64>();
    let (other_whole, other_rest) = others.as_chunks::<64>();
    vectorized!(for ((codes, others), &word) in whole.iter_mut().zip(other_whole).zip(&rows.0) {
        by_word(codes, others, word);
    });
    by_word(rest, other_rest, rows.0.get(whole.len()).copied().unwrap_or(0));
}

/// Hands the rows of a lane to one choice after another.
struct Chooser<'a> {
    made: Made<'a>,
    /// The choice that gets what is left in the end. Its codes are the first to be written.
    last: Values<'a>,
    open: Mask,
    valid: Mask,
}

impl<'a> Chooser<'a> {
    fn new(last: Values<'a>, mut made: Made<'a>) -> Self {
        made.copy(last);
        Self { made, last, open: Mask::first(last.rows()), valid: Mask::NONE }
    }

    /// Gives `choice` those of `rows` that are open.
    fn give(&mut self, rows: Mask, choice: Values) {
        let rows = rows & self.open;
        if rows.is_empty() {
            return;
        }
        let Made { lane, extra } = &mut self.made;
        blend(lane.codes_mut(), choice.lane.codes(), &rows);
        lane.min = lane.min.min(choice.lane.min);
        lane.max = lane.max.max(choice.lane.max);
        if choice.is_wide() || !extra.highs.is_empty() {
            extra.highs.resize(choice.rows(), 0);
            rows.for_each(|row| extra.highs[row] = choice.extra.highs.get(row).copied().unwrap_or(0));
        }
        self.settle(rows, choice);
    }

    fn settle(&mut self, rows: Mask, choice: Values) {
        self.made.extra.failures.add_within(&choice.extra.failures, &rows);
        self.valid = self.valid | (rows & choice.valid());
        self.open = self.open - rows;
    }

    fn finish(mut self) {
        self.settle(self.open, self.last);
        self.made.set_valid(self.valid);
    }
}

/// `inputs` are each branch's condition and value, in turn, and then the value otherwise.
pub(super) fn case(inputs: &[Values], made: Made) {
    let (branches, otherwise) = inputs.as_chunks::<2>();
    let mut chooser = Chooser::new(otherwise[0], made);
    for [condition, value] in branches {
        chooser.settle(condition.extra.failures.with(Mask::NONE) & chooser.open, *condition);
        chooser.give(condition.valid(), *value);
    }
    chooser.finish();
}

pub(super) fn coalesce(inputs: &[Values], made: Made) {
    let Some((last, earlier)) = inputs.split_last() else { return };
    let mut chooser = Chooser::new(*last, made);
    for choice in earlier {
        chooser.give(choice.extra.failures.with(choice.valid()), *choice);
    }
    chooser.finish();
}

/// Neither is wide.
pub(super) fn null_if(value: Values, other: Values, mut made: Made) {
    made.copy(value);
    made.inherit_failures(&[value, other]);
    let equal = other.valid() - Kernels::best().differing(value.lane.codes(), other.lane.codes());
    made.set_valid(value.valid() - equal);
}

/// None of `inputs` is wide.
pub(super) fn extreme<const GREATEST: bool>(inputs: &[Values], mut made: Made) {
    let better = |one: i64, other: i64| if GREATEST { one.max(other) } else { one.min(other) };
    made.copy(inputs[0]);
    let mut valid = inputs[0].valid();
    for next in &inputs[1..] {
        let lane = &mut *made.lane;
        let others = next.lane.codes();
        let only_before = valid - next.valid();
        let before = (!only_before.is_empty()).then(|| lane.codes().to_vec());
        vectorized!(lane.codes_mut().iter_mut().zip(others).for_each(|(code, &other)| *code = better(*code, other)));
        if let Some(before) = before {
            blend(lane.codes_mut(), &before, &only_before);
        }
        let only_next = next.valid() - valid;
        if !only_next.is_empty() {
            blend(lane.codes_mut(), others, &only_next);
        }
        lane.min = lane.min.min(next.lane.min);
        lane.max = lane.max.max(next.lane.max);
        valid = valid | next.valid();
    }
    made.inherit_failures(inputs);
    made.set_valid(valid);
}
