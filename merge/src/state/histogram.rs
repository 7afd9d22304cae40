//! Histograms with given bounds.

use furldb_codecs::expression::Scalar;
use furldb_codecs::sketch::{Histogram, Sketch};
use furldb_codecs::{Column, ColumnType, Layout, Result};

use super::sketches::{EMPTY_BYTES, of_items, read_values};
use super::{Cells, Finished, Kind, Reading, StatePlan};

pub(super) struct Counts {
    pub of: ColumnType,
}

impl Kind for Counts {
    fn describe(&self, column: &str) -> String {
        format!("histogram({column})")
    }

    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::Blobs]
    }

    fn group_bytes(&self) -> usize {
        EMPTY_BYTES
    }

    fn is_sketch(&self) -> bool {
        true
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        let empty = match plan.constant(1) {
            Some(bounds) => {
                Histogram::new(&Vec::from_iter(bounds.as_chunks().0.iter().copied().map(f64::from_le_bytes)))?
            }
            None => Histogram::default(),
        };
        let of = self.of;
        Ok(of_items(plan, empty, move |code| of.to_float(code)))
    }

    /// Gives a JSON array.
    fn read(&self, _: Reading, columns: &[&Column]) -> Result<Finished> {
        let array = |stored: &[u8]| {
            let mut histogram = Histogram::default();
            histogram.fold(stored)?;
            Ok(Scalar::Text(format!("{:?}", histogram.counts()).into_bytes().into()))
        };
        Ok(Finished::Plain(ColumnType::Json, read_values(columns[0], array)?))
    }
}
