//! The fields of the JSON values of rows that are not yet a segment.

use std::hash::BuildHasher;
use std::io::Write;

use furldb_codecs::dictionary::Interner;
use furldb_codecs::json::{Field, Json, Kind, Leaf, Splitter};
use furldb_codecs::{BLOCK_ROWS, Mask, RareEntry, Remainder, Result, SegmentWriter, Strings};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::tally::{PathTally, is_among};

// What each thing takes until it is written, its own bytes aside.
const ROW_BYTES: usize = 12;
const VALUE_BYTES: usize = 16;
const STRING_BYTES: usize = 48;
const FIELD_BYTES: usize = 192;
const INTERNER_BYTES: usize = 320;

/// The fields of one column.
#[derive(Default)]
pub struct Fields {
    splitter: Splitter,
    store: Store,
}

#[derive(Default)]
struct Store {
    /// The bytes of each field, by its number.
    names: Strings,
    values: Vec<Values>,
    numbers: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// The number of the field that was added to last.
    last: usize,
    bytes: usize,
}

struct Values {
    kind: Kind,
    /// The field that was added to after it last time. Rows are much alike, so that mostly saves a search.
    successor: u32,
    rows: Vec<u32>,
    /// For texts, these are ids from `texts`. A kind without values has none.
    codes: Vec<i64>,
    texts: Option<Box<Interner>>,
}

impl Values {
    fn get(&self, at: usize) -> Leaf<'_> {
        let code = self.codes.get(at).copied().unwrap_or(0);
        self.texts.as_ref().map_or(Leaf::Code(code), |texts| Leaf::Text(texts.strings().get(code as usize)))
    }
}

impl Store {
    fn field(&self, number: usize) -> Field<'_> {
        Field { bytes: self.names.get(number), kind: self.values[number].kind }
    }

    #[inline]
    fn number_of(&mut self, field: Field) -> usize {
        let likely = self.values.get(self.last).map(|last| last.successor as usize);
        self.last = match likely {
            Some(likely) if self.names.get(likely) == field.bytes => likely,
            _ => {
                let number = self.find_or_add(field);
                self.values[self.last].successor = number;
                number as usize
            }
        };
        self.last
    }

    fn find_or_add(&mut self, field: Field) -> u32 {
        let Self { names, values, numbers, hasher, bytes, .. } = self;
        let hash = hasher.hash_one(field.bytes);
        if let Some(&number) = numbers.find(hash, |&number| names.get(number as usize) == field.bytes) {
            return number;
        }
        let number = values.len() as u32;
        let texts = field.kind.column_type().is_text().then(Box::default);
        *bytes += field.bytes.len() + FIELD_BYTES + if texts.is_some() { INTERNER_BYTES } else { 0 };
        names.push(field.bytes);
        values.push(Values { kind: field.kind, successor: 0, rows: Vec::new(), codes: Vec::new(), texts });
        numbers.insert_unique(hash, number, |&number| hasher.hash_one(names.get(number as usize)));
        number
    }

    #[inline]
    fn push(&mut self, field: Field, row: u32, value: Leaf) {
        let number = self.number_of(field);
        let values = &mut self.values[number];
        values.rows.push(row);
        self.bytes += VALUE_BYTES;
        match (value, &mut values.texts) {
            (Leaf::Text(text), Some(texts)) => {
                let known = texts.strings().len();
                values.codes.push(texts.intern(text).into());
                if texts.strings().len() > known {
                    self.bytes += text.len() + STRING_BYTES;
                }
            }
            (Leaf::Code(code), _) if field.kind.has_values() => values.codes.push(code),
            _ => {}
        }
    }
}

impl Fields {
    /// Adds the value of a row that comes after all so far.
    #[inline]
    pub(crate) fn push(&mut self, row: usize, value: Json) {
        self.store.bytes += ROW_BYTES;
        self.splitter.split(value, |field, value| self.store.push(field, row as u32, value));
    }

