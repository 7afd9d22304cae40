//! Frame of reference: offsets from one base, with outliers apart. A constant is a frame of width 0.
//!
//! `base: zigzag varint, width: u8, packed offsets, outliers`

use super::{FRAME, outliers};
use crate::kernels::{self, Kernels};
use crate::wire::{self, Reader};
use crate::{Error, Mask, Result};

/// How many values are sorted to find where most of them lie.
const SAMPLES: usize = 20;

/// A base and width, with what they cost.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    base: i64,
    width: u32,
    has_outliers: bool,
    bits: usize,
}

impl Plan {
    /// The frame that holds every value.
    pub fn plain(len: usize, min: i64, max: i64) -> Self {
        let width = kernels::width_of(max.wrapping_sub(min) as u64);
        Self { base: min, width, has_outliers: false, bits: len * width as usize }
    }

    /// The cheapest frame found, outliers counted.
    pub fn best(values: &[i64], min: i64, max: i64) -> Self {
        let plain = Self::plain(values.len(), min, max);
        if plain.width == 0 || values.len() < 2 * SAMPLES {
            return plain;
        }
        let mut sample: [i64; SAMPLES] = std::array::from_fn(|at| values[(at * values.len() + at * at % 7) / SAMPLES]);
        sample.sort_unstable();
        let (low, high) = (sample[2], sample[SAMPLES - 3]);
        let narrowest = kernels::width_of(high.wrapping_sub(low) as u64);
        let mut best = plain;
        for width in (narrowest..plain.width.min(narrowest + 4)).filter(|&width| kernels::is_width(width)) {
            if values.len() * width as usize >= best.bits {
                break;
            }
            let span = (1i64 << width) - 1;
            let centred = low.saturating_sub((span - (high - low)) / 2);
            // Gaps and sizes crowd against zero, with a long tail above it.
            let base = if centred < 0 && sample[1] >= 0 { 0 } else { centred }.clamp(min, max - span);
            let outliers = values.len() - Kernels::best().between(values, base, base + span).count();
            let bits = values.len() * width as usize + outliers::bits(outliers, plain.width);
            if outliers <= outliers::MOST && bits < best.bits {
                best = Self { base, width, has_outliers: true, bits };
            }
        }
        best
    }

    pub fn bits(&self) -> usize {
        self.bits
    }

    pub fn encode(&self, values: &[i64], out: &mut Vec<u8>) {
        out.push(FRAME);
        put_packed(values, self.width, self.base, out);
        let outside = match self.has_outliers {
            true => {
                Mask::first(values.len())
                    - Kernels::best().between(values, self.base, self.base + ((1 << self.width) - 1))
            }
            false => Mask::NONE,
        };
        outliers::encode(values, &outside, out);
    }
}

/// Appends `base, width, packed offsets`.
pub(super) fn put_packed(values: &[i64], width: u32, base: i64, out: &mut Vec<u8>) {
    wire::put_signed(out, base);
    out.push(width as u8);
    kernels::pack(values, width, base, out);
}

/// Appends `values` as [`put_packed`] does, in the frame that holds them all.
pub(super) fn put_plain(values: &[i64], out: &mut Vec<u8>) {
    let (min, max) = kernels::bounds(values);
    put_packed(values, kernels::width_of(max.wrapping_sub(min) as u64), min, out);
}

/// Takes the bytes of `len` values of `width` bits. They are returned with all that follows, so that wide loads need
/// not stop short.
#[inline]
pub(super) fn take_packed<'a>(reader: &mut Reader<'a>, len: usize, width: u32) -> Result<&'a [u8]> {
    if !kernels::is_width(width) {
        return Err(Error::damaged("holds an impossible bit width"));
    }
    let rest = reader.0;
    reader.take(kernels::packed_len(len, width)).map(|_| rest)
}

/// The reverse of [`put_packed`]. Rows outside `kept` may be left as they were.
#[inline]
pub(super) fn get_packed(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64]) -> Result<()> {
    let (base, width) = (reader.signed()?, u32::from(reader.byte()?));
    let packed = take_packed(reader, out.len(), width)?;
    let (start, end) = match kept {
        Some(kept) => (kept.0.iter().position(|&word| word != 0).unwrap_or(0) * 64, kept.end()),
        None => (0, out.len()),
    };
    Kernels::best().unpack(&packed[kernels::packed_len(start, width)..], width, base, &mut out[start..end]);
    Ok(())
}

pub(super) fn decode(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64]) -> Result<()> {
    get_packed(reader, kept, out)?;
    let count = outliers::count(reader)?;
    outliers::patch(reader, count, out)
}
