//! Arrow IPC files and streams.

use std::io::{BufRead, BufReader};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_ipc::reader::{FileReader, StreamReader};
use parking_lot::Mutex;

use super::{Format, Loader, decode};
use crate::error::{Context, Result, fail};
use crate::input::{Bytes, Progress};
use crate::shared_file::SharedFile;
use crate::{Input, Sink, parallel};

pub enum IpcFile<'a> {
    File(FileReader<SharedFile>),
    Stream(StreamReader<BufReader<Bytes<'a>>>),
}

impl<'a> IpcFile<'a> {
    pub fn open(format: Format, input: &mut Input, progress: Progress<'a>) -> Result<Self> {
        if let Format::ArrowFile = format {
            let file = input.seekable()?;
            return decode(&input.name, || FileReader::try_new(file, None)).map(Self::File);
        }
        let bytes = input.read(progress)?;
        decode(&input.name, || StreamReader::try_new_buffered(bytes, None)).map(Self::Stream)
    }

    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::File(file) => file.schema(),
            Self::Stream(stream) => stream.schema(),
        }
    }

    /// Threads take turns to decode a batch, and load it on their own.
    pub fn read(self, loader: &Loader, stored_size: Option<u64>, sinks: &mut [Sink]) -> Result<()> {
        let batch_bytes = match &self {
            Self::File(file) => stored_size.unwrap_or(0) / file.num_batches().max(1) as u64,
            Self::Stream(_) => 0,
        };
        let shared = Mutex::new((self, 0));
        parallel::run(sinks, |sink| {
            let (rows_before, batch) = {
                let (file, rows) = &mut *shared.lock();
                let batch = file.next(loader.name).transpose()?;
                let rows_after = *rows + batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
                (std::mem::replace(rows, rows_after), batch)
            };
            (loader.reader.progress)(batch_bytes);
            Some((
                rows_before,
                batch.and_then(|batch| loader.load(&batch.project(&loader.projection)?, rows_before, sink)),
            ))
        })
    }

    pub fn next(&mut self, name: &str) -> Result<Option<RecordBatch>> {
        match self {
            Self::File(file) => decode(name, || file.next().transpose()),
            Self::Stream(stream) => {
                let batch = decode(name, || stream.next().transpose())?;
                if batch.is_none() && !stream.get_mut().fill_buf().context(name)?.is_empty() {
                    fail!("{name} goes on after the end of its Arrow stream: load one stream at a time");
                }
                Ok(batch)
            }
        }
    }
}
