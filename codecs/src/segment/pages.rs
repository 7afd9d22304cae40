//! Keeps every byte of a segment's body under a CRC.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Bytes, Extent};
use crate::wire::Reader;
use crate::{Error, Result};

/// The bytes under one CRC. On disk.
pub(super) const PAGE_BYTES: usize = 16 << 10;
/// Writes reach the sink in pieces of at least this size.
const WRITE_BYTES: usize = 256 << 10;

pub(super) struct PageWriter<W> {
    sink: W,
    unwritten: Vec<u8>,
    crcs: Vec<u32>,
}

impl<W: Write> PageWriter<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, unwritten: Vec::new(), crcs: Vec::new() }
    }

    pub fn position(&self) -> u64 {
        (self.crcs.len() * PAGE_BYTES + self.unwritten.len()) as u64
    }

    /// Adds what `write` appends to the vector it is given.
    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<Extent> {
        let offset = self.position();
        write(&mut self.unwritten);
        let extent = Extent { offset, len: self.position() - offset };
        if self.unwritten.len() >= WRITE_BYTES {
            self.write(self.unwritten.len() / PAGE_BYTES * PAGE_BYTES)?;
        }
        Ok(extent)
    }

    fn write(&mut self, len: usize) -> Result<()> {
        self.crcs.extend(self.unwritten[..len].chunks(PAGE_BYTES).map(crc32fast::hash));
        self.sink.write_all(&self.unwritten[..len])?;
        self.unwritten.drain(..len);
        Ok(())
    }

    /// Writes the rest, and returns the sink and the CRC of each page.
    pub fn finish(mut self) -> Result<(W, Vec<u32>)> {
        self.write(self.unwritten.len())?;
        Ok((self.sink, self.crcs))
    }
}

pub(super) struct Pages {
    bytes: Bytes,
    /// The length of header and body.
    len: usize,
    crcs: Vec<u32>,
    verified: Vec<AtomicU64>,
}

impl Pages {
    /// `crcs` has one for each page of the first `len` bytes.
    pub fn new(bytes: Bytes, len: usize, crcs: Vec<u32>) -> Self {
        let verified = (0..crcs.len().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Self { bytes, len, crcs, verified }
    }

    /// The whole segment, unchecked.
    pub fn all(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn shared(&self) -> Bytes {
        self.bytes.clone()
    }

    /// The bytes of `extent`, once their pages have passed their checksums.
    #[inline]
    pub fn get(&self, extent: Extent) -> Result<&[u8]> {
        let body = &self.all()[..self.len];
        let (start, end) = (extent.offset as usize, extent.offset.saturating_add(extent.len) as usize);
        self.checked(body, start, end)
    }

    /// As [`Self::get`], for bytes that follow their length, which is a varint at `start`.
    #[inline]
    pub fn get_prefixed(&self, start: usize) -> Result<&[u8]> {
        let body = &self.all()[..self.len];
        let mut reader = Reader(body.get(start..).unwrap_or_default());
        // A damaged length leads outside the segment, or to a check that takes in its own page.
        let len = reader.unsigned()?;
        let first = body.len() - reader.0.len();
        Ok(&self.checked(body, start, first.saturating_add(len as usize))?[first - start..])
    }

    #[inline]
    fn checked<'a>(&self, body: &'a [u8], start: usize, end: usize) -> Result<&'a [u8]> {
        let bytes = body.get(start..end).ok_or_else(|| Error::damaged("lies outside the segment"))?;
        for page in start / PAGE_BYTES..end.div_ceil(PAGE_BYTES) {
            if self.verified[page / 64].load(Relaxed) >> (page % 64) & 1 == 0 {
                self.verify(page)?;
            }
        }
        Ok(bytes)
    }

    /// Checks a page, whether or not it has passed before.
    #[cold]
    pub fn verify(&self, page: usize) -> Result<()> {
        let (start, end) = (page * PAGE_BYTES, self.len.min((page + 1) * PAGE_BYTES));
        if crc32fast::hash(&self.all()[start..end]) != self.crcs[page] {
            self.verified[page / 64].fetch_and(!(1 << (page % 64)), Relaxed);
            return Err(Error::damaged(format!("fails its checksum (bytes {start} to {end})")));
        }
        self.verified[page / 64].fetch_or(1 << (page % 64), Relaxed);
        Ok(())
    }

    /// Checks every page, also after one has failed, and returns the first failure.
    pub fn verify_all(&self) -> Result<()> {
        (0..self.crcs.len()).map(|page| self.verify(page)).fold(Ok(()), Result::and)
    }
}
