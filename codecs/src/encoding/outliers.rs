//! Values kept apart from an encoding that they do not fit.
//!
//! `count: varint`, then unless it is 0, their rows and their values, each as `base, width, packed offsets`.

use super::frame;
use crate::wire::{self, Reader};
use crate::{Error, Mask, Result};

/// The most outliers of one block.
pub(super) const MOST: usize = 128;

/// About what `count` outliers of `width` bits cost.
pub(super) fn bits(count: usize, width: u32) -> usize {
    count.next_multiple_of(8) * (10 + width as usize) + 64
}

/// Appends the `rows` of `values`, which are at most [`MOST`].
pub(super) fn encode(values: &[i64], rows: &Mask, out: &mut Vec<u8>) {
    if rows.is_empty() {
        return out.push(0);
    }
    let (mut places, mut outliers, mut count) = ([0; MOST], [0; MOST], 0);
    rows.for_each(|row| {
        (places[count], outliers[count]) = (row as i64, values[row]);
        count += 1;
    });
    wire::put_unsigned(out, count as u64);
    frame::put_plain(&places[..count], out);
    frame::put_plain(&outliers[..count], out);
}

#[inline]
pub(super) fn count(reader: &mut Reader) -> Result<usize> {
    reader.count(MOST)
}

/// Writes the `count` outliers that follow into their rows.
#[inline]
pub(super) fn patch(reader: &mut Reader, count: usize, out: &mut [i64]) -> Result<()> {
    match count {
        0 => Ok(()),
        1..=32 => patch_up_to::<32>(reader, count, out),
        _ => patch_up_to::<MOST>(reader, count, out),
    }
}

fn patch_up_to<const N: usize>(reader: &mut Reader, count: usize, out: &mut [i64]) -> Result<()> {
    let (mut places, mut outliers) = ([0; N], [0; N]);
    // The padding is unpacked too: whole vectors are faster to store and read back.
    let padded = count.next_multiple_of(8);
    frame::get_packed(reader, None, &mut places[..padded])?;
    frame::get_packed(reader, None, &mut outliers[..padded])?;
    for (&row, &value) in places[..count].iter().zip(&outliers) {
        *out.get_mut(row as usize).ok_or_else(|| Error::damaged("holds an outlier past its last row"))? = value;
    }
    Ok(())
}
