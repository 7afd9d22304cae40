//! Differences between neighbours.
//!
//! `first: zigzag varint`, then a block of differences in which the first only fills its place.

use super::{DELTA, frame};
use crate::kernels::{self, Kernels};
use crate::wire::{self, Reader};
use crate::{BLOCK_ROWS, Mask, Result};

pub(super) struct Plan {
    first: i64,
    differences: [i64; BLOCK_ROWS],
    len: usize,
    frame: frame::Plan,
}

impl Plan {
    /// `values` has two or more.
    #[inline]
    pub fn new(values: &[i64]) -> Self {
        let mut differences = [0; BLOCK_ROWS];
        crate::vectorized!(
            for ((difference, next), value) in differences[1..].iter_mut().zip(&values[1..]).zip(values) {
                *difference = next.wrapping_sub(*value);
            }
        );
        differences[0] = differences[1];
        let (min, max) = kernels::bounds(&differences[..values.len()]);
        let frame = frame::Plan::best(&differences[..values.len()], min, max);
        Self { first: values[0], differences, len: values.len(), frame }
    }

    pub fn bits(&self) -> usize {
        self.frame.bits() + 24
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(DELTA);
        wire::put_signed(out, self.first);
        self.frame.encode(&self.differences[..self.len], out);
    }
}

pub(super) fn decode(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64], depth: u32) -> Result<()> {
    let first = reader.signed()?;
    super::decode_nested(reader, None, out, depth)?;
    let needed = kept.map_or(out.len(), Mask::end);
    if let Some(slot) = out.first_mut() {
        *slot = first;
    }
    Kernels::best().prefix_sum(&mut out[..needed]);
    Ok(())
}
