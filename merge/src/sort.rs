//! Sorts rows by their dimensions and then by time, into a segment.
//!
//! Events arrive nearly in time order. So a stable counting sort on the dimensions does almost all the work, and the
//! few late rows of each group are then moved into place.

use std::io::Write;

use furldb_codecs::{BLOCK_ROWS, Column, Mask, Result, SegmentWriter};

use crate::fold::grouper::{Grouper, Mode};
use crate::key::{KeyPacker, KeyRange};

/// The memory that sorting needs for each row.
pub(crate) const BYTES_PER_ROW: usize = 16;

/// The memory of a sort, which the next one can use again.
#[derive(Default)]
pub struct Sorter {
    /// Where each row goes when sorted by its dimensions. Empty if there are none.
    places: Vec<u32>,
    /// For each final row, which of those places it comes from. Empty if no row was late.
    sources: Vec<u32>,
    /// One column, sorted by the dimensions.
    placed: Column,
}

impl Sorter {
    /// Writes `columns`, whose codes are final, sorted by those at `order`. The last of these is the time.
    pub fn write(
        &mut self,
        columns: &[&Column],
        order: &[usize],
        writer: &mut SegmentWriter<impl Write>,
    ) -> Result<()> {
        let Some((&time, dimensions)) = order.split_last() else { return Ok(()) };
        let (sizes, keys) =
            self.place_rows(columns[time].rows(), &dimensions.iter().map(|&at| columns[at]).collect::<Vec<_>>());
        for (&position, key) in dimensions.iter().zip(&keys) {
            self.placed.clear();
            for (group, &size) in sizes.iter().enumerate() {
                match key.get(group) {
                    Some(code) => self.placed.codes.extend(std::iter::repeat_n(code, size as usize)),
                    None => self.placed.push_nulls(size as usize),
                }
            }
            self.placed.blocks().try_for_each(|(codes, valid)| writer.push_block(position, codes, valid))?;
        }
        for position in [time].into_iter().chain((0..columns.len()).filter(|position| !order.contains(position))) {
            let placed = match sizes.len() {
                0 | 1 => columns[position],
                _ => scatter(columns[position], &self.places, &mut self.placed),
            };
            if position == time {
                order_by_time(&placed.codes, &sizes, &mut self.sources);
            }
            write_gathered(placed, &self.sources, position, writer)?;
        }
        Ok(())
    }

    /// Where each row went in the last write, which was of so many `rows`.
    pub(crate) fn final_places(&self, rows: usize) -> Vec<u32> {
        let mut by_time: Vec<u32> = (0..rows as u32).collect();
        (0..).zip(&self.sources).for_each(|(row, &source)| by_time[source as usize] = row);
        if self.places.is_empty() {
            by_time
        } else {
            self.places.iter().map(|&place| by_time[place as usize]).collect()
        }
    }

    /// Fills `places`. Returns the size and the key of each group, in order.
    fn place_rows(&mut self, rows: usize, dimensions: &[&Column]) -> (Vec<u32>, Vec<Column>) {
        if dimensions.is_empty() {
            self.places.clear();
            return (vec![rows as u32], Vec::new());
        }
        let packer = KeyPacker::ascending(dimensions.iter().map(|column| KeyRange::of(column)));
        let dense = packer.key_space().filter(|&slots| slots <= 2 * rows as u128);
        let mut grouper = Grouper::new(packer, dense.map_or(Mode::Hashed, |slots| Mode::Dense(slots as usize)), 0);
        let mut counts: Vec<u32> = vec![0; grouper.slots()];
        self.places.resize(rows, 0);
        for (block, places) in self.places.chunks_mut(BLOCK_ROWS).enumerate() {
            let (groups, slots) = grouper.assign(places.len(), false, |key| dimensions[key].block(block));
            counts.resize(slots, 0);
            groups.for_each_run(|group, rows| {
                counts[group] += rows.len() as u32;
                places[rows].fill(group as u32);
            });
        }
        let (groups, keys) = grouper.take(true);
        let mut start = 0;
        let size_of = |&group: &u32| {
            let size = std::mem::replace(&mut counts[group as usize], start);
            start += size;
            size
        };
        let sizes = groups.iter().map(size_of).collect();
        for place in &mut self.places {
            let next = &mut counts[*place as usize];
            (*place, *next) = (*next, *next + 1);
        }
        (sizes, keys)
    }
}

fn scatter<'a>(column: &Column, places: &[u32], out: &'a mut Column) -> &'a Column {
    *out = std::mem::take(&mut out.codes).into();
    out.codes.resize(places.len(), 0);
    let codes = &mut out.codes[..];
    column.codes.iter().zip(places).for_each(|(&code, &place)| codes[place as usize] = code);
    column.for_each_null(|row| out.set_null(places[row] as usize));
    out
}

/// Fills `sources` with the order that sorts `times` inside groups of these `sizes`, or empties it if they are sorted.
fn order_by_time(times: &[i64], sizes: &[u32], sources: &mut Vec<u32>) {
    sources.clear();
    let (mut end, mut late) = (0, Vec::new());
    for &size in sizes {
        let start = end;
        end += size as usize;
        if times[start..end].is_sorted() {
            continue;
        }
        // Rows that keep the order stay; the others are sorted apart and merged back in from the end.
        sources.extend(sources.len() as u32..start as u32);
        let mut latest = i64::MIN;
        for (row, &time) in (start as u32..).zip(&times[start..end]) {
            if time >= latest {
                latest = time;
                sources.push(row);
            } else {
                late.push((time, row));
            }
        }
        late.sort_unstable_by_key(|&(time, _)| time);
        let mut kept = sources.len();
        sources.resize(end, 0);
        while let Some((time, row)) = late.pop() {
            let mut place = kept;
            while place > start && times[sources[place - 1] as usize] > time {
                place -= 1;
            }
            sources.copy_within(place..kept, place + late.len() + 1);
            (sources[place + late.len()], kept) = (row, place);
        }
    }
    if !sources.is_empty() {
        sources.extend(sources.len() as u32..end as u32);
    }
}

fn write_gathered(
    column: &Column,
    sources: &[u32],
    position: usize,
    writer: &mut SegmentWriter<impl Write>,
) -> Result<()> {
    if sources.is_empty() {
        return column.blocks().try_for_each(|(codes, valid)| writer.push_block(position, codes, valid));
    }
    let mut codes = [0; BLOCK_ROWS];
    sources.chunks(BLOCK_ROWS).try_for_each(|sources| {
        codes.iter_mut().zip(sources).for_each(|(code, &source)| *code = column.codes[source as usize]);
        let valid = column.has_nulls().then(|| Mask::of(sources, |source| column.get(source as usize).is_some()));
        writer.push_block(position, &codes[..sources.len()], valid)
    })
}
