//! `COPY ... TO`: writes a result to a file or a folder, all of it or none.

mod format;
mod parquet;
mod partitions;
mod target;

use std::io;
use std::path::Path;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use furldb::Cancel;
use futures::TryStreamExt;
use tokio::sync::mpsc;

pub(crate) use self::format::Format;
use self::partitions::Partitions;
use self::target::{StagedFile, StagedFolder};
use crate::error::refuse;
use crate::provider::unblock;
use crate::{MemoryLimit, Result, Rows, with_distinct_names};

type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

/// Where and how rows are to be written.
pub(crate) struct Export {
    pub path: String,
    pub format: Format,
    /// The columns whose values name folders.
    pub partitioned_by: Vec<String>,
    /// The statement's.
    pub cancel: Cancel,
}

impl Export {
    /// Writes `rows`, and gives their number once they are on disk under their name.
    pub async fn write(self, mut rows: Rows, limit: MemoryLimit) -> Result<u64> {
        if self.format.needs_distinct_names() {
            let names = with_distinct_names(&rows.schema());
            rows = rows.named_as(&names);
        }
        let schema = rows.schema();
        // `None` says that all rows have come. A channel that just closes has lost its statement.
        let (sender, mut receiver) = mpsc::channel(2);
        let cancel = self.cancel.clone();
        let mut batches = std::iter::from_fn(move || match receiver.blocking_recv() {
            Some(batch) if !cancel.is_cancelled() => Option::map(batch, Ok),
            _ => Some(Err(furldb::Error::Cancelled.into())),
        });
        let writing = unblock(move || self.write_all(&schema, &mut batches, limit.bytes() / 16));
        let reading = async move {
            let mut count = 0;
            while let Some(batch) = rows.try_next().await? {
                count += batch.num_rows() as u64;
                if sender.send(Some(batch)).await.is_err() {
                    break;
                }
            }
            // If the writer has gone, it has the reason.
            let _ = sender.send(None).await;
            Result::<_>::Ok(count)
        };
        // The writer is waited for in any case, so that it has cleared up when the statement ends.
        let (count, written) = tokio::join!(reading, writing);
        let count = count?;
        written?.map(|()| count)
    }

    /// Holds about `buffer_bytes` of rows at most.
    fn write_all(&self, schema: &SchemaRef, batches: Batches, buffer_bytes: usize) -> Result<()> {
        let path = Path::new(&self.path);
        let is_folder =
            !self.partitioned_by.is_empty() || self.path.ends_with(std::path::is_separator) || path.is_dir();
        let written = if is_folder {
            self.write_folder(schema, batches, buffer_bytes)
        } else {
            self.write_file(schema, batches, buffer_bytes)
        };
        written.or_else(|error| {
            let error = DataFusionError::from(error);
            let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
                _ if self.cancel.is_cancelled() => Err(furldb::Error::Cancelled.into()),
                Some(cause) => refuse!("cannot write {}: {cause}", self.path),
                None => Err(error.into()),
            }
        })
    }

    fn write_file(&self, schema: &SchemaRef, batches: Batches, buffer_bytes: usize) -> Result<()> {
        let mut staged = StagedFile::create(Path::new(&self.path)).map_err(DataFusionError::from)?;
        self.format.write(schema, batches, staged.file(), buffer_bytes, &self.cancel)?;
        Ok(staged.publish().map_err(DataFusionError::from)?)
    }

    fn write_folder(&self, schema: &SchemaRef, batches: Batches, buffer_bytes: usize) -> Result<()> {
        let mut partitions = Partitions::new(schema, &self.partitioned_by)?;
        let mut staged = StagedFolder::create(Path::new(&self.path)).map_err(DataFusionError::from)?;
        let kept = partitions.schema();
        let mut write = |folder: &str, batches: Batches| {
            let mut file = staged.add(folder, &self.format.extension()).map_err(DataFusionError::from)?;
            self.format.write(&kept, batches, &mut file, buffer_bytes, &self.cancel)?;
            Result::<_>::Ok(file.sync_all().map_err(DataFusionError::from)?)
        };
        if self.partitioned_by.is_empty() {
            write("", batches)?;
        } else {
            let mut batches = batches.peekable();
            while let Some(batch) = batches.next() {
                partitions.add(&batch?)?;
                if partitions.bytes() > buffer_bytes || batches.peek().is_none() {
                    for (folder, rows) in partitions.take() {
                        write(&folder, &mut rows.into_iter().map(Ok))?;
                    }
                }
            }
        }
        Ok(staged.publish().map_err(DataFusionError::from)?)
    }
}
