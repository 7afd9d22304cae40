//! How an index over files is kept in engine tables.
//!
//! Every part of an indexed file gets a number that is never given again. An index has a table of [`files`], which
//! says which numbers stand for which version of which file, and one [`Store`] for each of its entries. Queries trust
//! only the numbers of files that are listed with that same version, and a file's row is never committed before the
//! rest of its rows. So what a stale, failed or interrupted refresh left behind can only be ignored.
//!
//! The number is the tables' time column, which lets the engine skip and delete by it.

mod bloom;
mod files;
mod min_max;
mod values;

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::TimestampMicrosecondType;
use furldb::plumbing::outside::Condition;
use furldb::{ColumnDef, ColumnType, CoveringIndex, IndexKind, Snapshot, TableDef, Transaction};
use roaring::RoaringTreemap;

pub use self::files::of_parts;
use super::catalog::prefix;
use super::definition::ExternalTable;
use super::{Result, fail};

/// The column that has the number of the part that a row tells of.
pub const PART: &str = "furl:part";

/// A set of parts, by their numbers.
pub type Parts = RoaringTreemap;

/// A skipping or covering index of an external table.
pub struct Index {
    /// The name of its table of files.
    pub files: String,
    pub stores: Vec<Store>,
}

/// One engine table of an index.
pub struct Store {
    pub table: String,
    /// What EXPLAIN calls it.
    pub label: String,
    /// The columns of the external table that it tells of. Only a copy has more than one.
    pub columns: Vec<ColumnDef>,
    pub kind: Box<dyn Kind>,
}

/// One way to store what a part holds.
pub trait Kind: Send + Sync {
    /// Adds its columns and order to a table that has only [`PART`].
    fn define(&self, table: TableDef, columns: &[ColumnDef]) -> TableDef;

    /// Starts on a part.
    fn builder(&self, columns: &[ColumnDef]) -> Result<Box<dyn Builder>>;

    /// The parts in `table` that may have a row that passes, or `None` if this kind cannot tell.
    fn probe(&self, _snapshot: &Snapshot, _table: &str, _condition: &Condition) -> Result<Option<Parts>> {
        Ok(None)
    }

    /// Whether it depends only on which values a part has, and not on how often.
    fn ignores_repeats(&self) -> bool {
        true
    }

    /// Whether a Parquet file's own bloom filters tell as much of each row group, so that one entry for the file will do.
    fn is_bloom(&self) -> bool {
        false
    }

    /// Whether it names only parts that do have such a row.
    fn is_exact(&self) -> bool {
        false
    }
}

/// Takes the rows of one part.
pub trait Builder {
    /// `columns` are those of the store.
    fn add(&mut self, columns: &[ArrayRef], out: &mut Entries) -> Result<()>;
    fn finish(&mut self, out: &mut Entries) -> Result<()>;
}

/// Where the rows of one store for one part go.
pub struct Entries<'a> {
    pub transaction: &'a mut Transaction,
    pub table: &'a str,
    /// The numbers of the parts that the rows tell of. Only a bloom filter tells of more than one.
    pub parts: Range<u64>,
}

impl Entries<'_> {
    fn append<'n>(&mut self, columns: impl IntoIterator<Item = (&'n str, ArrayRef)>) -> Result<()> {
        let mut columns = Vec::from_iter(columns);
        let rows = columns.first().map_or(0, |(_, array)| array.len());
        columns.push((PART, Arc::new(TimestampMicrosecondArray::from_value(self.parts.start as i64, rows))));
        Ok(self.transaction.append(self.table, &RecordBatch::try_from_iter(columns)?)?)
    }
}

/// The number of each row's part, in a result whose first column is [`PART`].
pub fn part_numbers(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    batch.column(0).as_primitive::<TimestampMicrosecondType>().values().iter().map(|&part| part as u64)
}

/// A covering index: the rows themselves, sorted by their first `keys` columns.
struct SortedCopy {
    keys: usize,
}

struct Copier(Vec<String>);

impl Kind for SortedCopy {
    fn ignores_repeats(&self) -> bool {
        false
    }

    fn define(&self, table: TableDef, columns: &[ColumnDef]) -> TableDef {
        let table = columns.iter().fold(table, |table, column| table.column(&column.name, column.column_type));
        table.order_by(columns[..self.keys].iter().map(|column| &column.name))
    }

    fn builder(&self, columns: &[ColumnDef]) -> Result<Box<dyn Builder>> {
        Ok(Box::new(Copier(columns.iter().map(|column| column.name.clone()).collect())))
    }
}

impl Builder for Copier {
    fn add(&mut self, columns: &[ArrayRef], out: &mut Entries) -> Result<()> {
        out.append(self.0.iter().map(String::as_str).zip(columns.iter().cloned()))
    }

    fn finish(&mut self, _: &mut Entries) -> Result<()> {
        Ok(())
    }
}

fn summary(kind: IndexKind) -> Result<Box<dyn Kind>> {
    kind.validate()?;
    Ok(match kind.name() {
        name if name == IndexKind::MIN_MAX.name() => Box::new(min_max::MinMax),
        name if name == IndexKind::BLOOM.name() => Box::new(bloom::Bloom { rate: kind.parameter() }),
        name if name == IndexKind::VALUE_SET.name() => {
            Box::new(values::Values { bound: Some(kind.parameter() as usize) })
        }
        name if name == IndexKind::INVERTED.name() => Box::new(values::Values { bound: None }),
        name => fail!("files cannot have a {name} index"),
    })
}

impl Index {
    /// The skipping index of a table, if it has one.
    pub fn skipping(table: &ExternalTable) -> Result<Option<Self>> {
        let store = |column: &str, kind: IndexKind| {
            Ok(Store {
                table: prefix(&[&table.name, "skipping", column]) + kind.name(),
                label: format!("{column} {kind}"),
                columns: vec![table.indexable(column)?],
                kind: summary(kind)?,
            })
        };
        let stores = table.skipping.iter().filter_map(|entry| Some(store(&entry.column, entry.kind?)));
        let (files, stores) = (prefix(&[&table.name, "skipping"]) + "files", stores.collect::<Result<_>>()?);
        Ok((!table.skipping.is_empty()).then_some(Self { files, stores }))
    }

    pub fn covering(table: &ExternalTable, index: &CoveringIndex) -> Result<Self> {
        let prefix = prefix(&[&table.name, "index", &index.name]);
        let columns = index.order_by.iter().chain(&index.include).map(|name| table.indexable(name));
        let (columns, kind) = (columns.collect::<Result<_>>()?, Box::new(SortedCopy { keys: index.order_by.len() }));
        let copy = Store { table: format!("{prefix}rows"), label: index.name.clone(), columns, kind };
        Ok(Self { files: prefix + "files", stores: vec![copy] })
    }

    pub fn all(table: &ExternalTable) -> Result<Vec<Self>> {
        let covering = table.covering.iter().map(|index| Self::covering(table, index));
        Self::skipping(table).transpose().into_iter().chain(covering).collect()
    }

    /// The engine tables that it needs.
    pub fn tables(&self) -> Vec<TableDef> {
        let files = TableDef::new(&self.files, PART)
            .required_column("parts", ColumnType::UInt64)
            .required_column("path", ColumnType::String)
            .required_column("version", ColumnType::UInt64);
        let stores =
            self.stores.iter().map(|store| store.kind.define(TableDef::new(&store.table, PART), &store.columns));
        stores.chain([files]).collect()
    }
}
