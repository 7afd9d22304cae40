//! Fills the lanes of a plan's slots for one block.

use smallvec::SmallVec;

use super::compute::{self, Extra, FEW_INPUTS, Made, Values};
use super::slots::Source;
use super::{Failures, ScanPlan, choice};
use crate::filter::Lanes;
use crate::{BLOCK_ROWS, Lane, Mask, Result};

/// The memory that one thread reads blocks into. It can serve one plan after another.
#[derive(Default)]
pub struct Scanner {
    lanes: Vec<Lane>,
    extras: Vec<Extra>,
    filled: Vec<Filled>,
    kept: Mask,
}

/// Which rows of the current block a lane holds.
#[derive(Clone, Copy, PartialEq)]
enum Filled {
    None,
    Whole,
    Kept,
}

/// A block while it is being read.
pub(super) struct Block<'a> {
    plan: &'a ScanPlan,
    number: u32,
    /// The block that is expected to be read after it.
    next: u32,
    /// The rows that may still pass, and once the filter has been run, those that do.
    pub passing: Mask,
    scanner: &'a mut Scanner,
}

impl Block<'_> {
    /// Makes a slot hold all rows, or those of `kept`. Once one holds only those, no other can be filled with all.
    #[inline]
    pub fn fill(&mut self, slot: usize, kept: Option<&Mask>) -> Result<()> {
        let wanted = if kept.is_some() { Filled::Kept } else { Filled::Whole };
        match (std::mem::replace(&mut self.scanner.filled[slot], wanted), kept) {
            (Filled::None, _) => self.make(slot, kept)?,
            (Filled::Whole, Some(kept)) => self.made(slot).retain(kept),
            _ => {}
        }
        Ok(())
    }

    /// What a slot has been [filled](Self::fill) with.
    pub fn values(&self, slot: usize) -> Values<'_> {
        Values { lane: &self.scanner.lanes[slot], extra: &self.scanner.extras[slot] }
    }

    fn made(&mut self, slot: usize) -> Made<'_> {
        Made { lane: &mut self.scanner.lanes[slot], extra: &mut self.scanner.extras[slot] }
    }

    #[inline]
    fn make(&mut self, slot: usize, kept: Option<&Mask>) -> Result<()> {
        let Self { plan, number, next, passing, .. } = *self;
        let rows = || kept.map_or(plan.block_rows(number), Mask::count);
        self.scanner.extras[slot].clear();
        match &plan.slots[slot].source {
            Source::Column(_, Some(reader)) => {
                // A column that one block needs, the next one mostly needs too.
                reader.prefetch(next as usize);
                reader.read(number as usize, kept, &mut self.scanner.lanes[slot])?;
            }
            Source::Column(_, None) => self.made(slot).fill(None, rows()),
            Source::Rare(sparse) => sparse.read(number as usize, kept, &mut self.scanner.lanes[slot]),
            Source::Constant(code) => self.made(slot).fill(*code, rows()),
            Source::Condition(_, matcher) => {
                let mut failures = Failures::default();
                let holds = matcher.rows(number as usize, passing, self, &mut failures)?;
                let made = self.made(slot);
                made.lane.resize(rows());
                made.lane.valid = (holds != passing).then_some(holds);
                made.extra.failures = failures;
            }
            source => {
                source.inputs().iter().try_for_each(|&input| self.fill(input, kept))?;
                self.compute(slot, source, kept);
            }
        }
        Ok(())
    }

    fn compute(&mut self, slot: usize, source: &Source, kept: Option<&Mask>) {
        let (lanes, lane) = self.scanner.lanes.split_at_mut(slot);
        let (extras, extra) = self.scanner.extras.split_at_mut(slot);
        let values = |&input: &usize| Values { lane: &lanes[input], extra: &extras[input] };
        let inputs: SmallVec<[_; FEW_INPUTS]> = source.inputs().iter().map(values).collect();
        let made = Made { lane: &mut lane[0], extra: &mut extra[0] };
        match source {
            Source::Call(call, _) => compute::call(call, &inputs, made),
            Source::Case(_) => choice::case(&inputs, made),
            Source::Stepwise(stepwise) => stepwise.compute(&inputs, made),
            Source::Table(table) => {
                let all = Mask::first(self.plan.block_rows(self.number));
                table.look_up(&inputs, self.number as usize * BLOCK_ROWS, kept.unwrap_or(&all), made);
            }
            Source::Objects(_) => {
                let first = i64::from(self.number) * BLOCK_ROWS as i64;
                let numbers = made.lane.resize(self.plan.block_rows(self.number));
                (first..).zip(numbers).for_each(|(row, number)| *number = row);
                made.lane.seal(inputs[0].lane.valid);
            }
            Source::Column(..) | Source::Rare(_) | Source::Constant(_) | Source::Condition(..) => {}
        }
    }
}

