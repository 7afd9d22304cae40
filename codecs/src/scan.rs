//! Reads the rows of a segment that pass a predicate, a block at a time.

use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::filter::{Matcher, Predicate, Source};
use crate::{BLOCK_ROWS, ColumnId, ColumnReader, Lane, Mask, Result, Segment};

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
    slots: Vec<Slot>,
    filter: Matcher,
    /// Further predicates, each with the slot whose valid rows are those that pass it.
    conditions: Vec<(Matcher, usize)>,
    use_indexes: bool,
}

struct Slot {
    /// `None` for a condition.
    column: Option<ColumnId>,
    /// `None` also for a column that the segment lacks.
    reader: Option<ColumnReader>,
    is_output: bool,
}

fn slot_of(slots: &mut Vec<Slot>, segment: &Arc<Segment>, column: ColumnId) -> Result<usize> {
    if let Some(slot) = slots.iter().position(|slot| slot.column == Some(column)) {
        return Ok(slot);
    }
    slots.push(Slot { column: Some(column), reader: segment.column(column)?, is_output: false });
    Ok(slots.len() - 1)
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
        let (mut slots, segment) = (Vec::new(), &rows.segment);
        for &column in outputs {
            let slot = slot_of(&mut slots, segment, column)?;
            slots[slot].is_output = true;
        }
        let filter = Matcher::new(segment, predicate, use_indexes, &mut |column| slot_of(&mut slots, segment, column))?;
        Ok(Self { rows, slots, filter, conditions: Vec::new(), use_indexes })
    }

    /// The segment.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.rows.segment
    }

    /// Asks for a column, and returns its place among [`Scanner::lanes`].
    pub fn output(&mut self, column: ColumnId) -> Result<usize> {
        let slot = slot_of(&mut self.slots, &self.rows.segment, column)?;
        self.slots[slot].is_output = true;
        Ok(slot)
    }

    /// Asks for a lane whose valid rows are those that pass `predicate` too. Returns its place among
    /// [`Scanner::lanes`], or `None` if every row does.
    pub fn condition(&mut self, predicate: &Predicate) -> Result<Option<usize>> {
        let (slots, segment) = (&mut self.slots, &self.rows.segment);
        let matcher =
            Matcher::new(segment, predicate, self.use_indexes, &mut |column| slot_of(slots, segment, column))?;
        if matcher.as_constant() == Some(true) {
            return Ok(None);
        }
        self.conditions.push((matcher, slots.len()));
        slots.push(Slot { column: None, reader: None, is_output: false });
        Ok(Some(slots.len() - 1))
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
        (0..self.rows.segment.blocks() as u32)
            .filter(|&block| self.filter.verdict(block as usize) != Some(false) && !is_deleted(block))
            .collect()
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
        let (mut scanner, mut rows) = (Scanner::default(), RoaringBitmap::new());
        for &block in blocks {
            if scanner.read(self, block)? > 0 {
                let bytes = scanner.kept.0.map(u64::to_le_bytes);
                rows |= RoaringBitmap::from_lsb0_bytes(block * BLOCK_ROWS as u32, bytes.as_flattened());
            }
        }
        rows.optimize();
        Ok(rows)
    }
}

/// The memory that one thread reads blocks into. It can serve one plan after another.
#[derive(Default)]
pub struct Scanner {
    lanes: Vec<Lane>,
    /// Which lanes hold every row of the current block.
    decoded: Vec<bool>,
    kept: Mask,
}

struct Block<'a> {
    plan: &'a ScanPlan,
    number: u32,
    /// The block that is expected to be read after it.
    next: u32,
    scanner: &'a mut Scanner,
}

impl Block<'_> {
    #[inline]
    fn decode(&mut self, slot: usize, kept: Option<&Mask>) -> Result<()> {
        let lane = &mut self.scanner.lanes[slot];
        match &self.plan.slots[slot].reader {
            Some(reader) => {
                // A column that one block needs, the next one mostly needs too.
                reader.prefetch(self.next as usize);
                reader.read(self.number as usize, kept, lane)?;
            }
            None => lane.fill(None, kept.map_or(self.plan.block_rows(self.number), Mask::count)),
        }
        Ok(())
    }
}

impl Source for Block<'_> {
    #[inline]
    fn lane(&mut self, slot: usize) -> Result<&Lane> {
        if !std::mem::replace(&mut self.scanner.decoded[slot], true) {
            self.decode(slot, None)?;
        }
        Ok(&self.scanner.lanes[slot])
    }
}

impl Scanner {
    /// Reads a block, and returns how many of its rows pass. Unless that is 0, [`Self::lanes`] then holds those rows.
    pub fn read(&mut self, plan: &ScanPlan, number: u32) -> Result<usize> {
        self.read_before(plan, number, number + 1)
    }

    /// As [`Self::read`], for a caller that knows which block it will read `next`.
    pub fn read_before(&mut self, plan: &ScanPlan, number: u32, next: u32) -> Result<usize> {
        if self.lanes.len() < plan.slots.len() {
            self.lanes.resize_with(plan.slots.len(), Lane::default);
            self.decoded.resize(plan.slots.len(), false);
        }
        self.decoded.fill(false);
        let all = Mask::first(plan.block_rows(number));
        let mut live = all;
        if let Some(deleted) = &plan.rows.deleted {
            let first = number * BLOCK_ROWS as u32;
            deleted.range(first..first + BLOCK_ROWS as u32).for_each(|row| live.clear((row - first) as usize));
        }
        let mut block = Block { plan, number, next, scanner: self };
        let passing = plan.filter.rows(number as usize, live, &mut block)?;
        let count = passing.count();
        if count == 0 {
            return Ok(0);
        }
        let kept = (passing != all).then_some(&passing);
        for (condition, slot) in &plan.conditions {
            let rows = condition.rows(number as usize, passing, &mut block)?;
            block.scanner.lanes[*slot].valid = (rows != passing).then(|| kept.map_or(rows, |kept| rows.among(kept)));
        }
        for slot in (0..plan.slots.len()).filter(|&slot| plan.slots[slot].is_output) {
            match (block.scanner.decoded[slot], kept) {
                (false, _) => block.decode(slot, kept)?,
                (true, Some(kept)) => block.scanner.lanes[slot].retain(kept),
                (true, None) => {}
            }
        }
        self.kept = passing;
        Ok(count)
    }

    /// The columns and conditions that the plan asked for, at the places that it gave.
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
