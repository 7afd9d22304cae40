//! Makes a result from rows or from a partial: metrics, order and limit.

use arrow_array::RecordBatch;
use furldb_codecs::{Column, ColumnType};
use furldb_merge::fold::{combine, join_disjoint, regroup};
use furldb_merge::{Direction, Finished, Frame, Reading, State, sorted_rows};

use super::ASCENDING;
use super::batches::Columns;
use super::bind::{Bound, Output};
use crate::error::{Error, Result, invalid};

impl Bound {
    pub fn states(&self) -> Vec<State> {
        self.demand.needs.iter().map(|need| need.state).collect()
    }

    /// Where the columns of each need start in a partial with this many keys, and where the last ends.
    pub fn starts(&self, keys: usize) -> Vec<usize> {
        let mut starts = vec![keys];
        self.demand.needs.iter().for_each(|need| starts.push(starts[starts.len() - 1] + need.state.layouts().len()));
        starts
    }

    /// For each exact distinct count, its key and the need that counts the rows which pass its filter.
    pub fn counted(&self) -> Vec<(usize, Option<usize>)> {
        let counted = |(_, output): &(String, Output)| match output {
            Output::Distinct(key, need) => Some((*key, *need)),
            _ => None,
        };
        self.outputs.iter().filter_map(counted).collect()
    }

    /// Whether pieces have no counted value of a group in common, so that their distinct counts add up.
    pub fn counts_add_up(&self) -> bool {
        self.demand.keys.len() == self.groups + 1 && self.counted().iter().all(|&(key, _)| key == self.groups)
    }

    /// Makes a piece smaller, if it is a partial that has no key in common with the others.
    pub fn narrow(&self, piece: Frame) -> Result<Frame> {
        if self.counts_add_up() {
            self.count_distinct(piece)
        } else if piece.rows > self.limit && self.counted().is_empty() {
            Ok(piece.take(&self.ranked(&piece, &self.read(&piece)?)?))
        } else {
            Ok(piece)
        }
    }

    /// A row for each group that may be in the result, from all [narrowed](Self::narrow) pieces.
    pub fn join(&self, pieces: Vec<Frame>) -> Result<Frame> {
        if !self.counts_add_up() {
            return self.count_distinct(join_disjoint(pieces, self.demand.keys.len(), &self.states())?);
        }
        Ok(combine(pieces, self.groups, &self.counted_states())?)
    }

    /// The states of groups whose distinct values have been [counted](Self::count_distinct).
    pub fn counted_states(&self) -> Vec<State> {
        [self.states(), vec![State::Count; self.counted().len()]].concat()
    }

    /// Each state, with its first column in a partial.
    pub fn placed_states(&self) -> Vec<(State, usize)> {
        self.states().into_iter().zip(self.starts(self.demand.keys.len())).collect()
    }

