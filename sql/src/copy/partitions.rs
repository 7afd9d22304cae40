//! Deals rows into the `key=value` folders that external tables read.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Result;
use crate::error::refuse;
use crate::external::NULL_PARTITION;
use crate::output::Values;

/// What is escaped in a key. A dot would hide its folder.
const IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const IN_VALUES: &AsciiSet = &IN_KEYS.remove(b'.');

pub(super) struct Partitions {
    /// The place of each column that names a folder, and its name there.
    keys: Vec<(usize, String)>,
    /// The places of the others, which are all that the files have.
    kept: Vec<usize>,
    schema: SchemaRef,
    rows: BTreeMap<String, Vec<RecordBatch>>,
    bytes: usize,
}

impl Partitions {
    pub fn new(schema: &SchemaRef, names: &[String]) -> Result<Self> {
        let mut keys: Vec<(usize, String)> = Vec::new();
        for name in names {
            let Ok(at) = schema.index_of(name) else {
                refuse!("the rows have no column {name:?} to be partitioned by; name one that the query gives")
            };
            if keys.iter().any(|(other, _)| *other == at) {
                refuse!("PARTITIONED BY names {name:?} twice; name it once");
            }
            keys.push((at, utf8_percent_encode(name, IN_KEYS).to_string()));
        }
        let kept: Vec<_> = (0..schema.fields().len()).filter(|at| keys.iter().all(|(key, _)| key != at)).collect();
        if kept.is_empty() {
            refuse!("PARTITIONED BY leaves no column for the files; select one more");
        }
        Ok(Self { keys, schema: Arc::new(schema.project(&kept)?), kept, rows: BTreeMap::new(), bytes: 0 })
    }

    /// That of the files.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The memory that the rows take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = self.keys.iter().map(|(at, name)| Ok((name, Values::new(batch.column(*at))?)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let mut folders: HashMap<String, Vec<u32>> = HashMap::new();
        let mut folder = String::new();
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            folder.clear();
            for (name, values) in &keys {
                // Writing to a string cannot fail.
                let _ = match values.text(row, &mut buffer)? {
                    None => write!(folder, "{name}={NULL_PARTITION}/"),
                    Some(NULL_PARTITION) => {
                        write!(folder, "{name}={}/", utf8_percent_encode(NULL_PARTITION, NON_ALPHANUMERIC))
                    }
                    Some(text) => write!(folder, "{name}={}/", utf8_percent_encode(text, IN_VALUES)),
                };
            }
            match folders.get_mut(&folder) {
                Some(rows) => rows.push(row as u32),
                None => drop(folders.insert(folder.clone(), vec![row as u32])),
            }
        }
        let kept = batch.project(&self.kept)?;
        for (folder, rows) in folders {
            let part = take_record_batch(&kept, &UInt32Array::from(rows))?;
            self.bytes += part.get_array_memory_size();
            self.rows.entry(folder).or_default().push(part);
        }
        Ok(())
    }

    /// The rows so far, by folder.
    pub fn take(&mut self) -> BTreeMap<String, Vec<RecordBatch>> {
        self.bytes = 0;
        std::mem::take(&mut self.rows)
    }
}
