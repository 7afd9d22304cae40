//! Parquet files, a contiguous share of the row groups to each thread.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::logical::with_logical_types;
use super::staged::{Stage, Take};
use super::{Loader, decode, value_type};
use crate::error::Result;
use crate::shared_file::SharedFile;
use crate::{Input, Sink, parallel};

/// A batch has about this many bytes, within these numbers of rows.
const BATCH_BYTES: i64 = 4 << 20;
const FEWEST_ROWS: i64 = 64;
const MOST_ROWS: i64 = 64 << 10;

/// A column's decoder holds a dictionary and a page, which writers keep to about 1 MiB each.
const DECODER_BYTES: i64 = 2 << 20;
/// How many columns of a staged row group are decoded together.
const SET_COLUMNS: usize = 8;

pub struct ParquetFile {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// What the decoders of one row group may take.
    memory: usize,
}

impl ParquetFile {
    pub fn open(input: &mut Input, memory: usize) -> Result<Self> {
        let file = input.seekable()?;
        let metadata =
            decode(&input.name, || with_logical_types(ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?))?;
        Ok(Self { file, metadata, memory })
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
        let stored = self.metadata.metadata().row_group(group);
        let mut sizes = vec![0; self.schema().fields().len()];
        for (leaf, chunk) in stored.columns().iter().enumerate() {
            sizes[self.metadata.parquet_schema().get_column_root_idx(leaf)] = chunk.uncompressed_size();
        }
        let value_bytes = |&column: &usize| (sizes[column] / stored.num_rows().max(1)).clamp(8, BATCH_BYTES);
        let row_bytes: i64 = projection.iter().map(value_bytes).sum();
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(FEWEST_ROWS, MOST_ROWS) as usize;
        let decoder_bytes = |&column: &usize| sizes[column].clamp(0, DECODER_BYTES);
        // Columns whose decoders do not fit together are decoded in turn, at the price of a temporary file.
        let is_staged = projection.iter().map(decoder_bytes).sum::<i64>() as usize > self.memory;

        let footer = decode(name, || {
            let options = ArrowReaderOptions::new().with_schema(self.fastest_schema(stored, is_staged));
            ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)
        })?;
        let read_columns = |columns: &[usize], take: Take| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), footer.clone())
                .with_projection(ProjectionMask::roots(footer.parquet_schema(), columns.iter().copied()))
                .with_row_groups(vec![group])
                .with_batch_size(batch_rows);
            let mut batches = decode(name, || builder.build())?;
            while let Some(batch) = decode(name, || batches.next().transpose())? {
                take(batch)?;
            }
            Ok(())
        };
        if !is_staged {
            return read_columns(projection, &mut take);
        }
        let mut stage = Stage::new()?;
        for set in projection.chunks(SET_COLUMNS) {
            stage.add(|take| read_columns(set, take))?;
        }
        stage.join(&mut take)
    }

    /// The file's schema with strings in the form that copies least, and old timestamps in a unit that cannot wrap.
    /// Views and dictionaries would be written whole with each batch that `is_staged`.
    fn fastest_schema(&self, group: &RowGroupMetaData, is_staged: bool) -> SchemaRef {
        let mut fields = self.schema().fields().to_vec();
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let field = &mut fields[self.metadata.parquet_schema().get_column_root_idx(leaf)];
            let data_type = match value_type(field.data_type()) {
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if is_staged => DataType::LargeUtf8,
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
