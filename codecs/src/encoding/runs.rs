//! Runs of equal values.
//!
//! `count: varint`, a block of the runs' values, a block of their lengths. There are at most half as many runs as rows.

use super::RUNS;
use crate::wire::{self, Reader};
use crate::{BLOCK_ROWS, Error, Mask, Result};

const MOST: usize = BLOCK_ROWS / 2;

pub(super) fn encode(values: &[i64], ends: &Mask, out: &mut Vec<u8>) {
    let (mut heads, mut lengths, mut count, mut start) = ([0; MOST], [0; MOST], 0, 0);
    ends.for_each(|last| {
        (heads[count], lengths[count]) = (values[last], (last + 1 - start) as i64);
        (count, start) = (count + 1, last + 1);
    });
    out.push(RUNS);
    wire::put_unsigned(out, count as u64);
    super::encode_integers(&heads[..count], out);
    super::encode_integers(&lengths[..count], out);
}

pub(super) fn decode(reader: &mut Reader, out: &mut [i64], depth: u32) -> Result<()> {
    match reader.count(out.len() / 2)? {
        count @ ..=32 => decode_up_to::<32>(reader, count, out, depth),
        count => decode_up_to::<MOST>(reader, count, out, depth),
    }
}

fn decode_up_to<const N: usize>(reader: &mut Reader, count: usize, out: &mut [i64], depth: u32) -> Result<()> {
    let (mut heads, mut lengths) = ([0; N], [0; N]);
    super::decode_nested(reader, None, &mut heads[..count], depth)?;
    super::decode_nested(reader, None, &mut lengths[..count], depth)?;
    if lengths[..count].iter().fold(0usize, |total, &length| total.saturating_add(length as usize)) != out.len() {
        return Err(Error::damaged("holds runs that do not add up to its rows"));
    }
    let mut start = 0;
    crate::vectorized!(for (&head, &length) in heads[..count].iter().zip(&lengths) {
        let end = start + length as usize;
        // Whole vectors run over into the next run, which then overwrites them.
        match out.get_mut(start..start + (length as usize).next_multiple_of(16)) {
            Some(padded) => padded.as_chunks_mut().0.fill([head; 16]),
            None => out[start..end].fill(head),
        }
        start = end;
    });
    Ok(())
}
