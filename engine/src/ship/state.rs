//! The bytes of a state.
//!
//! ```text
//! state    "furl.arc", version: u32, length of the header: u64, header, payload, CRC-32 of all before
//! header   CBOR of `Header`
//! payload  the head and the tail of each new item
//! ```
//!
//! A state is the [items](crate::storage::items) of a manifest. A *base* has them all. Any other state has those that its
//! predecessor lacks, and refers to the rest. A base and the states that follow from it are a *chain*.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::storage::Standing;

const MAGIC: &[u8; 8] = b"furl.arc";
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    pub number: u64,
    /// The number of the base of its chain.
    pub base: u64,
    /// The CRC of its predecessor; `None` for a base.
    pub previous: Option<u32>,
    /// A time at which the database was in this state.
    pub time: i64,
    /// How long the archive keeps history.
    pub keep: Duration,
    pub standing: Standing,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) enum Step {
    /// These items of the predecessor.
    Keep(Range<usize>),
    /// The lengths of an item's head and tail, and the object that has its segment.
    New(usize, usize, Option<String>),
}

pub(super) struct State {
    pub header: Header,
    pub crc: u32,
    payload: Vec<u8>,
}

pub(super) struct StoredItem {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    pub object: Option<String>,
}

pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    pub crc: u32,
}

pub(super) fn name_of(number: u64) -> String {
    format!("{number:012x}.state")
}

pub(super) fn number_of(name: &str) -> Option<u64> {
    let number = u64::from_str_radix(name.strip_suffix(".state")?, 16).ok()?;
    (name_of(number) == name).then_some(number)
}

pub(super) fn damaged(number: u64, what: &str) -> Error {
    Error::Damaged(format!("{} of the archive {what}", name_of(number)))
}

pub(super) fn encode(header: &Header, payload: &[u8]) -> Result<Encoded> {
    let mut cbor = Vec::new();
    ciborium::into_writer(header, &mut cbor).map_err(|error| Error::Invalid(format!("cannot be shipped: {error}")))?;
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &(cbor.len() as u64).to_le_bytes(), &cbor, payload].concat();
    let crc = crc32fast::hash(&bytes);
    bytes.extend(crc.to_le_bytes());
    Ok(Encoded { bytes, crc })
}

impl State {
    pub fn decode(number: u64, bytes: &[u8]) -> Result<Self> {
        let is_intact = |(body, crc): &(&[u8], &[u8; 4])| crc32fast::hash(body) == u32::from_le_bytes(**crc);
        let (body, crc) =
            bytes.split_last_chunk().filter(is_intact).ok_or_else(|| damaged(number, "fails its checksum"))?;
        let malformed = || damaged(number, "is malformed");
        let (version, rest) = body.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(malformed)?;
        let version = u32::from_le_bytes(*version);
        if version != VERSION {
            return Err(Error::Unsupported(format!("format version {version} of the archive")));
        }
        let (len, rest) = rest.split_first_chunk().ok_or_else(malformed)?;
        let (cbor, payload) = rest.split_at_checked(u64::from_le_bytes(*len) as usize).ok_or_else(malformed)?;
        let header: Header = ciborium::from_reader(cbor).map_err(|_| malformed())?;
        if header.number != number || header.base > number || header.previous.is_none() != (header.base == number) {
            return Err(malformed());
        }
        Ok(Self { header, crc: u32::from_le_bytes(*crc), payload: payload.to_vec() })
    }

    /// The objects that its new items name. For a base that is all that it needs.
    pub fn new_objects(&self) -> impl Iterator<Item = &String> {
        self.header
            .steps
            .iter()
            .filter_map(|step| if let Step::New(.., object) = step { object.as_ref() } else { None })
    }

    /// Its items, given those of its predecessor.
    pub fn items(&self, earlier: &[Arc<StoredItem>]) -> Result<Vec<Arc<StoredItem>>> {
        let malformed = || damaged(self.header.number, "is malformed");
        let mut payload = &self.payload[..];
        let mut items = Vec::new();
        for step in &self.header.steps {
            match step {
                Step::Keep(range) => items.extend_from_slice(earlier.get(range.clone()).ok_or_else(malformed)?),
                Step::New(head, tail, object) => {
                    let head = payload.split_off(..*head).ok_or_else(malformed)?.to_vec();
                    let tail = payload.split_off(..*tail).ok_or_else(malformed)?.to_vec();
                    items.push(Arc::new(StoredItem { head, tail, object: object.clone() }));
                }
            }
            if items.len() > earlier.len() + self.header.steps.len() {
                return Err(malformed());
            }
        }
        Ok(items)
    }
}
