//! Makes a result from rows or from a partial, whose columns are its keys and then those of each state.

use arrow_array::RecordBatch;
use furldb_codecs::{Column, ColumnType};
use furldb_merge::fold::{combine, join_disjoint};
use furldb_merge::{Finished, Frame, Reading, State, fields_of_rows};

use super::batches::Columns;
use super::bind::{Bound, Output};
use crate::error::{Error, Result};

impl Bound {
    pub fn states(&self) -> Vec<State> {
        self.demand.needs.iter().map(|need| need.state).collect()
    }

    /// Where the columns of each need start in a partial with this many keys, and where the last ends.
    pub fn starts(&self, keys: usize) -> Vec<usize> {
        let mut starts = vec![keys];
        let mut next = keys;
        for need in &self.demand.needs {
            next += need.state.layouts().len();
            starts.push(next);
        }
        starts
    }

    /// Makes a piece smaller, if it is a partial that has no key in common with the others.
    pub fn narrow(&self, piece: Frame) -> Result<Frame> {
        if self.counts_add_up() {
            self.count_distinct(piece)
        } else if piece.rows > self.limit && self.counted().is_empty() && !self.needs_all_groups() {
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

    /// Each state, with its first column in a partial.
    pub fn placed_states(&self) -> Vec<(State, usize)> {
        self.states().into_iter().zip(self.starts(self.demand.keys.len())).collect()
    }

    /// Every column of the result, for every group of `partial`.
    pub fn read(&self, partial: &Frame) -> Result<Vec<Finished>> {
        let starts = self.starts(self.groups);
        let end_of_states = starts[self.demand.needs.len()];
        let mut distinct_counts = partial.columns[end_of_states..].iter();
        let mut fields = Vec::new();
        if !self.fields.is_empty() {
            let types: Vec<_> = self.fields.iter().map(|field| field.of).collect();
            fields = fields_of_rows(&partial.columns[starts[0] + 1], &types)?;
        }
        let of_needs = |needs: &[usize]| {
            Vec::from_iter(needs.iter().flat_map(|&need| &partial.columns[starts[need]..starts[need + 1]]))
        };
        let read = |(name, output): &(String, Output)| {
            let finished = match output {
                Output::Column(at, of) => Ok(Finished::Plain(*of, partial.columns[*at].clone())),
                Output::Halves { high, low, scale } => {
                    Ok(Finished::of_halves(*scale, &partial.columns[*high], &partial.columns[*low]))
                }
                Output::SumOfOnes(need) => State::Count.finish(Reading::Value, &[&partial.columns[starts[*need]]]),
                Output::Distinct(..) => State::Count.finish(Reading::Value, &Vec::from_iter(distinct_counts.next())),
                Output::Metric(needs, reading) => self.demand.needs[needs[0]].state.finish(*reading, &of_needs(needs)),
                Output::Picked(need, of) => {
                    match self.demand.needs[*need].state.finish(Reading::Value, &of_needs(&[*need])) {
                        Ok(Finished::Plain(_, values)) => Ok(Finished::Plain(*of, values)),
                        other => other,
                    }
                }
                Output::Field(place) => Ok(Finished::Plain(self.fields[*place].of, fields[*place].clone())),
                Output::Series(place) => self.series[*place].read(partial, &of_needs(&self.series[*place].needs)),
            };
            finished.map_err(|error| match error {
                furldb_codecs::Error::Invalid(what) => Error::Invalid(format!("{name}: {what}")),
                other => other.into(),
            })
        };
        self.outputs.iter().map(read).collect()
    }

    /// An aggregate's result. Distinct values have been [counted](Self::count_distinct).
    fn finish(&self, mut partial: Frame) -> Result<Columns> {
        partial = self.without_groups_of_no_rows(partial);
        let is_total_of_nothing = self.groups == 0 && partial.rows == 0 && !self.lists_edge_rows();
        if is_total_of_nothing {
            partial = Frame { columns: vec![Column::of_nulls(1); partial.columns.len()], rows: 1 };
        }
        let mut columns = self.read(&partial)?;
        for (column, (_, output)) in columns.iter_mut().zip(&self.outputs) {
            if is_total_of_nothing && matches!(output, Output::SumOfOnes(_)) {
                *column = Finished::Plain(ColumnType::Int64, Column::of_nulls(1));
            }
        }
        if let Some(filling) = &self.filling {
            (partial, columns) = filling.apply(self, &partial, &columns)?;
        }
        let rows = self.ranked(&partial, &columns)?;
        columns.truncate(self.shown);
        let is_as_it_was = rows.len() == partial.rows && rows.is_sorted();
        if !is_as_it_was {
            columns = columns.iter().map(|column| column.take(&rows)).collect();
        }
        Ok(Columns::new(columns, rows.len()))
    }

    pub fn can_stream(&self) -> bool {
        self.demand.listed.is_some() && self.order.is_empty()
    }

    /// The result that a listing's rows, or an aggregate's [joined](Self::join) groups, give.
    pub fn columns(&self, frame: Frame) -> Result<Columns> {
        if self.demand.listed.is_none() {
            return self.finish(frame);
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