impl Lanes for Block<'_> {
    #[inline]
    fn whole(&mut self, slot: usize) -> Result<(&Lane, &Failures)> {
        self.fill(slot, None)?;
        Ok((&self.scanner.lanes[slot], &self.scanner.extras[slot].failures))
    }

    #[inline]
    fn both(&mut self, slots: [usize; 2]) -> Result<[(&Lane, &Failures); 2]> {
        slots.into_iter().try_for_each(|slot| self.fill(slot, None))?;
        Ok(slots.map(|slot| (&self.scanner.lanes[slot], &self.scanner.extras[slot].failures)))
    }
}

impl Scanner {
    /// Reads a block, and returns how many of its rows pass. Unless that is 0, [`Self::lanes`] then holds those rows.
    /// Fails with [`Error::Invalid`](crate::Error::Invalid) if the filter fails on a row, or an output on one that passes.
    pub fn read(&mut self, plan: &ScanPlan, number: u32) -> Result<usize> {
        self.read_before(plan, number, number + 1)
    }

    /// As [`Self::read`], for a caller that knows which block it will read `next`.
    pub fn read_before(&mut self, plan: &ScanPlan, number: u32, next: u32) -> Result<usize> {
        let mut block = self.filter(plan, number, next)?;
        let passing = block.passing;
        let count = passing.count();
        if count == 0 {
            return Ok(0);
        }
        for &condition in &plan.conditions {
            block.fill(condition, None)?;
        }
        let kept = (count < plan.block_rows(number)).then_some(&passing);
        for output in &plan.outputs {
            block.fill(output.slot, kept)?;
            let needed = output.needed_where.and_then(|condition| block.values(condition).lane.valid.as_ref());
            block.values(output.slot).extra.failures.check(needed.unwrap_or(&Mask::FULL))?;
        }
        self.kept = passing;
        Ok(count)
    }

    /// Starts on a block, and finds the rows that pass.
    #[inline]
    pub(super) fn filter<'a>(&'a mut self, plan: &'a ScanPlan, number: u32, next: u32) -> Result<Block<'a>> {
        if self.lanes.len() < plan.slots.len() {
            self.lanes.resize_with(plan.slots.len(), Lane::default);
            self.extras.resize_with(plan.slots.len(), Extra::default);
            self.filled.resize(plan.slots.len(), Filled::None);
        }
        self.filled.fill(Filled::None);
        let first = number * BLOCK_ROWS as u32;
        let mut live = Mask::first(plan.end.saturating_sub(first as usize));
        if let Some(deleted) = &plan.rows.deleted {
            deleted.range(first..first + BLOCK_ROWS as u32).for_each(|row| live.clear((row - first) as usize));
        }
        let mut block = Block { plan, number, next, passing: live, scanner: self };
        let mut failures = Failures::default();
        block.passing = plan.filter.rows(number as usize, live, &mut block, &mut failures)?;
        failures.check(&Mask::FULL)?;
        Ok(block)
    }

    /// The rows that passed in the last block that had any.
    pub fn kept(&self) -> &Mask {
        &self.kept
    }

    /// The outputs and conditions that the plan asked for, at the places that it gave.
    #[inline]
    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    /// The same lanes, for a caller that renumbers their codes.
    #[inline]
    pub fn lanes_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }
}
