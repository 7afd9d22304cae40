//! Arrow IPC files and streams.

use std::io::{BufRead, BufReader};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use indicatif::{ProgressBar, ProgressBarIter};
use parking_lot::Mutex;

use super::{Format, Loader, decode};
use crate::error::{Context, Result, fail};
use crate::read::input::Bytes;
use crate::read::shared_file::SharedFile;
use crate::read::{Input, Sink, parallel};

pub enum IpcFile {
    File(FileReader<ProgressBarIter<SharedFile>>),
    Stream(StreamReader<BufReader<Bytes>>),
}

impl IpcFile {
    pub fn open(format: Format, input: &mut Input, progress: &ProgressBar) -> Result<Self> {
        if let Format::ArrowFile = format {
            let file = progress.wrap_read(input.seekable()?);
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
    pub fn read(self, loader: &Loader, sinks: &mut [Sink]) -> Result<()> {
        let shared = Mutex::new((self, 0));
        parallel::run(sinks, |sink| {
            let (rows_before, batch) = {
                let (file, rows) = &mut *shared.lock();
                let batch = file.next(loader.name).transpose()?;
                let rows_after = *rows + batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
                (std::mem::replace(rows, rows_after), batch)
            };
            Some((
                rows_before,
                batch.and_then(|batch| loader.load(&batch.project(&loader.projection)?, rows_before, sink)),
            ))
        })
    }

    fn next(&mut self, name: &str) -> Result<Option<RecordBatch>> {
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
