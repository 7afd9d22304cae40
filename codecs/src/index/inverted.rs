//! Roaring postings: for each value of a zone, the rows that have it.
//!
//! `count: varint`, the ascending codes (i64 each), where each posting ends (u32 each), the postings in roaring's
//! portable format. A posting of no bytes says that the value is there and its rows are not listed.

use byteorder::{ByteOrder, LE};
use roaring::RoaringBitmap;

use super::{Answer, Format, IndexKind, Probe};
use crate::filter::Spans;
use crate::wire::{self, Reader};
use crate::{Column, Error, Result};

pub(super) const FORMAT: Format = Format { tag: 3, name: "inverted", zone_blocks: 64, parameter: None, build, probe };

/// Reading a posting costs about as much as matching this many rows, and each of its bytes this many.
const ROWS_PER_POSTING: usize = 1024;
const ROWS_PER_BYTE: usize = 8;

impl IndexKind {
    /// Lists the rows of every value. It serves any filter on the column, where reading it beats reading the rows.
    pub const INVERTED: Self = Self { tag: FORMAT.tag, parameter: 0.0 };
}

fn build(zone: &Column, _: f64, out: &mut Vec<u8>) -> Result<()> {
    let mut pairs = Vec::with_capacity(zone.rows());
    zone.for_each_valid(|row, code| pairs.push((code, row as u32)));
    pairs.sort_unstable();
    let postings = pairs.chunk_by(|left, right| left.0 == right.0);
    write(postings.map(|pairs| (pairs[0].0, pairs.iter().map(|&(_, row)| row).collect())), out)
}

/// Appends ascending codes with their postings. An empty bitmap stands for rows that are not listed.
pub(super) fn write(postings: impl Iterator<Item = (i64, RoaringBitmap)>, out: &mut Vec<u8>) -> Result<()> {
    let (mut codes, mut ends, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    for (code, mut rows) in postings {
        if !rows.is_empty() {
            rows.optimize();
            rows.serialize_into(&mut bytes)?;
        }
        codes.extend(code.to_le_bytes());
        ends.extend((bytes.len() as u32).to_le_bytes());
    }
    wire::put_unsigned(out, codes.len() as u64 / 8);
    [codes, ends, bytes].iter().for_each(|part| out.extend(part));
    Ok(())
}

pub(super) fn probe(wanted: &Spans<i64>) -> Option<Probe<'_>> {
    Some(Box::new(|bytes, zone_rows| {
        let reader = &mut Reader(bytes);
        let count = reader.count(zone_rows)?;
        let (codes, ends) = (reader.take(count * 8)?.as_chunks::<8>().0, reader.take(count * 4)?);
        let end = |before: usize| before.checked_sub(1).map_or(0, |last| LE::read_u32(&ends[last * 4..]) as usize);
        let (mut postings, mut cost, mut at) = (Vec::new(), 0, 0);
        while let Some(code) = codes.get(at).map(|&code| i64::from_le_bytes(code)) {
            if !wanted.contains(&code) {
                let Some(next) = wanted.next_cut(&code) else { break };
                at += codes[at..].partition_point(|&code| i64::from_le_bytes(code) < *next).max(1);
                continue;
            }
            let posting = reader.0.get(end(at)..end(at + 1)).ok_or_else(|| Error::damaged("ends early"))?;
            cost += ROWS_PER_POSTING + posting.len() * ROWS_PER_BYTE;
            if posting.is_empty() || cost > zone_rows.max(4 * ROWS_PER_POSTING) {
                return Ok(Answer::Maybe);
            }
            postings.push(posting);
            at += 1;
        }
        let mut rows = RoaringBitmap::new();
        for posting in postings {
            rows |= RoaringBitmap::deserialize_from(posting).map_err(|_| Error::damaged("holds a malformed posting"))?;
        }
        Ok(if rows.is_empty() { Answer::No } else { Answer::Rows(rows) })
    }))
}
