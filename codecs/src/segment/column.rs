//! Decodes the blocks of one column, and consults its indexes.

use std::sync::Arc;

use super::{Block, Layout, Segment};
use crate::filter::Spans;
use crate::index::Answer;
use crate::kernels::Kernels;
use crate::wire::Reader;
use crate::{BLOCK_ROWS, Column, Error, Lane, Mask, Result, encoding};

/// Reads one column of a segment. Cheap to clone.
#[derive(Clone)]
pub struct ColumnReader {
    pub(super) segment: Arc<Segment>,
    pub(super) at: usize,
    pub(crate) blocks: Arc<[Block]>,
}

impl ColumnReader {
    /// Decodes a block into `lane`: all its rows, or those of `kept`, closed up.
    #[inline]
    pub fn read(&self, block: usize, kept: Option<&Mask>, lane: &mut Lane) -> Result<()> {
        self.decode(&self.blocks[block], kept, lane)
            .map_err(|error| self.segment.blame(self.at, format_args!(", block {block}"), error))
    }

    /// Starts to bring a block into the cache. The processor does not see by itself that one block follows another.
    #[inline]
    pub(crate) fn prefetch(&self, block: usize) {
        let extent = self.blocks.get(block).map(Block::extent).unwrap_or_default();
        let bytes =
            self.segment.stored().get(extent.offset as usize..).and_then(|rest| rest.get(..extent.len as usize));
        Kernels::best().prefetch(bytes.unwrap_or_default());
    }

    #[inline]
    fn decode(&self, block: &Block, kept: Option<&Mask>, lane: &mut Lane) -> Result<()> {
        let (rows, nulls) = (usize::from(block.rows), usize::from(block.nulls));
        if nulls == rows || (nulls == 0 && block.min == block.max) {
            lane.fill((nulls == 0).then_some(block.min), kept.map_or(rows, Mask::count));
            return Ok(());
        }
        let reader = &mut Reader(self.segment.bytes(block.extent())?);
        (lane.min, lane.max, lane.valid) = (block.min, block.max, None);
        if nulls == 0 {
            let len = encoding::decode_from(reader, kept, lane.resize(rows))?;
            lane.resize(len);
            return Ok(());
        }
        let codes = lane.resize(rows);
        let stored = encoding::decode_mask(reader, codes)?;
        if stored.count() != rows - nulls {
            return Err(Error::damaged("disagrees with its directory about its nulls"));
        }
        let (len, valid) = kept.map_or((rows, stored), |kept| (kept.count(), stored.among(kept)));
        if block.min == block.max {
            codes.fill(block.min);
        } else {
            encoding::decode_from(reader, kept.map(|kept| kept.among(&stored)).as_ref(), &mut codes[..rows - nulls])?;
            Kernels::best().expand(&mut codes[..len], &valid, block.min);
        }
        lane.resize(len);
        lane.valid = (valid != Mask::first(len)).then_some(valid);
        Ok(())
    }

    /// The least and greatest code of a block; zeros if all its rows are null.
    pub fn bounds(&self, block: usize) -> (i64, i64) {
        (self.blocks[block].min, self.blocks[block].max)
    }

    /// A code near the middle of the column's, which a few stray ones do not move.
    pub fn typical_code(&self) -> i64 {
        let mut middles: Vec<i64> = self.blocks.iter().map(|block| block.min.midpoint(block.max)).collect();
        middles.sort_unstable();
        middles.get(middles.len() / 2).copied().unwrap_or(0)
    }

    /// What each index that can serve says of each of its zones, with the blocks in a zone.
    pub(crate) fn ask_indexes(&self, wanted: &Spans<i64>) -> Result<Vec<(usize, Vec<Answer>)>> {
        let mut all = Vec::new();
        for (position, index) in self.segment.columns[self.at].indexes.iter().enumerate() {
            let Some(probe) = index.kind.probe(wanted) else { continue };
            let zones = self.segment.zones(self.at, position)?;
            let answers =
                zones.iter().zip(self.blocks.chunks(index.zone_blocks)).enumerate().map(|(zone, (&extent, blocks))| {
                    // The directory is cheaper to ask, and may leave the index nothing to add.
                    if extent.len == 0 || blocks.iter().all(|block| wanted.covers(block.min, block.max).is_some()) {
                        return Ok(Answer::Maybe);
                    }
                    let answer = self.segment.bytes(extent).and_then(|bytes| probe(bytes, blocks.len() * BLOCK_ROWS));
                    answer.map_err(|error| self.blame_index(position, zone, error))
                });
            all.push((index.zone_blocks, answers.collect::<Result<_>>()?));
        }
        Ok(all)
    }

    fn blame_index(&self, index: usize, zone: usize, error: Error) -> Error {
        let kind = self.segment.columns[self.at].indexes[index].kind;
        self.segment.blame(self.at, format_args!(", zone {zone} of its {kind} index"), error)
    }

    /// Decodes every block, and compares the directory, the footer and each index with what the rows give.
    pub fn verify(&self) -> Result<()> {
        let (entry, mut lane) = (&self.segment.columns[self.at], Box::<Lane>::default());
        let mut zones = vec![Column::default(); entry.indexes.len()];
        for (at, block) in self.blocks.iter().enumerate() {
            self.read(at, None, &mut lane)?;
            let bounds = crate::kernels::bounds(lane.codes());
            let inside = block.nulls == block.rows || (entry.min <= block.min && block.max <= entry.max);
            let has_ordinals = entry.strings > 0 && entry.layout != Layout::Json;
            let known = !has_ordinals || (block.min >= 0 && (block.max as usize) < entry.strings);
            if bounds != (block.min, block.max) || !inside || !known {
                let error = Error::damaged("holds values outside its stated bounds");
                return Err(self.segment.blame(self.at, format_args!(", block {at}"), error));
            }
            for (position, (index, rows)) in entry.indexes.iter().zip(&mut zones).enumerate() {
                rows.push_block(lane.codes(), lane.valid);
                if (at + 1) % index.zone_blocks == 0 || at + 1 == self.blocks.len() {
                    let (zone, mut rebuilt) = (at / index.zone_blocks, Vec::new());
                    let blame = |error| self.blame_index(position, zone, error);
                    index.kind.build(rows, &mut rebuilt)?;
                    if self.segment.bytes(self.segment.zones(self.at, position)?[zone]).map_err(blame)? != rebuilt {
                        return Err(blame(Error::damaged("differs from what its rows give")));
                    }
                    rows.clear();
                }
            }
        }
        if self.blocks.iter().map(|block| usize::from(block.nulls)).sum::<usize>() != entry.nulls {
            return Err(self.segment.blame(self.at, "", Error::damaged("disagrees with the footer about its nulls")));
        }
        Ok(())
    }
}
