//! Writes a Parquet file, with its columns shared among all cores.

use std::fs::File;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::config::TableParquetOptions;
use datafusion::error::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowLeafColumn, compute_leaves};
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use datafusion::parquet::file::writer::SerializedFileWriter;
use parking_lot::Mutex;

use super::Batches;
use crate::output::threads;

/// Threads are started for this much at a time.
const SHARED_BYTES: usize = 8 << 20;

/// Whether the writer can take this value of an option, which may name a column after `::`. With others it panics, or
/// never ends.
pub(super) fn is_sound(option: &str, value: &str) -> bool {
    match option.split("::").next().unwrap_or(option) {
        "bloom_filter_fpp" => value.parse().is_ok_and(|rate: f64| 0.0 < rate && rate < 1.0),
        // Each of the others suits only some types.
        "encoding" => value.eq_ignore_ascii_case("plain"),
        name if name.starts_with("crypto") || name.contains("content_defined_chunking") => false,
        "created_by" => true,
        _ => value.parse() != Ok(0u64),
    }
}

/// A row group ends early once it takes `buffer_bytes`.
pub(super) fn write(
    options: &TableParquetOptions,
    schema: &SchemaRef,
    batches: Batches,
    file: &mut File,
    buffer_bytes: usize,
) -> crate::Result<()> {
    let mut options = options.clone();
    options.arrow_schema(schema);
    let most_rows = options.global.max_row_group_size;
    let properties = WriterPropertiesBuilder::try_from(&options)?.build();
    let writer = ArrowWriter::try_new(file, schema.clone(), Some(properties));
    Ok(write_groups(writer.map_err(datafusion::error::DataFusionError::from)?, batches, most_rows, buffer_bytes)?)
}

fn write_groups(writer: ArrowWriter<&mut File>, batches: Batches, most_rows: usize, buffer_bytes: usize) -> Result<()> {
    let (mut file, factory) = writer.into_serialized_writer()?;
    let mut group = RowGroup::new(factory.create_column_writers(0)?);
    for batch in batches {
        let mut rest = batch?;
        while rest.num_rows() > 0 {
            let rows = rest.num_rows().min(most_rows - group.rows);
            group.add(&rest.slice(0, rows))?;
            rest = rest.slice(rows, rest.num_rows() - rows);
            if group.waiting_bytes >= SHARED_BYTES.min(buffer_bytes / 2) {
                group.encode()?;
            }
            if group.rows == most_rows || group.encoded_bytes() >= buffer_bytes {
                group.finish(&mut file)?;
                group = RowGroup::new(factory.create_column_writers(file.flushed_row_groups().len())?);
            }
        }
    }
    if group.rows > 0 {
        group.finish(&mut file)?;
    }
    file.close()?;
    Ok(())
}

struct RowGroup {
    /// Each writer, with the values that it has not had yet.
    columns: Vec<(ArrowColumnWriter, Vec<ArrowLeafColumn>)>,
    rows: usize,
    waiting_bytes: usize,
}

impl RowGroup {
    fn new(writers: Vec<ArrowColumnWriter>) -> Self {
        Self { columns: writers.into_iter().map(|writer| (writer, Vec::new())).collect(), rows: 0, waiting_bytes: 0 }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut columns = self.columns.iter_mut();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            for (leaf, (_, waiting)) in compute_leaves(field, array)?.into_iter().zip(&mut columns) {
                waiting.push(leaf);
            }
        }
        self.rows += batch.num_rows();
        self.waiting_bytes += batch.get_array_memory_size();
        Ok(())
    }

    fn encoded_bytes(&self) -> usize {
        self.columns.iter().map(|(writer, _)| writer.memory_size()).sum()
    }

    fn encode(&mut self) -> Result<()> {
        let helpers = if self.waiting_bytes < SHARED_BYTES / 16 { 0 } else { threads().min(self.columns.len()) - 1 };
        self.waiting_bytes = 0;
        let columns = Mutex::new(self.columns.iter_mut());
        let take_part = || {
            for (writer, waiting) in std::iter::from_fn(|| columns.lock().next()) {
                waiting.drain(..).try_for_each(|leaf| writer.write(&leaf))?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(take_part)).collect();
            let own = take_part();
            let join = |helper: std::thread::ScopedJoinHandle<_>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            helpers.into_iter().map(join).chain([own]).collect()
        })
    }

    fn finish(mut self, file: &mut SerializedFileWriter<&mut File>) -> Result<()> {
        self.encode()?;
        let mut group = file.next_row_group()?;
        for (writer, _) in self.columns {
            writer.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
        Ok(())
    }
}
