//! Another encoding inside a zstd frame, for patterns that the others do not see.
//!
//! `length of the inner block: varint, length of the frame: varint, frame`

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use super::COMPRESSED;
use crate::wire::{self, Reader};
use crate::{BLOCK_ROWS, Error, Mask, Result};

/// No encoded block is longer.
const MAX_INNER_BYTES: usize = BLOCK_ROWS * 12;
/// Decompressing costs many times what unpacking does, so a block must shrink to this share of its size.
const BLOCK_SHARE: f64 = 0.6;
/// Less than this is not worth a frame.
const MIN_BYTES: usize = 256;
const MAX_PAUSE: u32 = 256;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Tries zstd on a series of like pieces, ever more rarely while it does not pay.
#[derive(Default)]
pub(crate) struct Zstd {
    pause: u32,
    skipped: u32,
}

impl Zstd {
    /// `length, frame length, frame` for `bytes`, if that takes no more than `share` of them.
    pub fn shrink(&mut self, bytes: &[u8], share: f64) -> Result<Option<Vec<u8>>> {
        if bytes.len() < MIN_BYTES {
            return Ok(None);
        }
        if self.skipped < self.pause {
            self.skipped += 1;
            return Ok(None);
        }
        let frame = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(1)?;
            compressor.compress(bytes)
        })?;
        let pays = frame.len() as f64 <= bytes.len() as f64 * share;
        (self.skipped, self.pause) = (0, if pays { 0 } else { (self.pause * 2 + 1).min(MAX_PAUSE) });
        Ok(pays.then(|| {
            let mut out = Vec::with_capacity(frame.len() + 8);
            wire::put_unsigned(&mut out, bytes.len() as u64);
            wire::put_slice(&mut out, &frame);
            out
        }))
    }

    /// The reverse of [`Self::shrink`], for at most `most` bytes.
    pub fn expand(reader: &mut Reader, most: usize) -> Result<Vec<u8>> {
        let (len, frame) = (reader.count(most)?, reader.slice()?);
        let mut bytes = Vec::with_capacity(len);
        DECOMPRESSOR
            .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frame, &mut bytes))
            .map_err(|error| Error::damaged(format!("cannot be decompressed ({error})")))?;
        Ok(bytes)
    }
}

/// Compresses the block at `out[start..]` in place, where that pays.
pub(super) fn encode(zstd: &mut Zstd, out: &mut Vec<u8>, start: usize) -> Result<()> {
    if let Some(smaller) = zstd.shrink(&out[start..], BLOCK_SHARE)? {
        out.truncate(start);
        out.push(COMPRESSED);
        out.extend(smaller);
    }
    Ok(())
}

pub(super) fn decode(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64], depth: u32) -> Result<usize> {
    super::decode_nested(&mut Reader(&Zstd::expand(reader, MAX_INNER_BYTES)?), kept, out, depth)
}
