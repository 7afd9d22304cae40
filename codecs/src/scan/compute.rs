//! Computes a call for a lane: by a kernel as far as there is one, and a row at a time for the rest.

use smallvec::SmallVec;

use super::times::Pieces;
use super::{Failures, choice, numbers};
use crate::expression::{Bounds, Call, Function, Mapping, Operation, Scalar, join_halves, split_halves};
use crate::kernels::{self, Kernels};
use crate::number::Failure;
use crate::{Lane, Mask};

/// Lists of a slot's inputs are made for every block. Up to this length they need no allocation.
pub(super) const FEW_INPUTS: usize = 4;

/// What a slot has beside its lane.
#[derive(Default)]
pub(super) struct Extra {
    /// The high halves of decimals, whose lane then has the low ones. It is empty if they are all 0.
    pub highs: Vec<i64>,
    pub failures: Failures,
    pub pieces: Pieces,
}

impl Extra {
    #[inline]
    pub fn clear(&mut self) {
        self.highs.clear();
        self.failures.clear();
    }
}

/// The rows of a slot.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub lane: &'a Lane,
    pub extra: &'a Extra,
}

/// The rows of a slot, to be written. Its extra starts out clear.
pub(super) struct Made<'a> {
    pub lane: &'a mut Lane,
    pub extra: &'a mut Extra,
}

impl Values<'_> {
    pub fn rows(&self) -> usize {
        self.lane.codes().len()
    }

    pub fn is_wide(&self) -> bool {
        !self.extra.highs.is_empty()
    }

    /// The rows that have a value.
    pub fn valid(&self) -> Mask {
        let all = Mask::first(self.rows());
        self.lane.valid.map_or(all, |valid| valid & all)
    }

    pub fn code(&self, row: usize) -> Option<i128> {
        let high = self.extra.highs.get(row).copied().unwrap_or(0);
        self.lane.valid.is_none_or(|valid| valid.get(row)).then(|| join_halves(high, self.lane.codes()[row]))
    }
}

impl Made<'_> {
    pub fn fill(&mut self, code: Option<i128>, rows: usize) {
        let (high, low) = split_halves(code.unwrap_or(0));
        self.lane.fill(code.and(Some(low)), rows);
        if high != 0 {
            self.extra.highs.resize(rows, high);
        }
    }

    /// Writes one row. The bounds must be [measured](Self::measure) afterwards.
    pub fn set(&mut self, row: usize, code: i128) {
        let (high, low) = split_halves(code);
        self.lane.codes_mut()[row] = low;
        if high != 0 || !self.extra.highs.is_empty() {
            self.extra.highs.resize(self.lane.codes().len(), 0);
            self.extra.highs[row] = high;
        }
    }

    pub fn measure(&mut self) {
        (self.lane.min, self.lane.max) = kernels::bounds(self.lane.codes());
    }

    /// Makes null all other rows, and those that have failed.
    pub fn set_valid(&mut self, valid: Mask) {
        let all = Mask::first(self.lane.codes().len());
        self.lane.valid = Some(self.extra.failures.without(valid & all)).filter(|valid| *valid != all);
    }

    /// Takes the failures of `inputs` as its own.
    pub fn inherit_failures(&mut self, inputs: &[Values]) {
        for input in inputs {
            self.extra.failures.add_within(&input.extra.failures, &Mask::FULL);
        }
    }

    /// Becomes `values`, without their failures.
    pub fn copy(&mut self, values: Values) {
        self.lane.copy_kept(values.lane, None);
        self.extra.highs.clone_from(&values.extra.highs);
    }

    /// Removes the rows outside `kept`.
    #[inline]
    pub fn retain(self, kept: &Mask) {
        self.lane.retain(kept);
        if !self.extra.highs.is_empty() {
            let rows = Kernels::best().compress(&mut self.extra.highs, kept);
            self.extra.highs.truncate(rows);
        }
        self.extra.failures.retain(kept);
    }
}

