//! Exact percentiles and modes, which need all the values of a group.

use furldb_codecs::dictionary::Words;
use furldb_codecs::expression::Scalar;
use furldb_codecs::sketch::{Distribution, Sketch, TextCounts};
use furldb_codecs::value::float_to_code;
use furldb_codecs::{Column, ColumnType, Lane, Layout, Result, Strings};

use super::sketches::{column_of_blobs, of_runs, read_each, read_values};
use super::{Cells, Finished, Kind, Reading, StatePlan};
use crate::fold::grouper::Groups;

pub(super) struct Values {
    pub of: ColumnType,
}

fn folded<S: Sketch + Default>(stored: &[u8]) -> Result<S> {
    let mut values = S::default();
    values.fold(stored).map(|()| values)
}

impl Kind for Values {
    fn describe(&self, column: &str) -> String {
        format!("all values of {column}")
    }

    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::Blobs]
    }

    fn group_bytes(&self) -> usize {
        size_of::<Distribution>()
    }

    fn is_sketch(&self) -> bool {
        true
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        let codes = of_runs(plan, Distribution::default(), |values, codes| {
            values.add_all(codes);
            Ok(())
        });
        Ok(match plan.inputs().first().and_then(|input| input.words.as_ref()) {
            _ if !self.of.is_text() => codes,
            Some(words) if !plan.stored => Box::new(Ordinals { codes, words }),
            _ => of_runs(plan, TextCounts::default(), |_, _| Ok(())),
        })
    }

    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        let of = self.of;
        Ok(match reading {
            Reading::Rank(rank) if of.is_text() => {
                let pick = |stored: &[u8]| {
                    let texts = folded::<TextCounts>(stored)?;
                    Ok(texts.pick(rank).map_or(Scalar::Null, |text| Scalar::Text(text.to_vec().into())))
                };
                Finished::Plain(of, read_values(columns[0], pick)?)
            }
            Reading::Rank(rank) => Finished::Plain(
                of,
                read_each(columns[0], None, |stored| Ok(folded::<Distribution>(stored)?.pick(rank)))?,
            ),
            Reading::Between(share) => {
                let between = |stored: &[u8]| {
                    Ok(folded::<Distribution>(stored)?.interpolate(share, |code| of.to_float(code)).map(float_to_code))
                };
                Finished::Plain(ColumnType::Float64, read_each(columns[0], None, between)?)
            }
            _ => return Err(reading.not_of("a group's values")),
        })
    }
}

/// Counts the texts of one source by their ordinals, and looks them up at the end.
struct Ordinals<'a> {
    codes: Box<dyn Cells + 'a>,
    words: &'a Words,
}

impl Cells for Ordinals<'_> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.codes.add(lanes, groups, slots)
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let mut ordinals = Column::default().with_words(Some(self.words.clone()));
        let mut counts = Vec::new();
        let ends = read_each(&self.codes.take(groups)?[0], None, |stored| {
            for (ordinal, count) in folded::<Distribution>(stored)?.distinct() {
                ordinals.push(Some(ordinal));
                counts.push(count);
            }
            Ok(Some(counts.len() as i64))
        })?;
        let texts = ordinals.list_words()?;
        let mut blobs = Strings::default();
        let mut start = 0;
        for end in ends.codes {
            blobs.push_with(|blob| {
                for (&ordinal, &count) in ordinals.codes[start..end as usize].iter().zip(&counts[start..]) {
                    TextCounts::store_one(texts.get(ordinal as usize), count, blob);
                }
            });
            start = end as usize;
        }
        Ok(vec![column_of_blobs(blobs)])
    }

    fn heap_bytes(&self) -> usize {
        self.codes.heap_bytes()
    }
}
