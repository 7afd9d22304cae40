//! Writes a segment to any sink, holding only a little of each column.
//!
//! A block's bytes are its valid rows as a block of ones and zeros, unless none or all are null; then its codes that
//! are not null, unless they are all the same, which the directory shows.

use std::io::Write;

use super::directory::{self, Stream, Summary};
use super::footer::{ColumnEntry, FieldEntry, Footer, IndexEntry};
use super::pages::PageWriter;
use super::{ColumnId, ColumnSpec, FORMAT_VERSION, Layout, MAGIC, MAX_SEGMENT_ROWS, Shape};
use crate::dictionary::page::{PAGE_STRINGS, PageBuilder};
use crate::encoding::{Encoder, Zstd};
use crate::json::Field;
use crate::kernels::{self, Kernels};
use crate::{BLOCK_ROWS, Column, Error, IndexKind, Mask, Result, wire};

/// A smaller segment is soon merged, so it gets neither zstd nor indexes that nobody asked for.
const LASTING_ROWS: usize = 32 << 10;
/// What all columns together hold back so that their blocks lie together.
const HELD_BYTES: usize = 2 << 20;

/// Writes one segment. Columns may be written one after another, or block by block side by side.
pub struct SegmentWriter<W> {
    out: PageWriter<W>,
    header: Vec<u8>,
    columns: Vec<ColumnWriter>,
    /// The fields of JSON columns, which are finished one by one, each with its rows.
    fields: Vec<(ColumnEntry, usize)>,
    lasting: bool,
    order: Vec<usize>,
    hold_bytes: usize,
    scratch: Box<[i64; BLOCK_ROWS]>,
}

struct ColumnWriter {
    spec: ColumnSpec,
    rows: usize,
    encoder: Encoder,
    blocks: Stream,
    summaries: Vec<Summary>,
    bounds: Option<(i64, i64)>,
    page: PageBuilder,
    page_zstd: Option<Zstd>,
    pages: Stream,
    strings: usize,
    string_bytes: u64,
    blob_bytes: u64,
    /// Whether it may get indexes that nobody asked for.
    offered_indexes: bool,
    indexes: Vec<IndexWriter>,
}

struct IndexWriter {
    kind: IndexKind,
    zone: Column,
    zones: Stream,
}

impl IndexWriter {
    fn new(kind: IndexKind) -> Self {
        Self { kind, zone: Column::default(), zones: Stream::default() }
    }

    fn end_zone(&mut self, hold_bytes: usize, out: &mut PageWriter<impl Write>) -> Result<()> {
        self.kind.build(&self.zone, &mut self.zones.held)?;
        self.zone.clear();
        self.zones.end_piece(hold_bytes, out)
    }
}

