//! Encodings of one block of codes.
//!
//! An encoded block is a tag byte and a body; the reader knows how many values it holds. Bodies nest: timestamps are
//! typically `scaled` over `delta` over `frame`. Each encoding's layout is in its module.

mod compressed;
mod decimal;
mod delta;
mod frame;
mod grouped;
mod outliers;
mod runs;
mod scaled;

use crate::kernels::{self, Kernels};
use crate::wire::Reader;
use crate::{BLOCK_ROWS, Error, Mask, Result};

pub(crate) use compressed::Zstd;

// These tags are on disk.
const FRAME: u8 = 0;
const GROUPED: u8 = 1;
const DELTA: u8 = 2;
const RUNS: u8 = 3;
const SCALED: u8 = 4;
const DECIMAL: u8 = 5;
const COMPRESSED: u8 = 6;

/// More nesting than any writer makes.
const MAX_DEPTH: u32 = 12;

/// Encodes the blocks of one column, remembering what worked for the block before.
pub struct Encoder {
    decimal: Option<decimal::Encoder>,
    zstd: Option<Zstd>,
}

impl Encoder {
    /// An encoder for codes of floats or of anything else, which tries zstd if `compress` is set.
    pub fn new(floats: bool, compress: bool) -> Self {
        Self { decimal: floats.then(decimal::Encoder::default), zstd: compress.then(Zstd::default) }
    }

    /// Appends between one and [`BLOCK_ROWS`] codes.
    pub fn encode(&mut self, codes: &[i64], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        if !self.decimal.as_mut().is_some_and(|decimal| decimal.encode(codes, out)) {
            encode_integers(codes, out);
        }
        self.zstd.as_mut().map_or(Ok(()), |zstd| compressed::encode(zstd, out, start))
    }
}

/// Appends `values` in the encoding that is estimated to be smallest, leaning to those that decode fastest.
fn encode_integers(values: &[i64], out: &mut Vec<u8>) {
    let (min, max) = kernels::bounds(values);
    if min == max || values.len() <= 4 {
        return frame::Plan::plain(values.len(), min, max).encode(values, out);
    }
    let ends = Kernels::best().run_ends(values);
    let run_count = ends.count();
    if run_count * 8 <= values.len() {
        return runs::encode(values, &ends, out);
    }
    if scaled::encode(values, min, max, out) {
        return;
    }
    let (frame, grouped) = (frame::Plan::best(values, min, max), grouped::Plan::new(values));
    let seekable_bits = frame.bits().min(grouped.bits());
    let delta = delta::Plan::new(values);
    let run_bits = run_count * (kernels::width_of(max.wrapping_sub(min) as u64) as usize + 4);
    if run_count * 2 <= values.len() && run_bits * 5 < seekable_bits.min(delta.bits()) * 4 {
        runs::encode(values, &ends, out);
    } else if delta.bits() * 10 < seekable_bits * 9 {
        delta.encode(out);
    } else if grouped.bits() * 20 < frame.bits() * 19 {
        grouped.encode(values, out);
    } else {
        frame.encode(values, out);
    }
}

/// Decodes a block of `out.len()` codes. With `kept`, only those rows are produced, closed up at the front of `out`.
/// Returns how many were produced.
#[inline]
pub fn decode(bytes: &[u8], kept: Option<&Mask>, out: &mut [i64]) -> Result<usize> {
    decode_from(&mut Reader(bytes), kept, out)
}

#[inline]
pub(crate) fn decode_from(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64]) -> Result<usize> {
    decode_nested(reader, kept, out, 0)
}

fn decode_nested(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64], depth: u32) -> Result<usize> {
    if depth > MAX_DEPTH {
        return Err(Error::damaged("nests encodings too deeply"));
    }
    let depth = depth + 1;
    match reader.byte()? {
        FRAME => frame::decode(reader, kept, out)?,
        GROUPED => grouped::decode(reader, kept, out)?,
        DELTA => delta::decode(reader, kept, out, depth)?,
        RUNS => runs::decode(reader, out, depth)?,
        SCALED => return scaled::decode(reader, kept, out, depth),
        DECIMAL => return decimal::decode(reader, kept, out, depth),
        COMPRESSED => return compressed::decode(reader, kept, out, depth),
        tag => return Err(Error::Unsupported(format!("encoding {tag}"))),
    }
    Ok(close_up(out, kept))
}

#[inline]
fn close_up(out: &mut [i64], kept: Option<&Mask>) -> usize {
    kept.map_or(out.len(), |kept| Kernels::best().compress(out, kept))
}

/// The ones of a block of ones and zeros. `scratch` is as long as the block.
#[inline]
pub(crate) fn decode_mask(reader: &mut Reader, scratch: &mut [i64]) -> Result<Mask> {
    // A frame of one bit from zero with no outliers is a mask as it stands.
    if let Some((bits, [0, rest @ ..])) =
        reader.0.strip_prefix(&[FRAME, 0, 1]).and_then(|packed| packed.split_at_checked(scratch.len().div_ceil(8)))
    {
        let mut words = [[0; 8]; BLOCK_ROWS / 64];
        words.as_flattened_mut()[..bits.len()].copy_from_slice(bits);
        reader.0 = rest;
        return Ok(Mask(words.map(u64::from_le_bytes)) & Mask::first(scratch.len()));
    }
    decode_from(reader, None, scratch)?;
    Ok(Kernels::best().between(scratch, 1, 1))
}

/// Appends any number of integers, block by block.
pub(crate) fn encode_list(values: impl Iterator<Item = i64>, out: &mut Vec<u8>) {
    values.collect::<Vec<_>>().chunks(BLOCK_ROWS).for_each(|block| encode_integers(block, out));
}

/// The reverse of [`encode_list`].
pub(crate) fn decode_list(reader: &mut Reader, len: usize) -> Result<Vec<i64>> {
    let mut values = vec![0; len];
    for block in values.chunks_mut(BLOCK_ROWS) {
        decode_nested(reader, None, block, 0)?;
    }
    Ok(values)
}
