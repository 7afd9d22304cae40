//! Makes a result from rows or from a partial: metrics, order and limit.

use arrow_array::RecordBatch;
use furldb_codecs::Column;
use furldb_merge::fold::{combine, join_disjoint, regroup};
use furldb_merge::{Direction, Finished, Frame, Reading, State, sorted_rows};

use super::ASCENDING;
use super::bind::{Bound, Output};
use crate::error::invalid;
use crate::rows::export;
use crate::{ColumnType, Error, Result};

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
    fn counted(&self) -> Vec<(usize, Option<usize>)> {
        let counted = |(_, output): &(String, Output)| match output {
            Output::Distinct(key, need) => Some((*key, *need)),
            _ => None,
        };
        self.outputs.iter().filter_map(counted).collect()
    }

    /// Whether pieces have no counted value of a group in common, so that their distinct counts add up.
    fn counts_add_up(&self) -> bool {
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
        let states = [self.states(), vec![State::Count; self.counted().len()]].concat();
        Ok(combine(pieces, self.groups, &states)?)
    }

    /// Folds away the keys that are only there to be counted. Their counts follow the other states.
    pub fn count_distinct(&self, partial: Frame) -> Result<Frame> {
        let (starts, counted) = (self.starts(self.demand.keys.len()), self.counted());
        if counted.is_empty() {
            return Ok(partial);
        }
        let (groups, mut states): (Vec<_>, _) = ((0..self.groups).collect(), self.states());
        let kept: Vec<_> = states.iter().copied().zip(starts.iter().copied()).collect();
        if self.counts_add_up() {
            let columns: Vec<_> = counted.iter().map(|&(key, need)| need.map_or(key, |need| starts[need])).collect();
            return Ok(regroup(&partial, &groups, &kept, &columns)?);
        }
        let mut parts = vec![regroup(&partial, &groups, &kept, &[])?];
        let width = parts[0].columns.len();
        for (at, &(key, need)) in counted.iter().enumerate() {
            let count: Vec<_> = need.iter().map(|&need| kept[need]).collect();
            let pairs = regroup(&partial, &[&groups[..], &[key]].concat(), &count, &[])?;
            let mut part = regroup(&pairs, &groups, &[], &[pairs.columns.len() - 1])?;
            // Each part has nulls for the states of the others, so that folding them all lines the groups up.
            let mut rest = vec![Column::of_nulls(part.rows); width - self.groups + counted.len()];
            rest[width - self.groups + at] = part.columns.pop().unwrap_or_default();
            part.columns.extend(rest);
            parts.push(part);
        }
        let rows = parts[0].rows;
        parts[0].columns.extend(vec![Column::of_nulls(rows); counted.len()]);
        states.extend(vec![State::Count; counted.len()]);
        Ok(combine(parts, self.groups, &states)?)
    }

    /// Every column of the result, for every group of `partial`.
    fn read(&self, partial: &Frame) -> Result<Vec<Finished>> {
        let starts = self.starts(self.groups);
        let mut counts = partial.columns[starts[starts.len() - 1]..].iter();
        let read = |(name, output): &(String, Output)| {
            let finished = match output {
                Output::Column(at, of) => Ok(Finished::Plain(*of, partial.columns[*at].clone())),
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
        if self.groups == 0 && partial.rows == 0 {
            partial = Frame { columns: vec![Column::of_nulls(1); partial.columns.len()], rows: 1 };
        }
        let columns = self.read(&partial)?;
        let rows = self.ranked(&partial, &columns)?;
        let is_as_it_was = rows.len() == partial.rows && rows.is_sorted();
        Ok((if is_as_it_was { columns } else { columns.iter().map(|column| column.take(&rows)).collect() }, rows.len()))
    }

    /// The groups of the result, in order, given the `columns` that were read from `partial`.
    fn ranked(&self, partial: &Frame, columns: &[Finished]) -> Result<Vec<u32>> {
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
        let is_ordered = |key: usize| {
            self.order.iter().any(|&(at, _)| matches!(self.outputs[at].1, Output::Column(place, _) if place == key))
        };
        keys.extend((0..self.groups).filter(|&key| !is_ordered(key)).map(|key| (&partial.columns[key], ASCENDING)));
        Ok(sorted_rows(&keys, partial.rows, self.limit))
    }

    /// The columns of the result that it is sorted by, and then those that break ties.
    pub fn whole_order(&self) -> Vec<(usize, Direction)> {
        let breaks_ties = |at: &usize| {
            matches!(self.outputs[*at].1, Output::Column(..)) && self.order.iter().all(|(named, _)| named != at)
        };
        let ties = (0..self.outputs.len()).filter(breaks_ties).map(|at| (at, ASCENDING));
        self.order.iter().copied().chain(ties).collect()
    }

    pub fn can_stream(&self) -> bool {
        self.demand.listed.is_some() && self.order.is_empty()
    }

    /// The result that a listing's rows, or an aggregate's [joined](Self::join) groups, give.
    pub fn batch(&self, frame: Frame, memory_limit: usize) -> Result<RecordBatch> {
        let (columns, rows) = match self.demand.listed {
            None => self.finish(frame)?,
            Some(_) => {
                let typed = self.outputs.iter().zip(frame.columns).filter_map(|((_, output), column)| match output {
                    Output::Column(_, of) => Some(Finished::Plain(*of, column)),
                    _ => None,
                });
                (typed.collect(), frame.rows)
            }
        };
        export::batch(self.outputs.iter().map(|(name, _)| &**name).zip(columns), rows, memory_limit)
    }

    pub fn empty_batch(&self) -> Result<RecordBatch> {
        let states = self.demand.needs.iter().map(|need| need.state.layouts().len()).sum::<usize>();
        let width = self.demand.listed.as_ref().map_or(self.demand.keys.len() + states, Vec::len);
        let empty = Frame::empty(width);
        self.batch(if self.demand.listed.is_some() { empty } else { self.count_distinct(empty)? }, usize::MAX)
    }
}
