//! Merges the fields of a JSON column, once the other columns have shown where each row goes.
//!
//! The common paths are chosen anew, so a field may come from a column of one input and the remainder of another.

use std::io::Write;

use furldb_codecs::dictionary::{self, Entries, Words};
use furldb_codecs::json::{Field, Leaf, Path};
use furldb_codecs::{
    BLOCK_ROWS, Column, Documents, FieldReader, Lane, Mask, RareEntry, Remainder, Result, ScanPlan, Scanner,
    SegmentWriter, Strings,
};

use super::tally::{PathTally, is_among};

/// The merge of one JSON column.
pub(crate) struct JsonMerge<'a> {
    position: usize,
    inputs: Vec<Input>,
    /// The input that each row of the output comes from.
    origins: &'a [u16],
    proceed: &'a dyn Fn() -> bool,
}

struct Input {
    /// `None` if the segment lacks the column.
    documents: Option<Documents>,
    /// Each block that has rows which go to the output, with those.
    kept: Vec<(usize, Mask)>,
    keeps_all: bool,
}

impl<'a> JsonMerge<'a> {
    /// For the column at `position` of the writer's shape. `plans` find the rows that each input gives.
    pub fn new(
        position: usize,
        plans: &[ScanPlan],
        origins: &'a [u16],
        writer: &SegmentWriter<impl Write>,
        proceed: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        let mut scanner = Scanner::default();
        let mut inputs = Vec::new();
        for plan in plans {
            let mut kept = Vec::new();
            for block in plan.blocks() {
                if scanner.read(plan, block)? > 0 {
                    kept.push((block as usize, *scanner.kept() & Mask::first(plan.block_rows(block))));
                }
            }
            let documents = plan.segment().documents(writer.spec(position).id)?;
            inputs.push(Input { documents, kept, keeps_all: plan.keeps_every_row() });
        }
        Ok(Self { position, inputs, origins, proceed })
    }

    /// Returns false once it has been told not to proceed.
    pub fn run(&self, writer: &mut SegmentWriter<impl Write>) -> Result<bool> {
        let mut tally = PathTally::default();
        for documents in self.inputs.iter().filter_map(|input| input.documents.as_ref()) {
            tally.add_all(documents)?;
            if !(self.proceed)() {
                return Ok(false);
            }
        }
        let common = tally.common(writer.spec(self.position), self.origins.len());
        for path in &common {
            self.write_path(path, writer)?;
            if !(self.proceed)() {
                return Ok(false);
            }
        }
        self.write_remainder(&common, writer)
    }

    fn write_path(&self, path: &Path, writer: &mut SegmentWriter<impl Write>) -> Result<()> {
        let fields_of = |input: &Input| input.documents.as_ref().map_or(Ok(Vec::new()), |it| it.fields_at(path));
        let fields = self.inputs.iter().map(fields_of).collect::<Result<Vec<_>>>()?;
        let mut kinds: Vec<_> = fields.iter().flatten().map(|field| field.kind).collect();
        kinds.sort_unstable_by_key(|&kind| kind as u8);
        kinds.dedup();
        for kind in kinds {
            let readers = fields.iter().map(|fields| fields.iter().find(|field| field.kind == kind));
            let cursors = self.inputs.iter().zip(readers).map(|(input, reader)| FieldCursor::new(input, reader));
            let mut cursors = cursors.collect::<Result<Vec<_>>>()?;
            // Not even the name of a field is kept whose rows were all deleted.
            if cursors.iter().any(|cursor| cursor.has_values) {
                let field = Field { bytes: &Field::bytes_of(&path.0, kind), kind };
                writer.write_field(self.position, field, |writer, at| self.write_column(&mut cursors, at, writer))?;
            }
        }
        Ok(())
    }

