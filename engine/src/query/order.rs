//! The order of a result. Ties are broken by the other keys or listed columns, so that it is the same on every run.

use furldb_codecs::{Column, ColumnType};
use furldb_merge::{Direction, Finished, Frame, Reading, sorted_rows};

use super::ASCENDING;
use super::bind::{Bound, Output};
use crate::error::{Result, invalid};

impl Bound {
    /// The groups of the result, in order, given the `columns` that were read from `partial`.
    pub fn ranked(&self, partial: &Frame, columns: &[Finished]) -> Result<Vec<u32>> {
        Ok(sorted_rows(&self.sort_keys(partial, columns)?, partial.rows, self.limit))
    }

    /// What the groups of `partial` are sorted by, given the `columns` that were read from it.
    pub fn sort_keys<'a>(&self, partial: &'a Frame, columns: &'a [Finished]) -> Result<Vec<(&'a Column, Direction)>> {
        let mut keys = Vec::new();
        for &(at, direction) in &self.order {
            let (name, output) = &self.outputs[at];
            if self.reads_sketch(output) && matches!(columns[at], Finished::Plain(ColumnType::Bytes, _)) {
                invalid!("cannot order by {name:?}, which is a sketch");
            }
            if matches!(columns[at], Finished::Plain(ColumnType::Json, _)) {
                invalid!("cannot order by {name:?}, which is JSON");
            }
            keys.extend(columns[at].columns().into_iter().map(|column| (column, direction)));
        }
        let ordered: Vec<_> = self.order.iter().flat_map(|&(at, _)| self.outputs[at].1.places()).collect();
        let others = (0..self.groups).filter(|key| !ordered.contains(key));
        keys.extend(others.map(|key| (&partial.columns[key], ASCENDING)));
        Ok(keys)
    }

    fn reads_sketch(&self, output: &Output) -> bool {
        matches!(output, Output::Metric(needs, Reading::Value | Reading::Image | Reading::LosslessImage) if self.demand.needs[needs[0]].state.is_sketch())
    }

    /// The columns of the result that it is sorted by, and then those that break ties.
    pub fn whole_order(&self) -> Vec<(usize, Direction)> {
        let mut order = self.order.clone();
        for (at, (_, output)) in self.outputs.iter().enumerate() {
            let is_metric = output.places().is_empty();
            if !is_metric && self.order.iter().all(|&(named, _)| named != at) {
                order.push((at, ASCENDING));
            }
        }
        order
    }

    /// The same order for a listing's rows, by their listed columns.
    pub fn row_order(&self) -> Vec<(usize, Direction)> {
        let columns = |(at, direction): (usize, Direction)| {
            self.outputs[at].1.places().into_iter().map(move |place| (place, direction))
        };
        self.whole_order().into_iter().flat_map(columns).collect()
    }
}
