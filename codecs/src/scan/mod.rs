//! Reads the rows of a segment that pass a predicate, a block at a time, and computes expressions over them.
//!
//! A plan gives each column, expression and condition a *slot*, which comes after the slots that it is made from. A
//! scanner has a lane for each. What a predicate tests is made for the whole block, and the rest only for rows that pass.

mod choice;
mod compute;
mod failures;
mod formula;
mod json;
mod numbers;
mod scanner;
mod slots;
mod table;
mod tabulate;
mod times;

use std::sync::Arc;

use roaring::RoaringBitmap;

pub(crate) use self::failures::Failures;
pub use self::scanner::Scanner;
use self::slots::{Slot, Source};
use crate::dictionary::Words;
use crate::expression::Bounds;
use crate::filter::{Matcher, Predicate};
use crate::{BLOCK_ROWS, ColumnId, Expression, Result, Segment};

/// The memory for the texts that one expression gives, unless a plan is [told otherwise](ScanPlan::limit_texts).
const TEXT_BYTES: usize = 16 << 20;

/// A segment, less the rows that were deleted from it.
#[derive(Clone)]
pub struct LiveRows {
    /// The segment.
    pub segment: Arc<Segment>,
    /// The rows that no longer count.
    pub deleted: Option<Arc<RoaringBitmap>>,
}

impl LiveRows {
    /// The number of rows that count.
    pub fn count(&self) -> usize {
        self.segment.rows().saturating_sub(self.deleted.as_ref().map_or(0, |deleted| deleted.len() as usize))
    }
}

/// What to read of one segment. Threads share it, each with a [`Scanner`] of its own.
pub struct ScanPlan {
    rows: LiveRows,
    /// One past the last row that it reads.
    end: usize,
    slots: Vec<Slot>,
    filter: Matcher,
    outputs: Vec<Output>,
    /// The slots of the conditions that outputs depend on.
    conditions: Vec<usize>,
    paths: Vec<json::KnownPath>,
    use_indexes: bool,
    text_bytes: usize,
}

#[derive(PartialEq)]
struct Output {
    slot: usize,
    /// The slot of a condition. Rows that do not pass it may fail without an error.
    needed_where: Option<usize>,
}

impl ScanPlan {
    /// Resolves `predicate` against the segment's dictionaries and, if `use_indexes` is set, its skipping indexes.
    pub fn new(rows: LiveRows, predicate: &Predicate, use_indexes: bool) -> Result<Self> {
        Self::with_outputs(rows, &[], predicate, use_indexes)
    }

    /// As [`Self::new`], with these different columns as the first of [`Scanner::lanes`].
    pub fn with_outputs(
        rows: LiveRows,
        outputs: &[ColumnId],
        predicate: &Predicate,
        use_indexes: bool,
    ) -> Result<Self> {
        let mut plan = Self {
            end: rows.segment.rows(),
            rows,
            slots: Vec::new(),
            filter: Matcher::constant(true),
            outputs: Vec::new(),
            conditions: Vec::new(),
            paths: Vec::new(),
            use_indexes,
            // Every row must be tested, so the filter's texts cannot end the plan early.
            text_bytes: usize::MAX,
        };
        for &column in outputs {
            plan.output(&column.into())?;
        }
        plan.set_filter(predicate)?;
        plan.text_bytes = TEXT_BYTES;
        Ok(plan)
    }

    /// Tests of plain columns are resolved first, so that nothing is prepared for the rows that those refuse.
    fn set_filter(&mut self, predicate: &Predicate) -> Result<()> {
        if predicate.is_plain() {
            self.filter = self.matcher(predicate)?;
            return Ok(());
        }
        let (plain, computed) = predicate.conjuncts().iter().cloned().partition(Predicate::is_plain);
        self.filter = self.matcher(&Predicate::All(plain))?;
        if self.filter.as_constant() != Some(false) {
            let computed = self.matcher(&Predicate::All(computed))?;
            let plain = std::mem::replace(&mut self.filter, Matcher::constant(true));
            self.filter = Matcher::join(true, [Ok(plain), Ok(computed)])?;
        }
        Ok(())
    }