impl<W: Write> SegmentWriter<W> {
    /// Starts the segment `id`, which will have about `expected_rows`.
    pub fn new(sink: W, id: u64, shape: &Shape, expected_rows: usize) -> Result<Self> {
        let header = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &id.to_le_bytes()].concat();
        let mut out = PageWriter::new(sink);
        out.append(|bytes| bytes.extend(&header))?;
        let lasting = expected_rows >= LASTING_ROWS;
        let column = |(position, spec): (usize, &ColumnSpec)| {
            ColumnWriter::new(spec.clone(), lasting, shape.order.contains(&position))
        };
        Ok(Self {
            out,
            header,
            columns: shape.columns.iter().enumerate().map(column).collect(),
            fields: Vec::new(),
            lasting,
            order: shape.order.clone(),
            hold_bytes: HELD_BYTES / shape.columns.len().max(8),
            scratch: Box::new([0; BLOCK_ROWS]),
        })
    }

    /// Adds the next string of a column's dictionary. Strings ascend, and all come before the column's first block.
    #[inline]
    pub fn push_string(&mut self, column: usize, string: &[u8]) -> Result<()> {
        let column = &mut self.columns[column];
        column.page.push(string);
        column.strings += 1;
        column.string_bytes += string.len() as u64;
        if column.page.len() == PAGE_STRINGS { column.end_page(self.hold_bytes, &mut self.out) } else { Ok(()) }
    }

    /// Adds the next block of a column. Only the last may have fewer than [`BLOCK_ROWS`].
    pub fn push_block(&mut self, column: usize, codes: &[i64], valid: Option<Mask>) -> Result<()> {
        let column = &mut self.columns[column];
        if column.rows == 0 && column.offered_indexes {
            column.indexes.extend(IndexKind::unasked(column.strings).map(IndexWriter::new));
        }
        column.encode(codes, valid, &mut self.scratch)?;
        column.blocks.end_piece(self.hold_bytes, &mut self.out)?;
        for index in &mut column.indexes {
            index.zone.push_block(codes, valid);
            if index.zone.rows() == index.kind.zone_blocks() * BLOCK_ROWS {
                index.end_zone(self.hold_bytes, &mut self.out)?;
            }
        }
        Ok(())
    }

    /// Writes the blobs of `column` at once, and turns its codes into those that [`Self::push_block`] takes.
    pub fn place_blobs(&mut self, position: usize, column: &mut Column) -> Result<()> {
        let blobs = column.list_words()?;
        column.words = None;
        for row in 0..column.rows() {
            let Some(code) = column.get(row) else { continue };
            let extent = self.out.append(|bytes| wire::put_slice(bytes, blobs.get(code as usize)))?;
            self.columns[position].blob_bytes += extent.len;
            column.codes[row] = extent.offset as i64;
        }
        Ok(())
    }

    /// Writes the strings that `column` uses as its dictionary, and renumbers its codes to match.
    pub fn place_strings(&mut self, position: usize, column: &mut Column) -> Result<()> {
        column.list_words()?.iter().try_for_each(|string| self.push_string(position, string))
    }

    /// Writes a whole column.
    pub fn write_column(&mut self, position: usize, mut column: Column) -> Result<()> {
        match self.columns[position].spec.layout {
            Layout::Blobs => self.place_blobs(position, &mut column)?,
            _ => self.place_strings(position, &mut column)?,
        }
        column.blocks().try_for_each(|(codes, valid)| self.push_block(position, codes, valid))
    }

    /// What the column at `position` is to be.
    pub fn spec(&self, position: usize) -> &ColumnSpec {
        &self.columns[position].spec
    }

    /// Adds the column of a `field` of the JSON column at `owner`. `fill` writes all of it, at the position that it is given.
    pub fn write_field(
        &mut self,
        owner: usize,
        field: Field,
        fill: impl FnOnce(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let owner = self.spec(owner);
        let id = ColumnId(ColumnId::FIRST_FIELD.0 + self.fields.len() as u32);
        let mut spec = ColumnSpec::new(id, format!("{}{field}", owner.name), field.kind.column_type().into());
        spec.indexes = owner.indexes_of(field);
        let field = Some(FieldEntry { owner: owner.id, bytes: field.bytes.into() });
        let position = self.columns.len();
        self.columns.push(ColumnWriter::new(spec, self.lasting, false));
        fill(self, position)?;
        let column = self.columns.swap_remove(position);
        let rows = column.rows;
        self.fields.push((ColumnEntry { field, ..column.finish(&mut self.out)? }, rows));
        Ok(())
    }

    /// Ends the segment and returns the sink.
    pub fn finish(mut self) -> Result<W> {
        let rows = self.columns.first().map_or(0, |column| column.rows);
        let mut lengths =
            self.columns.iter().map(|column| column.rows).chain(self.fields.iter().map(|(_, rows)| *rows));
        if rows > MAX_SEGMENT_ROWS || lengths.any(|length| length != rows) {
            return Err(Error::Invalid(format!(
                "a segment's columns have equally many rows, {MAX_SEGMENT_ROWS} at most"
            )));
        }
        let columns = self.columns.into_iter().map(|column| column.finish(&mut self.out));
        let columns = columns.chain(self.fields.into_iter().map(|(field, _)| Ok(field))).collect::<Result<_>>()?;
        let (mut sink, crcs) = self.out.finish()?;
        let mut tail = Vec::new();
        Footer { rows, columns, order: self.order, crcs }.write(&mut tail);
        tail.extend((tail.len() as u32).to_le_bytes());
        tail.extend(super::reader::footer_crc(&self.header, &tail).to_le_bytes());
        sink.write_all(&tail)?;
        Ok(sink)
    }
}

