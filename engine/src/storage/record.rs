//! The bytes of the manifest file.
//!
//! ```text
//! file     "furl.log", version: u32, database identity: u128, salt: u64, CRC-32 of these, records
//! record   salt: u64, length of the head: u64, length of the tail: u64, CRC-32 of the head, CRC-32 of the tail,
//!          CRC-32 of these five, head, tail
//! head     a CBOR array: the next id, the edits, and the id and length of each segment in the tail
//! tail     the bytes of the new small segments
//! ```
//!
//! The first record is a checkpoint. The salt is drawn anew for each file, so that no stored value can pose as a record.
//! The tail's CRC only tells a torn record from a whole one: its segments have their own, and fail one by one.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use byteorder::{ByteOrder, LE};

use super::SegmentId;
use super::folder::MANIFEST;
use super::manifest::{Edit, Entry, Manifest};
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"furl.log";
const VERSION: u32 = 1;
const FILE_HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 36;
/// Above what the deepest filter needs.
const CBOR_DEPTH: usize = 8 * crate::limits::FILTER_DEPTH;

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

pub(super) fn file_header(identity: u128, salt: u64) -> Vec<u8> {
    with_crc([&MAGIC[..], &VERSION.to_le_bytes(), &identity.to_le_bytes(), &salt.to_le_bytes()].concat())
}

/// A record of `edits` that carries the bytes of those `segments` that live in the manifest.
pub(super) fn encode<'a>(
    salt: u64,
    next_id: u64,
    edits: &[Edit],
    segments: impl Iterator<Item = &'a Entry>,
) -> Result<Vec<u8>> {
    let segments: Vec<_> = segments.filter_map(|entry| Some((entry.id, entry.file.inline()?))).collect();
    let lengths: Vec<_> = segments.iter().map(|(id, bytes)| (*id, bytes.len())).collect();
    let mut record = vec![0; RECORD_HEADER_BYTES];
    ciborium::into_writer(&(next_id, edits, lengths), &mut record)
        .map_err(|error| Error::Invalid(format!("cannot be stored: {error}")))?;
    let head_len = record.len() - RECORD_HEADER_BYTES;
    segments.iter().for_each(|(_, bytes)| record.extend_from_slice(bytes));
    let (header, body) = record.split_at_mut(RECORD_HEADER_BYTES);
    let (head, tail) = body.split_at(head_len);
    let numbers = [salt, head.len() as u64, tail.len() as u64].map(u64::to_le_bytes);
    let crcs = [head, tail].map(|part| crc32fast::hash(part).to_le_bytes());
    header.copy_from_slice(&with_crc([numbers.as_flattened(), crcs.as_flattened()].concat()));
    Ok(record)
}

/// What a manifest file holds.
pub(super) struct Contents<'a> {
    /// Its segments are not loaded yet.
    pub manifest: Manifest,
    pub inline: HashMap<SegmentId, &'a [u8]>,
    pub salt: u64,
    /// Where the checkpoint ends.
    pub checkpoint_len: usize,
    /// Where the last whole record ends. Anything after it is a commit that never returned.
    pub len: usize,
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::Damaged(format!("{MANIFEST} is damaged: {what}"))
}

/// The record header at the start of `bytes`, if one is there.
fn record_header(bytes: &[u8], salt: u64) -> Option<&[u8]> {
    bytes.get(..RECORD_HEADER_BYTES).filter(|header| LE::read_u64(header) == salt && has_crc(header))
}

/// A record that is all there, and whose head is intact.
struct Record<'a> {
    head: &'a [u8],
    tail: &'a [u8],
    tail_is_intact: bool,
}

impl<'a> Record<'a> {
    fn read(bytes: &'a [u8], salt: u64) -> Option<Self> {
        let (header, mut body) = (record_header(bytes, salt)?, &bytes[RECORD_HEADER_BYTES..]);
        let mut part = |at: usize| body.split_off(..LE::read_u64(&header[at..]).try_into().ok()?);
        let (head, tail) = (part(8)?, part(16)?);
        let passes = |part, at: usize| crc32fast::hash(part) == LE::read_u32(&header[at..]);
        passes(head, 24).then(|| Self { head, tail, tail_is_intact: passes(tail, 28) })
    }

    fn len(&self) -> usize {
        RECORD_HEADER_BYTES + self.head.len() + self.tail.len()
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Contents<'_>> {
    let header = bytes.get(..FILE_HEADER_BYTES).filter(|header| header.starts_with(MAGIC) && has_crc(header));
    let header = header.ok_or_else(|| damaged("its header fails its checksum"))?;
    if LE::read_u32(&header[8..]) != VERSION {
        return Err(Error::Unsupported(format!("format version {} of {MANIFEST}", LE::read_u32(&header[8..]))));
    }
    let (manifest, salt) =
        (Manifest { identity: LE::read_u128(&header[12..]), ..Manifest::default() }, LE::read_u64(&header[28..]));
    let mut contents = Contents { manifest, inline: HashMap::new(), salt, checkpoint_len: 0, len: FILE_HEADER_BYTES };
    while let Some(record) = Record::read(&bytes[contents.len..], salt) {
        if !record.tail_is_intact {
            if contents.checkpoint_len > 0 && contents.len + record.len() == bytes.len() {
                break;
            }
            let flaw = format!(
                "{MANIFEST} is damaged: the segments of the record at byte {} fail their checksum",
                contents.len
            );
            contents.manifest.flaw.get_or_insert(flaw);
        }
        contents.apply(&record)?;
        contents.len += record.len();
        if contents.checkpoint_len == 0 {
            contents.checkpoint_len = contents.len;
        }
    }
    // A record is synced before the next is begun, so only the last can be torn, and never the checkpoint.
    if contents.checkpoint_len == 0
        || (contents.len + 1..bytes.len()).any(|at| record_header(&bytes[at..], salt).is_some())
    {
        return Err(damaged(format_args!("the record at byte {} fails its checksum", contents.len)));
    }
    let Manifest { next_id, tables, .. } = &contents.manifest;
    if contents.manifest.entries().map(|entry| entry.id.0).chain(tables.keys().map(|id| id.0)).any(|id| id >= *next_id)
    {
        return Err(damaged("it would give out an id that is in use"));
    }
    Ok(contents)
}

impl<'a> Contents<'a> {
    fn apply(&mut self, record: &Record<'a>) -> Result<()> {
        let (at, mut tail) = (self.len, record.tail);
        let (next_id, edits, lengths): (u64, Vec<Edit>, Vec<(SegmentId, usize)>) =
            ciborium::de::from_reader_with_recursion_limit(record.head, CBOR_DEPTH).map_err(|error| match error {
                ciborium::de::Error::Semantic(_, what) if what.starts_with("unknown variant") => {
                    Error::Unsupported(format!(
                        "in {MANIFEST}, {}",
                        what.split(',').next().unwrap_or(&what).replace("unknown variant", "the tag")
                    ))
                }
                error => damaged(format_args!("the record at byte {at} cannot be read ({error})")),
            })?;
        for (id, len) in lengths {
            let bytes =
                tail.split_off(..len).ok_or_else(|| damaged(format_args!("the record at byte {at} ends early")))?;
            self.inline.insert(id, bytes);
        }
        self.manifest.next_id = next_id;
        edits.iter().try_for_each(|edit| self.manifest.apply(edit)).map_err(|error| match error {
            Error::Invalid(what) | Error::NotFound(what) => {
                damaged(format_args!("the record at byte {at} is impossible ({what})"))
            }
            other => other,
        })
    }
}
