//! The distinct values of each zone, where they are few.
//!
//! `count: varint`, then the ascending codes in the block encodings.

use super::{Answer, Format, IndexKind, Probe};
use crate::filter::Spans;
use crate::wire::{self, Reader};
use crate::{BLOCK_ROWS, Column, Result, encoding};

pub(super) const FORMAT: Format = Format {
    tag: 1,
    name: "value_set",
    zone_blocks: 4,
    parameter: Some(("the bound is from 1 to 1024", |bound| (1.0..=BLOCK_ROWS as f64).contains(&bound))),
    build,
    probe,
};

impl IndexKind {
    /// A value set of up to 100 values.
    pub const VALUE_SET: Self = Self::value_set(100);

    /// Keeps the distinct values of every 4,096 rows, and says "maybe" where there are more than `bound` (up to 1,024).
    pub const fn value_set(bound: u32) -> Self {
        Self { tag: FORMAT.tag, parameter: bound as f64 }
    }
}

fn build(zone: &Column, bound: f64, out: &mut Vec<u8>) -> Result<()> {
    let mut codes = super::distinct_codes(zone);
    if codes.len() <= bound as usize {
        codes.sort_unstable();
        wire::put_unsigned(out, codes.len() as u64);
        encoding::encode_list(codes.into_iter(), out);
    }
    Ok(())
}

fn probe(wanted: &Spans<i64>) -> Option<Probe<'_>> {
    Some(Box::new(|bytes, _| {
        let reader = &mut Reader(bytes);
        let count = reader.count(BLOCK_ROWS)?;
        let any = encoding::decode_list(reader, count)?.iter().any(|code| wanted.contains(code));
        Ok(if any { Answer::Maybe } else { Answer::No })
    }))
}
