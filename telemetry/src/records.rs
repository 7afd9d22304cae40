//! Events or spans that await their commit.

use std::ops::Range;

use furldb::Timestamp;
use parking_lot::Mutex;
use tracing::Metadata;

use crate::fields::Fields;

/// What the records of one kind may take between two commits.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Records(Mutex<Batch>);

#[derive(Default)]
pub(crate) struct Batch {
    pub records: Vec<Record>,
    /// The messages and the JSON of all of them.
    texts: Vec<u8>,
}

/// All of a record but its texts.
pub(crate) struct Facts {
    pub time: Timestamp,
    pub metadata: &'static Metadata<'static>,
    /// The span that an event was in.
    pub span: Option<&'static str>,
    /// How long a span lasted.
    pub seconds: f64,
}

pub(crate) struct Record {
    pub facts: Facts,
    message: Range<usize>,
    fields: Range<usize>,
}

impl Records {
    /// Returns false if there is no room.
    pub fn push(&self, facts: Facts, fields: &Fields) -> bool {
        let mut batch = self.0.lock();
        let start = batch.texts.len();
        if start + fields.message.len() + fields.members.len() + batch.records.len() * size_of::<Record>() > MOST_BYTES
        {
            return false;
        }
        batch.texts.extend_from_slice(fields.message.as_bytes());
        let message = start..batch.texts.len();
        batch.texts.push(b'{');
        batch.texts.extend_from_slice(fields.members.get(1..).unwrap_or_default());
        batch.texts.push(b'}');
        let fields = message.end..batch.texts.len();
        batch.records.push(Record { facts, message, fields });
        true
    }

    /// Takes them all, and leaves room for as many, so that callers seldom wait for memory to be copied.
    pub fn take(&self) -> Batch {
        let (records, bytes) = {
            let batch = self.0.lock();
            (batch.records.len(), batch.texts.len())
        };
        let empty = Batch { records: Vec::with_capacity(records), texts: Vec::with_capacity(bytes) };
        std::mem::replace(&mut self.0.lock(), empty)
    }
}

impl Batch {
    pub fn message(&self, record: &Record) -> Option<&str> {
        str::from_utf8(&self.texts[record.message.clone()]).ok().filter(|message| !message.is_empty())
    }

    pub fn fields(&self, record: &Record) -> Option<&str> {
        str::from_utf8(&self.texts[record.fields.clone()]).ok()
    }
}
