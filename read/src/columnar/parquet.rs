//! Parquet files, a contiguous share of the row groups to each thread.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::logical::with_logical_types;
use super::{Loader, decode, value_type};
use crate::error::Result;
use crate::shared_file::SharedFile;
use crate::{Input, Sink, parallel};

/// A batch has about this many bytes, within these numbers of rows.
const BATCH_BYTES: i64 = 8 << 20;
const FEWEST_ROWS: i64 = 64;
const MOST_ROWS: i64 = 64 << 10;

pub struct ParquetFile {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(input: &mut Input) -> Result<Self> {
        let file = input.seekable()?;
        let metadata =
            decode(&input.name, || with_logical_types(ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?))?;
        Ok(Self { file, metadata })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Neighbouring row groups are usually neighbours in time, so contiguous shares make segments that overlap little.
    pub fn read(&self, loader: &Loader, stored_size: Option<u64>, sinks: &mut [Sink]) -> Result<()> {
        let groups = self.metadata.metadata().row_groups();
        let share = groups.len().div_ceil(sinks.len());
        let shares = (0..).map(|thread| thread * share..groups.len().min((thread + 1) * share));
        let mut workers: Vec<_> = sinks.iter_mut().zip(shares).collect();
        parallel::run(&mut workers, |(sink, share)| {
            let group = share.next()?;
            let rows_before = groups[..group].iter().fold(0u64, |sum, group| sum.wrapping_add(group.num_rows() as u64));
            let mut rows = rows_before;
            let outcome = self.read_group(loader.name, group, &loader.projection, |batch| {
                loader.load(&batch, rows, sink)?;
                rows = rows.wrapping_add(batch.num_rows() as u64);
                Ok(())
            });
            (loader.reader.progress)(stored_size.unwrap_or(0) / groups.len() as u64);
            Some((rows_before, outcome))
        })
    }

    /// Gives all rows of the columns at these positions to `take`.
    pub fn for_each_batch(
        &self,
        name: &str,
        projection: &[usize],
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut groups = 0..self.metadata.metadata().num_row_groups();
        groups.try_for_each(|group| self.read_group(name, group, projection, &mut take))
    }

    /// A reader to each row group, because a batch that spans two has to build a dictionary of its own.
    fn read_group(
        &self,
        name: &str,
        group: usize,
        projection: &[usize],
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let footer = self.metadata.metadata();
        let mut batches = decode(name, || {
            let options = ArrowReaderOptions::new().with_schema(self.fastest_schema(footer.row_group(group)));
            ParquetRecordBatchReaderBuilder::new_with_metadata(
                self.file.clone(),
                ArrowReaderMetadata::try_new(footer.clone(), options)?,
            )
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), projection.iter().copied()))
            .with_row_groups(vec![group])
            .with_batch_size(self.batch_rows(footer.row_group(group), projection))
            .build()
        })?;
        while let Some(batch) = decode(name, || batches.next().transpose())? {
            take(batch)?;
        }
        Ok(())
    }

    fn batch_rows(&self, group: &RowGroupMetaData, projection: &[usize]) -> usize {
        let mut row_bytes: i64 = 1;
        for (leaf, chunk) in group.columns().iter().enumerate() {
            if projection.binary_search(&self.metadata.parquet_schema().get_column_root_idx(leaf)).is_ok() {
                let stored = chunk.uncompressed_size() / group.num_rows().max(1);
                row_bytes = row_bytes.saturating_add(stored.max(size_of::<i64>() as i64));
            }
        }
        (BATCH_BYTES / row_bytes).clamp(FEWEST_ROWS, MOST_ROWS) as usize
    }

    /// The file's schema with strings in the form that copies least, and old timestamps in a unit that cannot wrap.
    fn fastest_schema(&self, group: &RowGroupMetaData) -> SchemaRef {
        let mut fields = self.schema().fields().to_vec();
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let field = &mut fields[self.metadata.parquet_schema().get_column_root_idx(leaf)];
            let data_type = match value_type(field.data_type()) {
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if is_repetitive(chunk) => {
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
                }
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                DataType::Timestamp(_, zone) if chunk.column_type() == Type::INT96 => {
                    DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
                }
                _ => continue,
            };
            *field = Arc::new(field.as_ref().clone().with_data_type(data_type));
        }
        Arc::new(Schema::new(fields))
    }
}

/// Whether every page of a chunk uses its dictionary, and the dictionary is not known to be nearly as long.
fn is_repetitive(chunk: &ColumnChunkMetaData) -> bool {
    let is_dictionary = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    let all_pages = match chunk.page_encoding_stats_mask() {
        Some(pages) => pages.encodings().all(is_dictionary),
        None => chunk.encodings().any(is_dictionary),
    };
    let distinct = chunk.statistics().and_then(|statistics| statistics.distinct_count_opt());
    all_pages && distinct.is_none_or(|distinct| distinct <= chunk.num_values() as u64 / 2)
}
