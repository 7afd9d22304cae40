//! Quantiles.

use furldb_codecs::sketch::{Quantiles, Sketch};
use furldb_codecs::value::float_to_code;
use furldb_codecs::{Column, ColumnType, Layout, Result};

use super::sketches::{EMPTY_BYTES, of_items, read_each};
use super::{Cells, Finished, Kind, Reading, StatePlan};

pub(super) struct Quantile {
    pub of: ColumnType,
}

impl Kind for Quantile {
    fn describe(&self, column: &str) -> String {
        format!("quantile({column})")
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
        let of = self.of;
        Ok(of_items(plan, Quantiles::new(), move |code| of.to_float(code)))
    }

    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        let Reading::Quantile(quantile) = reading else { return Err(reading.not_of("a quantile sketch")) };
        let mut sketch = Quantiles::new();
        let read = |stored: &[u8]| {
            sketch.clear();
            sketch.fold(stored)?;
            Ok(sketch.quantile(quantile).map(float_to_code))
        };
        Ok(Finished::Plain(ColumnType::Float64, read_each(columns[0], None, read)?))
    }
}
