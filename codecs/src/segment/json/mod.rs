//! A JSON column of a raw segment.
//!
//! The column itself has, for each row that is not null, the [size class](size_class) of its text. Each
//! [field](crate::json::Field) of a *common* path is a further column, with the usual encodings, bounds and indexes. The
//! fields of all other paths share the [remainder](Remainder), which takes the place of the column's dictionary.

mod assemble;
mod remainder;
mod sparse;

use std::sync::Arc;

pub use self::remainder::{Entry, Remainder};
pub(crate) use self::sparse::Sparse;
use super::{ColumnId, ColumnReader, ColumnStats, Layout, Segment};
use crate::dictionary::{Dictionary, Interner, Words};
use crate::json::{Field, Kind, Leaf, Path};
use crate::{BLOCK_ROWS, Error, IndexKind, Lane, Mask, Result};

/// The least size class, so that most columns have only one.
const LEAST_SIZE_CLASS: u32 = 8;
const GREATEST_SIZE_CLASS: i64 = 20;

/// What a JSON column stores for a text of this length: the exponent of a power of two that is no less.
#[inline]
pub fn size_class(bytes: usize) -> i64 {
    bytes.next_power_of_two().ilog2().max(LEAST_SIZE_CLASS).into()
}

/// The most bytes of a text of this size class.
pub(crate) fn bytes_of_class(class: i64) -> usize {
    1 << class.clamp(0, GREATEST_SIZE_CLASS)
}

/// The values of one JSON column of a segment. Cheap to clone.
#[derive(Clone)]
pub struct Documents {
    segment: Arc<Segment>,
    /// The place of the column itself.
    at: usize,
    remainder: Dictionary,
}

/// Reads one field as a column, wherever it is stored.
#[derive(Clone)]
pub struct FieldReader {
    /// The kind of its values.
    pub kind: Kind,
    /// What its codes stand for, if they are texts.
    pub words: Option<Words>,
    pub(crate) codes: FieldCodes,
}

#[derive(Clone)]
pub(crate) enum FieldCodes {
    Common(ColumnId, ColumnReader),
    Rare(Arc<Sparse>),
}

impl FieldReader {
    /// As [`ColumnReader::read`].
    pub fn read(&self, block: usize, kept: Option<&Mask>, lane: &mut Lane) -> Result<()> {
        match &self.codes {
            FieldCodes::Common(_, reader) => return reader.read(block, kept, lane),
            FieldCodes::Rare(sparse) => sparse.read(block, kept, lane),
        }
        Ok(())
    }

    /// Whether no row of `block` has a value.
    pub fn lacks(&self, block: usize) -> bool {
        match &self.codes {
            FieldCodes::Common(_, reader) => reader.blocks[block].nulls == reader.blocks[block].rows,
            FieldCodes::Rare(sparse) => sparse.count_in(block) == 0,
        }
    }
}

impl Segment {
    pub(crate) fn has_documents(&self) -> bool {
        self.columns.iter().any(|column| column.layout == Layout::Json)
    }

    /// The values of a JSON column. `None` if the segment lacks it, or has whole texts for it, as a rollup does.
    pub fn documents(self: &Arc<Self>, id: ColumnId) -> Result<Option<Documents>> {
        let found = self.columns.iter().position(|column| column.id == id && column.layout == Layout::Json);
        found.map(|at| Ok(Documents { segment: self.clone(), at, remainder: self.dictionary_at(at)? })).transpose()
    }
}

impl Documents {
    /// The id of the column.
    pub fn id(&self) -> ColumnId {
        self.segment.columns[self.at].id
    }

    /// The fields of the common paths, each with what the footer says of its column.
    pub fn common(&self) -> impl Iterator<Item = (Field<'_>, ColumnStats<'_>)> {
        let id = self.id();
        let own = move |stats: &ColumnStats| stats.owner() == Some(id);
        self.segment.columns().filter(own).filter_map(|stats| Some((stats.field()?, stats)))
    }

    /// A reader of one of the [common](Self::common) fields.
    pub fn reader(&self, kind: Kind, id: ColumnId) -> Result<FieldReader> {
        let reader = self.segment.column(id)?.ok_or_else(|| self.malformed())?;
        let words = self.segment.dictionary(id)?.map(Words::Stored);
        Ok(FieldReader { kind, words, codes: FieldCodes::Common(id, reader) })
    }

