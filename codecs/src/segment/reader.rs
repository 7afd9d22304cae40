//! Opens a segment and answers from its footer.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use byteorder::{ByteOrder, LE};

use super::directory::{self, Block, Extent};
use super::footer::{ColumnEntry, Footer};
use super::pages::Pages;
use super::{ColumnId, ColumnReader, FORMAT_VERSION, HEADER_BYTES, Layout, MAGIC, TRAILER_BYTES};
use crate::dictionary::Dictionary;
use crate::dictionary::page::PAGE_STRINGS;
use crate::json::Field;
use crate::wire::Reader;
use crate::{BLOCK_ROWS, Error, IndexKind, Result};

/// The bytes of a segment, such as a memory map. They must not change.
pub type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// An open segment. Directories are read, and pages checked, when they are first needed.
pub struct Segment {
    name: String,
    pages: Pages,
    rows: usize,
    pub(super) columns: Vec<ColumnEntry>,
    directories: Vec<Directories>,
    order: Vec<ColumnId>,
}

struct Directories {
    blocks: OnceLock<Arc<[Block]>>,
    pages: OnceLock<Arc<[Extent]>>,
    zones: Vec<OnceLock<Arc<[Extent]>>>,
}

/// What a segment's footer says of one column.
#[derive(Clone, Copy)]
pub struct ColumnStats<'a>(&'a ColumnEntry, usize);

impl<'a> ColumnStats<'a> {
    /// The JSON column that it is a field of.
    pub fn owner(&self) -> Option<ColumnId> {
        self.0.field.as_ref().map(|field| field.owner)
    }

    /// Which field of that it is.
    pub fn field(&self) -> Option<Field<'a>> {
        Field::parse(&self.0.field.as_ref()?.bytes).map(|(field, _)| field)
    }

    /// The number of rows that are not null.
    pub fn values(&self) -> usize {
        self.1 - self.0.nulls
    }

    /// The column's id.
    pub fn id(&self) -> ColumnId {
        self.0.id
    }

    /// The least and greatest code; `None` if every row is null.
    #[inline]
    pub fn bounds(&self) -> Option<(i64, i64)> {
        (self.0.nulls < self.1).then_some((self.0.min, self.0.max))
    }

    /// The number of null rows.
    #[inline]
    pub fn nulls(&self) -> usize {
        self.0.nulls
    }

    /// The number of strings in its dictionary, and their total length.
    pub fn strings(&self) -> (usize, u64) {
        (self.0.strings, self.0.string_bytes)
    }

    /// The stored bytes of its values.
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// Its indexes and their stored bytes.
    pub fn indexes(&self) -> impl Iterator<Item = (IndexKind, u64)> {
        self.0.indexes.iter().map(|index| (index.kind, index.bytes))
    }
}

pub(super) fn footer_crc(header: &[u8], footer_and_length: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(footer_and_length);
    hasher.finalize()
}

fn read_footer(bytes: &[u8], id: u64) -> Result<(Footer, usize)> {
    if bytes.len() < HEADER_BYTES + TRAILER_BYTES || !bytes.starts_with(MAGIC) {
        return Err(Error::damaged("it has no segment header"));
    }
    let trailer = bytes.len() - TRAILER_BYTES;
    let body_len = trailer.checked_sub(LE::read_u32(&bytes[trailer..]) as usize).filter(|&len| len >= HEADER_BYTES);
    let intact = |&len: &usize| {
        footer_crc(&bytes[..HEADER_BYTES], &bytes[len..trailer + 4]) == LE::read_u32(&bytes[trailer + 4..])
    };
    let body_len = body_len.filter(intact).ok_or_else(|| Error::damaged("its header or footer fails its checksum"))?;
    match (LE::read_u32(&bytes[8..]), LE::read_u64(&bytes[12..])) {
        (FORMAT_VERSION, stored) if stored == id => {}
        (FORMAT_VERSION, stored) => return Err(Error::damaged(format!("it holds another segment, {stored:08x}"))),
        (version, _) => return Err(Error::Unsupported(format!("format version {version}"))),
    }
    Ok((Footer::read(&bytes[body_len..trailer], body_len).map_err(|error| error.within("footer"))?, body_len))
}

fn blame_segment(name: &str, error: Error) -> Error {
    match error {
        Error::Damaged(what) => Error::Damaged(format!("{name} is damaged: {what}")),
        other => other.within(name),
    }
}

impl Segment {
    /// Opens the bytes of the segment `id`. Errors call it `name`.
    pub fn open(bytes: Bytes, id: u64, name: String) -> Result<Arc<Self>> {
        let (footer, body_len) = read_footer((*bytes).as_ref(), id).map_err(|error| blame_segment(&name, error))?;
        let directories = |column: &ColumnEntry| Directories {
            blocks: OnceLock::new(),
            pages: OnceLock::new(),
            zones: vec![OnceLock::new(); column.indexes.len()],
        };
        Ok(Arc::new(Self {
            name,
            pages: Pages::new(bytes, body_len, footer.crcs),
            rows: footer.rows,
            directories: footer.columns.iter().map(directories).collect(),
            order: footer.order.iter().map(|&position| footer.columns[position].id).collect(),
            columns: footer.columns,
        }))
    }

