//! Exact distinct counts.
//!
//! A partial is grouped by the query's keys and then by each value that is counted. Counting folds those further keys
//! away, and leaves each count as a state after the others.

use furldb_codecs::Column;
use furldb_merge::fold::{combine, regroup};
use furldb_merge::{Frame, State};

use super::bind::{Bound, Output};
use crate::error::Result;

/// One exact distinct count.
#[derive(Clone, Copy)]
pub(crate) struct Counted {
    /// The key whose values it counts.
    key: usize,
    /// If it has a filter, the need that counts the rows which pass.
    pub passing: Option<usize>,
}

impl Bound {
    pub fn counted(&self) -> Vec<Counted> {
        let counted = |(_, output): &(String, Output)| match *output {
            Output::Distinct(key, passing) => Some(Counted { key, passing }),
            _ => None,
        };
        self.outputs.iter().filter_map(counted).collect()
    }

    /// Whether pieces have no counted value of a group in common, so that their distinct counts add up. That holds if
    /// all counts are of one value.
    pub fn counts_add_up(&self) -> bool {
        self.demand.keys.len() == self.groups + 1 && self.counted().iter().all(|count| count.key == self.groups)
    }

    /// The states of groups whose distinct values have been [counted](Self::count_distinct).
    pub fn counted_states(&self) -> Vec<State> {
        [self.states(), vec![State::Count; self.counted().len()]].concat()
    }

    /// The places of the keys that the caller asked for.
    fn group_keys(&self) -> Vec<usize> {
        (0..self.groups).collect()
    }

    /// Folds away the keys that are only there to be counted.
    pub fn count_distinct(&self, partial: Frame) -> Result<Frame> {
        let counted = self.counted();
        if counted.is_empty() {
            return Ok(partial);
        }
        if self.counts_add_up() {
            // Each row is one value of its group. It counts unless it is null, or no row of it passed the filter.
            let states = self.placed_states();
            let witness = |count: &Counted| count.passing.map_or(count.key, |need| states[need].1);
            let witnesses: Vec<_> = counted.iter().map(witness).collect();
            return Ok(regroup(&partial, &self.group_keys(), &states, &witnesses)?);
        }
        // Each part has nulls for the states of the others, so that folding them all lines the groups up.
        let mut parts = vec![self.uncounted_part(&partial)?];
        for at in 0..counted.len() {
            parts.push(self.counted_part(&self.pairs(&partial, at)?, at)?);
        }
        Ok(combine(parts, self.groups, &self.counted_states())?)
    }

    /// The groups of `partial` with all their states but the distinct counts.
    pub fn uncounted_part(&self, partial: &Frame) -> Result<Frame> {
        let mut part = regroup(partial, &self.group_keys(), &self.placed_states(), &[])?;
        part.columns.extend(vec![Column::of_nulls(part.rows); self.counted().len()]);
        Ok(part)
    }

    /// The pairs of a group and a value for the distinct count at `at`, with the state of its filter if it has one.
    pub fn pairs(&self, partial: &Frame, at: usize) -> Result<Frame> {
        let count = self.counted()[at];
        let mut keys = self.group_keys();
        keys.push(count.key);
        let passed = count.passing.map(|need| self.placed_states()[need]);
        Ok(regroup(partial, &keys, passed.as_slice(), &[])?)
    }

    /// The groups of `pairs` with only the distinct count at `at`.
    pub fn counted_part(&self, pairs: &Frame, at: usize) -> Result<Frame> {
        let witness = pairs.columns.len() - 1;
        let mut part = regroup(pairs, &self.group_keys(), &[], &[witness])?;
        let count = part.columns.pop().unwrap_or_default();
        let state_columns = self.states().iter().flat_map(State::layouts).count();
        let mut rest = vec![Column::of_nulls(part.rows); state_columns + self.counted().len()];
        rest[state_columns + at] = count;
        part.columns.extend(rest);
        Ok(part)
    }
}
