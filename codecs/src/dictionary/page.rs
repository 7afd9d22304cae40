//! One page of a stored dictionary: up to 256 ascending strings, front-coded.
//!
//! `first string (length, bytes), compressed: u8`, then a body, in a zstd frame if compressed. The body has the other
//! strings: a block of the bytes that each shares with the one before, a block of their lengths, then their rests.

use std::borrow::Cow;

use super::MAX_VALUE_BYTES;
use crate::encoding::{self, Zstd};
use crate::wire::{self, Reader};
use crate::{Error, Result, Strings};

/// The strings of every page but the last. On disk.
pub(crate) const PAGE_STRINGS: usize = 256;
/// A page is compressed if it shrinks to this share of its size.
const SHARE: f64 = 0.75;
/// A lookup decompresses a whole page, so a short one, which saves little, is left alone.
const MIN_COMPRESSED_BYTES: usize = 1024;
const MAX_COMPRESSED_BYTES: usize = 16 << 20;
/// An entry of a JSON column's remainder is a little longer than its value.
const LONGEST_STRING: usize = MAX_VALUE_BYTES + 64;

/// Gathers the strings of a page.
#[derive(Default)]
pub(crate) struct PageBuilder {
    len: usize,
    first: Vec<u8>,
    last: Vec<u8>,
    shared: Vec<i64>,
    lengths: Vec<i64>,
    rests: Vec<u8>,
    body: Vec<u8>,
}

impl PageBuilder {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.len += 1;
        if self.len == 1 {
            string.clone_into(&mut self.first);
        } else {
            let shared = shared_len(string, &self.last);
            self.shared.push(shared as i64);
            self.lengths.push(string.len() as i64);
            self.rests.extend_from_slice(&string[shared..]);
        }
        string.clone_into(&mut self.last);
    }

    /// Appends the page, which has a string, and starts the next.
    pub fn finish(&mut self, zstd: Option<&mut Zstd>, out: &mut Vec<u8>) -> Result<()> {
        self.len = 0;
        self.body.clear();
        encoding::encode_list(self.shared.drain(..), &mut self.body);
        encoding::encode_list(self.lengths.drain(..), &mut self.body);
        self.body.append(&mut self.rests);
        let smaller = match zstd.filter(|_| (MIN_COMPRESSED_BYTES..=MAX_COMPRESSED_BYTES).contains(&self.body.len())) {
            Some(zstd) => zstd.shrink(&self.body, SHARE)?,
            None => None,
        };
        wire::put_slice(out, &self.first);
        out.push(u8::from(smaller.is_some()));
        out.extend_from_slice(smaller.as_ref().unwrap_or(&self.body));
        Ok(())
    }
}

/// The length of the start that two strings have in common.
#[inline]
fn shared_len(left: &[u8], right: &[u8]) -> usize {
    let mut shared = 0;
    for (left, right) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        match u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right) {
            0 => shared += 8,
            differing => return shared + differing.trailing_zeros() as usize / 8,
        }
    }
    shared + left[shared..].iter().zip(&right[shared..]).take_while(|(left, right)| left == right).count()
}

pub(super) fn first_string(page: &[u8]) -> Result<&[u8]> {
    Reader(page).slice()
}

/// Calls `visit` with the place and bytes of the first `wanted` of the page's `count` strings.
#[inline]
pub(super) fn walk(page: &[u8], count: usize, wanted: usize, mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
    let mut reader = Reader(page);
    let first = reader.slice()?;
    let body = match reader.byte()? {
        0 => Cow::Borrowed(reader.0),
        _ => Cow::Owned(Zstd::expand(&mut reader, MAX_COMPRESSED_BYTES)?),
    };
    let mut reader = Reader(&body);
    let (shared, lengths) =
        (encoding::decode_list(&mut reader, count - 1)?, encoding::decode_list(&mut reader, count - 1)?);
    let malformed = || Error::damaged("holds a malformed string");
    let longest = lengths.iter().fold(first.len(), |longest, &len| longest.max(len as usize));
    if longest > LONGEST_STRING {
        return Err(malformed());
    }
    visit(0, first);
    let mut string = first.to_vec();
    string.resize(longest + 16, 0);
    for (at, (&shared, &len)) in (1..wanted).zip(shared.iter().zip(&lengths)) {
        let (shared, rest) = (shared as usize, (len as usize).checked_sub(shared as usize).ok_or_else(malformed)?);
        // A copy of fixed size is one instruction; what it adds past the end is never read.
        match reader.0.first_chunk::<16>().filter(|_| rest <= 16) {
            Some(chunk) => string[shared..shared + 16].copy_from_slice(chunk),
            None => string[shared..shared + rest].copy_from_slice(reader.0.get(..rest).ok_or_else(malformed)?),
        }
        reader.0 = &reader.0[rest..];
        visit(at, &string[..shared + rest]);
    }
    Ok(())
}

/// The number of `strings`, which ascend, that are less than `string`.
pub(super) fn rank(strings: &Strings, string: &[u8]) -> usize {
    let (mut low, mut high) = (0, strings.len());
    while low < high {
        let middle = (low + high) / 2;
        if strings.get(middle) < string { low = middle + 1 } else { high = middle }
    }
    low
}
