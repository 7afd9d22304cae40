//! A frame of reference for every 64 values, for columns whose level shifts inside a block.
//!
//! The groups' bases and their widths, each as `base, width, packed offsets`; then each group's packed offsets.

use super::{GROUPED, frame};
use crate::kernels::{self, Kernels};
use crate::mask::WORDS;
use crate::wire::Reader;
use crate::{Mask, Result};

pub(super) struct Plan {
    bases: [i64; WORDS],
    widths: [i64; WORDS],
    groups: usize,
}

impl Plan {
    pub fn new(values: &[i64]) -> Self {
        let mut plan = Self { bases: [0; WORDS], widths: [0; WORDS], groups: values.len().div_ceil(64) };
        let mut set = |group: usize, (min, max): (i64, i64)| {
            (plan.bases[group], plan.widths[group]) = (min, kernels::width_of(max.wrapping_sub(min) as u64).into());
        };
        let (whole, rest) = values.as_chunks::<64>();
        crate::vectorized!(for (group, values) in whole.iter().enumerate() {
            set(group, kernels::bounds_inline(values));
        });
        if !rest.is_empty() {
            set(whole.len(), kernels::bounds(rest));
        }
        plan
    }

    pub fn bits(&self) -> usize {
        let (min, max) = kernels::bounds(&self.bases[..self.groups]);
        let header = kernels::width_of(max.wrapping_sub(min) as u64) as usize + 4;
        self.widths.iter().sum::<i64>() as usize * 64 + self.groups.next_multiple_of(8) * header + 16
    }

    pub fn encode(&self, values: &[i64], out: &mut Vec<u8>) {
        out.push(GROUPED);
        frame::put_plain(&self.bases[..self.groups], out);
        frame::put_plain(&self.widths[..self.groups], out);
        for (group, values) in values.chunks(64).enumerate() {
            kernels::pack(values, self.widths[group] as u32, self.bases[group], out);
        }
    }
}

pub(super) fn decode(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64]) -> Result<()> {
    let (mut bases, mut widths, groups) = ([0; WORDS], [0; WORDS], out.len().div_ceil(64));
    frame::get_packed(reader, None, &mut bases[..groups])?;
    frame::get_packed(reader, None, &mut widths[..groups])?;
    let kernels = Kernels::best();
    for (group, out) in out.chunks_mut(64).enumerate() {
        let width = widths[group] as u32;
        let packed = frame::take_packed(reader, out.len(), width)?;
        if kept.is_none_or(|kept| kept.0[group] != 0) {
            kernels.unpack(packed, width, bases[group], out);
        }
    }
    Ok(())
}