    fn write_column(
        &self,
        cursors: &mut [FieldCursor],
        position: usize,
        writer: &mut SegmentWriter<impl Write>,
    ) -> Result<()> {
        let no_words = Words::Listed(Default::default());
        let entries = cursors.iter().map(|cursor| Entries {
            words: cursor.reader.and_then(|reader| reader.words.as_ref()).unwrap_or(&no_words),
            used: cursor.used.as_deref(),
        });
        let maps = dictionary::merge(&entries.collect::<Vec<_>>(), |string| writer.push_string(position, string))?;
        cursors.iter_mut().zip(maps).for_each(|(cursor, map)| cursor.ordinals = map);
        let mut codes = [0; BLOCK_ROWS];
        for origins in self.origins.chunks(BLOCK_ROWS) {
            let mut nulls = Mask::NONE;
            let mut start = 0;
            for run in origins.chunk_by(u16::eq) {
                cursors[usize::from(run[0])].copy(start..start + run.len(), &mut codes, &mut nulls)?;
                start += run.len();
            }
            writer.push_block(position, &codes[..origins.len()], Some(Mask::FULL - nulls))?;
        }
        Ok(())
    }

    fn write_remainder(&self, common: &[Path], writer: &mut SegmentWriter<impl Write>) -> Result<bool> {
        let mut cursors = self.inputs.iter().map(|input| RareCursor::new(input, common)).collect::<Result<Vec<_>>>()?;
        let mut remainder = Remainder::new(self.position);
        for (block, origins) in self.origins.chunks(BLOCK_ROWS).enumerate() {
            for (row, &origin) in ((block * BLOCK_ROWS) as u32..).zip(origins) {
                cursors[usize::from(origin)].give_next_row(|entry| remainder.push(RareEntry { row, ..entry }))?;
            }
            remainder.end_block(block, (block + 1) * BLOCK_ROWS >= self.origins.len(), writer)?;
            if !(self.proceed)() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Goes through the rows that one input gives, in one field.
struct FieldCursor<'a> {
    reader: Option<&'a FieldReader>,
    blocks: std::slice::Iter<'a, (usize, Mask)>,
    has_values: bool,
    /// Which of its strings those rows use; `None` for all.
    used: Option<Vec<bool>>,
    /// The new ordinal of each of its strings.
    ordinals: Vec<u32>,
    lane: Box<Lane>,
    /// The rows of the lane that have been given.
    given: usize,
}

impl<'a> FieldCursor<'a> {
    fn new(input: &'a Input, reader: Option<&'a FieldReader>) -> Result<Self> {
        let mut cursor = Self {
            reader,
            blocks: input.kept.iter(),
            has_values: reader.is_some() && input.keeps_all,
            used: None,
            ordinals: Vec::new(),
            lane: Box::default(),
            given: 0,
        };
        if let Some(reader) = reader.filter(|_| !input.keeps_all) {
            let mut used = vec![false; reader.words.as_ref().map_or(0, Words::count)];
            for (block, kept) in input.kept.iter().filter(|(block, _)| !reader.lacks(*block)) {
                reader.read(*block, Some(kept), &mut cursor.lane)?;
                valid_rows(&cursor.lane).for_each(|row| {
                    cursor.has_values = true;
                    *used.get_mut(cursor.lane.codes()[row] as usize).unwrap_or(&mut false) = true;
                });
            }
            cursor.lane.resize(0);
            cursor.used = Some(used);
        }
        Ok(cursor)
    }

    /// Gives its next rows to these `places` of a block.
    #[inline]
    fn copy(&mut self, mut places: std::ops::Range<usize>, codes: &mut [i64], nulls: &mut Mask) -> Result<()> {
        while !places.is_empty() {
            if self.given == self.lane.codes().len() {
                self.refill()?;
            }
            let count = places.len().min(self.lane.codes().len() - self.given);
            let rows = self.given..self.given + count;
            match count {
                1 => codes[places.start] = self.lane.codes()[self.given],
                _ => codes[places.start..][..count].copy_from_slice(&self.lane.codes()[rows.clone()]),
            }
            if let Some(valid) = &self.lane.valid {
                nulls.insert_absent(places.start, valid, rows);
            }
            self.given += count;
            places.start += count;
        }
        Ok(())
    }

    fn refill(&mut self) -> Result<()> {
        self.given = 0;
        match (self.reader, self.blocks.next()) {
            (Some(reader), Some((block, kept))) => reader.read(*block, Some(kept), &mut self.lane)?,
            _ => self.lane.fill(None, BLOCK_ROWS),
        }
        if !self.ordinals.is_empty() {
            dictionary::remap(self.lane.codes_mut(), &self.ordinals);
        }
        Ok(())
    }
}

fn valid_rows(lane: &Lane) -> Mask {
    lane.valid.unwrap_or(Mask::FULL) & Mask::first(lane.codes().len())
}

/// Entries that wait for their rows' turn.
#[derive(Default)]
struct Waiting {
    entries: Strings,
    /// The row and the place of each entry. The next to be given is the last.
    order: Vec<(u32, u32)>,
}

impl Waiting {
    fn clear(&mut self) {
        self.entries.clear();
        self.order.clear();
    }

    fn push(&mut self, entry: RareEntry) {
        self.order.push((entry.row, self.entries.len() as u32));
        self.entries.push_with(|bytes| entry.write(bytes));
    }

    fn sort(&mut self) {
        self.order.sort_unstable_by(|left, right| right.cmp(left));
    }

    /// Gives the entries of `row`, and drops those of earlier rows.
    #[inline]
    fn give(&mut self, row: u32, take: &mut impl FnMut(RareEntry)) {
        while let Some((own, place)) = self.order.pop_if(|(own, _)| *own <= row) {
            RareEntry::parse(self.entries.get(place as usize)).filter(|_| own == row).into_iter().for_each(&mut *take);
        }
    }
}

/// Goes through the rows that one input gives, in all paths that the output has no columns for.
struct RareCursor<'a> {
    documents: Option<&'a Documents>,
    common: &'a [Path],
    blocks: std::slice::Iter<'a, (usize, Mask)>,
    /// Those of the current block that are still to come. The next is the last.
    rows: Vec<u32>,
    /// From the input's remainder, up to the block `zone_end`.
    zone: Waiting,
    zone_end: usize,
    /// The fields that the input has columns for, and their values in the current block.
    columns: Vec<(Field<'a>, FieldReader)>,
    of_columns: Waiting,
}

impl<'a> RareCursor<'a> {
    fn new(input: &'a Input, common: &'a [Path]) -> Result<Self> {
        let documents = input.documents.as_ref();
        let mut columns = Vec::new();
        for documents in documents.iter() {
            for (field, stats) in documents.common().filter(|(field, _)| !is_among(common, field.path())) {
                columns.push((field, documents.reader(field.kind, stats.id())?));
            }
        }
        Ok(Self {
            documents,
            common,
            blocks: input.kept.iter(),
            rows: Vec::new(),
            zone: Waiting::default(),
            zone_end: 0,
            columns,
            of_columns: Waiting::default(),
        })
    }

    #[inline]
    fn give_next_row(&mut self, mut take: impl FnMut(RareEntry)) -> Result<()> {
        if self.rows.is_empty() {
            self.next_block()?;
        }
        if let Some(row) = self.rows.pop() {
            self.zone.give(row, &mut take);
            self.of_columns.give(row, &mut take);
        }
        Ok(())
    }

    fn next_block(&mut self) -> Result<()> {
        let (Some(documents), Some(&(block, kept))) = (self.documents, self.blocks.next()) else { return Ok(()) };
        let first = (block * BLOCK_ROWS) as u32;
        kept.for_each(|row| self.rows.push(first + row as u32));
        self.rows.reverse();
        if block >= self.zone_end {
            self.zone.clear();
            self.zone_end = documents.visit_zone(block, &[], |entry| {
                if !is_among(self.common, entry.field.path()) {
                    self.zone.push(entry);
                }
            })?;
            self.zone.sort();
        }
        self.of_columns.clear();
        for (field, reader) in self.columns.iter().filter(|(_, reader)| !reader.lacks(block)) {
            let mut lane = Lane::default();
            reader.read(block, None, &mut lane)?;
            let mut values = Column::default().with_words(reader.words.clone());
            values.push_block(lane.codes(), lane.valid);
            let texts = values.list_words()?;
            values.for_each_valid(|row, code| {
                let value =
                    if reader.words.is_some() { Leaf::Text(texts.get(code as usize)) } else { Leaf::Code(code) };
                self.of_columns.push(RareEntry { field: *field, row: first + row as u32, value });
            });
        }
        self.of_columns.sort();
        Ok(())
    }
}
