//! Joins sets of columns that were decoded one after another, through a temporary file.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use arrow::error::ArrowError;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use crate::error::{Context, Result};
use crate::shared_file::SharedFile;

const SUBJECT: &str = "a temporary file";

/// Takes each batch of one set.
pub type Take<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// An Arrow stream for each set of columns, end to end.
pub struct Stage {
    file: File,
    starts: Vec<u64>,
}

impl Stage {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().context(SUBJECT)?, starts: Vec::new() })
    }

    /// Adds the set whose batches `decode` gives. They must be as long as those of the other sets.
    pub fn add(&mut self, decode: impl FnOnce(Take) -> Result<()>) -> Result<()> {
        let start = self.file.stream_position().context(SUBJECT)?;
        let mut stream = None;
        decode(&mut |batch| {
            let stream = match &mut stream {
                Some(stream) => stream,
                None => stream
                    .insert(StreamWriter::try_new(BufWriter::new(&self.file), batch.schema_ref()).context(SUBJECT)?),
            };
            stream.write(&batch).context(SUBJECT)
        })?;
        if let Some(mut stream) = stream {
            stream.finish().and_then(|()| stream.flush()).context(SUBJECT)?;
            self.starts.push(start);
        }
        Ok(())
    }

    /// Gives batches that have the columns of all sets, in their order, to `take`.
    pub fn join(self, take: Take) -> Result<()> {
        let file = SharedFile::new(self.file).context(SUBJECT)?;
        let open = |&start: &u64| -> Result<_, ArrowError> {
            let mut file = file.clone();
            file.seek(SeekFrom::Start(start))?;
            StreamReader::try_new_buffered(file, None)
        };
        let mut streams = self.starts.iter().map(open).collect::<Result<Vec<_>, _>>().context(SUBJECT)?;
        let fields: Vec<FieldRef> = streams.iter().flat_map(|stream| stream.schema().fields().to_vec()).collect();
        let schema = Arc::new(Schema::new(fields));
        loop {
            let mut columns = Vec::new();
            for batch in streams.iter_mut().filter_map(Iterator::next) {
                columns.extend_from_slice(batch.context(SUBJECT)?.columns());
            }
            if columns.is_empty() {
                return Ok(());
            }
            take(RecordBatch::try_new(schema.clone(), columns)?)?;
        }
    }
}
