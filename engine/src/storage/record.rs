//! The bytes of the manifest file.
//!
//! ```text
//! file     "furl.log", version: u32, database identity: u128, salt: u64, CRC-32 of these, records
//! record   salt: u64, body length: u64, CRC-32 of the body, CRC-32 of these three, body
//! body     next id: u64, length of the edits: u64, the edits in CBOR, then each new small segment
//! segment  id: u64, length: u64, its bytes
//! ```
//!
//! The first record is a checkpoint. The salt is drawn anew for each file, so that no stored value can pose as a record.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use byteorder::{ByteOrder, LE, ReadBytesExt};

use super::SegmentId;
use super::folder::MANIFEST;
use super::manifest::{Edit, Entry, Manifest};
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"furl.log";
const VERSION: u32 = 1;
const FILE_HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 24;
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

/// A record of `edits` that carries the bytes of `inline` segments.
pub(super) fn encode<'a>(
    salt: u64,
    next_id: u64,
    edits: &[Edit],
    inline: impl Iterator<Item = &'a Entry>,
) -> Result<Vec<u8>> {
    let mut record = vec![0; RECORD_HEADER_BYTES + 16];
    ciborium::into_writer(edits, &mut record).map_err(|error| Error::Invalid(format!("cannot be stored: {error}")))?;
    let edit_bytes = record.len() - RECORD_HEADER_BYTES - 16;
    LE::write_u64_into(&[next_id, edit_bytes as u64], &mut record[RECORD_HEADER_BYTES..][..16]);
    for entry in inline {
        let bytes = entry.file.segment()?.stored();
        record.extend([entry.id.0, bytes.len() as u64].map(u64::to_le_bytes).as_flattened());
        record.extend_from_slice(bytes);
    }
    let (header, body) = record.split_at_mut(RECORD_HEADER_BYTES);
    let fields = [&salt.to_le_bytes()[..], &(body.len() as u64).to_le_bytes(), &crc32fast::hash(body).to_le_bytes()];
    header.copy_from_slice(&with_crc(fields.concat()));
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

/// The body length and CRC in the record header at the start of `bytes`, if one is there.
fn record_header(bytes: &[u8], salt: u64) -> Option<(usize, u32)> {
    let header = bytes.get(..RECORD_HEADER_BYTES).filter(|header| LE::read_u64(header) == salt && has_crc(header))?;
    Some((LE::read_u64(&header[8..]).try_into().ok()?, LE::read_u32(&header[16..])))
}

fn record_body(bytes: &[u8], salt: u64) -> Option<&[u8]> {
    let (len, crc) = record_header(bytes, salt)?;
    bytes[RECORD_HEADER_BYTES..].get(..len).filter(|body| crc32fast::hash(body) == crc)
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
    while let Some(body) = record_body(&bytes[contents.len..], salt) {
        contents.apply(body)?;
        contents.len += RECORD_HEADER_BYTES + body.len();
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
    Ok(contents)
}

impl<'a> Contents<'a> {
    fn apply(&mut self, mut body: &'a [u8]) -> Result<()> {
        let at = self.len;
        let next = |body: &mut &'a [u8]| {
            let (number, len) = (body.read_u64::<LE>().ok(), body.read_u64::<LE>().ok());
            number
                .zip(len.and_then(|len| body.split_off(..len as usize)))
                .ok_or_else(|| damaged(format_args!("the record at byte {at} ends early")))
        };
        let (next_id, edits) = next(&mut body)?;
        let edits: Vec<Edit> =
            ciborium::de::from_reader_with_recursion_limit(edits, CBOR_DEPTH).map_err(|error| match error {
                ciborium::de::Error::Semantic(_, what) if what.starts_with("unknown variant") => {
                    Error::Unsupported(format!(
                        "in {MANIFEST}, {}",
                        what.split(',').next().unwrap_or(&what).replace("unknown variant", "the tag")
                    ))
                }
                error => damaged(format_args!("the record at byte {at} cannot be read ({error})")),
            })?;
        while !body.is_empty() {
            let (id, bytes) = next(&mut body)?;
            self.inline.insert(SegmentId(id), bytes);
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