    /// Folds away the keys that are only there to be counted. Their counts follow the other states.
    pub fn count_distinct(&self, partial: Frame) -> Result<Frame> {
        let counted = self.counted();
        if counted.is_empty() {
            return Ok(partial);
        }
        if self.counts_add_up() {
            let states = self.placed_states();
            let columns: Vec<_> = counted.iter().map(|&(key, need)| need.map_or(key, |need| states[need].1)).collect();
            return Ok(regroup(&partial, &Vec::from_iter(0..self.groups), &states, &columns)?);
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
        let mut part = regroup(partial, &Vec::from_iter(0..self.groups), &self.placed_states(), &[])?;
        part.columns.extend(vec![Column::of_nulls(part.rows); self.counted().len()]);
        Ok(part)
    }

    /// The pairs of a group and a value for the distinct count at `at`, with the state of its filter if it has one.
    pub fn pairs(&self, partial: &Frame, at: usize) -> Result<Frame> {
        let (key, need) = self.counted()[at];
        let passed = need.map(|need| self.placed_states()[need]);
        Ok(regroup(partial, &Vec::from_iter((0..self.groups).chain([key])), passed.as_slice(), &[])?)
    }

    /// The groups of `pairs` with only the distinct count at `at`.
    pub fn counted_part(&self, pairs: &Frame, at: usize) -> Result<Frame> {
        let mut part = regroup(pairs, &Vec::from_iter(0..self.groups), &[], &[pairs.columns.len() - 1])?;
        let states = self.states().iter().flat_map(State::layouts).count();
        let mut rest = vec![Column::of_nulls(part.rows); states + self.counted().len()];
        rest[states + at] = part.columns.pop().unwrap_or_default();
        part.columns.extend(rest);
        Ok(part)
    }

    /// Every column of the result, for every group of `partial`.
    pub fn read(&self, partial: &Frame) -> Result<Vec<Finished>> {
        let starts = self.starts(self.groups);
        let mut counts = partial.columns[starts[starts.len() - 1]..].iter();
        let read = |(name, output): &(String, Output)| {
            let finished = match output {
                Output::Column(at, of) => Ok(Finished::Plain(*of, partial.columns[*at].clone())),
                Output::Halves { high, low, scale } => {
                    Ok(Finished::of_halves(*scale, &partial.columns[*high], &partial.columns[*low]))
                }
                Output::SumOfOnes(need) => State::Count.finish(Reading::Value, &[&partial.columns[starts[*need]]]),
                Output::Distinct(..) => State::Count.finish(Reading::Value, &Vec::from_iter(counts.next())),
                Output::Metric(needs, reading) => {
                    let columns = needs.iter().flat_map(|&need| &partial.columns[starts[need]..starts[need + 1]]);
                    self.demand.needs[needs[0]].state.finish(*reading, &columns.collect::<Vec<_>>())
                }
            };
            finished.map_err(|error| match error {
                furldb_codecs::Error::Invalid(what) => Error::Invalid(format!("{name}: {what}")),
                other => other.into(),
            })
        };
        self.outputs.iter().map(read).collect()
    }

    /// The columns of the result, and its number of rows. Distinct values have been [counted](Self::count_distinct).
    fn finish(&self, mut partial: Frame) -> Result<(Vec<Finished>, usize)> {
        let is_total_of_nothing = self.groups == 0 && partial.rows == 0;
        if is_total_of_nothing {
            partial = Frame { columns: vec![Column::of_nulls(1); partial.columns.len()], rows: 1 };
        }
        let mut columns = self.read(&partial)?;
        for (column, (_, output)) in columns.iter_mut().zip(&self.outputs) {
            if is_total_of_nothing && matches!(output, Output::SumOfOnes(_)) {
                *column = Finished::Plain(ColumnType::Int64, Column::of_nulls(1));
            }
        }
        let rows = self.ranked(&partial, &columns)?;
        let is_as_it_was = rows.len() == partial.rows && rows.is_sorted();
        Ok((if is_as_it_was { columns } else { columns.iter().map(|column| column.take(&rows)).collect() }, rows.len()))
    }

    /// The groups of the result, in order, given the `columns` that were read from `partial`.
    fn ranked(&self, partial: &Frame, columns: &[Finished]) -> Result<Vec<u32>> {
        Ok(sorted_rows(&self.sort_keys(partial, columns)?, partial.rows, self.limit))
    }

    /// What the groups of `partial` are sorted by, given the `columns` that were read from it.
    pub fn sort_keys<'a>(&self, partial: &'a Frame, columns: &'a [Finished]) -> Result<Vec<(&'a Column, Direction)>> {
        let mut keys = Vec::new();
        for &(at, direction) in &self.order {
            if let ((name, Output::Metric(needs, _)), Finished::Plain(ColumnType::Bytes, _)) =
                (&self.outputs[at], &columns[at])
                && self.demand.needs[needs[0]].state.is_sketch()
            {
                invalid!("cannot order by {name:?}, which is a sketch");
            }
            keys.extend(columns[at].columns().into_iter().map(|column| (column, direction)));
        }
        let is_ordered = |key: usize| self.order.iter().any(|&(at, _)| self.outputs[at].1.places().contains(&key));
        keys.extend((0..self.groups).filter(|&key| !is_ordered(key)).map(|key| (&partial.columns[key], ASCENDING)));
        Ok(keys)
    }

    /// The columns of the result that it is sorted by, and then those that break ties.
    pub fn whole_order(&self) -> Vec<(usize, Direction)> {
        let breaks_ties =
            |at: &usize| !self.outputs[*at].1.places().is_empty() && self.order.iter().all(|(named, _)| named != at);
        let ties = (0..self.outputs.len()).filter(breaks_ties).map(|at| (at, ASCENDING));
        self.order.iter().copied().chain(ties).collect()
    }

    /// The same order for a listing's rows, by their listed columns.
    pub fn row_order(&self) -> Vec<(usize, Direction)> {
        let columns = |(at, direction): (usize, Direction)| {
            self.outputs[at].1.places().into_iter().map(move |place| (place, direction))
        };
        self.whole_order().into_iter().flat_map(columns).collect()
    }

    pub fn can_stream(&self) -> bool {
        self.demand.listed.is_some() && self.order.is_empty()
    }

    /// The result that a listing's rows, or an aggregate's [joined](Self::join) groups, give.
    pub fn columns(&self, frame: Frame) -> Result<Columns> {
        if self.demand.listed.is_none() {
            return self.finish(frame).map(|(columns, rows)| Columns::new(columns, rows));
        }
        let mut listed = frame.columns.into_iter();
        let typed = self.outputs[..self.shown].iter().filter_map(|(_, output)| match *output {
            Output::Halves { scale, .. } => Some(Finished::of_halves(scale, &listed.next()?, &listed.next()?)),
            Output::Column(_, of) => Some(Finished::Plain(of, listed.next()?)),
            _ => None,
        });
        Ok(Columns::new(typed.collect(), frame.rows))
    }

    /// The names of the result's columns.
    pub fn names(&self) -> Vec<String> {
        self.outputs[..self.shown].iter().map(|(name, _)| name.clone()).collect()
    }

    /// A listing's frame with no rows, or an aggregate's with no groups.
    pub fn empty_frame(&self) -> Frame {
        let groups = || self.groups + self.counted_states().iter().flat_map(State::layouts).count();
        Frame::empty(self.demand.listed.as_ref().map_or_else(groups, Vec::len))
    }

    pub fn empty_batch(&self) -> Result<RecordBatch> {
        self.columns(self.empty_frame())?.into_batch(&self.names())
    }
}