    /// Whether it has no value.
    pub(crate) fn is_empty(&self) -> bool {
        self.store.values.is_empty()
    }

    /// The memory that it needs until it is written.
    pub(crate) fn heap_bytes(&self) -> usize {
        self.store.bytes
    }

    /// Adds the values of `other`, each in the row that `row_of` gives for its own. Those with none leave no trace.
    pub fn absorb(&mut self, other: &Self, row_of: impl Fn(u32) -> Option<u32>) {
        for (number, values) in other.store.values.iter().enumerate() {
            for (at, &row) in values.rows.iter().enumerate() {
                if let Some(row) = row_of(row) {
                    self.store.push(other.store.field(number), row, values.get(at));
                }
            }
        }
    }

    /// Writes the fields of the column at `position`. `places` has the row in the segment of each row here.
    pub(crate) fn write(&self, position: usize, places: &[u32], writer: &mut SegmentWriter<impl Write>) -> Result<()> {
        let store = &self.store;
        let mut tally = PathTally::default();
        for (number, values) in store.values.iter().enumerate() {
            tally.add(store.field(number).path(), values.rows.len());
        }
        let paths = tally.common(writer.spec(position), places.len());
        let (mut common, rare): (Vec<_>, Vec<_>) =
            (0..store.values.len()).partition(|&number| is_among(&paths, store.field(number).path()));
        common.sort_unstable_by_key(|&number| store.names.get(number));
        let mut codes = vec![0; places.len()];
        for number in common {
            writer.write_field(position, store.field(number), |writer, position| {
                write_column(&store.values[number], places, &mut codes, position, writer)
            })?;
        }
        drop(codes);
        self.write_remainder(&rare, position, places, writer)
    }

    fn write_remainder(
        &self,
        fields: &[usize],
        position: usize,
        places: &[u32],
        writer: &mut SegmentWriter<impl Write>,
    ) -> Result<()> {
        /// Which value of which field.
        #[derive(Clone, Copy)]
        struct Place {
            field: u32,
            at: u32,
        }
        let mut by_block = vec![Vec::new(); places.len().div_ceil(BLOCK_ROWS)];
        for &field in fields {
            for (at, &row) in (0..).zip(&self.store.values[field].rows) {
                by_block[places[row as usize] as usize / BLOCK_ROWS].push(Place { field: field as u32, at });
            }
        }
        let mut remainder = Remainder::new(position);
        for (block, entries) in by_block.iter().enumerate() {
            for &Place { field, at } in entries {
                let values = &self.store.values[field as usize];
                let row = places[values.rows[at as usize] as usize];
                remainder.push(RareEntry {
                    field: self.store.field(field as usize),
                    row,
                    value: values.get(at as usize),
                });
            }
            remainder.end_block(block, block + 1 == by_block.len(), writer)?;
        }
        Ok(())
    }
}

/// `codes` is room for a code of each row.
fn write_column(
    values: &Values,
    places: &[u32],
    codes: &mut [i64],
    position: usize,
    writer: &mut SegmentWriter<impl Write>,
) -> Result<()> {
    let mut ordinals = None;
    if let Some(texts) = &values.texts {
        let (distinct, of_ids) = texts.sorted();
        distinct.iter().try_for_each(|&id| writer.push_string(position, texts.strings().get(id as usize)))?;
        ordinals = Some(of_ids);
    }
    let mut valid = vec![Mask::NONE; codes.len().div_ceil(BLOCK_ROWS)];
    for (at, &row) in values.rows.iter().enumerate() {
        let place = places[row as usize] as usize;
        let code = values.codes.get(at).copied().unwrap_or(0);
        codes[place] = ordinals.as_ref().map_or(code, |ordinals| ordinals[code as usize].into());
        valid[place / BLOCK_ROWS].set(place % BLOCK_ROWS);
    }
    codes.chunks(BLOCK_ROWS).zip(valid).try_for_each(|(codes, valid)| writer.push_block(position, codes, Some(valid)))
}
