//! Bloom sets.

use furldb_codecs::dictionary::Words;
use furldb_codecs::sketch::{BloomFilter, BloomSet};
use furldb_codecs::value::float_to_code;
use furldb_codecs::{Column, ColumnType, Layout, Result};

use super::sketches::{EMPTY_BYTES, item_of_each, looked_up, of_items, read_each};
use super::{Cells, Finished, Kind, Prepared, Reading, StatePlan};

pub(super) struct Bloom {
    pub of: ColumnType,
    pub capacity: u64,
    pub rate: f64,
}

impl Kind for Bloom {
    fn describe(&self, column: &str) -> String {
        format!("bloom({column}, {} values at {})", self.capacity, self.rate)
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
        item_of_each(words, BloomFilter::hash).map(Prepared::Hashes)
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        let empty = BloomSet::new(self.capacity, self.rate)?;
        let of = self.of;
        Ok(match &plan.prepared {
            Prepared::Hashes(hashes) => of_items(plan, empty, looked_up(hashes)),
            _ => of_items(plan, empty, move |code| BloomFilter::hash(&of.canonical_bytes(code))),
        })
    }

    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        let sets = columns[0];
        Ok(match reading {
            Reading::MightContain(hash) => {
                let probe = |stored: &[u8]| {
                    let may_hold = hash.map_or(Ok(false), |hash| BloomSet::probe(stored, hash))?;
                    Ok(Some(may_hold.into()))
                };
                Finished::Plain(ColumnType::Boolean, read_each(sets, Some(0), probe)?)
            }
            Reading::Fill => {
                let fill = |stored: &[u8]| Ok(Some(float_to_code(BloomSet::from_stored(stored)?.fill())));
                Finished::Plain(ColumnType::Float64, read_each(sets, None, fill)?)
            }
            _ => Finished::Plain(ColumnType::Bytes, sets.clone()),
        })
    }
}