    /// Another handle of the same bytes, which keeps the directories that it reads to itself.
    pub fn reopen(&self) -> Result<Arc<Self>> {
        Self::open(self.pages.shared(), LE::read_u64(&self.stored()[12..]), self.name.clone())
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of blocks of each column.
    #[inline]
    pub fn blocks(&self) -> usize {
        self.rows.div_ceil(BLOCK_ROWS)
    }

    /// The columns that its rows ascend by.
    pub fn order(&self) -> &[ColumnId] {
        &self.order
    }

    /// The whole segment as it is stored, checksums and all.
    pub fn stored(&self) -> &[u8] {
        self.pages.all()
    }

    /// What the footer says of each column.
    pub fn columns(&self) -> impl Iterator<Item = ColumnStats<'_>> {
        self.columns.iter().map(|column| ColumnStats(column, self.rows))
    }

    /// What the footer says of a column. One that the segment lacks is all null.
    #[inline]
    pub fn stats(&self, id: ColumnId) -> Option<ColumnStats<'_>> {
        self.columns().find(|column| column.id() == id)
    }

    /// A reader of a column. One that the segment lacks is all null.
    pub fn column(self: &Arc<Self>, id: ColumnId) -> Result<Option<ColumnReader>> {
        let Some(at) = self.columns.iter().position(|column| column.id == id) else { return Ok(None) };
        let blocks = self.directory(at, &self.directories[at].blocks, self.columns[at].blocks, |reader| {
            directory::read_blocks(reader, self.rows)
        })?;
        Ok(Some(ColumnReader { segment: self.clone(), at, blocks }))
    }

    /// The dictionary of a column of strings.
    pub fn dictionary(self: &Arc<Self>, id: ColumnId) -> Result<Option<Dictionary>> {
        let is_it = |column: &ColumnEntry| column.id == id && column.layout == Layout::Text;
        self.columns.iter().position(is_it).map(|at| self.dictionary_at(at)).transpose()
    }

    /// The strings of the column at this place.
    pub(super) fn dictionary_at(self: &Arc<Self>, at: usize) -> Result<Dictionary> {
        let count = self.columns[at].strings;
        let pages = self.directory(at, &self.directories[at].pages, self.columns[at].dictionary, |reader| {
            directory::read_extents(reader, count.div_ceil(PAGE_STRINGS))
        })?;
        Ok(Dictionary { segment: self.clone(), column: at, pages, count })
    }

    pub(super) fn zones(&self, column: usize, index: usize) -> Result<Arc<[Extent]>> {
        let entry = &self.columns[column].indexes[index];
        self.directory(column, &self.directories[column].zones[index], entry.zones, |reader| {
            directory::read_extents(reader, self.blocks().div_ceil(entry.zone_blocks))
        })
    }

    fn directory<T>(
        &self,
        column: usize,
        cell: &OnceLock<Arc<[T]>>,
        extent: Extent,
        read: impl FnOnce(&mut Reader) -> Result<Vec<T>>,
    ) -> Result<Arc<[T]>> {
        if let Some(entries) = cell.get() {
            return Ok(entries.clone());
        }
        let entries = self.bytes(extent).and_then(|bytes| read(&mut Reader(bytes)));
        let entries = entries.map_err(|error| self.blame(column, ", directory", error))?;
        Ok(cell.get_or_init(|| entries.into()).clone())
    }

    /// The bytes that a code of a column of blobs stands for.
    #[inline]
    pub fn blob(&self, code: i64) -> Result<&[u8]> {
        self.pages
            .get_prefixed(code as usize)
            .map_err(|error| self.damage(error.within(format_args!("sketch at byte {code}"))))
    }

    /// The checksum of its footer, which has those of all its pages.
    pub fn fingerprint(&self) -> u32 {
        self.stored().last_chunk().map_or(0, |crc| u32::from_le_bytes(*crc))
    }

    /// Checks every page against its checksum, anew.
    pub fn verify_checksums(&self) -> Result<()> {
        self.pages.verify_all().map_err(|error| self.damage(error.within("a page")))
    }

    #[inline]
    pub(crate) fn bytes(&self, extent: Extent) -> Result<&[u8]> {
        self.pages.get(extent)
    }

    /// Names this segment in a report of damage.
    #[cold]
    pub fn damage(&self, error: Error) -> Error {
        blame_segment(&self.name, error)
    }

    /// Names this segment, a column and a place in it in a report of damage.
    #[cold]
    pub(crate) fn blame(&self, column: usize, place: impl Display, error: Error) -> Error {
        let name = &self.columns[column].name;
        self.damage(match error {
            Error::Damaged(what) => Error::Damaged(format!("column {name:?}{place} {what}")),
            other => other.within(format_args!("column {name:?}{place}")),
        })
    }
}
