//! Finds the bytes of a stored sketch, wherever its rows came from.

use std::sync::Arc;

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, Error, Result, Segment, Strings};

/// A code of a blob is the number of its heap in these high bits, and its code there in the rest.
const HEAP_SHIFT: u32 = 40;

/// Somewhere that blobs are.
#[derive(Clone)]
pub(crate) enum Heap {
    Segment(Arc<Segment>),
    Listed(Arc<Strings>),
}

impl Heap {
    /// The heaps of a column of a partial.
    pub fn of(column: &Column) -> Vec<Self> {
        vec![Self::Listed(if let Some(Words::Listed(blobs)) = &column.words { blobs.clone() } else { Arc::default() })]
    }

    /// Joins columns of blobs end to end without copying their bytes.
    pub fn join(parts: Vec<Column>) -> (Column, Vec<Self>) {
        let (mut whole, mut heaps) = (Column::default(), Vec::new());
        for mut part in parts {
            Self::mark(&mut part.codes, heaps.len());
            heaps.extend(Self::of(&part));
            whole.append(&part.with_words(None));
        }
        (whole, heaps)
    }

    /// Joins columns of blobs end to end, into one that holds their bytes.
    pub fn copy_together(parts: Vec<Column>) -> Result<Column> {
        let (mut whole, mut blobs) = (Column::default(), Strings::default());
        for mut part in parts {
            let theirs = part.list_words()?;
            part.codes.iter_mut().for_each(|code| *code += blobs.len() as i64);
            theirs.iter().for_each(|blob| blobs.push(blob));
            whole.append(&part);
        }
        Ok(whole.with_words(Some(blobs.into())))
    }

    /// Marks `codes` as those of the heap with this number.
    pub fn mark(codes: &mut [i64], heap: usize) {
        codes.iter_mut().for_each(|code| *code |= (heap as i64) << HEAP_SHIFT);
    }

    /// Calls `read` with the bytes that `code` stands for. Its errors get the name of their segment.
    #[inline]
    pub fn read(heaps: &[Self], code: i64, read: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let local = code & ((1 << HEAP_SHIFT) - 1);
        match heaps.get((code >> HEAP_SHIFT) as usize) {
            Some(Self::Segment(segment)) => read(segment.blob(local)?).map_err(|error| segment.damage(error)),
            Some(Self::Listed(blobs)) if (local as usize) < blobs.len() => read(blobs.get(local as usize)),
            _ => Err(Error::damaged("a row points to a sketch that is not there")),
        }
    }
}
