//! Reads the rows of files. A *part* is the unit of reading and of skipping: a Parquet row group, or a whole text file.

mod conform;
mod needles;
mod parquet;
mod queue;
pub mod text;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;

pub use self::conform::{batch_of, canonical, column_type, widened};
pub use self::needles::Needles;
use self::parquet::Footer;
pub use self::queue::{Part, Queue, Wanted};
use super::Result;
use super::files::{Contents, Listing};
use super::format::Encoding;

const BATCH_ROWS: usize = 8192;

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// A condition that a reader may apply early, to save reading the other columns of rows that fail it.
#[derive(Clone)]
pub struct RowTest {
    pub columns: SchemaRef,
    pub predicate: Arc<dyn PhysicalExpr>,
}

/// What lets a reader leave out rows that a query does not want.
#[derive(Default)]
pub struct Shortcuts {
    pub test: Option<RowTest>,
    /// Strings of which the text of every wanted row has one.
    pub strings: Option<Vec<Vec<u8>>>,
}

/// Some columns of a table, and where each comes from.
pub struct Columns {
    pub schema: SchemaRef,
    /// Those that are in the files.
    pub stored: SchemaRef,
    /// The others, with a row for each file of the listing.
    from_paths: RecordBatch,
    /// Whether a row that repeats another may be left out.
    pub ignores_repeats: bool,
}

/// A file that is ready to be read, by any number of threads.
pub struct OpenFile {
    pub contents: Arc<dyn Contents>,
    footer: Option<Footer>,
}

/// Runs a step of reading a file, and names the file if it fails. Decoders panic on some damaged bytes.
pub fn guarded<T>(listing: &Listing, file: usize, step: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err("it is damaged".into()));
    let named = |error| format!("cannot read {}: {error}", listing.name_of(file)).into();
    outcome.map_err(|error| if error.is::<furldb_read::Error>() { error } else { named(error) })
}

impl Columns {
    pub fn new(listing: &Listing, schema: SchemaRef) -> Result<Self> {
        let (stored, from_paths): (Vec<_>, Vec<_>) =
            schema.fields().iter().cloned().partition(|field| listing.table.is_stored(field.name()));
        let from_paths = listing.path_values(Arc::new(Schema::new(from_paths)))?;
        Ok(Self { schema, stored: Arc::new(Schema::new(stored)), from_paths, ignores_repeats: false })
    }

    /// Adds to rows of the stored columns what their paths say. `files` gives the file of each row.
    pub fn complete(&self, stored: &RecordBatch, files: impl FnOnce() -> UInt32Array) -> Result<RecordBatch> {
        let files = (self.from_paths.num_columns() > 0).then(files);
        let column = |name: &str| match (self.from_paths.column_by_name(name), &files) {
            (Some(values), Some(files)) => Ok(take(values, files, None)?),
            _ => Ok(stored.column(stored.schema_ref().index_of(name)?).clone()),
        };
        let columns = self.schema.fields().iter().map(|field| column(field.name())).collect::<Result<_>>()?;
        batch_of(self.schema.clone(), columns, stored.num_rows())
    }
}

impl OpenFile {
    /// `None` if the file has gone.
    pub fn open(listing: &Listing, file: usize) -> Result<Option<Self>> {
        guarded(listing, file, || {
            let Some(contents) = listing.store.open(&listing.files[file])? else { return Ok(None) };
            let has_footer = matches!(listing.table.format.encoding, Encoding::Parquet);
            Ok(Some(Self { footer: has_footer.then(|| Footer::read(&*contents)).transpose()?, contents }))
        })
    }

    pub fn footer(&self) -> Option<&Footer> {
        self.footer.as_ref()
    }

    /// There is always one, if only with no rows.
    pub fn parts(&self) -> usize {
        self.footer.as_ref().map_or(1, |footer| footer.row_groups().max(1))
    }
}

impl Part {
    /// False only if the file's own bloom filters show that this part has none of the `needles`.
    pub fn may_have(&self, listing: &Listing, needles: &Needles) -> Result<bool> {
        let Some(footer) = &self.open.footer else { return Ok(true) };
        let may_have = |column: &str, values: &_| footer.may_have(&*self.open.contents, self.number, column, values);
        guarded(listing, self.file, || needles.may_be_among(&may_have))
    }

    /// Its rows. Errors name the file.
    pub fn read<'a>(
        &'a self,
        listing: &'a Listing,
        columns: &'a Columns,
        shortcuts: &Shortcuts,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'a>> {
        let mut batches = guarded(listing, self.file, || self.stored(listing, columns, shortcuts))?;
        let mut next = move || {
            let Some(batch) = batches.next().transpose()? else { return Ok(None) };
            let files = || UInt32Array::from_value(self.file as u32, batch.num_rows());
            columns.complete(&conform::conform(&batch, &columns.stored)?, files).map(Some)
        };
        Ok(std::iter::from_fn(move || guarded(listing, self.file, &mut next).transpose()))
    }

    /// Its stored columns, as the file has them.
    fn stored<'a>(&'a self, listing: &'a Listing, columns: &Columns, shortcuts: &Shortcuts) -> Result<Batches<'a>> {
        let contents = &self.open.contents;
        match &self.open.footer {
            Some(footer)
                if columns.ignores_repeats
                    && let Some(batches) = footer.distinct(&**contents, self.number, &columns.stored)? =>
            {
                Ok(batches)
            }
            Some(footer) => footer.batches(&**contents, self.number, &columns.stored, shortcuts.test.as_ref()),
            None => {
                text::batches(listing, text::input(listing, self.file, contents.clone()), &columns.stored, shortcuts)
            }
        }
    }
}
