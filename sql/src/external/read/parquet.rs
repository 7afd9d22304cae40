//! Parquet files, a row group at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::{concat, filter};
use datafusion::arrow::datatypes::{DataType, Int32Type, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::datasource::file_format::parquet::Int96Coercer;
use datafusion::parquet::DecodeResult;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{ArrowPredicateFn, ArrowReaderMetadata, ArrowReaderOptions, RowFilter};
use datafusion::parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataPushDecoder};
use furldb::{ColumnType, Value};
use furldb_read::logical::{is_uuid, with_logical_types};

use super::conform::{column_type, conform};
use super::{BATCH_ROWS, Batches, RowTest};
use crate::external::files::Contents;
use crate::external::{Result, fail};

/// Most footers lie within this much of the end.
const TAIL_BYTES: u64 = 4 << 10;
/// With fewer rows, asking for a row group's dictionary costs more than it saves.
const DICTIONARY_ROWS: i64 = 1 << 10;
/// A dictionary's strings come again with each batch, so its batches are long.
const DICTIONARY_BATCH_ROWS: usize = 1 << 20;

/// The footer of a file.
pub struct Footer(ArrowReaderMetadata);

/// The ranges come from the file, so they are checked before any memory is taken for them.
fn fetch(contents: &dyn Contents, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let read = |range: &Range<u64>| match range.start < range.end && range.end <= contents.size() {
        true => contents.read(range.clone()),
        false => fail!("its footer points outside the file"),
    };
    ranges.iter().map(read).collect()
}

