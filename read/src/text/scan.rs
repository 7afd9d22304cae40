//! Pulls some columns out of a text file.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::block::Block;
use super::chunks::{Chunk, Chunks};
use super::file::TextFile;
use super::plan::{BadRows, Loader, Plan};
use super::sieve::{Sieve, is_plain};
use super::syntax::Cutter;
use crate::error::{Context, Result};
use crate::{Input, Options, Rejects, Sink, Target};

/// The rows of CSV, JSON or a log, in the file's order and on the caller's thread. The first bad row ends them.
///
/// They are the rows that a [`Reader`](crate::Reader) gives for a table with the same columns. Those may be booleans,
/// 64-bit integers and floats, 128-bit decimals, microsecond timestamps, strings and bytes, and lists and structs of
/// them for JSON's arrays and objects.
pub struct Scan<'a> {
    /// `None` after the last row or an error.
    open: Option<Open<'a>>,
}

struct Open<'a> {
    input: Input,
    plan: Plan<'a>,
    wanted: Vec<String>,
    /// Settled when the first record is to be parsed, which with a sieve may be never.
    loader: Option<Loader<'a>>,
    sieve: Option<Sieve>,
    cutter: Cutter,
    chunks: Chunks<'static>,
    chunk: Chunk,
    /// What the sieve has left of the chunk.
    sifted: Option<Chunk>,
    /// How much of that, or else of the chunk, has been given out.
    position: usize,
}

impl<'a> Scan<'a> {
    /// Starts on the `wanted` ones of a table's `columns`. A batch has those that the file has, in the table's order.
    ///
    /// A stream is copied as it is read, so prefer [`Input::reopening`].
    pub fn new(input: Input, columns: SchemaRef, wanted: &Schema, options: &'a Options) -> Result<Self> {
        let target = Target { schema: columns, time: None, other_fields: None };
        let Some((file, chunks)) = TextFile::open_chunks(&input, &target.names(), options)? else {
            return Ok(Self { open: None });
        };
        input.keep();
        let plan = Plan::new(file, &input.name, &target, options)?;
        let wanted = wanted.fields().iter().map(|field| field.name().clone()).collect();
        let cutter = plan.cutter();
        let chunk = Chunk::default();
        let open =
            Open { input, plan, wanted, loader: None, sieve: None, cutter, chunks, chunk, sifted: None, position: 0 };
        Ok(Self { open: Some(open) })
    }

    /// Whether [`Self::seeking`] can make use of a string: it is printable ASCII, without quotes or backslashes.
    pub fn can_seek(string: &[u8]) -> bool {
        is_plain(string)
    }

    /// Lets it leave out, unparsed, the records in which no text has one of these `strings`. Others may still come.
    /// A fault in a record that is left out goes unnoticed.
    #[must_use]
    pub fn seeking(mut self, strings: &[Vec<u8>]) -> Self {
        if let Some(open) = &mut self.open {
            open.sieve = Sieve::new(strings, &open.plan);
        }
        self
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.open.as_mut()?.next().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.open = None;
        }
        next
    }
}

impl Open<'_> {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            while self.position >= self.sifted.as_ref().unwrap_or(&self.chunk).text.len() {
                if !self.chunks.next(&mut self.chunk)? {
                    return Ok(None);
                }
                self.sifted = self.sieve.as_ref().map(|sieve| sieve.sift(&self.chunk, &self.plan.file.syntax));
                self.position = 0;
            }
            match self.block() {
                Ok(Some(batch)) if batch.num_rows() > 0 => return Ok(Some(batch)),
                Ok(_) => {}
                Err(error) if self.sifted.take().is_some() => return Err(self.first_fault().unwrap_or(error)),
                Err(error) => return Err(error),
            }
        }
    }

    /// Only the whole chunk can say on which line a fault is.
    fn first_fault(&mut self) -> Option<crate::Error> {
        self.position = 0;
        while self.position < self.chunk.text.len() {
            if let Err(error) = self.block() {
                return Some(error);
            }
        }
        None
    }

    fn block(&mut self) -> Result<Option<RecordBatch>> {
        let is_wanted = |name: &str| self.wanted.iter().any(|wanted| wanted == name);
        let loader = match &self.loader {
            Some(loader) => loader,
            None => self.loader.insert(self.plan.loader(&self.input, is_wanted, 1)?),
        };
        let chunk = self.sifted.as_ref().unwrap_or(&self.chunk);
        let mut block = Block::default();
        self.position = self.cutter.split(&chunk.text, self.position, &mut block).context(&self.input.name)?;
        let mut rows = None;
        let mut sink: Sink = Box::new(|batch| {
            rows = Some(batch);
            Ok(Vec::new())
        });
        let bad = loader.load(&self.plan, &self.input, &block, chunk.offset, &mut sink)?;
        drop(sink);
        BadRows::new(&self.input.name, chunk, Rejects::none()).reject(&block, bad)?;
        Ok(rows)
    }
}
