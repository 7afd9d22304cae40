//! Feeds one state from lanes, and keeps nulls and filtered rows away from it.

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, Lane, Layout, Mask, Result};
use smallvec::SmallVec;

use super::{Cells, Heap, Prepared, State};
use crate::fold::grouper::Groups;
use crate::key::KeyRange;

/// The inputs of most states. Their list needs no allocation.
const FEW_INPUTS: usize = 8;

/// A lane that feeds a key or a state.
pub(crate) struct Input {
    pub lane: usize,
    pub range: KeyRange,
    pub words: Option<Words>,
    /// Where its blobs are, if it has any.
    pub heaps: Vec<Heap>,
}

/// How one state is fed from one source.
pub(crate) struct StatePlan {
    pub state: State,
    /// Whether the inputs are the columns of this same state, and not events.
    pub(super) stored: bool,
    /// `None` if nothing feeds it.
    pub(super) inputs: Option<Vec<Input>>,
    /// How many of the first of them a row must have.
    required: usize,
    /// The lane whose valid rows are the only ones to take.
    condition: Option<usize>,
    pub(super) prepared: Prepared,
}

impl StatePlan {
    pub fn new(state: State, stored: bool, inputs: Vec<Input>, condition: Option<usize>) -> Result<Self> {
        let prepared = match inputs.first().and_then(|input| input.words.as_ref()) {
            Some(words) if !stored => state.with_kind(|kind| kind.prepare(words))?,
            _ => Prepared::Nothing,
        };
        let required = state.required_inputs(stored).min(inputs.len());
        Ok(Self { state, stored, inputs: Some(inputs), required, condition, prepared })
    }

    pub fn unfed(state: State) -> Self {
        Self { state, stored: true, inputs: None, required: 0, condition: None, prepared: Prepared::Nothing }
    }

    /// A row that is null in one of these feeds nothing.
    fn required_inputs(&self) -> &[Input] {
        &self.inputs()[..self.required]
    }

    /// The bytes of the input at this place, which is a constant.
    pub(super) fn constant(&self, place: usize) -> Option<&[u8]> {
        let Words::Listed(constant) = self.inputs().get(place)?.words.as_ref()? else { return None };
        constant.iter().next()
    }

    pub(super) fn inputs(&self) -> &[Input] {
        self.inputs.as_deref().unwrap_or_default()
    }
}

/// Room for a block without its nulls.
#[derive(Default)]
pub(crate) struct Scratch {
    lanes: Vec<Lane>,
    runs: Vec<(u32, u32)>,
    rows: Vec<u32>,
}

pub(crate) struct Accumulator<'a> {
    plan: &'a StatePlan,
    cells: Box<dyn Cells + 'a>,
    slots: usize,
    /// Which groups have had a value. `None` where every row gives one.
    seen: Option<Vec<bool>>,
}

impl<'a> Accumulator<'a> {
    pub fn new(plan: &'a StatePlan) -> Result<Self> {
        let cells = plan.state.with_kind(|kind| kind.cells(plan))?;
        let may_miss = plan.condition.is_some() || plan.required_inputs().iter().any(|input| input.range.nullable);
        Ok(Self { plan, cells, slots: 0, seen: may_miss.then(Vec::new) })
    }

    pub fn add(
        &mut self,
        lanes: &[Lane],
        rows: usize,
        groups: Groups,
        slots: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Some(inputs) = &self.plan.inputs else { return Ok(()) };
        self.slots = slots;
        let limiting = self.plan.required_inputs().iter().map(|input| input.lane).chain(self.plan.condition);
        let valid = limiting.filter_map(|lane| lanes[lane].valid).reduce(|all, valid| all & valid);
        let mut groups = groups;
        if let Some(valid) = valid {
            let valid = valid & Mask::first(rows);
            scratch.lanes.resize_with(scratch.lanes.len().max(inputs.len()), Lane::default);
            inputs
                .iter()
                .zip(&mut scratch.lanes)
                .for_each(|(input, lane)| lane.copy_kept(&lanes[input.lane], Some(&valid)));
            groups = restrict(groups, &valid, &mut scratch.runs, &mut scratch.rows);
        }
        if let Some(seen) = &mut self.seen {
            seen.resize(slots, false);
            groups.for_each_run(|group, _| seen[group] = true);
        }
        let fed: SmallVec<[&Lane; FEW_INPUTS]> = match valid {
            Some(_) => scratch.lanes[..inputs.len()].iter().collect(),
            None => inputs.iter().map(|input| &lanes[input.lane]).collect(),
        };
        self.cells.add(&fed, groups, slots)
    }

    pub fn heap_bytes(&self) -> usize {
        self.slots * self.plan.state.group_bytes() + self.cells.heap_bytes()
    }

    /// The state's columns for these groups. All groups are then forgotten.
    pub fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let layouts = self.plan.state.layouts();
        let Some(inputs) = &self.plan.inputs else { return Ok(vec![Column::of_nulls(groups.len()); layouts.len()]) };
        let mut columns = self.cells.take(groups)?;
        for (at, (column, layout)) in columns.iter_mut().zip(layouts).enumerate() {
            if layout == Layout::Text {
                column.words = inputs.get(at).and_then(|input| input.words.clone());
            }
            if let Some(seen) = &self.seen {
                (0..groups.len()).filter(|&row| !seen[groups[row] as usize]).for_each(|row| column.set_null(row));
            }
        }
        self.seen.iter_mut().for_each(Vec::clear);
        self.slots = 0;
        Ok(columns)
    }
}

/// The groups of the `valid` rows, once these have closed up.
fn restrict<'a>(groups: Groups, valid: &Mask, runs: &'a mut Vec<(u32, u32)>, rows: &'a mut Vec<u32>) -> Groups<'a> {
    match groups {
        Groups::Rows(groups) => {
            rows.clear();
            valid.for_each(|row| rows.push(groups[row]));
            Groups::Rows(rows)
        }
        Groups::Runs(whole) => {
            runs.clear();
            for &(group, end) in whole {
                let end = (*valid & Mask::first(end as usize)).count() as u32;
                if end > runs.last().map_or(0, |&(_, start)| start) {
                    runs.push((group, end));
                }
            }
            Groups::Runs(runs)
        }
    }
}