impl ColumnWriter {
    fn new(spec: ColumnSpec, lasting: bool, is_sorted_by: bool) -> Self {
        let built = spec.indexes.iter().filter(|kind| kind.zone_blocks() > 0);
        Self {
            rows: 0,
            encoder: Encoder::new(spec.layout == Layout::Floats, lasting),
            blocks: Stream::default(),
            summaries: Vec::new(),
            bounds: None,
            page: PageBuilder::default(),
            page_zstd: lasting.then(Zstd::default),
            pages: Stream::default(),
            strings: 0,
            string_bytes: 0,
            blob_bytes: 0,
            offered_indexes: lasting && spec.indexes.is_empty() && !is_sorted_by && spec.layout != Layout::Json,
            indexes: built.map(|&kind| IndexWriter::new(kind)).collect(),
            spec,
        }
    }

    fn end_page(&mut self, hold_bytes: usize, out: &mut PageWriter<impl Write>) -> Result<()> {
        self.page.finish(self.page_zstd.as_mut(), &mut self.pages.held)?;
        self.pages.end_piece(hold_bytes, out)
    }

    fn encode(&mut self, codes: &[i64], valid: Option<Mask>, scratch: &mut [i64; BLOCK_ROWS]) -> Result<()> {
        let all = Mask::first(codes.len());
        let present = match valid.map(|valid| valid & all).filter(|valid| *valid != all) {
            None => codes,
            Some(valid) => {
                let scratch = &mut scratch[..codes.len()];
                if !valid.is_empty() {
                    Kernels::best().unpack(valid.0.map(u64::to_le_bytes).as_flattened(), 1, 0, scratch);
                    Encoder::new(false, false).encode(scratch, &mut self.blocks.held)?;
                }
                scratch.copy_from_slice(codes);
                let len = Kernels::best().compress(scratch, &valid);
                &scratch[..len]
            }
        };
        let (min, max) = kernels::bounds(present);
        if min != max {
            self.encoder.encode(present, &mut self.blocks.held)?;
        }
        if !present.is_empty() {
            self.bounds = Some(self.bounds.map_or((min, max), |(low, high)| (low.min(min), high.max(max))));
        }
        self.summaries.push((min, max, codes.len() - present.len()));
        self.rows += codes.len();
        Ok(())
    }

    fn finish(mut self, out: &mut PageWriter<impl Write>) -> Result<ColumnEntry> {
        if self.page.len() > 0 {
            self.end_page(0, out)?;
        }
        let (dictionary, dictionary_bytes) = self.pages.finish(out, |_| ())?;
        let (blocks, block_bytes) =
            self.blocks.finish(out, |bytes| directory::write_summaries(&self.summaries, bytes))?;
        let mut indexes = Vec::new();
        for mut index in self.indexes {
            if index.zone.rows() > 0 {
                index.end_zone(0, out)?;
            }
            let (zones, bytes) = index.zones.finish(out, |_| ())?;
            indexes.push(IndexEntry { kind: index.kind, zone_blocks: index.kind.zone_blocks(), bytes, zones });
        }
        let (min, max) = self.bounds.unwrap_or_default();
        Ok(ColumnEntry {
            id: self.spec.id,
            name: self.spec.name,
            layout: self.spec.layout,
            field: None,
            nulls: self.summaries.iter().map(|&(.., nulls)| nulls).sum(),
            min,
            max,
            bytes: block_bytes + dictionary_bytes + self.blob_bytes,
            blocks,
            strings: self.strings,
            string_bytes: self.string_bytes,
            dictionary,
            indexes,
        })
    }
}
