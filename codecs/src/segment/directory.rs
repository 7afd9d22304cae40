//! Directories: where the blocks, dictionary pages or index zones of a column are.
//!
//! A directory is lists of integers in the block encodings: the gap before each piece, then each length. For blocks
//! three more follow: the least code, the greatest less the least, and the number of nulls.

use std::io::Write;

use super::pages::PageWriter;
use crate::encoding::{decode_list, encode_list};
use crate::wire::Reader;
use crate::{BLOCK_ROWS, Error, Result};

/// Some bytes of a segment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub offset: u64,
    pub len: u64,
}

/// What is known of a block without reading it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    /// The least code that is not null; 0 if all are.
    pub min: i64,
    pub max: i64,
    offset: u64,
    len: u32,
    pub rows: u16,
    pub nulls: u16,
}

impl Block {
    #[inline]
    pub fn extent(&self) -> Extent {
        Extent { offset: self.offset, len: self.len.into() }
    }
}

/// A series of pieces. They are held back and written many at a time, so that one column's lie together.
#[derive(Default)]
pub(super) struct Stream {
    /// A new piece is appended here, and then ended with [`Self::end_piece`].
    pub held: Vec<u8>,
    /// Those from `placed` on count from the start of `held`.
    extents: Vec<Extent>,
    placed: usize,
}

impl Stream {
    pub fn end_piece(&mut self, hold_bytes: usize, out: &mut PageWriter<impl Write>) -> Result<()> {
        let offset = self.extents[self.placed..].last().map_or(0, |last| last.offset + last.len);
        self.extents.push(Extent { offset, len: self.held.len() as u64 - offset });
        if self.held.len() >= hold_bytes { self.place(out) } else { Ok(()) }
    }

    fn place(&mut self, out: &mut PageWriter<impl Write>) -> Result<()> {
        let written = out.append(|bytes| bytes.append(&mut self.held))?;
        self.extents[self.placed..].iter_mut().for_each(|extent| extent.offset += written.offset);
        self.placed = self.extents.len();
        Ok(())
    }

    /// Writes the rest and then the directory, which `more` may lengthen. Returns where that is, and the bytes of both.
    pub fn finish(
        mut self,
        out: &mut PageWriter<impl Write>,
        more: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(Extent, u64)> {
        self.place(out)?;
        let directory = out.append(|bytes| {
            let ends = [0].into_iter().chain(self.extents.iter().map(|extent| extent.offset + extent.len));
            encode_list(self.extents.iter().zip(ends).map(|(extent, end)| (extent.offset - end) as i64), bytes);
            encode_list(self.extents.iter().map(|extent| extent.len as i64), bytes);
            more(bytes);
        })?;
        Ok((directory, directory.len + self.extents.iter().map(|extent| extent.len).sum::<u64>()))
    }
}

pub(super) fn read_extents(reader: &mut Reader, count: usize) -> Result<Vec<Extent>> {
    let (gaps, lengths) = (decode_list(reader, count)?, decode_list(reader, count)?);
    let mut end = 0u64;
    let extent = |(&gap, &len): (&i64, &i64)| {
        let extent = Extent { offset: end.wrapping_add(gap as u64), len: len as u64 };
        end = extent.offset.wrapping_add(extent.len);
        extent
    };
    Ok(gaps.iter().zip(&lengths).map(extent).collect())
}

/// The least code, the greatest and the number of nulls of a block.
pub(super) type Summary = (i64, i64, usize);

pub(super) fn write_summaries(summaries: &[Summary], out: &mut Vec<u8>) {
    encode_list(summaries.iter().map(|&(min, ..)| min), out);
    encode_list(summaries.iter().map(|&(min, max, _)| max.wrapping_sub(min)), out);
    encode_list(summaries.iter().map(|&(.., nulls)| nulls as i64), out);
}

pub(super) fn read_blocks(reader: &mut Reader, rows: usize) -> Result<Vec<Block>> {
    let count = rows.div_ceil(BLOCK_ROWS);
    let extents = read_extents(reader, count)?;
    let (mins, spans, nulls) = (decode_list(reader, count)?, decode_list(reader, count)?, decode_list(reader, count)?);
    let block = |at: usize| {
        let rows = (rows - at * BLOCK_ROWS).min(BLOCK_ROWS) as u16;
        Some(Block {
            min: mins[at],
            max: mins[at].checked_add_unsigned(spans[at] as u64)?,
            offset: extents[at].offset,
            len: extents[at].len.try_into().ok()?,
            rows,
            nulls: nulls[at].try_into().ok().filter(|&nulls| nulls <= rows)?,
        })
    };
    (0..count).map(block).collect::<Option<_>>().ok_or_else(|| Error::damaged("describes an impossible block"))
}
