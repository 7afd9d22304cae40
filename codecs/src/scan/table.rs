//! The outcomes of a formula for one segment, and the kernel that looks them up.

use super::compute::{Made, Values};
use crate::dictionary::{Interner, Words};
use crate::expression::{Bounds, Outcome, Scalar, split_halves};
use crate::number::Failure;
use crate::{BLOCK_ROWS, Mask, Strings, kernels};

/// Further failures do without the text that names their values.
const MOST_DESCRIBED: usize = 1024;
/// In [`Outcomes::gaps`], from which on failures are numbered.
const NULL: u32 = 1;

/// A list of outcomes.
pub(super) struct Outcomes {
    /// Codes, or their low halves. Until it is finished, those of texts are their ids.
    codes: Vec<i64>,
    /// Like `gaps`, it ends with the last that is not 0.
    highs: Vec<i64>,
    /// 0 for a value, [`NULL`], or one more than that plus a place in `failures`.
    gaps: Vec<u32>,
    failures: Vec<Failure>,
    texts: Interner,
    bounds: Bounds,
}

/// How a row finds its outcome.
pub(super) enum Key {
    /// By the codes of its inputs, as the digits of a number. The first input's is the most significant.
    Digits(Vec<Digit>),
    /// Each row of the segment has a place.
    Rows(Vec<u32>),
}

/// The codes of one input. NULL comes after them.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    pub min: i64,
    pub codes: usize,
}

pub(super) struct Table {
    /// The slots that the key's digits come from.
    pub inputs: Vec<usize>,
    key: Key,
    outcomes: Outcomes,
    /// The least and greatest of the outcomes' codes.
    ends: (i64, i64),
}

fn set<T: Clone + Default>(list: &mut Vec<T>, place: usize, value: T) {
    list.resize(place, T::default());
    list.push(value);
}

/// Makes each of `found` the one of `codes` at its place, or the last for a place past their end.
#[inline(always)]
fn gather(found: &mut [i64], codes: &[i64], places: &[u32]) {
    let Some(last) = codes.len().checked_sub(1) else { return found.fill(0) };
    for (code, &place) in found.iter_mut().zip(places) {
        *code = codes[(place as usize).min(last)];
    }
}

impl Outcomes {
    pub fn new() -> Self {
        let texts = Interner::default();
        Self {
            codes: Vec::new(),
            highs: Vec::new(),
            gaps: Vec::new(),
            failures: Vec::new(),
            texts,
            bounds: Bounds::NONE,
        }
    }

    pub fn count(&self) -> usize {
        self.codes.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.texts.heap_bytes()
    }

    /// Fills the places before this one, which no row that counts has.
    pub fn skip_to(&mut self, place: usize) {
        self.codes.resize(place, 0);
    }

    pub fn push(&mut self, outcome: Outcome) {
        let place = self.count();
        let code = match outcome {
            Ok(Scalar::Code(code)) => Some(code),
            Ok(Scalar::Text(text)) => Some(self.texts.intern(&text).into()),
            Ok(Scalar::Null) => {
                self.bounds.nullable = true;
                set(&mut self.gaps, place, NULL);
                None
            }
            Err(failure) => {
                self.bounds.fallible = true;
                let number = self.number(failure);
                set(&mut self.gaps, place, NULL + 1 + number as u32);
                None
            }
        };
        let (high, low) = split_halves(code.unwrap_or(0));
        if high != 0 {
            set(&mut self.highs, place, high);
        }
        self.codes.push(low);
        self.bounds = self.bounds.union(Bounds { codes: code.map(|code| (code, code)), ..Bounds::NONE });
    }

    fn number(&mut self, mut failure: Failure) -> usize {
        if let Some(general) = self.failures.get(MOST_DESCRIBED..) {
            if let Some(place) = general.iter().position(|known| known.mark() == failure.mark()) {
                return MOST_DESCRIBED + place;
            }
            failure = Failure::from_mark(failure.mark());
        }
        self.failures.push(failure);
        self.failures.len() - 1
    }

    /// The table, what it can give, and for texts what their codes stand for.
    pub fn finish(mut self, key: Key, inputs: Vec<usize>) -> (Table, Bounds, Option<Words>) {
        let texts = std::mem::take(&mut self.texts);
        let mut words = None;
        if !texts.strings().is_empty() {
            let (distinct, ordinals) = texts.sorted();
            crate::dictionary::remap(&mut self.codes, &ordinals);
            self.bounds.codes = Some((0, distinct.len() as i128 - 1));
            words = Some(Strings::from_iter(distinct.iter().map(|&id| texts.strings().get(id as usize))).into());
        }
        if let Some((min, max)) = self.bounds.narrow_codes().filter(|_| self.highs.is_empty()) {
            self.codes.iter_mut().for_each(|code| *code = (*code).clamp(min, max));
        }
        let bounds = self.bounds;
        (Table { inputs, key, ends: kernels::bounds(&self.codes), outcomes: self }, bounds, words)
    }
}

impl Table {
    /// Writes the outcomes of the `rows` of the block that starts at `first_row`, which are those that `inputs` hold.
    pub fn look_up(&self, inputs: &[Values], first_row: usize, rows: &Mask, mut made: Made) {
        let mut places = [0u32; BLOCK_ROWS];
        let places = &mut places[..rows.count()];
        match &self.key {
            Key::Digits(digits) => digits.iter().zip(inputs).for_each(|(digit, input)| digit.append(*input, places)),
            Key::Rows(all) => {
                let mut next = places.iter_mut();
                rows.for_each(|row| *next.next().unwrap_or(&mut 0) = all[first_row + row]);
            }
        }
        let Outcomes { codes, highs, gaps, failures, .. } = &self.outcomes;
        crate::vectorized!(gather(made.lane.resize(places.len()), codes, places));
        (made.lane.min, made.lane.max) = self.ends;
        if !highs.is_empty() {
            made.extra.highs.extend(places.iter().map(|&place| highs.get(place as usize).copied().unwrap_or(0)));
        }
        let gap = |place: u32| gaps.get(place as usize).copied().unwrap_or(0);
        let missing = if gaps.is_empty() { Mask::NONE } else { Mask::of(places, |place| gap(place) != 0) };
        if !failures.is_empty() {
            missing.for_each(|row| {
                if let Some(number) = gap(places[row]).checked_sub(NULL + 1) {
                    made.extra.failures.push(row, failures[number as usize].clone());
                }
            });
        }
        made.set_valid(Mask::FULL - missing);
    }
}

impl Digit {
    /// The values that it can have.
    pub fn radix(self) -> usize {
        self.codes + 1
    }

    fn append(self, input: Values, places: &mut [u32]) {
        // With arguments of its own the loop knows that its stores change none of them, and is vectorised.
        #[inline(always)]
        fn shift_in(places: &mut [u32], codes: &[i64], min: i64, radix: u32) {
            for (place, &code) in places.iter_mut().zip(codes) {
                *place = place.wrapping_mul(radix).wrapping_add(code.wrapping_sub(min) as u32);
            }
        }
        let digit = |code: i64| code.wrapping_sub(self.min) as u32;
        let codes = input.lane.codes();
        crate::vectorized!(shift_in(places, codes, self.min, self.radix() as u32));
        (Mask::first(codes.len()) - input.valid()).for_each(|row| {
            places[row] = places[row].wrapping_sub(digit(codes[row])).wrapping_add(self.codes as u32);
        });
    }
}