    /// The fields at `path`. No row has a value in two of them.
    pub fn fields_at(&self, path: &Path) -> Result<Vec<FieldReader>> {
        let common = self.common().filter(|(field, _)| field.path() == path.0);
        let readers = common.map(|(field, stats)| self.reader(field.kind, stats.id())).collect::<Result<Vec<_>>>()?;
        if readers.is_empty() { self.rare_fields_at(path) } else { Ok(readers) }
    }

    fn rare_fields_at(&self, path: &Path) -> Result<Vec<FieldReader>> {
        struct Gathered {
            kind: Kind,
            rows: Vec<u32>,
            codes: Vec<i64>,
            texts: Interner,
        }
        let mut fields: Vec<Gathered> = Vec::new();
        self.for_each_rare(&path.start_of_fields(), |Entry { field: Field { kind, .. }, row, value }| {
            let at = fields.iter().position(|known| known.kind == kind).unwrap_or_else(|| {
                fields.push(Gathered { kind, rows: Vec::new(), codes: Vec::new(), texts: Interner::default() });
                fields.len() - 1
            });
            let field = &mut fields[at];
            field.rows.push(row);
            field.codes.push(match value {
                Leaf::Code(code) => code,
                Leaf::Text(text) => field.texts.intern(text).into(),
            });
        })?;
        let reader = |Gathered { kind, rows, codes, texts }| {
            let column = if kind.column_type().is_text() { texts.resolve(codes.into()) } else { codes.into() };
            let sparse = Sparse::new(rows, column.codes, self.segment.rows()).ok_or_else(|| self.malformed())?;
            Ok(FieldReader { kind, words: column.words, codes: FieldCodes::Rare(Arc::new(sparse)) })
        };
        fields.into_iter().map(reader).collect()
    }

    /// The stored bytes of the remainder for each of its values.
    pub fn bytes_of_rare_value(&self) -> u64 {
        self.segment.columns[self.at].bytes.div_ceil(self.remainder.count().max(1) as u64)
    }

    /// Whether some values at `path` are not under an index of this kind.
    pub fn lacks_index(&self, path: &Path, wanted: IndexKind) -> Result<bool> {
        let has_it = |field: &FieldReader| match field.codes {
            FieldCodes::Common(id, _) => {
                self.segment.stats(id).is_some_and(|stats| stats.indexes().any(|(kind, _)| kind == wanted))
            }
            FieldCodes::Rare(_) => false,
        };
        Ok(self.fields_at(path)?.iter().any(|field| field.kind.has_values() && !has_it(field)))
    }

    /// Checks that the fields of each row make one value, or none where the column is null.
    pub(super) fn verify(&self) -> Result<()> {
        const BATCH_BYTES: usize = 16 << 20;
        let sizes = self.segment.column(self.id())?.ok_or_else(|| self.malformed())?;
        let mut lane = Box::<Lane>::default();
        let (mut rows, mut classes, mut bytes) = (Vec::new(), Vec::new(), 0);
        for row in 0..self.segment.rows() {
            let place = row % BLOCK_ROWS;
            if place == 0 {
                sizes.read(row / BLOCK_ROWS, None, &mut lane)?;
            }
            let class = lane.valid.is_none_or(|valid| valid.get(place)).then(|| lane.codes()[place]);
            bytes += bytes_of_class(class.unwrap_or(LEAST_SIZE_CLASS.into()));
            rows.push(row as u32);
            classes.push(class);
            if bytes >= BATCH_BYTES || row + 1 == self.segment.rows() {
                let texts = self.assemble(&Path::default(), &std::mem::take(&mut rows))?;
                if !texts.iter().map(|text| (!text.is_empty()).then(|| size_class(text.len()))).eq(classes.drain(..)) {
                    return Err(self.malformed());
                }
                bytes = 0;
            }
        }
        Ok(())
    }

    #[cold]
    fn malformed(&self) -> Error {
        self.segment.blame(self.at, "", Error::damaged("has fields that do not fit together"))
    }
}