impl Footer {
    pub fn read(contents: &dyn Contents) -> Result<Self> {
        let size = contents.size();
        let mut decoder = ParquetMetaDataPushDecoder::try_new(size)?.with_page_index_policy(PageIndexPolicy::Skip);
        let mut needed = Vec::from([size.saturating_sub(TAIL_BYTES)..size; 1]);
        let footer = loop {
            decoder.push_ranges(needed.clone(), fetch(contents, &needed)?)?;
            match decoder.try_decode()? {
                DecodeResult::NeedsData(ranges) => needed = ranges,
                DecodeResult::Data(footer) => break Arc::new(footer),
                DecodeResult::Finished => fail!("it has no footer"),
            }
        };
        let metadata = with_logical_types(ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new())?)?;
        // As nanoseconds, which is the default, old-style times wrap outside the years 1677 to 2262.
        Ok(Self(
            match Int96Coercer::new(metadata.parquet_schema(), metadata.schema(), &TimeUnit::Microsecond).coerce() {
                Some(schema) => {
                    ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(schema.into()))?
                }
                None => metadata,
            },
        ))
    }

    pub fn schema(&self) -> &SchemaRef {
        self.0.schema()
    }

    pub fn row_groups(&self) -> usize {
        self.0.metadata().num_row_groups()
    }

    pub fn rows(&self) -> u64 {
        self.0.metadata().file_metadata().num_rows() as u64
    }

    /// Where the bloom filter of a column of a row group is, and the type of the values that it is known to hash as
    /// the table has them.
    fn own_filter(&self, row_group: usize, column: &str) -> Option<(Range<u64>, ColumnType)> {
        // The table may have UUIDs as text, where the filter has their bytes.
        let (root, field) = self.schema().column_with_name(column).filter(|(_, field)| !is_uuid(field))?;
        let of = column_type(field.data_type()).filter(|of| {
            matches!(of, ColumnType::String | ColumnType::Bytes) || *field.data_type() == DataType::Int64
        })?;
        let leaves = self.0.parquet_schema();
        let leaf = (0..leaves.num_columns()).find(|&leaf| leaves.get_column_root_idx(leaf) == root)?;
        let chunk = self.0.metadata().row_groups().get(row_group)?.columns().get(leaf)?;
        let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
        Some((start..start + u64::try_from(chunk.bloom_filter_length()?).ok()?, of))
    }

    /// Whether [`Self::may_have`] can rule out any row group by a column of this name and type.
    pub fn has_own_filters(&self, column: &str, wanted: ColumnType) -> bool {
        (0..self.row_groups()).all(|row_group| self.own_filter(row_group, column).is_some_and(|(_, of)| of == wanted))
    }

    /// False only if the file's own bloom filter shows that a column of a row group has none of these values.
    pub fn may_have(&self, contents: &dyn Contents, row_group: usize, column: &str, values: &[Value]) -> Result<bool> {
        let Some((range, of)) = self.own_filter(row_group, column) else { return Ok(true) };
        let filter = Sbbf::from_bytes(&fetch(contents, &[range])?[0])?;
        Ok(values.iter().any(|value| match (value, of) {
            (Value::Bytes(text), ColumnType::String | ColumnType::Bytes) => filter.check(text),
            (Value::Int64(number), ColumnType::Int64) => filter.check(number),
            _ => true,
        }))
    }

    fn mask(&self, wanted: &Schema) -> ProjectionMask {
        let roots = wanted.fields().iter().filter_map(|field| self.schema().index_of(field.name()).ok());
        ProjectionMask::roots(self.0.parquet_schema(), roots)
    }

    /// The `wanted` columns of a row group, as the file has them. Other columns than those of `test` are fetched only
    /// if some row passes it.
    pub fn batches<'a>(
        &self,
        contents: &'a dyn Contents,
        row_group: usize,
        wanted: &Schema,
        test: Option<&RowTest>,
    ) -> Result<Batches<'a>> {
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(self.0.clone())
            .with_row_groups((row_group..self.row_groups()).take(1).collect())
            .with_projection(self.mask(wanted))
            .with_batch_size(BATCH_ROWS);
        if let Some(RowTest { columns, predicate }) = test.cloned() {
            let passing = ArrowPredicateFn::new(self.mask(&columns), move |batch| {
                let batch = conform(&batch, &columns).map_err(ArrowError::ExternalError)?;
                Ok(predicate.evaluate(&batch)?.into_array(batch.num_rows())?.as_boolean().clone())
            });
            builder = builder.with_row_filter(RowFilter::new(vec![Box::new(passing)]));
        }
        decode(contents, builder)
    }

    /// Every value of a column of strings in a row group, with few repeats, if its dictionary can give them.
    pub fn distinct<'a>(
        &self,
        contents: &'a dyn Contents,
        row_group: usize,
        wanted: &Schema,
    ) -> Result<Option<Batches<'a>>> {
        let (footer, [column]) = (self.0.metadata(), &wanted.fields()[..]) else { return Ok(None) };
        let Some((root, field)) = self.schema().column_with_name(column.name()) else { return Ok(None) };
        let mut chunks = footer.row_groups().get(row_group).into_iter().flat_map(|group| group.columns()).enumerate();
        let has_dictionary = chunks.any(|(leaf, chunk)| {
            let uses_it = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
            self.0.parquet_schema().get_column_root_idx(leaf) == root
                && chunk.num_values() >= DICTIONARY_ROWS
                && chunk
                    .page_encoding_stats_mask()
                    .map_or(chunk.encodings().any(uses_it), |pages| pages.encodings().all(uses_it))
        });
        if !has_dictionary || !field.data_type().is_string() {
            return Ok(None);
        }
        let mut fields = self.schema().fields().to_vec();
        let keyed = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
        fields[root] = Arc::new(field.clone().with_data_type(keyed));
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let builder =
            ParquetPushDecoderBuilder::new_with_metadata(ArrowReaderMetadata::try_new(footer.clone(), options)?)
                .with_row_groups(vec![row_group])
                .with_projection(self.mask(wanted))
                .with_batch_size(DICTIONARY_BATCH_ROWS);
        Ok(Some(Box::new(decode(contents, builder)?.map(|batch| used_values(&batch?)))))
    }
}

/// The values of a batch's one dictionary that its rows use, and a NULL if one is.
fn used_values(batch: &RecordBatch) -> Result<RecordBatch> {
    let keyed = batch.column(0).as_dictionary::<Int32Type>();
    let mut values: ArrayRef = filter(keyed.values(), &BooleanArray::new(keyed.occupancy(), None))?;
    if keyed.null_count() > 0 {
        values = concat(&[&*values, &*new_null_array(&DataType::Utf8, 1)])?;
    }
    Ok(RecordBatch::try_from_iter([(batch.schema_ref().field(0).name(), values)])?)
}

fn decode(contents: &dyn Contents, builder: ParquetPushDecoderBuilder) -> Result<Batches<'_>> {
    let mut decoder = builder.build()?;
    let mut next = move || loop {
        match decoder.try_decode()? {
            DecodeResult::NeedsData(ranges) => decoder.push_ranges(ranges.clone(), fetch(contents, &ranges)?)?,
            DecodeResult::Data(batch) => return Ok(Some(batch)),
            DecodeResult::Finished => return Ok(None),
        }
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
