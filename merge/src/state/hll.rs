//! Distinct counts by HyperLogLog.

use furldb_codecs::dictionary::Words;
use furldb_codecs::sketch::Hll;
use furldb_codecs::{Column, ColumnType, Layout, Result, Strings};

use super::sketches::{EMPTY_BYTES, item_of_each, looked_up, of_items, of_runs, read_each};
use super::{Cells, Finished, Kind, Prepared, Reading, StatePlan};

pub(super) struct Distinct {
    /// The type of the values. `None` if they are DataSketches images, whose union is wanted.
    pub of: Option<ColumnType>,
    pub precision: u8,
}

impl Kind for Distinct {
    fn describe(&self, column: &str) -> String {
        format!("approx_distinct({column}, precision {})", self.precision)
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

    fn ignores_repeats(&self) -> bool {
        true
    }

    fn prepare(&self, words: &Words) -> Result<Prepared> {
        if self.of.is_some() {
            return item_of_each(words, Hll::coupon).map(Prepared::Coupons);
        }
        let mut images = Strings::default();
        words.for_each(|image| images.push(image))?;
        Ok(Prepared::Strings(images))
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        let empty = Hll::new(self.precision);
        Ok(match (&plan.prepared, self.of) {
            (Prepared::Coupons(coupons), _) => of_items(plan, empty, looked_up(coupons)),
            (Prepared::Strings(images), _) => of_runs(plan, empty, |sketch, codes| {
                let mut known = codes.iter().map(|&code| code as usize).filter(|&code| code < images.len());
                known.try_for_each(|code| sketch.union_image(images.get(code)))
            }),
            (_, Some(of)) => of_items(plan, empty, move |code| Hll::coupon(&of.canonical_bytes(code))),
            // With no dictionary there are no images to add, only stored sketches to fold.
            (_, None) => of_runs(plan, empty, |_, _| Ok(())),
        })
    }

    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        if !matches!(reading, Reading::Image | Reading::LosslessImage) {
            let estimate = |stored: &[u8]| Ok(Some(Hll::from_stored(stored)?.estimate().round() as i64));
            return Ok(Finished::Plain(ColumnType::Int64, read_each(columns[0], Some(0), estimate)?));
        }
        let mut images = Strings::default();
        let codes = read_each(columns[0], None, |stored| {
            let mut sketch = Hll::from_stored(stored)?;
            images.push(&if reading == Reading::Image { sketch.to_image() } else { sketch.to_lossless_image() });
            Ok(Some(images.len() as i64 - 1))
        })?;
        Ok(Finished::Plain(ColumnType::Bytes, codes.with_words(Some(images.into()))))
    }
}
