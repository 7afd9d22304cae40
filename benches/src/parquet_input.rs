//! Reads a Parquet file as a service that cares for speed would.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use furldb::Database;
use furldb::arrow::schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use crate::Result;

/// An open Parquet file.
pub struct ParquetInput {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
}

impl ParquetInput {
    /// Strings that the file keeps in dictionaries are read as Arrow dictionaries, and others as views.
    pub fn open(path: &Path) -> Result<Self> {
        let plain = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new())?;
        let field = |(at, field): (usize, &Arc<Field>)| {
            let has_dictionary =
                plain.metadata().row_groups().iter().all(|group| group.column(at).dictionary_page_offset().is_some());
            let data_type = match field.data_type() {
                DataType::Utf8 if has_dictionary => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
                DataType::Utf8 => DataType::Utf8View,
                other => other.clone(),
            };
            (**field).clone().with_data_type(data_type)
        };
        let schema = Schema::new(plain.schema().fields().iter().enumerate().map(field).collect::<Vec<_>>());
        let metadata = ArrowReaderMetadata::try_new(
            plain.metadata().clone(),
            ArrowReaderOptions::new().with_schema(schema.into()),
        )?;
        Ok(Self { path: path.into(), metadata })
    }

    /// The columns, as they are read.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// The number of row groups.
    pub fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    /// Batches of up to `rows` from these row groups.
    pub fn batches(&self, groups: Range<usize>, rows: usize) -> Result<ParquetRecordBatchReader> {
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&self.path)?, self.metadata.clone());
        Ok(builder.with_row_groups(groups.collect()).with_batch_size(rows).build()?)
    }

    /// Loads the whole file into `table` as one commit, with a share of its row groups on each core.
    pub fn load(&self, database: &Database, table: &str) -> Result {
        let threads = std::thread::available_parallelism()?.get().min(self.row_groups());
        let mut whole = database.transaction();
        let read_share = |share: usize| -> Result<_> {
            let mut part = database.transaction();
            for group in self.row_groups() * share / threads..self.row_groups() * (share + 1) / threads {
                // A batch that spans two row groups would have its dictionaries built again.
                self.batches(group..group + 1, 8192)?
                    .try_for_each(|batch| -> Result { Ok(part.append(table, &batch?)?) })?;
            }
            if threads > 1 {
                part.spill()?;
            }
            Ok(part)
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|share| scope.spawn(move || read_share(share))).collect();
            whole = read_share(0)?;
            others
                .into_iter()
                .try_for_each(|other| -> Result { Ok(whole.join(other.join().map_err(|_| "a reader panicked")??)?) })
        })?;
        whole.commit()?;
        Ok(())
    }
}