    /// The segment.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.rows.segment
    }

    /// Bounds the memory for the texts of each later output. The plan then [leaves](Self::rest) the rows whose texts do not fit.
    pub fn limit_texts(&mut self, bytes: usize) {
        self.text_bytes = bytes.min(TEXT_BYTES);
    }

    /// The rows that it leaves to another plan, because the texts of its outputs fill their memory before them.
    pub fn rest(&self) -> Option<LiveRows> {
        (self.end < self.rows.segment.rows()).then(|| {
            let mut deleted = self.rows.deleted.as_deref().cloned().unwrap_or_default();
            deleted.insert_range(..self.end as u32);
            LiveRows { segment: self.rows.segment.clone(), deleted: Some(Arc::new(deleted)) }
        })
    }

    /// Asks for a column or another expression, and returns its place among [`Scanner::lanes`]. Its codes fit 64 bits.
    pub fn output(&mut self, expression: &Expression) -> Result<usize> {
        self.output_where(expression, None)
    }

    /// As [`Self::output`], for a value that is needed only where a [condition](Self::condition) holds.
    pub fn output_where(&mut self, expression: &Expression, condition: Option<usize>) -> Result<usize> {
        let slot = self.slot_of(&self.fitted(expression))?;
        self.add_output(Output { slot, needed_where: condition });
        Ok(slot)
    }

    /// Asks for a lane whose valid rows are those that pass `predicate` too. Returns its place among
    /// [`Scanner::lanes`], or `None` if every row does.
    pub fn condition(&mut self, predicate: &Predicate) -> Result<Option<usize>> {
        if *predicate == Predicate::TRUE {
            return Ok(None);
        }
        let slot = self.condition_slot(predicate)?;
        if self.slots[slot].verdict() == Some(true) {
            return Ok(None);
        }
        self.add_output(Output { slot, needed_where: None });
        Ok(Some(slot))
    }

    fn add_output(&mut self, output: Output) {
        if self.outputs.contains(&output) {
            return;
        }
        let mut needed = vec![output.slot];
        while let Some(slot) = needed.pop() {
            match &self.slots[slot].source {
                Source::Condition(..) if !self.conditions.contains(&slot) => self.conditions.push(slot),
                source => needed.extend(source.inputs()),
            }
        }
        self.outputs.push(output);
    }

    /// What the output at this place can be in the rows that pass.
    pub fn bounds(&self, place: usize) -> Bounds {
        self.slots[place].bounds
    }

    /// What the codes of the output at this place stand for, if it is a text.
    pub fn words(&self, place: usize) -> Result<Option<Words>> {
        match &self.slots[place].source {
            Source::Column(column, _) => Ok(self.rows.segment.dictionary(*column)?.map(Words::Stored)),
            _ => Ok(self.slots[place].words.clone()),
        }
    }

    /// The blocks that may have a row that passes.
    pub fn blocks(&self) -> Vec<u32> {
        if self.filter.as_constant() == Some(false) {
            return Vec::new();
        }
        let is_deleted = |block: u32| {
            let first = block * BLOCK_ROWS as u32;
            self.rows.deleted.as_ref().is_some_and(|rows| rows.contains_range(first..first + BLOCK_ROWS as u32))
        };
        let mut blocks = self.filter.open_blocks(self.end.div_ceil(BLOCK_ROWS));
        blocks.retain(|&block| !is_deleted(block));
        blocks
    }

    /// True only if every row of the segment passes.
    pub fn keeps_every_row(&self) -> bool {
        self.rows.deleted.is_none() && self.filter.as_constant() == Some(true)
    }

    /// The number of rows of `block`, whether they pass or not.
    #[inline]
    pub fn block_rows(&self, block: u32) -> usize {
        (self.rows.segment.rows() - block as usize * BLOCK_ROWS).min(BLOCK_ROWS)
    }

    /// The numbers of all rows that pass.
    pub fn row_numbers(&self) -> Result<RoaringBitmap> {
        self.row_numbers_in(&self.blocks())
    }

    /// The numbers of those that lie in some of its [blocks](Self::blocks).
    pub fn row_numbers_in(&self, blocks: &[u32]) -> Result<RoaringBitmap> {
        let mut scanner = Scanner::default();
        let mut rows = RoaringBitmap::new();
        for &block in blocks {
            if scanner.read(self, block)? > 0 {
                let bytes = scanner.kept().0.map(u64::to_le_bytes);
                rows |= RoaringBitmap::from_lsb0_bytes(block * BLOCK_ROWS as u32, bytes.as_flattened());
            }
        }
        rows.optimize();
        Ok(rows)
    }
}
