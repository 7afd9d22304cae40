//! The files of an external table as they are now, and the values that their paths give.

mod local;
mod location;
#[cfg(feature = "s3")]
mod s3;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use percent_encoding::percent_decode_str;

pub use self::location::{Contents, File, Location, Store};
use super::definition::{ExternalTable, FILE_COLUMN};
use super::read::batch_of;
use super::{Result, fail};

/// What Hive, Spark and Arrow write in a path for NULL.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// One look at a table's location.
pub struct Listing {
    pub table: Arc<ExternalTable>,
    pub store: Box<dyn Store>,
    /// In the order of their paths.
    pub files: Vec<File>,
    /// How the files are read, if they are text.
    pub text_options: furldb_read::Options,
}

impl File {
    /// The keys and values of the `key=value` folders in its path.
    pub fn partitions(&self) -> impl Iterator<Item = (String, Option<String>)> {
        let folders = self.path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = folders.filter_map(|folder| folder.split_once('='));
        pairs.map(move |(key, value)| (decode(key), (value != NULL_PARTITION).then(|| decode(value))))
    }
}

impl Listing {
    pub fn of(table: Arc<ExternalTable>) -> Result<Self> {
        let columns = table.stored_schema().fields().iter().map(|field| field.name().clone()).collect();
        let text_options = table.format.text_options(columns)?;
        let store = table.location.store()?;
        let mut files = table.location.list(&*store)?;
        files.retain(|file| !(table.location.takes_unasked(file) && table.format.is_foreign(&file.path)));
        local::count_once(&mut files);
        Ok(Self { table, store, files, text_options })
    }

    pub fn name_of(&self, file: usize) -> String {
        self.table.location.name_of(&self.files[file].path)
    }

    /// A row for each file, of columns that are partitions or the file's name.
    pub fn path_values(&self, columns: SchemaRef) -> Result<RecordBatch> {
        let arrays = columns.fields().iter().map(|field| self.path_column(field)).collect::<Result<_>>()?;
        batch_of(columns, arrays, self.files.len())
    }

    fn path_column(&self, field: &Field) -> Result<ArrayRef> {
        let (name, data_type) = (field.name(), field.data_type());
        if name == FILE_COLUMN {
            return Ok(Arc::new(StringArray::from_iter_values((0..self.files.len()).map(|file| self.name_of(file)))));
        }
        let text_of = |file: &File| file.partitions().filter(|(key, _)| key == name).last()?.1;
        let texts: StringArray = self.files.iter().map(text_of).collect();
        let values = cast(&texts, data_type)?;
        if let Some(file) = (0..texts.len()).find(|&file| texts.is_valid(file) && values.is_null(file)) {
            fail!(
                "{}: partition {name:?} has the type {data_type}, which {:?} does not fit; declare it as VARCHAR",
                self.name_of(file),
                texts.value(file)
            );
        }
        Ok(super::read::canonical(values))
    }
}
