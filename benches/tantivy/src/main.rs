//! tantivy as an engine of the yardstick: `yardstick-tantivy WORKLOAD PARQUET FOLDER`.
//!
//! tantivy has no rollups, so it answers every query from the raw rows.

mod aggregate;
mod documents;
mod filter;
mod rows;
mod select;

use std::path::Path;

use furldb::arrow::array::RecordBatch;
use furldb_benches::Result;
use furldb_benches::parquet_input::ParquetInput;
use furldb_benches::protocol::{Engine, TextRows, serve};
use furldb_benches::workload::Workload;
use tantivy::indexer::NoMergePolicy;
use tantivy::{Index, IndexReader, IndexWriter, ReloadPolicy};

use crate::rows::{Cell, Row};

const WRITER_BYTES_PER_CORE: usize = 128_000_000;

struct Tantivy {
    workload: Workload,
    writer: IndexWriter,
    reader: IndexReader,
    cores: usize,
}

impl Engine for Tantivy {
    type Answer = Vec<Row>;

    fn load(&mut self, input: &ParquetInput) -> Result {
        // Merges during a bulk load would be work that `compact` does again.
        self.writer.set_merge_policy(Box::new(NoMergePolicy));
        for group in 0..input.row_groups() {
            for batch in input.batches(group..group + 1, 8192)? {
                documents::add(&self.writer, &batch?)?;
            }
        }
        self.writer.commit()?;
        Ok(self.reader.reload()?)
    }

    fn append(&mut self, batch: &RecordBatch) -> Result {
        documents::add(&self.writer, batch)?;
        Ok(self.writer.commit().map(drop)?)
    }

    /// Leaves a segment for each core, since a search gives a segment to one thread.
    fn compact(&mut self) -> Result {
        let mut segments = self.writer.index().searchable_segment_metas()?;
        segments.sort_by_key(|segment| segment.max_doc());
        // A segment's files are kept for as long as its metadata is held.
        let ids: Vec<_> = segments.into_iter().map(|segment| segment.id()).collect();
        let shares = (0..self.cores).map(|core| ids.iter().copied().skip(core).step_by(self.cores).collect::<Vec<_>>());
        let merges: Vec<_> = shares.filter(|share| share.len() > 1).map(|share| self.writer.merge(&share)).collect();
        for merge in merges {
            merge.wait()?;
        }
        self.reader.reload()?;
        Ok(self.writer.garbage_collect_files().wait().map(drop)?)
    }

    fn answer(&self, query: &str) -> Result<Option<Vec<Row>>> {
        let (spec, searcher) = (self.workload.spec(query)?, self.reader.searcher());
        let Some(matching) = filter::query(searcher.schema(), &spec.filter)? else { return Ok(None) };
        match &spec.select {
            Some(columns) => select::run(&searcher, &*matching, columns, spec),
            None => aggregate::run(&searcher, &*matching, spec),
        }
    }

    fn text(answer: Vec<Row>) -> TextRows {
        answer.into_iter().map(|row| row.into_iter().map(|cell| cell.map(Cell::into_text)).collect()).collect()
    }
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [workload, parquet, folder] = &arguments[..] else {
        return Err("usage: yardstick-tantivy WORKLOAD PARQUET FOLDER".into());
    };
    let (workload, parquet) = (Workload::read(workload.as_ref())?, Path::new(parquet));
    let cores = std::thread::available_parallelism()?.get();
    let mut index = Index::create_in_dir(folder, documents::schema(ParquetInput::open(parquet)?.schema(), &workload)?)?;
    index.set_multithread_executor(cores)?;
    let writer = index.writer_with_num_threads(cores, cores * WRITER_BYTES_PER_CORE)?;
    let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
    serve(Tantivy { workload, writer, reader, cores }, parquet)
}
