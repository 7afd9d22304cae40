//! The bytes of the manifest file and of its copy.
//!
//! ```text
//! file     "furl.log", version: u32, database identity: u128, salt: u64, CRC-32 of these, records
//! record   salt: u64, length of the head: u64, length of the tail: u64, CRC-32 of the head, CRC-32 of the tail,
//!          CRC-32 of these five, head, tail
//! head     see `stored`
//! tail     the bytes of the new small segments
//! ```
//!
//! The first record is a checkpoint. The salt is drawn anew for each file, so that no stored value can pose as a record.
//! The tail's CRC only tells a torn record from a whole one: its segments have their own, and fail one by one.
//!
//! The copy has the same bytes, so it can stand in for any head or tail.

use std::hash::{BuildHasher, RandomState};

use byteorder::{ByteOrder, LE};

use super::manifest::{Edit, Entry};
use super::stored::encode_head;
use crate::error::Result;

const MAGIC: &[u8; 8] = b"furl.log";
/// The version that is written. Every earlier one is read.
pub(super) const VERSION: u32 = 2;
pub(super) const FILE_HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 36;

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(0)
}

fn with_crc(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn has_crc(bytes: &[u8]) -> bool {
    bytes.split_last_chunk().is_some_and(|(before, crc)| crc32fast::hash(before) == u32::from_le_bytes(*crc))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileHeader {
    pub version: u32,
    pub identity: u128,
    pub salt: u64,
}

impl FileHeader {
    pub fn encode(self) -> Vec<u8> {
        let Self { version, identity, salt } = self;
        with_crc([&MAGIC[..], &version.to_le_bytes(), &identity.to_le_bytes(), &salt.to_le_bytes()].concat())
    }

    /// The header at the start of `bytes`, if it is intact.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let header = bytes.get(..FILE_HEADER_BYTES).filter(|header| header.starts_with(MAGIC) && has_crc(header))?;
        Some(Self {
            version: LE::read_u32(&header[8..]),
            identity: LE::read_u128(&header[12..]),
            salt: LE::read_u64(&header[28..]),
        })
    }
}

/// A record of `edits` that carries the bytes of those `segments` that live in the manifest.
pub(super) fn encode<'a>(
    salt: u64,
    next_id: u64,
    edits: &[Edit],
    segments: impl Iterator<Item = &'a Entry>,
) -> Result<Vec<u8>> {
    let segments: Vec<_> = segments.filter_map(|entry| Some((entry.id, entry.file.inline()?))).collect();
    let mut record = vec![0; RECORD_HEADER_BYTES];
    encode_head(next_id, edits, segments.iter().map(|(id, bytes)| (*id, bytes.len())), &mut record)?;
    let head_len = record.len() - RECORD_HEADER_BYTES;
    record.reserve_exact(segments.iter().map(|(_, bytes)| bytes.len()).sum());
    for (_, bytes) in segments {
        record.extend_from_slice(bytes);
    }
    let (header, body) = record.split_at_mut(RECORD_HEADER_BYTES);
    let (head, tail) = body.split_at(head_len);
    let numbers = [salt, head.len() as u64, tail.len() as u64].map(u64::to_le_bytes);
    let crcs = [head, tail].map(|part| crc32fast::hash(part).to_le_bytes());
    header.copy_from_slice(&with_crc([numbers.as_flattened(), crcs.as_flattened()].concat()));
    Ok(record)
}

/// The record header at the start of `bytes`, if one is there.
fn record_header(bytes: &[u8], salt: u64) -> Option<&[u8]> {
    bytes.get(..RECORD_HEADER_BYTES).filter(|header| LE::read_u64(header) == salt && has_crc(header))
}

/// Whether a record starts anywhere in `bytes`.
pub(super) fn has_record(bytes: &[u8], salt: u64) -> bool {
    (0..bytes.len()).any(|at| record_header(&bytes[at..], salt).is_some())
}

/// The part of a record before its tail, intact.
#[derive(Clone, Copy)]
pub(super) struct Front<'a> {
    pub head: &'a [u8],
    pub tail_len: usize,
    tail_crc: u32,
}

impl<'a> Front<'a> {
    /// The one that starts `at` this place of a file, if any.
    pub fn read(file: &'a [u8], at: usize, salt: u64) -> Option<Self> {
        let bytes = file.get(at..)?;
        let header = record_header(bytes, salt)?;
        let length = |at: usize| usize::try_from(LE::read_u64(&header[at..])).ok();
        let head = bytes[RECORD_HEADER_BYTES..].get(..length(8)?)?;
        let front = Self { head, tail_len: length(16)?, tail_crc: LE::read_u32(&header[28..]) };
        (crc32fast::hash(head) == LE::read_u32(&header[24..])).then_some(front)
    }

    pub fn len(&self) -> usize {
        RECORD_HEADER_BYTES + self.head.len()
    }

    /// What a file has of the tail, if the record starts `at` this place.
    pub fn tail<'f>(&self, file: &'f [u8], at: usize) -> &'f [u8] {
        let rest = file.get(at.saturating_add(self.len())..).unwrap_or_default();
        &rest[..self.tail_len.min(rest.len())]
    }

    pub fn is_whole(&self, tail: &[u8]) -> bool {
        tail.len() == self.tail_len && crc32fast::hash(tail) == self.tail_crc
    }
}
