//! Gives expressions their slots. One that is met twice has one slot, and what the segment's bounds settle has none.

use std::sync::Arc;

use super::ScanPlan;
use super::formula::Formula;
use super::json::{Objects, made_slot};
use super::table::Table;
use super::times::Stepwise;
use crate::dictionary::Words;
use crate::expression::{Bounds, Call, Case, Function, Operation, Scalar};
use crate::filter::{CodeTest, Comparison, Matcher, Predicate, Spans, Test, Values};
use crate::segment::json::Sparse;
use crate::{ColumnId, ColumnReader, Expression, Result, Strings};

/// The bounds of this many blocks show whether it pays to work out those of all.
const SAMPLED_BLOCKS: usize = 16;

pub(super) struct Slot {
    pub source: Source,
    /// Of the rows that pass the plan's filter, as far as that was known when the slot was made.
    pub bounds: Bounds,
    /// For a computed text.
    pub words: Option<Words>,
    /// The expressions that it holds.
    expressions: Vec<Expression>,
}

pub(super) enum Source {
    /// With no reader if the segment lacks it.
    Column(ColumnId, Option<ColumnReader>),
    /// A field of a JSON column that the segment has in its remainder.
    Rare(Arc<Sparse>),
    Objects(Box<Objects>),
    Constant(Option<i128>),
    /// Its lane's valid rows are those that pass.
    Condition(Predicate, Matcher),
    /// With the slots of its arguments.
    Call(Arc<Call>, Vec<usize>),
    /// The slots of each branch's condition and value, in turn, and then that of the value otherwise.
    Case(Vec<usize>),
    Stepwise(Box<Stepwise>),
    Table(Box<Table>),
}

impl Source {
    /// The slots that must be made first, for the same rows.
    pub fn inputs(&self) -> &[usize] {
        match self {
            Self::Column(..) | Self::Rare(_) | Self::Constant(_) | Self::Condition(..) => &[],
            Self::Objects(objects) => &objects.inputs,
            Self::Call(_, inputs) | Self::Case(inputs) => inputs,
            Self::Stepwise(stepwise) => &stepwise.inputs,
            Self::Table(table) => &table.inputs,
        }
    }
}

impl Slot {
    /// Whether a condition holds for every row or for none.
    pub fn verdict(&self) -> Option<bool> {
        if let Source::Condition(_, matcher) = &self.source { matcher.as_constant() } else { None }
    }
}

/// What is known of a test of rows that keep to `bounds`.
fn verdict(test: &CodeTest, bounds: Bounds) -> Option<bool> {
    let on_values = bounds.narrow_codes().map_or(Some(test.nulls), |(min, max)| test.covers(min, max));
    on_values.filter(|&verdict| !bounds.fallible && (!bounds.nullable || verdict == test.nulls))
}

impl ScanPlan {
    pub(super) fn add_slot(&mut self, source: Source, bounds: Bounds, words: Option<Words>) -> usize {
        self.slots.push(Slot { source, bounds, words, expressions: Vec::new() });
        self.slots.len() - 1
    }

    /// An expression as this segment has it: with the dimensions that it keeps, and without marks that no row has.
    pub(super) fn fitted(&self, expression: &Expression) -> Expression {
        let stats = |column: ColumnId| self.rows.segment.stats(column);
        expression.replace(&|part| match (part, part.arguments_of(Function::Unless)) {
            (Expression::Kept(column, _), _) if stats(*column).is_some() => Some((*column).into()),
            (Expression::Kept(_, computed), _) => Some(self.fitted(computed)),
            (_, Some([mark, value])) => {
                let is_marked = stats(mark.expression.as_column()?).is_some_and(|marks| marks.bounds().is_some());
                (!is_marked).then(|| self.fitted(&value.expression))
            }
            _ => None,
        })
    }