pub(super) fn call(call: &Call, inputs: &[Values], mut made: Made) {
    let first = inputs[0];
    let are_narrow = inputs.iter().all(|input| !input.is_wide());
    match call.function {
        Function::Public(Operation::Coalesce) => choice::coalesce(inputs, made),
        Function::Public(Operation::NullIf) if are_narrow => choice::null_if(first, inputs[1], made),
        Function::Public(Operation::Least) if are_narrow => choice::extreme::<false>(inputs, made),
        Function::Public(Operation::Greatest) if are_narrow => choice::extreme::<true>(inputs, made),
        Function::Find(_) if let Some(mapping) = call.mapping().filter(|it| it.has_numbers()) => {
            find_numbers(mapping, first, made);
        }
        Function::Try => made.copy(first),
        Function::MarkOf => {
            made.fill(None, first.rows());
            first.extra.failures.iter().for_each(|(row, failure)| made.set(row, failure.mark().into()));
            made.measure();
            made.set_valid(first.extra.failures.with(Mask::NONE));
        }
        Function::Unless => {
            made.copy(inputs[1]);
            first.valid().for_each(|row| made.extra.failures.push(row, Failure::from_mark(first.lane.codes()[row])));
            made.inherit_failures(inputs);
            made.set_valid(inputs[1].valid());
        }
        _ => {
            let unsure = kernel(call, inputs, are_narrow, &mut made);
            // A row that has failed is null, so inputs without nulls have no failures either.
            if unsure.is_some_and(|rows| rows.is_empty()) && inputs.iter().all(|input| input.lane.valid.is_none()) {
                made.lane.valid = None;
                return;
            }
            let all = Mask::first(first.rows());
            let valid =
                if call.is_strict() { inputs.iter().fold(all, |valid, input| valid & input.valid()) } else { all };
            let unsure = unsure.unwrap_or_else(|| {
                made.fill(None, first.rows());
                all
            });
            let nulls = by_rows(call, inputs, unsure & valid, &mut made);
            made.inherit_failures(inputs);
            made.set_valid(valid - nulls);
        }
    }
}

fn find_numbers(mapping: &Mapping, keys: Values, mut made: Made) {
    let (least, greatest) = mapping.ends.unwrap_or_default();
    let mut valid = keys.valid();
    for (row, (code, &key)) in made.lane.resize(keys.rows()).iter_mut().zip(keys.lane.codes()).enumerate() {
        *code = mapping.find_number(key).unwrap_or_else(|| {
            valid.clear(row);
            least
        });
    }
    made.lane.min = least;
    made.lane.max = greatest;
    made.inherit_failures(&[keys]);
    made.set_valid(valid);
}

/// Writes codes and their bounds, if a kernel suits. Returns the rows whose codes may be wrong, or should have failed.
fn kernel(call: &Call, inputs: &[Values], are_narrow: bool, made: &mut Made) -> Option<Mask> {
    let first = inputs[0];
    match call.function {
        Function::Low => made.lane.copy_kept(first.lane, None),
        Function::Saturate if are_narrow => made.lane.copy_kept(first.lane, None),
        Function::High if are_narrow => made.fill(Some(0), first.rows()),
        Function::High => made.lane.load(&first.extra.highs, None),
        Function::Public(operation) if are_narrow => {
            let of_lane = |input: &Values| Bounds::of_codes(Some((input.lane.min, input.lane.max)), false);
            let bounds = call.bounds(&inputs.iter().map(of_lane).collect::<SmallVec<[_; FEW_INPUTS]>>());
            return numbers::kernel(operation, call, inputs, bounds, made);
        }
        _ => return None,
    }
    Some(Mask::NONE)
}

/// Works out some `rows` one by one. Returns those of them that are NULL.
fn by_rows(call: &Call, inputs: &[Values], rows: Mask, made: &mut Made) -> Mask {
    let mut nulls = Mask::NONE;
    if rows.is_empty() {
        return nulls;
    }
    rows.for_each(|row| match call.apply(&|at| Ok(inputs[at].code(row).map_or(Scalar::Null, Scalar::Code))) {
        Ok(Scalar::Code(code)) => made.set(row, code),
        Ok(_) => nulls.set(row),
        Err(failure) => made.extra.failures.push(row, failure),
    });
    made.measure();
    nulls
}