    /// The slot of an expression that has been [fitted](Self::fitted).
    pub(super) fn slot_of(&mut self, expression: &Expression) -> Result<usize> {
        if let Some(slot) = self.slots.iter().position(|slot| slot.expressions.contains(expression)) {
            return Ok(slot);
        }
        let slot = match &self.over_fields(expression)? {
            &Expression::Column(column) if let Some(slot) = made_slot(column) => slot,
            column @ Expression::Column(_) if column != expression => self.slot_of(column)?,
            &Expression::Column(column) | &Expression::Kept(column, _) => {
                let stats = self.rows.segment.stats(column);
                let nullable = stats.is_none_or(|stats| stats.nulls() > 0);
                let bounds = Bounds::of_codes(stats.and_then(|stats| stats.bounds()), nullable);
                self.add_slot(Source::Column(column, self.rows.segment.column(column)?), bounds, None)
            }
            Expression::Literal(value) => self.constant_slot(value),
            Expression::Call(call) if call.works_on_text() => self.tabulate(&Formula::of(call), None)?,
            Expression::Call(call) => self.call_slot(call)?,
            Expression::Case(case) => self.case_slot(case)?,
        };
        self.slots[slot].expressions.push(expression.clone());
        Ok(slot)
    }

    fn constant_slot(&mut self, value: &Scalar) -> usize {
        let bounds = Bounds::of_literal(value);
        let words = if let Scalar::Text(text) = value { Some(Strings::from_iter([text]).into()) } else { None };
        self.add_slot(Source::Constant(bounds.codes.map(|(code, _)| code)), bounds, words)
    }

    fn call_slot(&mut self, call: &Arc<Call>) -> Result<usize> {
        let inputs = call.arguments.iter().map(|argument| self.slot_of(&argument.expression));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let arguments: Vec<_> = inputs.iter().map(|&input| self.slots[input].bounds).collect();
        let bounds = call.bounds(&arguments);
        let first = arguments[0];
        let is_first = match call.function {
            Function::Low | Function::Saturate => !first.is_wide(),
            Function::Try => !first.fallible,
            Function::Public(Operation::Coalesce) => !first.nullable,
            Function::Public(Operation::FitBits(_)) => !bounds.fallible,
            _ => false,
        };
        Ok(match bounds.codes {
            _ if is_first => inputs[0],
            _ if call.function == Function::Join && first.codes == Some((0, 0)) => inputs[1],
            None if !bounds.fallible => self.constant_slot(&Scalar::Null),
            Some((min, max)) if min == max && !bounds.nullable && !bounds.fallible => {
                self.constant_slot(&Scalar::Code(min))
            }
            _ => match Stepwise::of(call, &inputs, self)? {
                Some(stepwise) => self.add_slot(Source::Stepwise(Box::new(stepwise)), bounds, None),
                None => self.add_slot(Source::Call(call.clone(), inputs), bounds, None),
            },
        })
    }

    fn case_slot(&mut self, case: &Case) -> Result<usize> {
        let mut inputs = Vec::new();
        let mut otherwise = &case.otherwise;
        for branch in &case.branches {
            let condition = self.condition_slot(&branch.when)?;
            match self.slots[condition].verdict() {
                Some(true) => {
                    otherwise = &branch.then;
                    break;
                }
                Some(false) => {}
                None => inputs.extend([condition, self.slot_of(&branch.then)?]),
            }
        }
        inputs.push(self.slot_of(otherwise)?);
        if let [only] = inputs[..] {
            return Ok(only);
        }
        let bounds = inputs.iter().map(|&input| self.slots[input].bounds).fold(Bounds::NONE, Bounds::union);
        Ok(self.add_slot(Source::Case(inputs), bounds, None))
    }

    pub(super) fn condition_slot(&mut self, predicate: &Predicate) -> Result<usize> {
        let is_it = |slot: &Slot| matches!(&slot.source, Source::Condition(known, _) if known == predicate);
        if let Some(slot) = self.slots.iter().position(is_it) {
            return Ok(slot);
        }
        let matcher = self.matcher(predicate)?;
        let bounds = Bounds { fallible: predicate.can_fail(), ..Bounds::NONE };
        Ok(self.add_slot(Source::Condition(predicate.clone(), matcher), bounds, None))
    }

    pub(super) fn matcher(&mut self, predicate: &Predicate) -> Result<Matcher> {
        Matcher::new(predicate, &mut |tested, test| {
            let tested = self.fitted(tested);
            match self.test_of_fields(&tested, test)? {
                Some(of_fields) => self.matcher(&of_fields),
                None => self.test_matcher(&tested, test),
            }
        })
    }

    fn test_matcher(&mut self, tested: &Expression, test: &Arc<Test>) -> Result<Matcher> {
        match self.over_fields(tested)? {
            Expression::Column(column) if let Some(slot) = made_slot(column) => self.rare_matcher(slot, test),
            Expression::Column(column) => self.column_matcher(column, test),
            Expression::Literal(value) => Ok(Matcher::constant(test.passes(&value))),
            Expression::Call(call) if call.works_on_text() => {
                let formula = Formula::of(&call);
                match formula.as_test_of_column(test) {
                    Some((column, test)) if made_slot(column).is_none() => self.column_matcher(column, &test),
                    _ => {
                        let slot = self.tabulate(&formula, Some(test))?;
                        Ok(self.slot_matcher(slot, &Test { nulls: false, values: Values::Codes(Spans::of(vec![1])) }))
                    }
                }
            }
            computed => self.slot_of(&computed).map(|slot| self.slot_matcher(slot, test)),
        }
    }

    fn rare_matcher(&self, slot: usize, test: &Test) -> Result<Matcher> {
        let Some(words) = &self.slots[slot].words else { return Ok(self.slot_matcher(slot, test)) };
        let mut passing = Vec::new();
        let mut ordinals = 0..;
        words.for_each(|text| passing.extend(ordinals.next().filter(|_| test.passes(&Scalar::Text(text.into())))))?;
        Ok(self.slot_matcher(slot, &Test { nulls: test.nulls, values: Values::Codes(Spans::of(passing)) }))
    }

    fn column_matcher(&mut self, column: ColumnId, test: &Test) -> Result<Matcher> {
        let segment = self.rows.segment.clone();
        Matcher::of_column(&segment, column, test, self.use_indexes, |column| self.slot_of(&column.into()))
    }

    fn slot_matcher(&self, slot: usize, test: &Test) -> Matcher {
        let (codes, check) = match &test.values {
            Values::Codes(codes) => (codes.clone(), None),
            Values::Checked(check, result) => (Spans::constant(true), Some((check.clone(), *result))),
            Values::Text(_) => (Spans::constant(false), None),
        };
        let bounds = self.slots[slot].bounds;
        let segment = &self.rows.segment;
        let test = CodeTest::new(test.nulls, codes, check, bounds.narrow_codes().unwrap_or_default(), segment.rows());
        if let Some(verdict) = verdict(&test, bounds) {
            return Matcher::constant(verdict);
        }
        let blocks = self.blocks();
        let of_block = |block: u32| verdict(&test, self.bounds_in_block(slot, block as usize));
        let mut sample = blocks.iter().step_by(blocks.len().div_ceil(SAMPLED_BLOCKS).max(1));
        let mut verdicts = Vec::new();
        if sample.any(|&block| of_block(block).is_some()) {
            verdicts.resize(segment.blocks(), None);
            for &block in &blocks {
                verdicts[block as usize] = of_block(block);
            }
        }
        let comparison = self.compared_by_codes(slot).and_then(|sides| Comparison::new(sides, &test));
        Matcher::of_slot(slot, test, comparison, verdicts)
    }

    /// The slots that `slot` compares, if their lanes alone tell the outcome.
    fn compared_by_codes(&self, slot: usize) -> Option<[usize; 2]> {
        let Source::Call(call, inputs) = &self.slots[slot].source else { return None };
        let sides = <[usize; 2]>::try_from(&inputs[..]).ok()?;
        let is_plain = call.function == Function::Public(Operation::Compare)
            && call.arguments[0].of.scale() == call.arguments[1].of.scale()
            && sides.iter().all(|&side| !self.slots[side].bounds.is_wide());
        is_plain.then_some(sides)
    }

    fn bounds_in_block(&self, slot: usize, block: usize) -> Bounds {
        match &self.slots[slot].source {
            Source::Column(_, Some(reader)) => {
                let summary = &reader.blocks[block];
                Bounds::of_codes(
                    (summary.nulls < summary.rows).then_some((summary.min, summary.max)),
                    summary.nulls > 0,
                )
            }
            Source::Rare(sparse) if sparse.count_in(block) == 0 => Bounds::of_codes(None, true),
            Source::Call(call, inputs) => self.call_in_block(call, inputs, block),
            Source::Stepwise(stepwise) => self.call_in_block(&stepwise.call, &stepwise.inputs, block),
            _ => self.slots[slot].bounds,
        }
    }

    fn call_in_block(&self, call: &Call, inputs: &[usize], block: usize) -> Bounds {
        call.bounds(&Vec::from_iter(inputs.iter().map(|&input| self.bounds_in_block(input, block))))
    }
}
